"""Run lessons, and store their outputs in place: python notebooks/refresh.py [FILE ...]

Nothing that differs from run to run is kept, so a lesson changes only when its content does.
"""

from __future__ import annotations

import argparse
import base64
import os
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionError
from nbformat import NotebookNode

from tinygrad_edu.support.files import write_atomically
from tinygrad_edu.viz.picture import with_palette

FOLDER = Path(__file__).resolve().parent
LESSONS = sorted(FOLDER.glob("*.ipynb"))
METADATA = {
    "kernelspec": {"display_name": "Python 3", "language": "python", "name": "python3"},
    "language_info": {"name": "python"},
}


def execute(notebook: NotebookNode) -> NotebookNode:
    """Run every cell with this Python, beside a copy of the word list, without progress bars."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(FOLDER / "words.txt", folder)
        # With no folders to search, the only kernel is the one of the running interpreter.
        kernel = AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        if os.name == "posix":  # a socket file in place of an open port
            kernel.transport, kernel.ip = "ipc", os.path.join(folder, ".kernel")
        client = NotebookClient(
            notebook, km=kernel, timeout=600, record_timing=False, coalesce_streams=True
        )
        environment = {**os.environ, "TQDM_DISABLE": "1", "IPYTHONDIR": folder}
        environment.pop("MPLBACKEND", None)  # it would keep pyplot's figures out of the notebook
        return client.execute(cwd=folder, env=environment, cleanup_kc=True)


def tidy(notebook: NotebookNode) -> None:
    notebook.metadata, notebook.nbformat_minor = nbformat.from_dict(METADATA), 5
    for number, cell in enumerate(notebook.cells, 1):
        cell.id = f"cell-{number}"
        cell.metadata = {key: cell.metadata[key] for key in ["tags"] if key in cell.metadata}
        for output in cell.get("outputs", []):
            if "image/png" in output.get("data", {}):
                output.data.pop("image/svg+xml", None)  # an untrusted notebook cannot show it
                png = with_palette(base64.b64decode(output.data["image/png"]))
                output.data["image/png"] = base64.b64encode(png).decode()


def local_paths(text: str) -> list[str]:
    """The paths of this machine that `text` gives away."""
    folders = [FOLDER.parent, Path(sys.prefix), Path.home(), Path(tempfile.gettempdir())]
    paths = [f"{folder}{os.sep}" for folder in folders if folder != folder.parent]
    return [path for path in [*paths, "ipykernel_"] if path in text]


def refresh(path: Path) -> None:
    notebook = execute(nbformat.read(path, as_version=4))
    tidy(notebook)
    text = nbformat.writes(notebook) + "\n"
    pictureless = "".join(line for line in text.splitlines() if '"image/png"' not in line)
    if found := local_paths(pictureless):
        raise ValueError(f"an output shows the local path {found[0]}; is it a warning?")
    write_atomically(path, text.encode())
    print(f"{path.name}: {len(text.encode()) / 1000:.0f} kB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, default=LESSONS, help="default: all lessons")
    for path in parser.parse_args().files:
        try:
            refresh(path)
        except (CellExecutionError, OSError, ValueError) as error:
            sys.exit(f"{path} is unchanged: {error}")


if __name__ == "__main__":
    main()
