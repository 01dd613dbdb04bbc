import pytest

from smart_recorder.core.model import Qos
from smart_recorder.recorder.arrivals import waiting_times

from support import SECOND, samples, triggers

ODOMETRY = samples.channel("/odom", "nav_msgs/Odometry", qos=(Qos(),))


def arriving(received, published, channel=ODOMETRY, speed=0.0):
    return samples.message(channel, received, twist__twist__linear__x=speed)._replace(
        publish_time=samples.at(published)
    )


@pytest.mark.parametrize("clock_error", [0, -3600, 3600])
def test_a_bunch_is_spread_out_by_its_publishers_clock_whatever_that_shows(clock_error):
    bunch = [arriving(50, published + clock_error) for published in (0, 47.5, 49, 49.95, 50)]
    assert waiting_times(bunch) == [10 * SECOND, 2.5 * SECOND, SECOND, 0, 0]


def test_nothing_has_waited_on_a_topic_of_its_own_or_between_two_publishers_clocks():
    other = samples.channel("/other", "nav_msgs/Odometry", qos=(Qos(),))
    shared = samples.channel("/shared", "nav_msgs/Odometry", qos=(Qos(), Qos()))
    messages = [arriving(5, 1), arriving(5, 5, other), arriving(5, 1, shared), arriving(5, 5, shared)]
    assert waiting_times(messages) == [0, 0, 0, 0]


def test_a_brake_within_a_bunch_fires_when_it_happened_and_a_timed_trigger_never_goes_back():
    engine = triggers.engine("{type: hard_brake}", "{type: silence, topic: /odom, timeout: 1}")
    drive = [(n / 10, 30.0 * (n < 35)) for n in range(60)]
    events = [event for time, speed in drive[:30] for event in engine.feed(arriving(time, time, speed=speed))]
    bunch = [arriving(5.9, time, speed=speed) for time, speed in drive[30:]]
    for message, waited in zip(bunch, waiting_times(bunch), strict=True):
        events += engine.feed(message, waited=waited)
    assert [(e.trigger, e.time) for e in events] == [("silence", samples.at(3.9)), ("hard_brake", samples.at(3.6))]
