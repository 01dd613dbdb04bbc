"""Changes Fast DDS for the rest of its process, so only test_sanitizers.py runs it, in a process of its own."""

from smart_recorder.nodes import transport

from support.robot import Robot


def test_a_node_with_a_pool_of_sockets_hears_another_process(domain, tmp_path):
    with transport.chosen_transport("recorder"):
        robot = Robot(tmp_path)
    with robot:
        robot.record(env={"LD_PRELOAD": ""})  # the sanitizer is for this process alone
        assert robot.statuses
        assert transport.udp_capacity() > 0
