"""One topic's messages as the rows of one table, whatever types the topic has had."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa

from smart_recorder.core import formatting
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel, Message
from smart_recorder.messages.definitions import MessageType
from smart_recorder.tables import cdr
from smart_recorder.tables.objects import to_array
from smart_recorder.tables.shapes import Shape, Struct, shape_of

TIME, PUBLISH_TIME, TYPE = "@time", "@publish_time", "@type"
_PLACEHOLDER = "structure_needs_at_least_one_member"  # what ROS puts into a message that has no fields
_BATCH_BYTES = 4 << 20
_OBJECT_BYTES = 256 << 10  # Python objects take many times the size of their message
_UNFIT = (ValueError, TypeError, OverflowError, RecursionError, pa.ArrowException)


class _Decoder:
    """Makes the columns of one definition."""

    def __init__(self, channel: Channel) -> None:
        self.type_name = channel.type
        self._type = MessageType(channel)
        self.shape, self.field_count = shape_of(channel.topic, self._type)
        self._by_columns = channel.serialization == "cdr" and bool(self.shape.fields) and cdr.is_supported(self.shape)
        self.names: list[str] = []  # of its columns in the table

    def decode(self, payloads: Sequence[bytes]) -> tuple[Any, dict[int, str]]:
        """A struct array of those that can be decoded, and the cause for each of the others."""
        if self._by_columns:
            with suppress(ValueError):
                return cdr.decode_columns(self.shape, payloads), {}
        arrays, failures, objects, size = [], {}, {}, 0
        for index, data in enumerate(payloads):
            try:
                objects[index] = self._type.decode(data)
            except ValueError as error:
                failures[index] = str(error)
            if (size := size + len(data)) > _OBJECT_BYTES or index == len(payloads) - 1:
                arrays += self._convert(list(objects.items()), failures)
                objects, size = {}, 0
        return pa.concat_arrays(arrays or [pa.array([], self.shape.arrow)]), failures

    def _convert(self, objects: list[tuple[int, Any]], failures: dict[int, str]) -> list[Any]:
        """JSON need not follow its schema, so halving finds the messages that do not."""
        try:
            return [to_array(self.shape, [value for _, value in objects])]
        except _UNFIT as error:
            if len(objects) == 1:
                failures[objects[0][0]] = f"not a valid {self.type_name} ({str(error)[:100]})"
                return []
        half = len(objects) // 2
        return self._convert(objects[:half], failures) + self._convert(objects[half:], failures)


def _leaves(shape: Struct, prefix: str = "") -> Iterator[tuple[str, Shape]]:
    for name, field in shape.fields.items():
        if isinstance(field, Struct):
            yield from _leaves(field, f"{prefix}{name}.")
        elif name != _PLACEHOLDER:
            yield prefix + name, field


def _columns(shape: Struct, array: Any) -> Iterator[Any]:
    for (name, field), column in zip(shape.fields.items(), array.flatten(), strict=True):
        if isinstance(field, Struct):
            yield from _columns(field, column)
        elif name != _PLACEHOLDER:
            yield column


class TopicTable:
    """Raises InputError if none of the topic's channels can be decoded."""

    def __init__(self, channels: Sequence[Channel]) -> None:
        self.topic = channels[0].topic
        self._decoders: dict[Channel, _Decoder] = {}
        self._refusals: dict[Channel, str] = {}
        self._left_out: dict[Channel, tuple[int, int, str]] = {}  # the count, and the time and cause of the first
        known: dict[tuple[str, ...], _Decoder] = {}
        for channel in channels:
            key = channel.type, channel.serialization, channel.definition, channel.definition_encoding
            try:
                self._decoders[channel] = known[key] = known.get(key) or _Decoder(channel)
            except InputError as error:
                self._refusals[channel] = str(error)
        if not known:
            raise InputError(self._refusals[channels[0]])
        self._is_mixed = len(known) > 1
        self._has_one_channel = len(channels) == 1
        self.schema = self._schema(list(known.values()))
        # The memory that a row takes beside its bytes: a Message, and a slot in each column.
        self.row_overhead = 200 + 8 * sum(decoder.field_count for decoder in known.values())

    def _schema(self, decoders: list[_Decoder]) -> Any:
        """Types share a column where its name and its Arrow type are the same."""
        types = {TIME: pa.int64(), PUBLISH_TIME: pa.int64()} | ({TYPE: pa.string()} if self._is_mixed else {})
        for decoder in decoders:
            taken = {TIME, PUBLISH_TIME, TYPE}
            for path, shape in _leaves(decoder.shape):
                name, number = path, 1
                while name in taken or types.setdefault(name, shape.arrow) != shape.arrow:
                    name = f"{path}@{(number := number + 1)}"
                taken.add(name)
                decoder.names.append(name)
        type_names = ", ".join(dict.fromkeys(decoder.type_name for decoder in decoders))
        about = {"topic": self.topic, "type": type_names}
        return pa.schema(types, metadata={key: text.encode(errors="replace") for key, text in about.items()})

    def table(self, messages: Iterable[Message]) -> Any:
        """A row for each message, in order. `problems` tells of those that could not be decoded."""
        parts, pending, size, overhead = [], [], 0, self.row_overhead
        for message in messages:
            pending.append(message)
            if (size := size + len(message.data) + overhead) > _BATCH_BYTES:
                parts += self._rows(pending)
                pending, size = [], 0
        if pending:
            parts += self._rows(pending)
        return pa.concat_tables(parts) if parts else self.schema.empty_table()

    def problems(self) -> list[str]:
        return [
            f"{self.topic}: the table lacks {formatting.counted(count, 'message')} that could not be decoded; "
            f"the first is at {time}: {cause}"
            for count, time, cause in self._left_out.values()
        ]

    def _rows(self, messages: list[Message]) -> list[Any]:
        if self._has_one_channel:
            return self._channel_rows(messages)[0]
        places: dict[Channel, list[int]] = {}
        for channel, run in groupby(range(len(messages)), lambda index: messages[index].channel):
            places.setdefault(channel, []).extend(run)
        tables, order = [], []
        for indexes in places.values():
            rows, failures = self._channel_rows([messages[index] for index in indexes])
            tables += rows
            order += [index for number, index in enumerate(indexes) if number not in failures]
        return [pa.concat_tables(tables).take(np.argsort(order))] if tables else []

    def _channel_rows(self, messages: list[Message]) -> tuple[list[Any], dict[int, str]]:
        channel = messages[0].channel
        if decoder := self._decoders.get(channel):
            array, failures = decoder.decode(list(map(attrgetter("data"), messages)))
        else:
            failures = dict.fromkeys(range(len(messages)), self._refusals[channel])
        if failures:
            first = min(failures)
            count, time, cause = self._left_out.get(channel, (0, messages[first].time, failures[first]))
            self._left_out[channel] = count + len(failures), time, cause
            messages = [message for index, message in enumerate(messages) if index not in failures]
        if not decoder or not messages:
            return [], failures
        columns = dict(zip(decoder.names, _columns(decoder.shape, array), strict=True))
        for name, attribute in (TIME, "time"), (PUBLISH_TIME, "publish_time"):
            columns[name] = pa.array(np.fromiter(map(attrgetter(attribute), messages), np.int64, len(messages)))
        if self._is_mixed:
            columns[TYPE] = pa.repeat(decoder.type_name, len(messages))
        arrays = [columns[f.name] if f.name in columns else pa.nulls(len(messages), f.type) for f in self.schema]
        return [pa.Table.from_arrays(arrays, schema=self.schema)], failures
