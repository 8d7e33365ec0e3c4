"""Running an op's forward function on plain numbers."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import Context

import numpy as np

from . import custom
from .numbers import settle, shape_of
from .op import Data, Op, Params

# NumPy keeps its error settings in a context variable. Running in a copy of this context is the
# same as `with np.errstate(all="ignore")`, in a tenth of the time.
QUIET = Context()
QUIET.run(np.seterr, all="ignore")  # inf and nan are answers; `find_nan` says where they arose


def evaluate(op: Op, inputs: Sequence[Data], params: Params) -> Data:
    """The output of `op`, as a float or a locked array."""
    if op.kind == "custom":
        return custom.evaluate(op, inputs, params)
    if op.kind == "random":  # it reads a context variable of ours
        return settle(op.forward(*inputs, **params))
    try:
        return settle(QUIET.copy().run(op.forward, *inputs, **params))
    except ValueError as error:
        advice = _shape_advice(op, [shape_of(x) for x in inputs])
        if advice:
            raise ValueError(advice) from error
        raise


def _shape_advice(op: Op, shapes: list[tuple[int, ...]]) -> str:
    """What to tell the user if the shapes are what went wrong."""
    listed = " and ".join(map(str, list(dict.fromkeys(shapes))[:4] if shapes[3:] else shapes))
    refusal = f"{op.name} cannot combine shapes {listed}"
    if op.name == "matmul":
        if () in shapes:
            return f"{refusal}: @ needs vectors or matrices. Multiply by a scalar with *"
        return (
            f"{refusal}: the left one's last size must match the right one's rows. "
            "Is one of them missing a .T?"
        )
    if op.name in ("stack", "concatenate"):
        return f"{refusal}: apart from the joined axis, the parts need the same shape"
    if op.kind in ("elementwise", "logical"):
        try:
            np.broadcast_shapes(*shapes)
        except ValueError:
            return (
                f"{refusal}: counted from the right, sizes must be equal or 1. "
                "To add an axis, write x[:, None]"
            )
    return ""
