"""Workspaces: their names, nesting and cycles, and the scope of the arrays made in them."""

import dataclasses
import functools
import inspect
import os
import sys
import threading
import weakref
from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import Token
from typing import Any, Literal, TypeVar

from duckdarray._base import format_size
from duckdarray._memory import allocator, events, postponed
from duckdarray._memory.allocator import HEAP, Allocator
from duckdarray._memory.workspace_allocator import WorkspaceAllocator
from duckdarray._memory.workspace_settings import Settings, checked
from duckdarray.errors import ScopeError

F = TypeVar("F", bound=Callable[..., Any])


def _owner() -> Any:
    """Return the running asyncio task, or else the thread."""
    asyncio = sys.modules.get("asyncio")
    if asyncio is not None and (loop := asyncio.events._get_running_loop()) is not None:
        return asyncio.current_task(loop) or threading.current_thread()
    return threading.current_thread()


_named: "weakref.WeakKeyDictionary[Any, dict[str, Workspace]]" = weakref.WeakKeyDictionary()


class Birth:
    """The workspace, cycle and line in which an array was made."""

    __slots__ = ("_cycle", "_line", "workspace")

    def __init__(self, workspace: "Workspace") -> None:
        self.workspace, self._cycle = workspace, workspace._cycle
        self._line = events.calling_line() if workspace._settings.strict else None

    @property
    def in_scope(self) -> bool:
        workspace = self.workspace
        cycles = workspace._settings.cycles
        if self._cycle <= workspace._released or workspace._cycle - self._cycle >= cycles:
            return False
        return workspace.is_open or cycles > 1

    def check(self) -> None:
        self.check_age()
        if postponed.waiting:
            postponed.finish()

    def check_age(self) -> None:
        if self._line is None or self.in_scope:
            return
        name, now = self.workspace._label, self.workspace._cycle
        if now == self._cycle or self._cycle <= self.workspace._released:
            what = f"leaked from workspace {name!r}, which has closed"
        else:
            what = f"is from an earlier cycle of workspace {name!r} ({self._cycle}, and now {now})"
        raise ScopeError(
            f"this array {what}. It was made at {self._line}; "
            "call detach() or leverage() on it there to keep it"
        )


class _Visit(Allocator):
    """An open workspace. A task or thread that merely inherits the context does not see it."""

    def __init__(self, workspace: "Workspace", outer: Allocator) -> None:
        self.workspace, self.outer = workspace, outer
        self.token: Token[Allocator] | None = None

    def here(self) -> Allocator:
        is_mine = self.token is not None and self.workspace._owner() is _owner()
        return self.workspace._allocator if is_mine else HEAP


@dataclasses.dataclass(frozen=True)
class WorkspaceStats:
    """A workspace's figures. Sizes are in bytes.

    Examples
    --------
    >>> with dk.workspace() as space:
    ...     a = dk.ones(1000)
    >>> space.stats.allocations
    1
    """

    #: How many cycles have begun.
    cycles: int
    #: The size of the arena now.
    capacity: int
    #: All the arena memory ever mapped. It stops growing once the workspace has warmed up.
    mapped: int
    #: The live dense arrays and tiles that count against the limit, and their highest total.
    used: int
    peak: int
    #: How many dense arrays came from the arena, and how many of them got memory used before.
    allocations: int
    reuses: int
    #: How many arrays and tiles went past the limit, and their size.
    spills: int
    spilled_bytes: int


