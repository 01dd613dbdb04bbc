import pytest

from smart_recorder.restorer.status.peers import Peers
from smart_recorder.runs.health import State

JETSON = "jetson#0123456789ab"


def hearing(own="rover", other="rover"):
    peers = Peers(own)
    peers.vehicle_of[JETSON] = other
    peers.hear(JETSON, 0, State.RECORDING)
    return peers


@pytest.mark.parametrize(
    ("own", "other", "owes"), [("a", "a", True), ("", "a", True), ("a", "", True), ("a", "b", False)]
)
def test_only_a_computer_of_the_same_vehicle_owes_a_part(own, other, owes):
    assert ("jetson" in hearing(own, other).computers) == owes


def test_a_computer_that_falls_silent_still_owes_its_part():
    peers = hearing()
    assert (peers.live(60), peers.silent(60), peers.computers) == ([], [JETSON], ("jetson",))


def test_a_computer_that_was_stopped_owes_nothing():
    peers = hearing()
    peers.hear(JETSON, 1, State.TERMINATING)
    assert (peers.silent(60), peers.computers) == ([], ())
