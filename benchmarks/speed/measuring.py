"""Timing in turns, so that every contender meets the same noise."""

import gc
import statistics
import time
import tracemalloc
from collections.abc import Callable, Iterable, Mapping, Sequence

Step = Callable[[], object]


def in_turns(steps: Mapping[str, Step], rounds: int, seconds: float = 0.05) -> dict[str, float]:
    """The median seconds per call. In each round, each step runs for about `seconds`."""
    repeats = {}
    for name, step in steps.items():
        step()
        repeats[name] = max(1, round(seconds / _timed(step, 1)))
    times: dict[str, list[float]] = {name: [] for name in steps}
    for _ in range(rounds):
        for name, step in steps.items():
            times[name].append(_timed(step, repeats[name]))
    return {name: statistics.median(found) for name, found in times.items()}


def _timed(step: Step, repeats: int) -> float:
    start = time.perf_counter()
    for _ in range(repeats):
        step()
    return (time.perf_counter() - start) / repeats


def once(step: Step) -> float:
    return _timed(step, 1)


def peak_megabytes(step: Step) -> float:
    gc.collect()
    tracemalloc.start()
    step()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """A table in Markdown, which is printed as well as returned."""
    lines = [header, ["---"] + ["---:"] * (len(header) - 1), *rows]
    text = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    print(f"\n{text}", end="", flush=True)
    return text
