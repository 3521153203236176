"""Pickles, which are stored data: every version written must load in every later release.

A pickle calls ``duckdarray._restore(version, state)``. The state holds only built-in types, a
dtype and ndarrays, so that it outlives the classes here.
"""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np

from duckdarray._array.core import Core, from_ndarray, wrap
from duckdarray._codecs import get_codec
from duckdarray._codecs.plain import BYTE, PADDED
from duckdarray._engine.convert import convert, covers
from duckdarray._layout import Layout, copy_order
from duckdarray._memory import allocator, scratch
from duckdarray._storage import Buffer, CompressedBuffer, Tile, View
from duckdarray._typing import DType
from duckdarray.errors import CorruptDataError, FormatVersionError

VERSION = 1
State = dict[str, Any]


def _unpadded(tile: Tile, buffer: CompressedBuffer) -> Tile:
    if tile.encoding != PADDED:
        return tile
    memory = scratch.empty((tile.nbytes,), BYTE)
    tile.decode(memory)
    return Tile.encode(memory.view(buffer.dtype), buffer.codec.exact, allocator.HEAP)


def _pack_compressed(buffer: Any, protocol: int) -> State:
    tiles = [_unpadded(tile, buffer) for tile in buffer.tiles()]
    payloads: list[Any] = [bytes(tile.payload) for tile in tiles]
    if protocol >= 5:  # large ones can then travel out of band
        payloads = [pickle.PickleBuffer(p) if len(p) >= 4096 else p for p in payloads]
    return {
        "codec": buffer.codec.name,
        "parameters": buffer.codec.parameters,
        "tile_bytes": buffer.tile_bytes,
        "encodings": [tile.encoding for tile in tiles],
        "sizes": [tile.nbytes for tile in tiles],
        "payloads": payloads,
    }


def _unpack_compressed(state: State, dtype: DType) -> Buffer:
    home = allocator.current.get()
    tiles = [
        Tile.of(encoding, bytes(payload), size, home)
        for encoding, payload, size in zip(
            state["encodings"], state["payloads"], state["sizes"], strict=True
        )
    ]
    codec = get_codec(state["codec"], **state["parameters"])
    return CompressedBuffer(tiles, dtype, codec, state["tile_bytes"])


#: For each storage, a function that gives a buffer's state, and one that rebuilds the buffer.
PACKERS: dict[str, tuple[Callable[[Any, int], State], Callable[[State, DType], Buffer]]] = {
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
            buffer.codec = codec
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
    if buffer.nbytes != layout.nbytes:
        raise CorruptDataError(
            f"the pickle holds {buffer.nbytes:,} bytes, but its shape needs {layout.nbytes:,}"
        )
    return wrap(View(buffer, layout))


_restore.__module__ = "duckdarray"
