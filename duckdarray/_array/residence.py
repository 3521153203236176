"""Where an array's elements are kept: in which storage and workspace, and in how much room."""

from typing import Any, TypeVar

from duckdarray._array.closing import check_stays
from duckdarray._array.core import Core, wrap
from duckdarray._base import STORAGES, DType, one_of
from duckdarray._codecs import Codec, Descriptor, describe, requested_codec
from duckdarray._engine import copy
from duckdarray._layout import copy_order
from duckdarray._memory import Birth, Workspace, allocator, workspaces
from duckdarray._storage import Storage, TileTable, View, is_streamable

A = TypeVar("A", bound=Core)


def storage_settings(
    storage: str, dtype: DType, codec: Any, parameters: Any, own: Codec | None = None
) -> dict[str, Any]:
    """Check a request for `storage`, and return the settings that its storer takes."""
    one_of(storage, "storage", STORAGES)
    if storage != "dense" and not is_streamable(dtype):
        reason = "holds references, not plain bytes" if dtype.hasobject else "has no bytes"
        raise TypeError(f"dtype {dtype} {reason}, so it cannot be {storage}: keep it dense")
    if storage == "compressed":
        return {"codec": asked} if (asked := requested_codec(codec, parameters, own)) else {}
    allowed = {"fill_value"} if storage == "sparse" else set()
    for name in [*(["codec"] if codec is not None else []), *(parameters.keys() - allowed)]:
        raise TypeError(f"{storage} storage takes no {name!r}")
    return dict(parameters)


def store_as(array: Core, storage: str, codec: Any, parameters: dict[str, Any]) -> None:
    check_stays(array, "store_as")
    root = array._holder.root
    own = array._holder.buffer.facts.codec if root is None else None
    settings = storage_settings(storage, array.dtype, codec, parameters, own)
    if root is not None and not is_streamable(root.dtype):
        storage_settings(storage, root.dtype, codec, parameters)
    else:
        array._view()
        array._holder.store_as(storage, **settings)


def evaluated(array: Core) -> Storage | None:
    """Finish deferred work, and return the storage unless it is dense."""
    if array._ndarray() is not None or array._holder.folded:
        return None
    return array._holder.settled().settle()


def stored_nbytes(array: Core) -> int:
    root = array._holder.root
    if root is not None and not is_streamable(root.dtype):
        return root.nbytes
    return storage.stored_nbytes() if (storage := evaluated(array)) else array._view().facts.nbytes


def descriptor(array: Core) -> Descriptor:
    if (storage := evaluated(array)) is None:
        return describe(None, "dense", array.size, array.itemsize, array.nbytes)
    layout, stored = array._holder.layout, storage.stored_nbytes()
    return describe(storage.facts.codec, array.storage, layout.size, layout.dtype.itemsize, stored)


def own_storage(array: Core) -> str:
    """Return the storage for a copy of `array`, which never needs a file."""
    return array.storage.replace("file", "compressed")


def birth_of(array: Core) -> Birth | None:
    scope = array._holder.scope
    return scope if isinstance(scope, Birth) else None


def moved(array: A, target: Workspace | None) -> A:
    """Return a copy in the workspace `target`, unless the array is in its current cycle."""
    if not is_streamable(array.dtype):
        return array
    view, birth = array._view(), birth_of(array)
    if birth is None and target is None:
        return array
    if birth and birth.workspace is target and birth.in_scope and birth._cycle == target._cycle:
        return array
    order = copy_order(view.layout)
    with allocator.using(allocator.HEAP if target is None else target._allocator):
        if view.memory is not None:
            return wrap(copy(view, order))  # type: ignore[return-value]
        if view.transpose(order).covers:
            array._holder.settled()
        result = copy(array._view(), order, own_storage(array))
        if (table := result.form(TileTable)) is not None:
            result = View(table.rehoused(), result.layout)
        return wrap(result)  # type: ignore[return-value]


def workspace_called(name: str) -> Workspace:
    known = {workspace.name: workspace for workspace in workspaces()}
    if name not in known:
        raise ValueError(f"there is no workspace {name!r} here; there are {list(known)}")
    return known[name]
