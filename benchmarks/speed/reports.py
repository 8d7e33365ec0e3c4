"""The tables of docs/performance.md, and its plot."""

import gc
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
from measuring import Step, in_turns, once, peak_megabytes, table
from scalar_steps import ScalarNetwork
from tensor_steps import checked_steps, ours, problem

import tinygrad_edu as tg

NETWORKS = [([2, 4, 2], 4), ([64, 32, 10], 32), ([784, 16, 16, 10], 32), ([784, 512, 512, 10], 256)]
RATIOS = [
    ("PyTorch", "tg eager"),
    ("tg.jit", "tg eager"),
    ("tg.jit, pure", "NumPy by hand"),
    ("tg.jit, pure", "jax.jit"),
]
Times = dict[str, dict[str, float]]  # seconds per step, by network and then by library


def _title(sizes: list[int], batch: int) -> str:
    return f"{'-'.join(map(str, sizes))}, {batch}"


def _compared(kind: str, results: Times, unit: str, ratios: list[tuple[str, str]]) -> list[str]:
    scale, digits = {"µs": (1e6, 0), "ms": (1e3, 2)}[unit]
    times = [
        [name, *(f"{x * scale:,.{digits}f}" for x in t.values())] for name, t in results.items()
    ]
    shares = [[name, *(f"{t[a] / t[b]:.2f}" for a, b in ratios)] for name, t in results.items()]
    return [
        table([f"{kind}, batch; {unit}", *next(iter(results.values()))], times),
        table([f"{kind}, batch; ratios", *(f"{a} / {b}" for a, b in ratios)], shares),
    ]


def mlps(plotted: Times) -> list[str]:
    results = {_title(*row): in_turns(checked_steps(*row), rounds=21) for row in NETWORKS}
    plotted |= results
    return _compared("MLP", results, "µs", RATIOS)


def networks(plotted: Times) -> list[str]:
    import network_steps

    results = {
        name: in_turns(network_steps.checked_steps(network), rounds=41)
        for name, network in network_steps.NETWORKS.items()
    }
    plotted |= results
    ratios = [(name, "PyTorch") for name in ("tg.jit, pure", "tg.jit", "tg eager")]
    return _compared("Network", results, "ms", [*ratios, ("tg.jit", "jax.jit")])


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


def _with_and_without_collector(steps: dict[str, Step]) -> list[dict[str, float]]:
    columns = []
    for collector in (True, False):
        rounds: dict[str, list[float]] = {name: [] for name in steps}
        for _ in range(5):
            for name, step in steps.items():
                repeats = 1000 if name == "tg.jit, pure" else 6
                rounds[name].append(_steadily(step, repeats, collector))
        columns.append({name: float(np.median(times)) for name, times in rounds.items()})
    return columns


def scalar() -> list[str]:
    from micrograd.engine import Value as MicrogradValue

    theirs, eager = ScalarNetwork(MicrogradValue), ScalarNetwork(tg.Value)
    theirs.step(), eager.step()
    expected = theirs.gradients()
    np.testing.assert_allclose(eager.gradients(), expected, atol=1e-12)
    steps = {"micrograd": theirs.step, "tg eager": eager.step}
    columns = _with_and_without_collector(steps)

    # These come after, or the cycle collector would walk their traces during the eager steps.
    for name, pure in [("tg.jit, pure", True), ("tg.jit", False)]:
        network = ScalarNetwork(tg.Value)
        steps[name] = step = network.compiled_step(pure)
        step()
        np.testing.assert_allclose(network.gradients(), expected, atol=1e-12)
        for column, times in zip(columns, _with_and_without_collector({name: step}), strict=True):
            column |= times
    memory = {name: peak_megabytes(step) for name, step in steps.items()}
    rows = []
    for name in steps:
        cells = [(f"{t[name] * 1e3:,.2f}", f"{t['micrograd'] / t[name]:,.2f}") for t in columns]
        share = memory[name] / memory["micrograd"]
        rows.append([name, *cells[0], *cells[1], f"{memory[name]:.1f}", f"{share:.2f}"])
    header = ["ms", "speed-up", "ms, collector off", "speed-up", "peak MB", "share"]
    return [table(["Scalar network", *header], rows)]


