"""Reads Apollo's smart_recorder_config.pb.txt."""

import re
from typing import Any

from smart_recorder.core.errors import InputError
from smart_recorder.core.spelling import nearest, suggestion

SUFFIXES = ".pb.txt", ".pbtxt", ".textproto"

_NO_SIZE_LIMIT, _NO_TIME_LIMIT = 2**31, 365 * 86400  # for a 0, with which Apollo does not split
_MESSAGES = {
    "SegmentSetting": {"size_segment": "int32", "time_segment": "int32"},
    "Trigger": {
        "trigger_name": "string",
        "enabled": "bool",
        "backward_time": "double",
        "forward_time": "double",
        "description": "string",
    },
    "Config": {
        "segment_setting": "SegmentSetting",
        "triggers": "Trigger",
        "max_backward_time": "double",
        "min_restore_chunk": "double",
        "trigger_log_file_path": "string",
        "reused_record_num": "int32",
    },
}


def overlay(values: dict[str, Any], content: bytes, name: str) -> None:
    """Changes the plain values of a config to what the file states."""
    stated = _stated(_parse(content, name))
    segments = _stated(stated.pop("segment_setting")) if "segment_setting" in stated else {}
    if "size_segment" in segments:
        values["output"]["segment_size"] = f"{segments['size_segment'] or _NO_SIZE_LIMIT}MiB"
    if "time_segment" in segments:
        values["output"]["segment_time"] = segments["time_segment"] or _NO_TIME_LIMIT
    by_name = {entry["type"].title().replace("_", "") + "Trigger": entry for entry in values["triggers"]}
    for trigger in map(_stated, stated.pop("triggers", ())):
        if (known := trigger.pop("trigger_name", "")) not in by_name:
            raise InputError(f"{name}: unknown trigger_name '{known}'; {_trigger_advice(known, list(by_name))}")
        by_name[known].update(trigger)
    values.update(stated)


def _trigger_advice(name: str, known: list[str]) -> str:
    """The ending that all names share must not make them seem near."""
    near = nearest(name.removesuffix("Trigger"), [other.removesuffix("Trigger") for other in known])
    return f"the nearest is '{near}Trigger'" if near else f"choose from {', '.join(known)}"


def _key_advice(key: str, message: str) -> str:
    places = {"Config": "at the top level", "Trigger": "in 'triggers'", "SegmentSetting": "in 'segment_setting'"}
    elsewhere = [f"it belongs {places[name]}" for name, keys in _MESSAGES.items() if key in keys]
    return elsewhere[0] if elsewhere else suggestion(key, _MESSAGES[message])


def _stated(message: Any) -> dict[str, Any]:
    return {field.name: value for field, value in message.ListFields()}


def _parse(content: bytes, name: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format  # slow, and seldom needed

    field_class = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="apollo.proto")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for number, (field_name, kind) in enumerate(fields.items(), 1):
            label = field_class.LABEL_REPEATED if field_name == "triggers" else field_class.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = field_class.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field_class, f"TYPE_{kind.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    factory: Any = message_factory
    class_of = getattr(factory, "GetMessageClass", None) or factory.MessageFactory(pool).GetPrototype  # before 4.22
    try:
        return text_format.Parse(content.decode("utf-8-sig"), class_of(pool.FindMessageTypeByName("Config"))())
    except UnicodeDecodeError as error:
        raise InputError(f"{name} is not UTF-8 text: {error}") from None
    except text_format.ParseError as error:
        cause = re.sub(r"^\d+(:\d+)? : ", "", str(error))
        if unknown := re.search(r'type "(\w+)" has no field named "(\w+)"', cause):
            cause = f"unknown key '{unknown[2]}'; {_key_advice(unknown[2], unknown[1])}"
        raise InputError(f"{name}, line {str(error).partition(':')[0]}: {cause}") from None
