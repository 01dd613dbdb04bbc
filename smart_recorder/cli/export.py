import argparse
from pathlib import Path

from smart_recorder.cli import display, selection
from smart_recorder.core import extras, formatting
from smart_recorder.core.draft import check_output
from smart_recorder.sources import open_source


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="PATH", type=Path, help="any recording")
    parser.add_argument("-o", "--output", metavar="DIR", type=Path, required=True)
    selection.add_options(parser)


def run(arguments: argparse.Namespace) -> int:
    extras.require("pyarrow.parquet", extra="tables", purpose="export")
    from smart_recorder.offline.export import export

    check_output(arguments.output, arguments.source)
    source = open_source(arguments.source)
    span = selection.span(arguments, lambda: source.span[0])
    with display.progress_bar(arguments.source.name) as progress:
        result = export(source, arguments.output, span, selection.topics(arguments), progress)
    display.print_table([("Topic", "File", "Rows"), *((topic, *file) for topic, file in result.files.items())], "<<>")
    print(f"Exported {formatting.counted(len(result.files), 'table')} into {display.printable(arguments.output)}")
    display.complain("warning", result.warnings)
    return display.report_damage(source.damage + result.left_out)