def startup() -> list[str]:
    def importing(module: str) -> Step:
        cached = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}  # as after `pip install`
        command = [sys.executable, "-c", f"import {module}"]
        return partial(subprocess.run, command, env=cached, check=True)

    times = in_turns({module: importing(module) for module in ("numpy", "tinygrad_edu")}, rounds=21)
    rows = [[f"start Python and import {name}", f"{t * 1e3:,.0f}"] for name, t in times.items()]
    ours("tg.jit", *problem([2, 2], 2))[0]()  # loads the compiler
    first_steps = {_title(*row): ours("tg.jit", *problem(*row))[0] for row in NETWORKS}
    first_steps["the scalar network"] = ScalarNetwork(tg.Value).compiled_step(pure=False)
    rows += [[f"compile {name}", f"{once(step) * 1e3:,.0f}"] for name, step in first_steps.items()]
    return [table(["Once", "ms"], rows)]


def _rows_of_a_tensor(n: int) -> Step:
    X = tg.Value(np.ones((n, 100)))
    return lambda: sum((row * row).sum() for row in X).backward()


def _collector_off(step: Step) -> Step:
    def run() -> None:
        gc.disable()
        step()
        gc.enable()

    return run


def scaling() -> list[str]:
    def network(name: str, width: int, batch: int) -> Step:
        return ours(name, *problem([784, width, 10], batch))[0]

    cases = {
        "scalar nodes, 67,000": lambda k: ScalarNetwork(tg.Value, 100 * k).step,
        "the same, collector off": lambda k: _collector_off(ScalarNetwork(tg.Value, 100 * k).step),
        "rows in a loop, 1,000": lambda k: _rows_of_a_tensor(1000 * k),
        "batch, 256, eager": lambda k: network("tg eager", 128, 256 * k),
        "batch, 256, jit": lambda k: network("tg.jit", 128, 256 * k),
        "hidden width, 128, eager": lambda k: network("tg eager", 128 * k, 256),
        "hidden width, 128, jit": lambda k: network("tg.jit", 128 * k, 256),
    }
    rows = []
    for name, make in cases.items():
        small, large = in_turns({"1": make(1), "10": make(10)}, rounds=5).values()
        # Memory is taken over a first step, so that tracing counts too.
        less, more = peak_megabytes(make(1)), peak_megabytes(make(10))
        figures = [small * 1e3, large * 1e3, large / small, less, more, more / less]
        rows.append([name, *(f"{x:,.1f}" for x in figures)])
    return [table(["Ten times the", "ms", "ms, ×10", "ratio", "MB", "MB, ×10", "ratio"], rows)]


def plot(results: Times, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 5.2), layout="constrained")
    titles = list(results)
    top, bottom = figure.subfigures(2, height_ratios=[8, 5.8])
    for row, names in [(top, titles[: len(NETWORKS)]), (bottom, titles[len(NETWORKS) :])]:
        panels = row.subplots(1, len(names), sharey=True)
        for axes, title in zip(panels, names, strict=True):
            times = results[title]
            colours = ["#0072b2" if name.startswith("tg") else "#b0b6bd" for name in times]
            bars = axes.barh(list(times), [t * 1e6 for t in times.values()], color=colours)
            axes.bar_label(bars, fmt="{:,.0f}", padding=3)
            axes.set(title=title.replace(", ", ", batch "), xticks=[], xmargin=0.3)
            axes.spines[["top", "right", "bottom"]].set_visible(False)
            axes.tick_params(length=0)
        panels[0].invert_yaxis()
    figure.supxlabel("microseconds per training step on one core (shorter is faster)", size=11)
    figure.savefig(path, dpi=100)
