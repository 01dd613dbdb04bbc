"""Turns Apollo's four flags, in any of gflags' spellings, into our verbs and flags."""

import re
from pathlib import Path

from smart_recorder.core.errors import InputError

_FLAG = re.compile(
    r"--?(source_records_dir|restored_output_dir|smart_recorder_config_filename|(?:no)?real_time_trigger)(?:=(.*))?",
    re.DOTALL,
)
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


def translate(words: list[str]) -> list[str]:
    """A verb, where there is one, wins over --real_time_trigger."""
    flags: dict[str, str] = {}
    rest, pending = [], list(words)
    while pending:
        if not (found := _FLAG.fullmatch(word := pending.pop(0))):
            rest.append(word)
        elif found[1] == "noreal_time_trigger":
            flags["real_time_trigger"] = "false"
        elif found[2] is not None:
            flags[found[1]] = found[2]
        elif found[1] == "real_time_trigger":
            flags[found[1]] = pending.pop(0) if pending and pending[0].lower() in _TRUTHS else "true"
        elif pending:
            flags[found[1]] = pending.pop(0)
        else:
            raise InputError(f"{word} needs a value")
    if not flags:
        return words
    if (is_live := _TRUTHS.get(flags.get("real_time_trigger", "true").lower())) is None:
        raise InputError(f"--real_time_trigger is '{flags['real_time_trigger']}', but must be true or false")
    verb = rest.pop(0) if rest and rest[0] in ("record", "post_process") else "record" if is_live else "post_process"
    source, output = flags.get("source_records_dir"), flags.get("restored_output_dir")
    translated = [verb]
    if source and verb == "record":  # Apollo's live recorder keeps its rolling records there
        translated.append(f"--spool-dir={source}")
        output = output or f"{Path(source).absolute()}_restored"
    elif source:
        translated.append(f"./{source}" if source.startswith("-") else source)
    if output:
        translated.append(f"--output={output}")
    if config := flags.get("smart_recorder_config_filename"):
        translated.append(f"--config={config}")
    return translated + rest
