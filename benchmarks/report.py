"""Timing, and printing results as Markdown."""

import statistics
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_ms(work: Callable[[object], object], inputs: Iterable[object]) -> float:
    return 1000 * statistics.median(seconds(lambda item=item: work(item)) for item in inputs)


def alternating_ms(works: Sequence[Callable], inputs: Sequence[object]) -> list[float]:
    """Each one's median, taken in alternating rounds because a machine's speed may drift."""
    rounds = [[median_ms(work, inputs[n::10]) for work in works] for n in range(10)]
    return [statistics.median(taken) for taken in zip(*rounds, strict=True)]


def run(*parts: Callable[[], Mapping[str, object]]) -> None:
    """Those that the command line names, or all."""
    chosen = [part for part in parts if part.__name__ in sys.argv or not sys.argv[1:]]
    table({name: {"value": value} for part in chosen for name, value in part().items()})


def table(rows: Mapping[str, Mapping[str, object]]) -> None:
    """A list of numbers is shown as its mean."""

    def cell(value: object) -> str:
        value = statistics.fmean(value) if isinstance(value, list) else value
        return f"{value:.3f}" if isinstance(value, float) else str(value)

    columns = list(dict.fromkeys(name for row in rows.values() for name in row))
    print(f"| | {' | '.join(columns)} |\n|{' --- |' * (len(columns) + 1)}")
    for name, row in rows.items():
        print(f"| {name} | {' | '.join(cell(row.get(column, '')) for column in columns)} |")
    print(flush=True)
