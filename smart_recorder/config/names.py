"""Resolves the topic names in a config, as ROS resolves those in a node."""

from collections.abc import Mapping
from dataclasses import replace

from smart_recorder.config.schema import Config
from smart_recorder.core.options import Topic, resolve_topic
from smart_recorder.core.topics import absolute_topic, robot_namespace


def resolve_pattern(text: str, namespace: str, remaps: Mapping[str, str]) -> str:
    name = text if text.startswith(("/", "*")) or not namespace else f"{namespace}/{text}"
    return remaps.get(absolute_topic(name), name)


def resolve_names(config: Config, namespace: str | None = None, remaps: Mapping[str, str] | None = None) -> Config:
    """Puts relative names into the namespace, which is by default the config's own. Then it applies the remaps."""
    prefix = robot_namespace(config.namespace if namespace is None else namespace)
    rules = dict(remaps or {})

    def pattern(text: str) -> str:
        return resolve_pattern(text, prefix, rules)

    def patterns(texts: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(map(pattern, texts))

    def topic(name: str) -> Topic:
        return resolve_topic(name, prefix, rules)

    topics, privacy, video = config.topics, config.privacy, config.output.video
    link_prefix = config.link.prefix and resolve_topic(config.link.prefix, "", {})  # it names another robot
    return replace(
        config,
        namespace=prefix,
        remaps=tuple(rules.items()),
        topics=replace(
            topics,
            namespace=prefix,
            include=patterns(topics.include),
            exclude=patterns(topics.exclude),
            small=patterns(topics.small),
            large=patterns(topics.large),
            sample=topics.sample.with_patterns(pattern),
            position=topics.position and topic(topics.position),
        ),
        triggers=tuple(spec.with_topics(topic).with_kept(pattern) for spec in config.triggers),
        udp=tuple(
            replace(entry, topic=topic(entry.topic_name)) if entry.topic or prefix or rules else entry
            for entry in config.udp
        ),
        privacy=privacy and replace(privacy, topic=topic(privacy.topic), topics=patterns(privacy.topics)),
        output=replace(config.output, video=video and replace(video, topics=patterns(video.topics))),
        link=replace(config.link, topics=patterns(config.link.topics), prefix=link_prefix),
    )
