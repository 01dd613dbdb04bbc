"""Decides under which definition each stored channel is read. One that is guessed has to fit the channel's bytes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from smart_recorder.bags.selecting import During
from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.batch import Batch
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel
from smart_recorder.core.spans import Spans
from smart_recorder.messages.candidates import Search
from smart_recorder.messages.definitions import MessageType, why_undecodable
from smart_recorder.messages.ros1_batches import batch_conversion
from smart_recorder.messages.ros1_conversion import Conversion, conversion_for, ros2_name

_MAX_SIZES = 1 << 16
_MAX_SAMPLES, _MAX_SAMPLE_BYTES = 256, 1 << 22  # for each channel
_MAX_TRIES = 16
_MAX_PASSED_OVER = 1000
_PADDING = 3  # CDR may round a message's size up to a multiple of 4


Convert = Callable[[Batch], Batch]


class Route(NamedTuple):
    """`convert` gives messages with their bytes as they are on `channel`. One that does not fit it has the block -1."""

    channel: Channel
    convert: Convert | None = None


def find_routes(source: Storage, search: Search) -> dict[Channel, Route]:
    """For the channels that are not read as they are stored. What that costs goes into the source's `not_kept`."""
    ros1 = [channel for channel in source.counts if channel.serialization == "ros1"]
    stored = _stored_conversions(source, ros1)
    missing = [c for c in source.counts if c.serialization == "cdr" and not c.definition]
    missing += [channel for channel in ros1 if channel not in stored]
    missing += [channel for channel in source.counts if _is_wrongly_defined(source, channel, search)]
    options: dict[Channel, Iterator[str]] = {}
    for channel in missing:
        found = search.candidates(channel.type, ros1=channel in ros1)
        if channel in ros1:
            siblings = [c.definition for c in stored if c.canonical_type == channel.canonical_type and c.definition]
            found = chain(siblings, found)
        if first := next(found, None):
            options[channel] = chain([first], found)
    samples = _samples(source, options)
    routes = {channel: _converted(source, channel, conversion) for channel, conversion in stored.items()}
    for channel in missing:
        candidates = options.get(channel, ())
        if channel not in ros1:
            if route := _guess_cdr(channel, candidates, samples[channel]):
                routes[channel] = route
            if channel.definition:
                outcome = "one that does is used in its place" if route else "no other that does was found"
                source.note_not_kept(f"the stored definition of {channel.topic} does not fit its messages; {outcome}")
            if route or channel.definition:
                continue
        elif conversion := _guess_ros1(channel, candidates, samples[channel]):
            routes[channel] = _converted(source, channel, conversion)
            continue
        else:
            bare = replace(channel, type=ros2_name(channel.type), definition="", definition_encoding="", type_hash="")
            routes |= {channel: Route(bare)} if bare != channel else {}
        if source.counts[channel]:
            cause = "those that were found do not fit its messages" if channel in options else "none was found"
            source.note_not_kept(_undefined(channel, search.problems.get(channel.type, cause)))
            misfit = f"the definition of {channel.type} that was found does not fit its messages"
            if why := misfit if channel in options else search.problems.get(channel.type):
                undefined = routes[channel].channel if channel in routes else channel
                routes[channel] = Route(replace(undefined, why_undefined=why))
    return routes


def _is_wrongly_defined(source: Storage, channel: Channel, search: Search) -> bool:
    is_stored = channel.serialization == "cdr" and channel.definition and source.counts[channel]
    if not (is_stored and search.may_know_better(channel.type)):
        return False
    firsts = islice(source.messages(selecting([channel])), _MAX_TRIES)
    return any(why_undecodable(channel, message.data) for message in firsts)


def _undefined(channel: Channel, cause: str) -> str:
    state = f"an unusable definition of {channel.type}, which is not kept" if channel.definition else None
    kind = "ROS 1 bytes, which ROS 2 cannot play" if channel.serialization == "ros1" else "bytes"
    return (
        f"{channel.topic} has {state or f'no definition of {channel.type}'}, and {cause}; "
        f"its messages are kept as {kind} (see --definitions)"
    )


def _converted(source: Storage, channel: Channel, conversion: Conversion) -> Route:
    if conversion.drops_seq:
        source.note_not_kept("ROS 1 messages are converted to CDR, without header.seq, which ROS 2 does not have")
    if conversion.unlike_ros2:
        source.note_not_kept(
            f"{channel.topic} keeps the ROS 1 fields of {', '.join(conversion.unlike_ros2)}; "
            "Jazzy's type of that name has other fields, so its nodes may not be able to read the topic"
        )
    converted = replace(
        channel,
        type=conversion.name,
        definition=conversion.definition,
        definition_encoding="ros2msg",
        type_hash="",
        serialization="cdr",
    )
    return Route(converted, batch_conversion(conversion).convert)