class Workspace:
    """Reused memory under a limit. Get one from :func:`workspace`.

    Examples
    --------
    >>> space = dk.workspace(limit="1 MB")
    >>> space.limit, space.is_open
    (1000000, False)
    """

    def __init__(self, name: str | None, given: dict[str, Any]) -> None:
        #: None for a workspace that has no name.
        self.name = name
        self._label = "unnamed" if name is None else name
        self._given, self._settings = given, Settings(**given)
        self._owner = weakref.ref(_owner())
        self._twins: weakref.WeakKeyDictionary[Any, Workspace] = weakref.WeakKeyDictionary()
        self._cycle, self._released = 0, -1
        self._visits: list[_Visit] = []
        self._allocator = WorkspaceAllocator(self._label, self._settings, lambda: Birth(self))

    @property
    def is_open(self) -> bool:
        """Whether a ``with`` block or a decorated call is running in it."""
        return bool(self._visits)

    @property
    def limit(self) -> int | None:
        """The limit in bytes, if it has one."""
        return self._settings.limit

    @property
    def stats(self) -> WorkspaceStats:
        """Its sizes and counts, as they are now."""
        b = self._allocator
        with b.lock:
            sizes = b.arena.capacity, b.arena.mapped, b.used, b.peak
            counts = b.allocations, b.reuses, b.spills, b.spilled_bytes
            return WorkspaceStats(self._cycle, *sizes, *counts)

    def release(self) -> None:
        """Give back its memory and forget its name. Arrays that are still alive keep theirs."""
        if self.is_open:
            raise RuntimeError(f"workspace {self._label!r} is open, so it cannot be released")
        names = _named.get(self._owner() or self, {})
        if self.name is not None and names.get(self.name) is self:
            del names[self.name]
        self._released = self._cycle
        self._allocator.release()

    def _mine(self) -> "Workspace":
        """Return the workspace with this name and these settings for the running task or thread."""
        if self.name is not None:
            return _find(self.name, self._given)
        if self._owner() is (owner := _owner()):
            return self
        if owner not in self._twins:
            self._twins[owner] = Workspace(None, self._given)
        return self._twins[owner]

    def __enter__(self) -> "Workspace":
        mine = self._mine()
        if not mine.is_open:
            mine._cycle += 1
        visit = _Visit(mine, allocator.variable.get())
        mine._visits.append(visit)
        visit.token = allocator.variable.set(visit)
        return mine

    def __exit__(self, *error: object) -> None:
        mine = self._mine()
        visit = mine._visits.pop()
        token, visit.token = visit.token, None
        assert token is not None
        allocator.variable.reset(token)
        postponed.finish()
        if mine.is_open:
            return
        if mine.name is None and mine._cycle == 1:  # most likely it will never be entered again
            mine._allocator.release()
        else:
            mine._allocator.end_cycle(mine._cycle)

    def __call__(self, function: F) -> F:
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TypeError("a generator runs after its call returns; use a with block inside it")

        def call(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with self:
                return await function(*args, **kwargs)

        wrapper = call_async if inspect.iscoroutinefunction(function) else call
        return functools.wraps(function)(wrapper)  # type: ignore[return-value]

    def __repr__(self) -> str:
        stats = self.stats
        limit = "no limit" if self.limit is None else f"limit {format_size(self.limit)}"
        return (
            f"<Workspace {self._label!r}, {'open' if self.is_open else 'closed'}, "
            f"cycle {stats.cycles}: {format_size(stats.used)} used, "
            f"arena {format_size(stats.capacity)}, {limit}>"
        )


def _find(name: str, given: dict[str, Any]) -> Workspace:
    names = _named.setdefault(_owner(), {})
    if name not in names:
        names[name] = Workspace(name, given)
    for key, value in given.items():
        if (known := getattr(names[name]._settings, key)) != value:
            raise ValueError(
                f"workspace {name!r} already has {key}={known!r}, not {value!r}; "
                "release it first, or use another name"
            )
    return names[name]


def workspace(
    name: str | None = None,
    *,
    size: int | str | None = None,
    limit: int | str | None = None,
    spill: Literal["heap", "compress", "disk", "fail"] | None = None,
    learning: Literal["peak", "first", "none"] | int | None = None,
    overallocation: float | None = None,
    cycles: int | None = None,
    strict: bool | None = None,
    file: bool | str | os.PathLike[str] | None = None,
    overwrite: bool | None = None,
    directory: str | os.PathLike[str] | None = None,
) -> Workspace:
    """Return a workspace, to use in a ``with`` statement or as a decorator.

    Each thread and asyncio task has its own workspace of each name. Entering it again starts a new
    cycle on the same memory. A setting left out keeps the value that it has for that name.

    Parameters
    ----------
    name : str, optional
        Without one, each call gives a new workspace.
    size : int or str, default 0
        The arena's initial size.
    limit : int or str, optional
        The most bytes of DuckArray storage, dense or compressed, made inside and alive at once.
    spill : {"heap", "compress", "disk", "fail"}, default "heap"
        What becomes of a new array past the limit.
    learning : {"peak", "first", "none"} or int, default "peak"
        The arena grows to the peak of every cycle, of the first, of none, or of the first n.
    overallocation : float, default 0.3
        The fraction that learning adds to the peak.
    cycles : int, default 1
        For how many cycles an array stays in scope.
    strict : bool, default False
        Whether using an array that is out of scope raises :class:`ScopeError`.
    file : bool or path, default False
        Map the arena from a temporary file, or from a new file at this path.
    overwrite : bool, default False
        Whether `file` may replace an existing file.
    directory : path, optional
        Where temporary files go.

    Raises
    ------
    ValueError
        If a setting is out of range, or differs from the one that this name has.

    Examples
    --------
    >>> with dk.workspace(limit="1 MB", spill="compress"):
    ...     dk.ones(10).storage, dk.ones(10**6).storage
    ('dense', 'compressed')
    """
    if name is not None and not isinstance(name, str):
        raise TypeError(f"a workspace's name is a string, not {name!r}; decorate with workspace()")
    given = checked(
        {
            "size": size,
            "limit": limit,
            "spill": spill,
            "learning": learning,
            "overallocation": overallocation,
            "cycles": cycles,
            "strict": strict,
            "file": file,
            "overwrite": overwrite,
            "directory": directory,
        }
    )
    return Workspace(None, given) if name is None else _find(name, given)


def no_workspace() -> AbstractContextManager[None]:
    """Within this block, new arrays belong to no workspace.

    Examples
    --------
    >>> with dk.workspace(), dk.no_workspace():
    ...     dk.ones(3).is_attached
    False
    """
    return allocator.using(HEAP)


def workspaces() -> list[Workspace]:
    """Return the named workspaces of this thread or asyncio task.

    Examples
    --------
    >>> step = dk.workspace("step")
    >>> step in dk.workspaces()
    True
    >>> step.release()
    """
    return list(_named.get(_owner(), {}).values())


def _open_visit(candidate: Allocator) -> _Visit | None:
    return candidate if type(candidate) is _Visit and candidate.here() is not HEAP else None


def current_workspace() -> Workspace | None:
    """Return the workspace in which new arrays are made now, if any.

    Examples
    --------
    >>> with dk.workspace() as inner:
    ...     dk.current_workspace() is inner
    True
    """
    visit = _open_visit(allocator.variable.get())
    return None if visit is None else visit.workspace


def parent_workspace() -> Workspace | None:
    """Return the nearest other workspace around the current one."""
    inner = visit = _open_visit(allocator.variable.get())
    while visit is not None and inner is not None and visit.workspace is inner.workspace:
        visit = _open_visit(visit.outer)
    return None if visit is None else visit.workspace
