import subprocess
import sys

import tinygrad_edu as tg

LOADED = """
import sys
import numpy
before = set(sys.modules)
import tinygrad_edu
print(*{name.partition(".")[0] for name in set(sys.modules) - before} - sys.stdlib_module_names)
"""


def test_importing_loads_no_other_package():
    loaded = subprocess.run(
        [sys.executable, "-c", LOADED], capture_output=True, text=True, check=True
    )
    assert set(loaded.stdout.split()) - {"numpy"} == {"tinygrad_edu"}


def test_every_listed_name_is_there():
    assert {"draw", "jit", "Value"} <= set(dir(tg))
    assert all(getattr(tg, name) is not None for name in dir(tg) if not name.startswith("_"))
