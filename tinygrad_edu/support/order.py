"""Putting things in an order in which each comes after those that it needs."""

from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


def after_sources(things: Iterable[T], sources: Callable[[T], Iterable[T]]) -> list[T]:
    """`things` in their order, but with sources pulled ahead of their users. A circle is cut."""
    order: list[T] = []
    met: set[T] = set()
    waiting = [(thing, False) for thing in things][::-1]
    while waiting:
        thing, is_ready = waiting.pop()
        if is_ready:
            order.append(thing)
        elif thing not in met:
            met.add(thing)
            waiting.append((thing, True))
            waiting += [(source, False) for source in sources(thing)][::-1]
    return order
