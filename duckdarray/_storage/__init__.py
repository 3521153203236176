"""Flat runs of bytes behind one contract, and the views that give them a shape."""

from duckdarray._storage.base import Storage
from duckdarray._storage.boxed import Boxed
from duckdarray._storage.computed import Computed, Deferred
from duckdarray._storage.dense import Borrowed, DenseStorage
from duckdarray._storage.expression import Expression, Program, inner_expression
from duckdarray._storage.forms import Constant, Encoded, Narrow
from duckdarray._storage.groups import chunk_blocks, cuts_chunks, follows_chunks
from duckdarray._storage.growing import (
    Durable,
    Extensible,
    Growing,
    extensible,
    growing_chunk,
    roomy_bounds,
)
from duckdarray._storage.joined import joined_view, read_joined
from duckdarray._storage.mapped import mapped_view
from duckdarray._storage.picks import grouped
from duckdarray._storage.pieces import Piece, Pieces, stage_count
from duckdarray._storage.records import Unstreamable, has_gaps, is_streamable, streamable
from duckdarray._storage.scattered import RawFile, runs_of
from duckdarray._storage.sliced import (
    LIBRARY_LOCK,
    Sliced,
    packages_of,
    page_of,
    sliced_view,
    whole_view,
)
from duckdarray._storage.source import OpenArray, Source
from duckdarray._storage.strips import Strips, has_running_sums, is_real, loop_types, running_sums
from duckdarray._storage.tile import Tile, edit_bytes, new_key
from duckdarray._storage.tiled import Tiled
from duckdarray._storage.tiles import TileTable
from duckdarray._storage.view import View, broadcast_shape, check_visit, views_in
from duckdarray._storage.where import Apply, Picks, put
