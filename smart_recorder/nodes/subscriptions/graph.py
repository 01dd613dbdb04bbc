"""Looks up which topics are published, and with what types."""

from collections.abc import Container

from rclpy.node import Node


def published_types(node: Node, known: Container[str] = ()) -> dict[str, str]:
    """Gives the type of each topic that has a publisher, but for the `known` ones."""
    topics = node.get_topic_names_and_types()
    return {topic: types[0] for topic, types in topics if topic not in known and node.count_publishers(topic)}
