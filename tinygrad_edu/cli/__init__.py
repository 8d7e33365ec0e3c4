"""The `tinygrad-edu` command."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from typing import NoReturn

from ..viz.style import printable
from . import explain, predict, train

_COMMANDS = {
    "train": (train, "train a network on a data set or a file, and write a report"),
    "predict": (predict, "apply a trained model to the rows of a file"),
    "explain": (explain, "spell out the chain rule for an expression"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)}\n")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    parser = _Parser(prog="tinygrad-edu", description="Learn and teach backpropagation.")
    parser.add_argument("--version", action="version", version=version("tinygrad_edu"))
    commands = parser.add_subparsers(dest="command", required=True)
    for name, (module, purpose) in _COMMANDS.items():
        module.add_arguments(commands.add_parser(name, help=purpose, description=purpose))
    args = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")
    try:
        _COMMANDS[args.command][0].run(args)
        sys.stdout.flush()
    except BrokenPipeError:  # as after `| head`. Python would flush again on its way out
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt as interrupt:
        return _fail(f"interrupted. {interrupt}", 130)
    except MemoryError:
        return _fail("error: out of memory. Try fewer rows, or a smaller network", 1)
    except (ValueError, OSError, ImportError) as error:
        return _fail(f"error: {error}", 1)
    return 0


def _fail(message: str, status: int) -> int:
    print(f"tinygrad-edu: {printable(' '.join(message.split(chr(10)))).strip()}", file=sys.stderr)
    return status
