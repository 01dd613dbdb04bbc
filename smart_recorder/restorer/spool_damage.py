"""Reports what is damaged in the spool, and sets aside the segments that cannot be read."""

from collections.abc import Mapping

from smart_recorder.clips.losses import Loss
from smart_recorder.core.errors import DamageError
from smart_recorder.core.typed_json import from_json
from smart_recorder.hyperframe.records import RecordType
from smart_recorder.restorer.problems import Problems
from smart_recorder.restorer.run import Run
from smart_recorder.spool.index import Spool


def report_damage(spool: Spool, runs: Mapping[str, Run], problems: Problems) -> None:
    for segment in spool.segments:
        for record in segment.records[segment.checked_records :]:
            try:
                if record.type == RecordType.LOSSES:
                    from_json(Loss, record.body)
            except DamageError as error:
                problems.report(f"{segment.path}: a record of losses cannot be read: {error}")
        segment.checked_records = len(segment.records)
        if segment.is_damaged:
            problems.report(f"{segment.path}, {segment.scan_damage}")
    for segment in spool.unreadable:
        if not segment.is_reported:
            segment.is_reported = True
            problems.set_aside(segment.path, segment.fault)
            for name in spool.runs_around(segment):
                if (run := runs.get(name)) and not run.journal.finished:
                    run.lose_latched()
