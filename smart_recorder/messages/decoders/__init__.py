"""One decoder for each message encoding, whatever file the messages came from.

Each is imported when it is first needed, because they bring numpy or protobuf into the process.
"""

from functools import lru_cache
from importlib import import_module

from smart_recorder.core.errors import InputError
from smart_recorder.messages.decoders.base import MAX_SIZE, Decoder, Schema

# By message encoding: the module that has its `load`, and the encodings of the definitions that it takes.
DECODERS = {
    "cdr": ("ros", ("ros2msg", "ros2idl", "omgidl", "ros1msg", "")),
    "ros1": ("ros", ("ros1msg", "")),
    "protobuf": ("protobuf", ("protobuf", "proto", "")),
    "json": ("json", ("jsonschema", "")),
}


def decoder_for(encoding: str, schema: Schema) -> Decoder:
    """Raises InputError if such messages cannot be decoded."""
    if len(schema.text) > MAX_SIZE:
        raise InputError(f"the definition of {schema.name} has over {MAX_SIZE} bytes, which is the limit")
    found = _load(encoding, schema)
    if isinstance(found, str):
        raise InputError(found)
    return found


@lru_cache(maxsize=1024)
def _load(encoding: str, schema: Schema) -> Decoder | str:
    """A refusal is remembered too, since callers ask again for each message."""
    if encoding not in DECODERS:
        return f"its encoding is {encoding!r}, and there are decoders only for {', '.join(DECODERS)}"
    module, schema_encodings = DECODERS[encoding]
    if not schema.text and encoding != "json":
        hint = "" if encoding == "protobuf" else " (see --definitions)"
        return f"{schema.name} has no known {'CDR' if encoding == 'cdr' else encoding} definition{hint}"
    if schema.text and schema.encoding not in schema_encodings:
        return f"a {schema.encoding!r} definition cannot describe {encoding} messages"
    try:
        decoder: Decoder = import_module(f"{__name__}.{module}").load(encoding, schema)
    except InputError as error:
        return f"bad definition of {schema.name}: {' '.join(str(error).split())[:300]}"
    return decoder
