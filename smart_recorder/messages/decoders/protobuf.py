"""Decodes protobuf messages with the FileDescriptorSet that is stored with them."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError, Message

from smart_recorder.core.errors import InputError, raise_if_out_of_memory
from smart_recorder.messages.decoders.base import (
    MAX_FIELDS,
    MAX_SIZE,
    Decoder,
    Field,
    Node,
    Schema,
    base,
    check_limit,
    innermost_first,
    read_any_field,
)

# By FieldDescriptor's `cpp_type`. An enum is an int32.
_PRIMITIVES = {1: "int32", 2: "int64", 3: "uint32", 4: "uint64", 5: "float64", 6: "float32", 7: "bool", 8: "int32"}
_WELL_KNOWN = {
    f"google/protobuf/{name}.proto": f"google.protobuf.{name}_pb2"
    for name in ("any", "descriptor", "duration", "empty", "field_mask", "struct", "timestamp", "wrappers")
}


class Entry(NamedTuple):
    """One key of a map, with its value."""

    key: Any
    value: Any


def load(_: str, schema: Schema) -> Decoder:
    try:
        data = schema.text.encode(errors="surrogateescape")
        check_limit(len(data), MAX_SIZE, "bytes")
        pool = _pool(descriptor_pb2.FileDescriptorSet.FromString(data))
        name = schema.name.strip().rpartition("/")[2].lstrip(".").replace("::", ".")
        try:
            root = pool.FindMessageTypeByName(name)
        except KeyError as error:
            raise InputError(f"it does not define {error.args[0].rpartition(' ')[2]}") from None
        return _ProtobufDecoder(root, pool)
    except InputError:
        raise
    except Exception as error:  # each of protobuf's implementations has errors of its own
        raise_if_out_of_memory(error)
        raise InputError(f"it is not a valid FileDescriptorSet ({error})") from None


def _pool(descriptors: Any) -> Any:
    """Each definition has a pool of its own, since two channels may hold different versions of one file."""
    files = {file.name: file for file in reversed(descriptors.file)}

    def imports(name: str) -> list[str]:
        if name not in files and name in _WELL_KNOWN:
            shipped = import_module(_WELL_KNOWN[name]).DESCRIPTOR.serialized_pb
            files[name] = descriptor_pb2.FileDescriptorProto.FromString(shipped)
        if name not in files:
            raise InputError(f"it lacks the imported file {name}")
        return list(files[name].dependency)

    check_limit(sum(_declarations(file.message_type) for file in files.values()), 5 * MAX_FIELDS, "declarations")
    pool: Any = descriptor_pool.DescriptorPool()
    for name in innermost_first(list(files), imports, may_recur=False):
        pool.Add(files[name])
    return pool


def _declarations(messages: Any) -> int:
    return sum(1 + len(message.field) + _declarations(message.nested_type) for message in messages)


class _ProtobufDecoder(Decoder):
    def __init__(self, root: Any, pool: Any) -> None:
        super().__init__(root.full_name)
        descriptors = {root.full_name: root}

        def uses(owner: str) -> Iterator[str]:
            for field in descriptors[owner].fields:
                if field.message_type:
                    descriptors[field.message_type.full_name] = field.message_type
                    yield field.message_type.full_name

        owners = [descriptors[name] for name in innermost_first([self.name], uses, may_recur=True)]
        check_limit(sum(len(owner.fields) for owner in owners), MAX_FIELDS, "fields")
        values: dict[str, dict[str, int]] = {}
        for owner in owners:
            self.types[owner.full_name] = {field.name: _field(field) for field in owner.fields}
            if _is_map_entry(owner):
                self.map_entries.add(owner.full_name)
            used = {field.name: field.enum_type for field in owner.fields if field.enum_type}
            for enum in (*owner.enum_types, *used.values()):
                if enum.full_name not in values:
                    values[enum.full_name] = {value.name: value.number for value in enum.values}
                    self._add_constants(enum.full_name, values[enum.full_name])
            self.enums |= {(owner.full_name, name): values[enum.full_name] for name, enum in used.items()}
        for name in {enum.full_name: None for enum in (*root.enum_types, *used.values())}:  # the root wins a clash
            self.constants |= values[name]
        factory: Any = message_factory
        class_of = getattr(factory, "GetMessageClass", None) or factory.MessageFactory(pool).GetPrototype  # before 4.22
        self._class = class_of(root)

    def _add_constants(self, enum: str, values: dict[str, int]) -> None:
        """As `NAME`, `Enum.NAME`, `Message.NAME` and `Message.Enum.NAME`."""
        *_, outer, inner = ["", *enum.split(".")]
        for prefix in ("", f"{inner}.", f"{outer}.", f"{outer}.{inner}."):
            self.constants |= {prefix + name: number for name, number in values.items()}

    def decode(self, data: bytes) -> Any:
        message = self._class()
        try:
            if message.MergeFromString(bytes(data)) not in (None, len(data)):
                raise DecodeError
        except (DecodeError, RecursionError, TypeError, IndexError, UnicodeDecodeError):
            raise ValueError("protobuf cannot parse it") from None
        return message

    def fits(self, data: bytes) -> bool:
        try:
            message = self.decode(data)
        except ValueError:
            return False
        whole = message.SerializePartialToString()
        message.DiscardUnknownFields()
        return bool(message.IsInitialized()) and len(message.SerializePartialToString()) == len(whole)


def _is_repeated(field: Any) -> bool:
    return bool(field.is_repeated if hasattr(field, "is_repeated") else field.label == field.LABEL_REPEATED)


def _is_map_entry(message: Any) -> bool:
    return bool(message and message.has_options and message.GetOptions().map_entry)


def _field(field: Any) -> Field:
    item: Field
    if field.message_type:
        item = Node.NAME, field.message_type.full_name
    elif field.type == field.TYPE_BYTES and not _is_repeated(field):
        return Node.SEQUENCE, (base("uint8"), 0)
    else:
        item = base(_PRIMITIVES.get(field.cpp_type, "string"))
    return (Node.SEQUENCE, (item, 0)) if _is_repeated(field) else item


@read_any_field.register
def _read_field(message: Message, name: str) -> Any:
    field: Any = message.DESCRIPTOR.fields_by_name[name]
    if field.containing_oneof and not message.HasField(name):
        return None
    value = getattr(message, name)
    if not _is_repeated(field):
        return _single(field, value)
    if _is_map_entry(field.message_type):
        kind = field.message_type.fields_by_name["value"]
        return [Entry(key, _single(kind, value[key])) for key in sorted(value)]
    if field.cpp_type in _PRIMITIVES:
        return np.fromiter(value, _PRIMITIVES[field.cpp_type], len(value))
    return list(map(_text, value))


def _single(field: Any, value: Any) -> Any:
    return np.frombuffer(value, np.uint8) if field.type == field.TYPE_BYTES else _text(value)


def _text(value: Any) -> Any:
    """proto2 gives bytes for a string that is not UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value
