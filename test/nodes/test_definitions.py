from importlib.util import find_spec

import pytest

pytest.importorskip("rclpy")


from smart_recorder.core.model import Channel
from smart_recorder.messages.definitions import MessageType
from smart_recorder.nodes.definitions import definition

NEEDS_EVENTS = pytest.mark.skipif(not find_spec("service_msgs"), reason="services have no events on Humble")


@pytest.mark.parametrize(
    ("type_name", "fields"),
    [
        ("sensor_msgs/msg/PointCloud2", ["header", "height"]),
        ("smart_recorder/msg/StaticInfo", ["header", "vehicle"]),
        ("smart_recorder/srv/Mark_Request", ["label", "backward_time"]),
        pytest.param("smart_recorder/srv/Mark_Event", ["info", "request"], marks=NEEDS_EVENTS),
    ],
)
def test_a_definition_holds_every_type_that_it_uses(type_name, fields):
    layout = MessageType(Channel("/topic", type_name, definition(type_name), "ros2msg"))
    assert list(layout.fields(layout.name))[:2] == fields
