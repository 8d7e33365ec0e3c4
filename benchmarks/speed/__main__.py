"""Time one training step beside the peers, and print the tables of docs/performance.md.

python benchmarks/speed [--plot docs/pictures/speed.png] [--only tensor|scalar|startup|scaling]
"""

import os

# One thread on one core for everyone. This has to be said before any library is imported.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ[variable] = "1"
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})

import argparse  # noqa: E402
import platform  # noqa: E402
from importlib.metadata import version  # noqa: E402

import reports  # noqa: E402

# The tensor part goes last, or the cycle collector would have PyTorch's and JAX's objects to walk.
PARTS = ["scalar", "scaling", "startup", "tensor"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--plot", help="where to save the plot of the tensor table")
parser.add_argument("--only", choices=PARTS)
options = parser.parse_args()

packages = ["numpy", "torch", "jax", "mygrad", "autograd", "micrograd"]
print(f"Python {platform.python_version()}, {', '.join(f'{p} {version(p)}' for p in packages)}")
for part in [options.only] if options.only else PARTS:
    results = getattr(reports, part)()
    if part == "tensor" and options.plot:
        reports.plot(results, options.plot)
