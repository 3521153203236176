"""Which workspace an array belongs to, and moving it to another."""

from typing import Any, Self

from duckdarray._array.core import Core, wrap
from duckdarray._engine import convert
from duckdarray._layout import copy_order
from duckdarray._memory import allocator
from duckdarray._memory.workspace import (
    Birth,
    Workspace,
    current_workspace,
    parent_workspace,
    workspaces,
)
from duckdarray._storage import TileTable, View, is_streamable


class Attachment(Core):
    def _birth(self) -> Birth | None:
        scope = self._cell.scope
        return scope if isinstance(scope, Birth) else None

    @property
    def workspace(self) -> Workspace | None:
        """The workspace in which the array's storage was made, if any."""
        birth = self._birth()
        return None if birth is None else birth.workspace

    @property
    def is_attached(self) -> bool:
        """Whether the array belongs to a workspace."""
        return self._birth() is not None

    @property
    def is_in_scope(self) -> bool:
        """False once the array's workspace has closed, or moved on past its ``cycles``."""
        birth = self._birth()
        return birth is None or birth.in_scope

    def _moved(self, target: Workspace | None) -> Any:
        if not is_streamable(self.dtype):
            return self
        view = self._view()
        if target is self.workspace and self.is_in_scope and not self._is_older(target):
            return self
        order = copy_order(view.layout)
        with allocator.using(allocator.HEAP if target is None else target._budget):
            if view.is_dense:
                return wrap(convert.copy(view, order))
            if convert.covers(view.transpose(order)):
                self._cell.settled()
            storage = "compressed" if self.storage == "file" else self.storage
            copy = convert.convert(self._view(), storage, order)
            if isinstance(copy.buffer, TileTable):
                copy = View(copy.buffer.rehoused(), copy.layout)
            return wrap(copy)

    def _is_older(self, target: Workspace | None) -> bool:
        birth = self._birth()
        return birth is not None and target is not None and birth._cycle != target._cycle

    def detach(self) -> Self:
        """Return a copy that belongs to no workspace. An array in none returns itself."""
        return self._moved(None)  # type: ignore[no-any-return]

    def leverage(self) -> Self:
        """Return a copy in the workspace around the current one, or else a detached one."""
        return self._moved(parent_workspace()) if self.is_attached else self

    def leverage_to(self, name: str) -> Self:
        """Return a copy in the workspace called `name`. An array in none returns itself."""
        known = {workspace.name: workspace for workspace in workspaces()}
        if name not in known:
            raise ValueError(f"there is no workspace {name!r} here; there are {list(known)}")
        return self._moved(known[name]) if self.is_attached else self

    def migrate(self) -> Self:
        """Return a copy in the current workspace. Outside any, return the array itself."""
        target = current_workspace()
        return self if target is None else self._moved(target)
