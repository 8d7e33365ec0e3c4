"""A progress bar for people, and none for pipes and log files."""

from __future__ import annotations

import sys
from typing import Any

from tqdm import tqdm

_LAYOUT = "{desc} {percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"


def progress_bar(total: int, show: bool | None) -> tqdm[Any]:
    """`show=None` shows it in a terminal and in a notebook."""
    in_notebook = type(sys.stdout).__module__.startswith(("ipykernel", "pyodide_kernel"))
    if show is None:
        show = in_notebook or all(out and out.isatty() for out in (sys.stdout, sys.stderr))
    if not show:
        return tqdm(disable=True)
    # A notebook paints whatever goes to stderr as a warning.
    return tqdm(total=total, bar_format=_LAYOUT, file=sys.stdout if in_notebook else sys.stderr)
