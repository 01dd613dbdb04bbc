"""Tables and progress bars. Names from a recording stay plain text, whatever is in them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from smart_recorder.core.findings import Finding


def printable(text: object) -> str:
    if (text := str(text)).isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def print_table(rows: Sequence[Sequence[object]], alignments: str) -> None:
    """`alignments` has a < or a > for each column."""
    columns = [list(map(str, column)) for column in zip(*rows, strict=True)]
    columns = [column if "".join(column).isprintable() else list(map(printable, column)) for column in columns]
    line = "  ".join(f"{{:{side}{max(map(len, column))}}}" for side, column in zip(alignments, columns, strict=False))
    sys.stdout.writelines(f"{line.format(*row).rstrip()}\n" for row in zip(*columns, strict=True))


def complain(kind: str, lines: Sequence[str]) -> None:
    for line in lines:
        print(f"{kind}: {printable(line)}", file=sys.stderr)


def print_findings(findings: Sequence[Finding], notes: Sequence[str] = ()) -> None:
    for note in notes:
        print(f"Note: {printable(note)}")
    for finding in findings:
        print(printable(f"{finding.kind.capitalize()}: {finding.text}"))


def report_damage(damage: Sequence[str]) -> int:
    """Returns the exit status."""
    complain("damage", damage)
    return 1 if damage else 0


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """It shows from the first fraction on, so that a job refused at once prints only its one line."""
    from rich.console import Console  # late, since most of a quick verb's time would go to loading it
    from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        "{task.percentage:3.0f}%",
        TimeElapsedColumn(),
    )
    bar = Progress(*columns, console=Console(stderr=True), redirect_stdout=sys.stdout.isatty(), refresh_per_second=4)
    task = bar.add_task(printable(label), total=1)

    def update(fraction: float) -> None:
        bar.start()
        bar.update(task, completed=fraction)

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
