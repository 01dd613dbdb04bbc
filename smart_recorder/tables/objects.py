"""Turns decoded messages, of any encoding, into Arrow arrays."""

import base64
import dataclasses
import json
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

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
        fields = [to_array(field, [getattr(v, name, None) for v in values]) for name, field in shape.fields.items()]
        return pa.StructArray.from_arrays(fields, list(shape.fields), mask=mask)
    if shape.kind == JSON:
        values = [None if v is None else json.dumps(v, default=_plain, ensure_ascii=False) for v in values]
    elif shape.kind == "uint8":
        values = [v + 256 if isinstance(v, int) and -128 <= v < 0 else v for v in values]  # rosbags' byte is signed
    return pa.array(values, shape.arrow)


def _lists(shape: List, values: Sequence[Any], mask: Any) -> Any:
    if shape.arrow == pa.binary():
        return pa.array([None if value is None else bytes(value) for value in values], pa.binary())
    present = [value for value in values if value is not None]
    if any(isinstance(value, str) for value in present):
        raise TypeError("a string is not a list")
    if all(isinstance(value, np.ndarray) for value in present):
        items = pa.array(np.concatenate(present)).cast(shape.item.arrow)
    else:
        items = to_array(shape.item, [item for value in present for item in value])
    offsets = np.cumsum([0, *(0 if value is None else len(value) for value in values)])
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), items, mask=mask)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.name != "__msgtype__"}
    return vars(value)
