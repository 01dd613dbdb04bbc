"""Turns decoded messages, of any encoding, into Arrow arrays."""

import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from smart_recorder.messages.decoders.base import read_any_field, read_field
from smart_recorder.tables.shapes import JSON, List, Shape, Struct


def to_array(shape: Shape, values: Sequence[Any]) -> Any:
    """None becomes null. Raises ValueError, TypeError or OverflowError for a value that is not of that shape."""
    if not len(values):
        return pa.array([], shape.arrow)
    if isinstance(shape, Struct | List):
        absent = [value is None for value in values]
        if all(absent):
            return pa.nulls(len(values), shape.arrow)
        mask = pa.array(absent) if any(absent) else None
        if isinstance(shape, List):
            return _lists(shape, values, mask)
        if not shape.fields:
            return pa.array([{}] * len(values), shape.arrow)
        classes = set(map(type, values))
        read = read_any_field.dispatch(classes.pop()) if len(classes) == 1 else _read_optional
        fields = [to_array(field, [read(value, name) for value in values]) for name, field in shape.fields.items()]
        return pa.StructArray.from_arrays(fields, list(shape.fields), mask=mask)
    if shape.kind == JSON:
        values = [None if v is None else json.dumps(v, default=_plain, ensure_ascii=False) for v in values]
    elif shape.kind == "float64":
        values = [float(v) if type(v) is int else v for v in values]  # Arrow refuses a large JSON integer
    elif shape.kind == "int64" and any(type(v) is float and not v.is_integer() for v in values):
        raise ValueError("a fraction is not an integer")
    return pa.array(values, shape.arrow)


def _read_optional(value: Any, name: str) -> Any:
    return None if value is None else read_field(value, name)


def _lists(shape: List, values: Sequence[Any], mask: Any) -> Any:
    if shape.arrow == pa.binary():
        return pa.array([None if value is None else bytes(value) for value in values], pa.binary())
    present = [value for value in values if value is not None]
    if any(isinstance(value, str | dict) for value in present):
        raise TypeError("a string or an object is not a list")
    if all(isinstance(value, np.ndarray) for value in present):
        items = pa.array(np.concatenate(present)).cast(shape.item.arrow)
    else:
        items = to_array(shape.item, [item for value in present for item in value])
    offsets = np.cumsum([0, *(0 if value is None else len(value) for value in values)])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=mask)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if dataclasses.is_dataclass(value):
        return vars(value)
    return {field.name: read_field(value, field.name) for field, _ in value.ListFields()}  # protobuf
