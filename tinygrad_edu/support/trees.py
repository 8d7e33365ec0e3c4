"""Nested dicts, lists and tuples, such as [(W1, b1), (W2, b2)], seen as trees."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

Path: TypeAlias = tuple[Any, ...]  # the keys that lead from the root to a part
Branches: TypeAlias = Iterable[tuple[Any, Any]] | None


def branches(tree: Any) -> Branches:
    """The keys and parts of a container, or None for anything else, which is a leaf."""
    if isinstance(tree, dict):
        return tree.items()
    return enumerate(tree) if isinstance(tree, list | tuple | deque) else None


def walk(tree: Any, opened: Callable[[Any], Branches] = branches) -> Iterator[tuple[Path, Any]]:
    """Every part of `tree` with its path, containers too. Each container is opened only once."""
    met: set[int] = set()

    def visit(path: Path, part: Any) -> Iterator[tuple[Path, Any]]:
        if id(part) in met:
            return
        yield path, part
        if (inside := opened(part)) is not None:
            met.add(id(part))
            for key, inner in inside:
                yield from visit((*path, key), inner)

    return visit((), tree)


def map_leaves(
    change: Callable[[Path, Any], Any],
    tree: Any,
    opened: Callable[[Any], Branches] = branches,
    path: Path = (),
) -> Any:
    """A tree of the same form, with `change(path, leaf)` in place of each leaf."""
    inside = opened(tree)
    if inside is None:
        return change(path, tree)
    parts = {key: map_leaves(change, part, opened, (*path, key)) for key, part in inside}
    if isinstance(tree, dict):
        return parts
    is_named_tuple = hasattr(tree, "_fields")
    return type(tree)(*parts.values()) if is_named_tuple else type(tree)(parts.values())


def leaves(tree: Any, opened: Callable[[Any], Branches] = branches) -> list[Any]:
    """The leaves of `tree`, in order."""
    found: list[Any] = []
    map_leaves(lambda _, leaf: found.append(leaf), tree, opened)
    return found


def subscripts(path: Path) -> str:
    """A path as it would be typed: [0]['w']."""
    return "".join(f"[{key!r}]" for key in path)
