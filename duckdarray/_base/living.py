"""A set that does not keep its members alive."""

import weakref
from collections.abc import Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Living(Generic[T]):
    """Unlike ``WeakSet``, it runs no Python when a member dies, which could swallow a Ctrl-C."""

    def __init__(self) -> None:
        self._references: set[weakref.ref[T]] = set()
        self._bury = self._references.discard

    def add(self, member: T) -> None:
        self._references.add(weakref.ref(member, self._bury))

    def __iter__(self) -> Iterator[T]:
        members = [reference() for reference in self._references.copy()]
        return (member for member in members if member is not None)
