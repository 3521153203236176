"""Flat runs of bytes behind one contract, and the views that give them a shape."""

from duckdarray._storage.base import Buffer
from duckdarray._storage.compressed import CompressedBuffer
from duckdarray._storage.deferred import ComputedBuffer, DeferredBuffer
from duckdarray._storage.dense import DenseBuffer
from duckdarray._storage.tile import Tile
from duckdarray._storage.view import Unstreamable, View, is_streamable

__all__ = [
    "Buffer",
    "CompressedBuffer",
    "ComputedBuffer",
    "DeferredBuffer",
    "DenseBuffer",
    "Tile",
    "Unstreamable",
    "View",
    "is_streamable",
]
