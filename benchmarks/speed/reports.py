"""The four tables, and the plot."""

import gc
import os
import subprocess
import sys
from collections.abc import Callable
from functools import partial

import numpy as np
from measuring import Step, in_turns, once, peak_megabytes, print_table
from scalar_steps import ScalarNetwork
from tensor_steps import CONTENDERS, Contender, checked_steps, compiled, eager, problem

import tinygrad_edu as tg

NETWORKS = [([2, 4, 2], 4), ([64, 32, 10], 32), ([784, 16, 16, 10], 32), ([784, 512, 512, 10], 256)]
RATIOS = [
    ("PyTorch", "tg eager"),
    ("tg eager", "NumPy by hand"),
    ("tg.jit", "NumPy by hand"),
    ("tg.jit", "jax.jit"),
]


def _title(sizes: list[int], batch: int) -> str:
    return f"{'-'.join(map(str, sizes))}, {batch}"


def tensor() -> dict[str, dict[str, float]]:
    results = {_title(*row): in_turns(checked_steps(*row), rounds=21) for row in NETWORKS}
    rows = [[name, *(f"{t * 1e6:,.0f}" for t in times.values())] for name, times in results.items()]
    print_table(["Network, batch", *CONTENDERS], rows)
    rows = [[name, *(f"{t[a] / t[b]:.2f}" for a, b in RATIOS)] for name, t in results.items()]
    print_table(["Network, batch", *(f"{a} / {b}" for a, b in RATIOS)], rows)
    return results


def _steadily(step: Step, repeats: int, collector: bool) -> float:
    """Seconds per step. With the collector on, two untimed steps first leave their garbage, as
    the last timed ones will."""
    gc.collect()
    if collector:
        step(), step()
    else:
        gc.disable()
    seconds = sum(once(step) for _ in range(repeats))
    gc.enable()
    return seconds / repeats


def scalar() -> None:
    from micrograd.engine import Value as MicrogradValue

    theirs, ours, traced = map(ScalarNetwork, [MicrogradValue, tg.Value, tg.Value])
    steps = {"micrograd": theirs.step, "tg eager": ours.step, "tg.jit": traced.compiled_step()}
    for step in steps.values():
        step()
    for network in (ours, traced):
        np.testing.assert_allclose(network.gradients(), theirs.gradients(), atol=1e-12)

    columns = []
    for collector in (True, False):
        rounds: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(3):
            for name, step in steps.items():
                repeats = 1000 if name == "tg.jit" else 8
                rounds[name].append(_steadily(step, repeats, collector))
        columns.append({name: float(np.median(times)) for name, times in rounds.items()})
    memory = {name: peak_megabytes(step) for name, step in steps.items()}
    rows = []
    for name in steps:
        cells = [(f"{t[name] * 1e3:,.2f}", f"{t['micrograd'] / t[name]:,.2f}") for t in columns]
        share = memory[name] / memory["micrograd"]
        rows.append([name, *cells[0], *cells[1], f"{memory[name]:.1f}", f"{share:.2f}"])
    header = ["ms", "speed-up", "ms, collector off", "speed-up", "peak MB", "share"]
    print_table(["Scalar network", *header], rows)


def startup() -> None:
    def importing(module: str) -> Step:
        cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # as after `pip install`
        command = [sys.executable, "-c", f"import {module}"]
        return partial(subprocess.run, command, env=cached, check=True)

    times = in_turns({module: importing(module) for module in ("numpy", "tinygrad_edu")}, rounds=21)
    rows = [[f"start Python and import {name}", f"{t * 1e3:,.0f}"] for name, t in times.items()]
    compiled(*problem([2, 2], 2))[0]()  # loads the compiler
    for row in NETWORKS:
        rows.append([f"compile {_title(*row)}", f"{once(compiled(*problem(*row))[0]) * 1e3:,.0f}"])
    seconds = once(ScalarNetwork(tg.Value).compiled_step())
    print_table(["Once", "ms"], [*rows, ["compile the scalar network", f"{seconds * 1e3:,.0f}"]])


def _rows_of_a_tensor(n: int) -> Step:
    X = tg.Value(np.ones((n, 100)))
    return lambda: sum((row * row).sum() for row in X).backward()


def _collector_off(step: Step) -> Step:
    def run() -> None:
        gc.disable()
        step()
        gc.enable()

    return run


def scaling() -> None:
    def network(make: Callable[..., Contender], width: int, batch: int) -> Step:
        return make(*problem([784, width, 10], batch))[0]

    cases = {
        "scalar nodes, 67,000": lambda k: ScalarNetwork(tg.Value, 100 * k).step,
        "the same, collector off": lambda k: _collector_off(ScalarNetwork(tg.Value, 100 * k).step),
        "rows in a loop, 1,000": lambda k: _rows_of_a_tensor(1000 * k),
        "batch, 256, eager": lambda k: network(eager, 128, 256 * k),
        "batch, 256, jit": lambda k: network(compiled, 128, 256 * k),
        "hidden width, 128, eager": lambda k: network(eager, 128 * k, 256),
        "hidden width, 128, jit": lambda k: network(compiled, 128 * k, 256),
    }
    rows = []
    for name, make in cases.items():
        small, large = in_turns({"1": make(1), "10": make(10)}, rounds=5).values()
        # Memory is taken over a first step, so that a compiled step's own buffers count too.
        less, more = peak_megabytes(make(1)), peak_megabytes(make(10))
        figures = [small * 1e3, large * 1e3, large / small, less, more, more / less]
        rows.append([name, *(f"{x:,.1f}" for x in figures)])
    print_table(["Ten times the", "ms", "ms, ×10", "ratio", "MB", "MB, ×10", "ratio"], rows)


def plot(results: dict[str, dict[str, float]], path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 2.9), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True)
    for axes, (title, times) in zip(panels, results.items(), strict=True):
        colours = ["#0072b2" if name.startswith("tg") else "#b0b6bd" for name in times]
        bars = axes.barh(list(times), [t * 1e6 for t in times.values()], color=colours)
        axes.bar_label(bars, fmt="{:,.0f}", padding=3)
        axes.set(title=title.replace(", ", ", batch "), xticks=[], xmargin=0.3)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
        axes.tick_params(length=0)
    panels[0].invert_yaxis()
    figure.supxlabel("microseconds per training step on one core (shorter is faster)", size=11)
    figure.savefig(path, dpi=100)
