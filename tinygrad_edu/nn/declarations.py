"""What a module says about itself. The tools read this, and keep no list of modules.

A class declares it in its header:

    class BatchNorm(Module, kind="norm", settings=("n",), state=("running_mean", "running_var")):
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

Kind: TypeAlias = Literal[
    "",  # it only holds other modules, or does not say what it is
    "dense",
    "lookup",
    "convolution",
    "pooling",
    "norm",
    "attention",
    "recurrent",
    "dropout",
    "reshape",
]


@dataclass(frozen=True)
class Declaration:
    kind: Kind = ""
    # The arguments of its constructor that rebuild it, each kept in the attribute of that name.
    # None if only the user's own code can rebuild it.
    settings: tuple[str, ...] | None = None
    # The attributes whose Values are saved but never trained, such as running statistics.
    state: tuple[str, ...] = ()
    built_in: bool = False  # whether it is one of the library's classes


# The classes that declare their settings, by Python module and name, for `load` to rebuild.
DECLARED_CLASSES: dict[tuple[str, str], Any] = {}
