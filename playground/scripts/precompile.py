"""Compiles the modules that the page imports, which would take it seconds at every visit.

The build runs this in Pyodide, as bytecode fits only the Python that made it. It writes two files
into /out: the standard library with bytecode added, and what to unpack beside the wheels.
"""

import importlib.util
import py_compile
import shutil
import site
import sys
import zipfile
from pathlib import Path

STANDARD_LIBRARY = Path(next(path for path in sys.path if path.endswith(".zip")))
PACKAGES = Path(site.getsitepackages()[0])
TOOLS = ("draw", "walkthrough", "explain", "gradcheck", "gradient_flow", "find_nan", "training")


def import_what_the_page_does() -> list[Path]:
    for name in ("messages", "backprop", "train"):
        importlib.import_module(f"playground.{name}")
    importlib.import_module("numpy.random")
    for tool in TOOLS:
        getattr(sys.modules["tinygrad_edu"], tool)
    files = {getattr(module, "__file__", None) or "" for module in list(sys.modules.values())}
    return sorted(Path(file) for file in files if file.endswith(".py"))


def add(archive: zipfile.ZipFile, name: Path, content: bytes) -> None:
    """With no date, so that the same sources give the same file."""
    archive.writestr(zipfile.ZipInfo(str(name)), content, zipfile.ZIP_DEFLATED)


def bytecode(source: bytes, path: Path) -> bytes:
    Path("source.py").write_bytes(source)
    unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH  # unpacking gives files new dates
    py_compile.compile("source.py", "code", str(path), doraise=True, invalidation_mode=unchecked)
    return Path("code").read_bytes()


imported = import_what_the_page_does()
with zipfile.ZipFile(shutil.copy(STANDARD_LIBRARY, "/out/python_stdlib.zip"), "a") as archive:
    for path in (path for path in imported if path.is_relative_to(STANDARD_LIBRARY)):
        name = path.relative_to(STANDARD_LIBRARY)
        add(archive, name.with_suffix(".pyc"), bytecode(archive.read(str(name)), path))

with zipfile.ZipFile("/out/playground.zip", "w") as archive:
    for path in sorted((PACKAGES / "playground").glob("*.py")):
        add(archive, path.relative_to(PACKAGES), path.read_bytes())
    for path in (path for path in imported if path.is_relative_to(PACKAGES)):
        cached = Path(importlib.util.cache_from_source(str(path)))
        add(archive, cached.relative_to(PACKAGES), bytecode(path.read_bytes(), path))
