"""Flat runs of bytes behind one contract, and the views that give them a shape."""

from duckdarray._buffers.base import Buffer
from duckdarray._buffers.compressed import CompressedBuffer
from duckdarray._buffers.deferred import ComputedBuffer, DeferredBuffer
from duckdarray._buffers.dense import DenseBuffer
from duckdarray._buffers.tile import Tile
from duckdarray._buffers.view import Unstreamable, View, is_streamable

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