def _stored_conversions(source: Storage, channels: list[Channel]) -> dict[Channel, Conversion]:
    """A ROS 1 definition is usable if it has the publisher's MD5 sum, or fits one of the first messages."""
    parsed = {c: found for c in channels if (found := conversion_for(c.type, c.definition or "\n"))}
    pending = {c for c, conversion in parsed.items() if conversion.md5sum != c.type_hash and source.counts[c]}
    tries: Counter[Channel] = Counter()
    while pending:
        passed_over = 0
        for channel, _, data, *_ in source.messages(selecting(pending)):
            if channel not in pending:
                passed_over += 1
            elif parsed[channel].fits(data):
                pending.remove(channel)
            elif (tried := tries[channel] + 1) < min(_MAX_TRIES, source.counts[channel]):
                tries[channel] = tried
            else:
                pending.remove(channel)
                del parsed[channel]
            if not pending or passed_over > _MAX_PASSED_OVER:  # start anew, so that the reader can skip
                break
        else:
            return {c: conversion for c, conversion in parsed.items() if not (c in pending and tries[c])}
    return {c: found for c, found in parsed.items() if c.definition or source.counts[c] or found.md5sum == c.type_hash}


def _samples(source: Storage, channels: Iterable[Channel]) -> defaultdict[Channel, list[bytes]]:
    """Messages of different sizes from the whole recording, since another layout nearly always has another size."""
    samples: defaultdict[Channel, list[bytes]] = defaultdict(list)
    firsts: dict[Channel, dict[int, int]] = {channel: {} for channel in channels if source.counts[channel]}
    if not firsts:
        return samples
    for batch in source.index(selecting(firsts), exact=False):
        for channel, members in batch.by_channel():
            if (sizes := firsts.get(channel)) is not None and len(sizes) < _MAX_SIZES:
                first_of_size = members[np.sort(np.unique(batch.rows["size"][members], return_index=True)[1])]
                for size, time in batch.rows[first_of_size][["size", "time"]].tolist():
                    if len(sizes) < _MAX_SIZES:
                        sizes.setdefault(size, time)
    times: dict[Channel, list[int]] = {}
    for channel, sizes in firsts.items():
        count = max(2, min(_MAX_SAMPLES, _MAX_SAMPLE_BYTES // max(1, *sizes, 1)))
        ordered = sorted(sizes.values())
        times[channel] = [*ordered[:: len(ordered) // count + 1], *ordered[-1:]]
    select = During(lambda channel: Spans((time, time) for time in times.get(channel, ())))
    for channel, _, data, *_ in source.messages(select):
        if firsts[channel].pop(len(data), None) is not None or not samples[channel]:
            samples[channel] += [data] if len(samples[channel]) <= _MAX_SAMPLES else []
    return samples


def _guess_ros1(channel: Channel, candidates: Iterable[str], samples: list[bytes]) -> Conversion | None:
    conversions = (conversion_for(channel.type, text) for text in candidates)
    fitting = [conversion for conversion in conversions if conversion and all(map(conversion.fits, samples))]
    return min(fitting, key=lambda conversion: conversion.md5sum != channel.type_hash, default=None)


def _guess_cdr(channel: Channel, candidates: Iterable[str], samples: list[bytes]) -> Route | None:
    """Spare bytes at the end may be Fast DDS's, or a field that the definition lacks. So a fit without any wins."""
    with_spare_bytes = None
    type_hash = "" if channel.definition else channel.type_hash  # which belongs to the definition that is replaced
    for text in candidates:
        defined = replace(channel, definition=text, definition_encoding="ros2msg", type_hash=type_hash)
        try:
            layout = MessageType(defined)
        except InputError:
            continue
        if all(map(layout.fits, samples)):
            route = Route(defined, _checker(layout, {len(data) for data in samples}))
            if not any(layout.fits(data[: -_PADDING - 1]) for data in samples):
                return route
            with_spare_bytes = with_spare_bytes or route
    return with_spare_bytes


def _checker(layout: MessageType, sizes: set[int]) -> Convert:
    """Decodes only the first message of each size."""

    def fits(data: bytes) -> bool:
        if len(data) not in sizes:
            if not layout.fits(data):
                return False
            if len(sizes) < _MAX_SIZES:
                sizes.add(len(data))
        return True

    def check(batch: Batch) -> Batch:
        if sizes.issuperset(batch.rows["size"].tolist()):
            return batch
        rows = batch.rows.copy()
        rows["block"][[not fits(data) for data in batch.payloads()]] = -1
        return Batch(batch.channels, batch.blocks, rows)

    return check
