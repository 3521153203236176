"""Ways in which a storage may be able to give elements more cheaply than by reading them.

`Expression` and `Entries`, which are forms too, stand beside their storages. The classes
`Deferred`, `SparseStorage` and `TileTable` (in memory) also serve as forms, for the few parts of
the engine that work on those themselves.
"""

from typing import TYPE_CHECKING, NamedTuple

from duckdarray._base import Array

if TYPE_CHECKING:
    from duckdarray._storage.tile import Tile
    from duckdarray._storage.tiles import TileTable


class Memory(NamedTuple):
    """The elements where they lie, writeable if that memory is."""

    values: Array


class Constant(NamedTuple):
    """A 0-d array whose bits every element has."""

    values: Array


class Narrow(NamedTuple):
    """The elements in a smaller dtype that holds them exactly."""

    values: Array


class Encoded(NamedTuple):
    """The whole tiles within a packed run of a table's own elements."""

    #: A snapshot.
    table: "TileTable"
    numbers: range

    @property
    def span(self) -> tuple[int, int]:
        """The range of the table's bytes that the tiles hold."""
        return self.table.bounds[self.numbers.start], self.table.bounds[self.numbers.stop]

    @property
    def in_file(self) -> bool:
        """Whether tiles are fetched from a file, which an array that shared them would need."""
        return self.table.facts.name == "file"

    def tiles(self) -> list["Tile"]:
        return self.table.tiles(self.numbers.start, self.numbers.stop)
