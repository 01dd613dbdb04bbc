"""Tables and progress bars. Names from a recording stay plain text, whatever is in them."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn


def printable(text: object) -> str:
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(text))


def print_table(rows: Sequence[Sequence[object]], alignments: str) -> None:
    """`alignments` has a < or a > for each column."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(
                f"{cell:{side}{width}}" for cell, side, width in zip(row, alignments, widths, strict=True)
            ).rstrip()
        )


def complain(kind: str, lines: Sequence[str]) -> None:
    for line in lines:
        print(f"{kind}: {printable(line)}", file=sys.stderr)


def report_damage(damage: Sequence[str]) -> int:
    """Returns the exit status."""
    complain("damage", damage)
    return 1 if damage else 0


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None]]:
    """It shows from the first fraction on, so that a job refused at once prints only its one line."""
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
