"""Timing, and printing results as Markdown."""

import statistics
import time
from collections.abc import Callable, Iterable, Mapping


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def median_ms(work: Callable[[object], object], inputs: Iterable[object]) -> float:
    return 1000 * statistics.median(seconds(lambda item=item: work(item)) for item in inputs)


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
