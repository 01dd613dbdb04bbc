"""Decodes CDR and ROS 1 messages into dataclasses, with numpy arrays for arrays of numbers."""

import keyword
import struct
from dataclasses import make_dataclass
from operator import attrgetter
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.type_names import PLACEHOLDER_FIELD, canonical_type
from smart_recorder.messages.decoders.base import (
    MAX_FIELDS,
    Decoder,
    Field,
    Node,
    PlainMessage,
    Schema,
    base,
    check_limit,
    innermost_first,
    nested_type,
)
from smart_recorder.messages.decoders.idl import parse_idl
from smart_recorder.messages.decoders.msg import Struct, message_name, parse_msg
from smart_recorder.messages.decoders.services import as_msg, generated_types
from smart_recorder.messages.decoders.wire import WIDE_FORMS, Form, Read, compile_reader

_PLACEHOLDER = {PLACEHOLDER_FIELD: base("uint8")}  # DDS has no empty types
_FAILURES = ValueError, IndexError, OverflowError, struct.error


def load(encoding: str, schema: Schema) -> Decoder:
    if schema.encoding in ("ros2idl", "omgidl"):
        name = canonical_type(schema.name)
        structs = parse_idl(schema.text, name)
        if name not in structs and (generated := generated_types(name, [])):
            made = parse_msg(generated, message_name(name), is_ros1=False)
            structs = made | {message_name(key): entry for key, entry in structs.items()} | structs
            name = message_name(name)
    else:
        name, text = message_name(schema.name), as_msg(schema.name, schema.text)
        structs = parse_msg(text, name, is_ros1=encoding == "ros1" or schema.encoding == "ros1msg")
    return _RosDecoder(name, structs, is_cdr=encoding == "cdr")


class _RosDecoder(Decoder):
    def __init__(self, name: str, structs: dict[str, Struct], *, is_cdr: bool) -> None:
        super().__init__(name)
        self._is_cdr = is_cdr
        self._readers: dict[Form, Read] = {}

        def uses(owner: str) -> list[str]:
            if owner not in structs:
                raise InputError(f"it does not define {owner}")
            return [used for field in structs[owner].fields.values() if (used := nested_type(field))]

        totals: dict[str, int] = {}
        for owner in innermost_first([name], uses, may_recur=False):
            fields = self.types[owner] = structs[owner].fields or (_PLACEHOLDER if is_cdr else {})
            totals[owner] = sum(1 + totals.get(nested_type(field) or "", 0) for field in fields.values())
            check_limit(totals[owner], MAX_FIELDS, "fields")
        for owner in (*structs, name):
            for constant, value in structs[owner].constants.items():
                self.constants[constant] = self.constants[f"{owner.rpartition('/')[2]}.{constant}"] = value
        self._classes = {owner: _class(owner, fields, structs[owner].constants) for owner, fields in self.types.items()}
        is_wide = any(_is_wide(field) for fields in self.types.values() for field in fields.values())
        self._wide_forms = WIDE_FORMS if is_wide else WIDE_FORMS[:1]

    def decode(self, data: bytes) -> Any:
        """Spare bytes after a CDR message are ignored, as DDS ignores them."""
        if len(self._wide_forms) > 1 and (fitting := self._fitting(data)):
            return min(fitting, key=lambda found: found[0])[1]
        for wide in self._wide_forms:
            try:
                message, spare, _ = self._read(data, wide, is_strict=False)
                if spare and not self._is_cdr:
                    raise ValueError(f"{spare} bytes are left over")
                return message
            except _FAILURES as error:
                cause = str(error) if type(error) is ValueError else "it ends early"
        raise ValueError(cause)

    def fits(self, data: bytes) -> bool:
        return bool(self._fitting(data))

    def _fitting(self, data: bytes) -> list[tuple[int, Any]]:
        """The spare bytes and the message, for each form of wide strings with which the data fits."""
        found = []
        for wide in self._wide_forms:
            try:
                message, spare, excess = self._read(data, wide, is_strict=True)
            except _FAILURES:
                continue
            is_padded = self._is_cdr and len(data) % 4 == 0 and spare <= excess + 3
            if is_padded or (spare % 4 == 0 and spare <= excess):
                found.append((spare, message))
        return found

    def _read(self, data: bytes, wide: str, *, is_strict: bool) -> tuple[Any, int, int]:
        """The message, the number of bytes after it, and by how many Fast DDS would overestimate its size."""
        if self._is_cdr and (len(data) < 4 or data[0] or data[1] > 1):
            raise ValueError("it does not start as plain CDR does")
        form = Form(self._is_cdr, ">" if self._is_cdr and not data[1] else "<", wide, is_strict)
        if (read := self._readers.get(form)) is None:
            read = self._readers[form] = compile_reader(self.types, self._classes, form)
        excess = [0]
        message, end = read(bytes(data), 4 if self._is_cdr else 0, excess)
        return message, len(data) - end, excess[0]


def _is_wide(field: Field) -> bool:
    kind, detail = field
    return detail[0] == "wstring" if kind == Node.BASE else kind != Node.NAME and _is_wide(detail[0])


def _class(name: str, fields: dict[str, Field], constants: dict[str, Any]) -> type:
    """A field that is named as a Python keyword also answers to its name with an underscore, such as `from_`."""
    renamed = {key: f"{key}_" for key in fields if keyword.iskeyword(key)}
    if clashes := fields.keys() & renamed.values():
        raise InputError(f"{name} has fields named '{min(clashes)}' and '{min(clashes)[:-1]}'")
    names = [renamed.get(key, key) for key in fields]
    made = make_dataclass(
        "Message", [(key, Any) for key in names], bases=(PlainMessage,), namespace={"__msgtype__": name}
    )
    made.__name__ = made.__qualname__ = ascii(name.replace("/", "__"))[1:-1]
    for key, value in (constants | {key: property(attrgetter(new)) for key, new in renamed.items()}).items():
        setattr(made, key, value)
    return made
