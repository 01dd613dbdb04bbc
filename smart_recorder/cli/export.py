import argparse
from pathlib import Path

from smart_recorder.cli import display, selection, whole_store
from smart_recorder.core import extras, formatting
from smart_recorder.core.draft import check_output
from smart_recorder.core.errors import InputError
from smart_recorder.sources import open_source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", help="any recording; or a store, or a folder of runs")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)
    selection.add_options(parser)
    whole_store.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    extras.require("pyarrow.parquet", extra="tables", purpose="export")
    if whole_store.is_meant(arguments):
        return _export_store(arguments)
    from smart_recorder.offline.export import export

    path = Path(arguments.source)
    check_output(arguments.output, path)
    source = open_source(path)
    span = selection.span(arguments, lambda: source.span[0])
    with display.progress_bar(path.name) as progress:
        result = export(source, arguments.output, span, selection.topics(arguments), progress)
    display.print_table([("Topic", "File", "Rows"), *((topic, *file) for topic, file in result.files.items())], "<<>")
    print(f"Exported {formatting.counted(len(result.files), 'table')} into {display.printable(arguments.output)}")
    display.complain("warning", result.warnings)
    return display.report_damage(source.damage + result.left_out)


def _export_store(arguments: argparse.Namespace) -> int:
    from smart_recorder.desk.fleet.tables import Tables

    if arguments.start is not None or arguments.end is not None:
        raise InputError("--start and --end are for one recording; with a store, use --since and --until")
    outcome = whole_store.run(Tables(selection.topics(arguments)), arguments)
    display.print_table([("File", "Rows"), *outcome.rows.items()], "<>")
    print(f"Exported {formatting.counted(len(outcome.rows), 'table')} into {display.printable(arguments.output)}")
    return display.report_damage(outcome.damage)
