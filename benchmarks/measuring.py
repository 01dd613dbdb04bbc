"""What the codec benchmarks share."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

REPEATS = 7

threadpool_limits(1)  # as in our own commands; idle BLAS threads spin after a fit, and would count as CPU time


def cpu_seconds(action: Callable[[], Any], repeats: int = REPEATS) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        action()
        times.append(time.process_time() - started)
    return float(np.median(times))


def print_table(rows: dict[str, dict[str, float]], columns: list[str], digits: int) -> None:
    print(f"\n| Set | {' | '.join(columns)} |\n|{'---|' * (len(columns) + 1)}")
    for name, row in rows.items():
        cells = ("" if np.isnan(row[c]) else f"{row[c]:.{2 if c == 'fit, s' else digits}f}" for c in columns)
        print(f"| {name} | {' | '.join(cells)} |")
