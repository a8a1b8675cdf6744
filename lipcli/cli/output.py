"""Numbers, tables and progress on a terminal."""

import decimal
import json
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from lipcli.core.plain import plain_data

_PLAIN_LINE_SECONDS = 30


def print_json(data: Any) -> None:
    print(json.dumps(plain_data(data), allow_nan=False))


def note(text: str) -> None:
    print(text, file=sys.stderr)


def rounded(number: float, rounding: str) -> str:
    """Ten figures. A bound is rounded outward, so that what is printed still holds."""
    return f"{float(decimal.Context(10, rounding).create_decimal(number)):.10g}"


def vector(numbers: Sequence[float]) -> str:
    shown = [f"{number:.10g}" for number in numbers[:8]]
    return f"({', '.join(shown + ['…'] * (len(numbers) > 8))})"


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Text on the left and numbers on the right. The first row is the header, and empty columns are left out."""
    columns = [column for column in zip(*rows, strict=True) if any(column[1:])]
    widths = [max(map(len, column)) for column in columns]
    for first, *rest in zip(*columns, strict=True):
        cells = [
            first.ljust(widths[0]),
            *(cell.rjust(width) for cell, width in zip(rest, widths[1:], strict=True)),
        ]
        print("  ".join(cells).rstrip())


def duration(seconds: float) -> str:
    unit, size = ("h", 3600) if seconds > 5400 else ("min", 60) if seconds > 120 else ("s", 1)
    return f"{seconds / size:.{0 if seconds / size >= 10 else 1}f} {unit}"


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float, float], None]]:
    """A bar on a terminal. In a log, a plain line now and then."""
    began, printed, bar = math.nan, 0, None

    def show(done: float, total: float) -> None:
        nonlocal began, printed, bar
        if not done:
            began = time.monotonic()
            return
        elapsed = time.monotonic() - began
        left = f"{duration(elapsed * (total - done) / done)} left"
        if sys.stderr.isatty():
            from tqdm import tqdm

            layout = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
            bar = (
                bar
                if bar is not None
                else stack.enter_context(tqdm(desc=label, total=1, bar_format=layout, leave=False))
            )
            bar.n = done / total
            bar.set_postfix_str(left)
        elif elapsed > 5 + _PLAIN_LINE_SECONDS * printed * (1 + printed / 20):
            printed += 1
            note(f"{label}: {done / total:.0%}, {left}")

    with ExitStack() as stack:
        yield show
