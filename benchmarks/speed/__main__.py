"""Time one training step beside the peers, and print the tables of docs/performance.md.

python benchmarks/speed [--write | --only scalar|scaling|startup|mlps|networks]
"""

import os

# One thread on one core for everyone. This has to be said before any library is imported.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
for variable in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # BLAS is quickest choosing for itself
    os.environ.pop(variable, None)
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import argparse  # noqa: E402
import platform  # noqa: E402
import re  # noqa: E402
from functools import partial  # noqa: E402
from importlib.metadata import version  # noqa: E402
from pathlib import Path  # noqa: E402

import reports  # noqa: E402

DOCS = Path(__file__).parents[2] / "docs"
plotted: reports.Times = {}
# PyTorch and JAX come last, or the cycle collector would have their objects to walk.
PARTS = {
    "scalar": reports.scalar,
    "scaling": reports.scaling,
    "startup": reports.startup,
    "mlps": partial(reports.mlps, plotted),
    "networks": partial(reports.networks, plotted),
}

parser = argparse.ArgumentParser(description=__doc__)
choice = parser.add_mutually_exclusive_group()
choice.add_argument("--write", action="store_true", help="update that page, and redraw its plot")
choice.add_argument("--only", choices=PARTS)
options = parser.parse_args()

packages = ["numpy", "torch", "jax", "mygrad", "autograd", "micrograd"]
versions = ", ".join(f"{name} {version(name)}" for name in packages)
software = f"Measured with Python {platform.python_version()}, {versions}.\n"
print(software, end="")
tables = [table for name in PARTS if options.only in (None, name) for table in PARTS[name]()]

if options.write:
    reports.plot(plotted, DOCS / "pictures" / "speed.png")
    page = (DOCS / "performance.md").read_text(encoding="utf-8")
    page = re.sub(r"Measured with .*\n", software, page)
    for table in tables:  # each replaces the table whose first cell is the same
        first_cell = re.escape(table[: table.index("|", 1)])
        page, found = re.subn(rf"^{first_cell}(\|.*\n)+", table, page, flags=re.MULTILINE)
        assert found == 1, f"docs/performance.md has no place for this table:\n{table}"
    (DOCS / "performance.md").write_text(page, encoding="utf-8")
