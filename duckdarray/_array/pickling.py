"""Pickles, which are stored data: every version written must load in every later release.

A pickle calls ``duckdarray._restore(version, state)``. The state holds only built-in types, a
dtype and ndarrays, so that it outlives the classes here.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from zlib_ng.zlib_ng import crc32

from duckdarray._array.core import Core, from_ndarray, wrap
from duckdarray._codecs import get_codec
from duckdarray._codecs.plain import BYTE, PADDED
from duckdarray._engine.convert import convert, covers
from duckdarray._layout import Layout, copy_order
from duckdarray._memory import allocator, scratch
from duckdarray._storage import Storage, Tile, TileTable, View
from duckdarray._typing import DType
from duckdarray.errors import CorruptDataError, FormatVersionError

VERSION = 2
State = dict[str, Any]


def _unpadded(tile: Tile, buffer: TileTable) -> Tile:
    if tile.encoding != PADDED:
        return tile
    memory = scratch.empty((tile.nbytes,), BYTE)
    tile.decode(memory)
    dtype, codec = buffer.facts.dtype, buffer.codec.exact
    codec = get_codec("lz4") if codec.packs(dtype) else codec  # as the file's other tiles are
    return Tile.encode(memory.view(dtype), codec, allocator.HEAP)


def _pack_compressed(buffer: Any, protocol: int) -> State:
    tiles = [_unpadded(tile, buffer) for tile in buffer.tiles()]
    payloads: list[Any] = [bytes(tile.payload) for tile in tiles]
    checksums = list(map(crc32, payloads))
    if protocol >= 5:  # large ones can then travel out of band
        payloads = [pickle.PickleBuffer(p) if len(p) >= 4096 else p for p in payloads]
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
    home, payloads = allocator.current.get(), list(map(bytes, state["payloads"]))
    if "checksums" in state and list(map(crc32, payloads)) != state["checksums"]:  # from version 2
        raise CorruptDataError("a tile in the pickle fails its checksum")
    rows = zip(state["encodings"], payloads, state["sizes"], strict=True)
    tiles = [Tile.of(encoding, payload, size, home) for encoding, payload, size in rows]
    codec = get_codec(state["codec"], **state["parameters"])
    return TileTable(tiles, dtype, codec, state["tile_bytes"])


#: For each storage, a function that gives a buffer's state, and one that rebuilds the buffer.
PACKERS: dict[str, tuple[Callable[[Any, int], State], Callable[[State, DType], Storage]]] = {
    "compressed": (_pack_compressed, _unpack_compressed)
}


def state_of(array: Core, protocol: int) -> State:
    """Return the array's own elements, and nothing else of a buffer that it shares."""
    if (values := array._ndarray()) is not None:
        return {"storage": "dense", "values": values, "dtype": values.dtype}
    view = array._view()
    order = copy_order(view.layout)
    if covers(view.transpose(order)):
        array._cell.settled()
        view = array._view()
    storage = view.storage if view.storage in PACKERS else "compressed"
    codec = view.codec
    with allocator.using(allocator.HEAP):
        if storage == "compressed" and codec and not covers(view.transpose(order)):
            buffer = convert(view, storage, order, codec=codec.exact).buffer
            buffer.facts = buffer.facts._replace(codec=codec)
        else:
            buffer = convert(view, storage, order).buffer
    facts = {"storage": storage, "shape": view.shape, "dtype": view.dtype, "order": order}
    return facts | PACKERS[storage][0](buffer, protocol)


def _restore(version: int, state: State) -> Core:
    """Rebuild a pickled array. Pickles name this function, so it can never move or change."""
    if version > VERSION:
        raise FormatVersionError(
            f"this pickle has format version {version}, and this duckdarray reads up to "
            f"{VERSION}: upgrade duckdarray"
        )
    if state["storage"] == "dense":
        values = np.asarray(state["values"], state["dtype"])  # NumPy may have swapped the bytes
        return from_ndarray(values.view() if values.flags.writeable else np.array(values))
    layout = Layout.packed(tuple(state["shape"]), state["dtype"], tuple(state["order"]))
    buffer = PACKERS[state["storage"]][1](state, layout.dtype)
    if buffer.facts.nbytes != layout.nbytes:
        raise CorruptDataError(
            f"the pickle holds {buffer.facts.nbytes:,} bytes, but its shape needs {layout.nbytes:,}"
        )
    return wrap(View(buffer, layout))


_restore.__module__ = "duckdarray"
