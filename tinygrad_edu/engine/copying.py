"""Pickle and deepcopy for graphs of any depth.

Both work by recursion, which a long chain would exhaust. So a node lists its ancestors first,
oldest first, and each of those then finds its own inputs already done.
"""

from __future__ import annotations

import threading
import weakref
from typing import TYPE_CHECKING, Any

from .numbers import settle

if TYPE_CHECKING:
    from .value import Value


class _Listed:
    """The nodes that the copy under way has listed. It lives as long as that copy's memo does."""

    def __init__(self) -> None:
        self.nodes: set[Value] = set()

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


_under_way = threading.local()


def state_of(node: Value) -> tuple[Any, ...]:
    listed = getattr(_under_way, "listed", lambda: None)()
    if listed is None:
        listed = _Listed()
        _under_way.listed = weakref.ref(listed)
    ancestors, stack = [], [] if node in listed.nodes else [node]
    listed.nodes.add(node)
    while stack:
        for source in stack.pop().inputs:
            if source not in listed.nodes:
                listed.nodes.add(source)
                ancestors.append(source)
                stack.append(source)
    ancestors.sort(key=lambda ancestor: ancestor.serial)
    record = node.snapshot(), node.op, node.inputs, node.seen, node.params, node.requires_grad
    gradient = None if node.raw_grad is None else _locked(node.raw_grad, copy=True)
    notes = gradient, node.grad_state, node.label, node.hooks, node.source
    return listed, ancestors, record, notes, getattr(node, "__dict__", None)


def restore(node: Value, state: tuple[Any, ...]) -> None:
    _, _, (data, op, inputs, seen, params, requires_grad), notes, attributes = state
    seen = tuple(_locked(x, copy=False) for x in seen)
    node._fill(_locked(data, copy=False), op, inputs, seen, params, requires_grad)
    node.raw_grad, node.grad_state, node.label, node.hooks, node._code = notes
    node.call = None
    if attributes:
        vars(node).update(attributes)


def _locked(data: Any, copy: bool) -> Any:
    return settle((data.copy() if copy else data.view()) if hasattr(data, "flags") else data)
