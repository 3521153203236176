"""Flat runs of bytes behind one contract, and the views that give them a shape."""

from duckdarray._storage.base import Facts, Storage
from duckdarray._storage.computed import Computed, Deferred
from duckdarray._storage.dense import DenseStorage
from duckdarray._storage.forms import Constant, Encoded, Memory, Narrow
from duckdarray._storage.records import is_streamable
from duckdarray._storage.tile import Tile
from duckdarray._storage.tiles import TileTable
from duckdarray._storage.view import Unstreamable, View
from duckdarray._storage.where import Apply, Masked, Picks, put

__all__ = [
    "Apply",
    "Computed",
    "Constant",
    "Deferred",
    "DenseStorage",
    "Encoded",
    "Facts",
    "Masked",
    "Memory",
    "Narrow",
    "Picks",
    "Storage",
    "Tile",
    "TileTable",
    "Unstreamable",
    "View",
    "is_streamable",
    "put",
]
