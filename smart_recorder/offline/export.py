"""export: a recording as a folder of Parquet files."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from smart_recorder.bags.storage import Storage, selecting
from smart_recorder.core.batch import Batch
from smart_recorder.core.draft import drafted
from smart_recorder.core.errors import InputError
from smart_recorder.core.model import Channel
from smart_recorder.core.units import FOREVER
from smart_recorder.sources.progress import Progress, by_time
from smart_recorder.tables.parquet import MAX_OPEN_FILES, file_names, write_tables
from smart_recorder.tables.topic import TopicTable


class Exported(NamedTuple):
    files: dict[str, tuple[str, int]]  # for each topic, its file's name and its number of rows
    left_out: list[str]  # about messages that are in no file
    warnings: list[str]


def export(
    source: Storage,
    output: Path,
    span: tuple[int, int] | None = None,
    topics: tuple[str, ...] | None = None,
    progress: Progress | None = None,
) -> Exported:
    source.check_one_time_line()
    channels: dict[str, list[Channel]] = {}
    for channel in source.channels_matching(topics):
        channels.setdefault(channel.topic, []).append(channel)
    result, tables, counts = Exported({}, [], []), [], source.topic_counts()
    for topic in sorted(channels):
        try:
            tables.append(TopicTable(source, channels[topic]))
        except InputError as error:
            (result.left_out if counts[topic] else result.warnings).append(f"{error}; it has no file")
    if not tables:
        causes = result.left_out + result.warnings + source.damage
        raise InputError(f"{source.path} has nothing to export: {causes[0] if causes else 'it has no topics'}")
    names = file_names(source.topic_counts())  # of all topics, so that a name does not depend on the choice
    with drafted(output, source.path) as draft:
        for first in range(0, len(tables), MAX_OPEN_FILES):
            group = tables[first : first + MAX_OPEN_FILES]
            chosen = [channel for table in group for channel in channels[table.topic]]
            reach = by_time(source, progress, first / len(tables), (first + len(group)) / len(tables))
            batches = _reaching(source.batches(selecting(chosen, *(span or (-FOREVER, FOREVER)))), reach)
            for topic, rows in write_tables({draft / names[table.topic]: table for table in group}, batches).items():
                result.files[topic] = names[topic], rows
    result.left_out.extend(problem for table in tables for problem in table.problems())
    if span and not result.left_out and not any(rows for _, rows in result.files.values()):
        result.warnings.append("no message lies between --start and --end, so every table is empty")
    if progress:
        progress(1.0)
    return result


def _reaching(batches: Iterable[Batch], reach: Callable[[int], None]) -> Iterator[Batch]:
    for batch in batches:
        reach(int(batch.rows["time"][-1]))
        yield batch
