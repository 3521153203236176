"""Pickles, which are stored data: every version written must load in every later release.

A pickle calls ``duckdarray._restore(version, state)`` or ``_reopen``. The state holds only built-in
types, a dtype and ndarrays, so that it outlives the classes here.
"""

import pickle
import sys
import weakref
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray._array.core import Core, from_ndarray, wrap
from duckdarray._array.residence import own_storage
from duckdarray._base import BYTE, DType
from duckdarray._codecs import PADDED, get_codec
from duckdarray._engine import copy
from duckdarray._layout import Layout, copy_order
from duckdarray._memory import allocator, scratch
from duckdarray._storage import Storage, Tile, TileTable, View
from duckdarray._storage.sparse import INDEX, SparseStorage
from duckdarray.errors import CorruptDataError, FormatVersionError

VERSION = 2
State = dict[str, Any]
#: For each storage that is pickled as its paths, how to open it again.
_references: "weakref.WeakKeyDictionary[Storage, State]" = weakref.WeakKeyDictionary()


def _unpadded(tile: Tile, buffer: TileTable) -> Tile:
    if tile.encoding != PADDED:
        return tile
    memory = scratch.empty((tile.nbytes,), BYTE)
    tile.decode(memory)
    dtype, codec = buffer.facts.dtype, buffer.codec.exact
    codec = get_codec("lz4") if codec.packs(dtype) else codec  # as the file's other tiles are
    return Tile.encode(memory.view(dtype), codec, allocator.HEAP)


class _Fetched(map):  # type: ignore[type-arg]
    """Pickles as a list, whose items are made one at a time."""

    def __reduce__(self) -> Any:
        return list, (), None, self


def _pack_compressed(buffer: Any, protocol: int) -> State:
    def fetch(tile: Tile) -> Any:
        payload = bytes(tile.payload)  # from protocol 5 on, a large one can travel out of band
        return pickle.PickleBuffer(payload) if protocol >= 5 and len(payload) >= 4096 else payload

    tiles = [_unpadded(tile, buffer) for tile in buffer.tiles()]
    checksums = [crc32(bytes(tile.payload)) for tile in tiles]
    in_memory = all(tile.in_memory for tile in tiles)
    payloads = list(map(fetch, tiles)) if in_memory else _Fetched(fetch, tiles)
    return {
        "codec": buffer.codec.name,
        "parameters": buffer.codec.parameters,
        "tile_bytes": buffer.facts.tile_bytes,
        "encodings": [tile.encoding for tile in tiles],
        "sizes": [tile.nbytes for tile in tiles],
        "payloads": payloads,
        "checksums": checksums,
    }


def _unpack_compressed(state: State, dtype: DType) -> Storage:
    home, payloads = allocator.current(), list(map(bytes, state["payloads"]))
    if "checksums" in state and list(map(crc32, payloads)) != state["checksums"]:  # from version 2
        raise CorruptDataError("a tile in the pickle fails its checksum")
    rows = zip(state["encodings"], payloads, state["sizes"], strict=True)
    tiles = [Tile.of(encoding, payload, size, home) for encoding, payload, size in rows]
    codec = get_codec(state["codec"], **state["parameters"])
    return TileTable(tiles, dtype, codec, state["tile_bytes"])


def sparse_state(buffer: SparseStorage) -> State:
    contents = buffer.settled()
    ((indices, words),) = contents.runs
    return {
        "size": buffer.facts.nbytes // buffer.dtype.itemsize,
        "indices": indices,
        "values": np.ascontiguousarray(words).view(np.uint8),
        "fill": contents.fill.tobytes(),
    }


def _unpack_sparse(state: State, dtype: DType) -> Storage:
    # Copies, since arrays that travel out of band share the sender's memory.
    size, indices, values = state["size"], np.array(state["indices"], INDEX), state["values"].copy()
    if values.size != indices.size * dtype.itemsize or len(state["fill"]) != dtype.itemsize:
        raise CorruptDataError("the pickle's sparse values do not match its indices and dtype")
    if (np.diff(indices, prepend=-1, append=size) <= 0).any() and indices.size:
        raise CorruptDataError("the pickle's sparse indices are out of order or out of range")
    return SparseStorage(size, indices, values.view(dtype), np.ndarray((), dtype, state["fill"]))


_UNPACKERS = {"compressed": _unpack_compressed, "sparse": _unpack_sparse}


def state_of(array: Core, protocol: int) -> State:
    """Return the array's own elements, and nothing else of a buffer that it shares."""
    if (values := array._shown()) is not None:
        return {"storage": "dense", "values": values, "dtype": values.dtype}
    order = copy_order(array._view().layout)
    if whole := array._view().transpose(order).covers:
        array._holder.settled()
    view, storage = array._view(), own_storage(array)
    settings = {"codec": view.codec.exact} if view.codec and not whole else {}
    with allocator.using(allocator.HEAP):
        buffer: Any = copy(view, order, storage, **settings).buffer
    if settings:
        buffer.facts = buffer.facts._replace(codec=view.codec)
    state = sparse_state(buffer) if storage == "sparse" else _pack_compressed(buffer, protocol)
    return {"storage": storage, "shape": view.shape, "dtype": view.dtype, "order": order, **state}


def refer_to_files(buffer: Storage, stamps: list[Any], arguments: State) -> None:
    _references[buffer] = {"stamps": stamps, "arguments": arguments}


def reduced(array: Core, protocol: int) -> tuple[Any, ...]:
    """``__reduce_ex__``."""
    if array._ndarray() is None and (state := _references.get(array._view().buffer)) is not None:
        return _reopen, (VERSION, {**state, "layout": tuple(array._view().layout)})
    return _restore, (VERSION, state_of(array, protocol))


def _check_version(version: int) -> None:
    if version > VERSION:
        raise FormatVersionError(
            f"this pickle has format version {version}, and this duckdarray reads up to "
            f"{VERSION}: upgrade duckdarray"
        )


def _reopen(version: int, state: State) -> Core:
    """Like `_restore`, for a pickle that holds paths."""
    _check_version(version)
    paths, arguments = [path for path, _ in state["stamps"]], state["arguments"]
    whole: Core = sys.modules["duckdarray"].open(
        paths if arguments["join"] else paths[0], pickle="path", **arguments
    )
    stamps = _references[whole._view().buffer]["stamps"]
    for path, now, then in zip(paths, stamps, state["stamps"], strict=True):
        if now != then:
            raise CorruptDataError(f"{path!r} has changed since the pickled array opened it")
    return whole._derive(Layout(*state["layout"]))


def _restore(version: int, state: State) -> Core:
    """Rebuild a pickled array. Pickles name this function, so it can never move or change."""
    _check_version(version)
    if state["storage"] == "dense":
        values = np.asarray(state["values"], state["dtype"])  # NumPy may have swapped the bytes
        return from_ndarray(values.view() if values.flags.writeable else np.array(values))
    layout = Layout.packed(tuple(state["shape"]), state["dtype"], tuple(state["order"]))
    buffer = _UNPACKERS[state["storage"]](state, layout.dtype)
    if buffer.facts.nbytes != layout.nbytes:
        raise CorruptDataError(
            f"the pickle holds {buffer.facts.nbytes:,} bytes, but its shape needs {layout.nbytes:,}"
        )
    return wrap(View(buffer, layout))


_restore.__module__ = _reopen.__module__ = "duckdarray"
