"""The primitives that every function is derived from, with NumPy as the kernel on each block.

Other layers use these names and no others. A result is stored `like` some operands: see `Like`.
"""

from duckdarray._engine.append import Appender
from duckdarray._engine.contracting import contract
from duckdarray._engine.copying import copy, decode, reshape, restored
from duckdarray._engine.deferring import MAX_DEPTH, deferred_again, inlined, may_wait
from duckdarray._engine.gathering import gather
from duckdarray._engine.grain import Like, tile_length, tiles_for
from duckdarray._engine.halos import HaloPass, Margin
from duckdarray._engine.joining import join
from duckdarray._engine.lanewise import lanes
from duckdarray._engine.mapping import assign, cast, elementwise
from duckdarray._engine.masks import Mask
from duckdarray._engine.passes import Pass, prepare
from duckdarray._engine.reducing import Reducer, fold, reduce
from duckdarray._engine.results import adopt, build, computed, empty
from duckdarray._engine.scanning import scan
from duckdarray._engine.scattering import scatter
from duckdarray._engine.selection import Selection, Term

__all__ = [  # noqa: RUF022
    # Primitives
    "elementwise", "cast", "assign", "reduce", "fold", "Reducer", "scan", "gather", "scatter",
    "Selection", "Term", "Mask", "lanes", "contract", "join",
    # Deferring
    "deferred_again", "inlined", "may_wait", "MAX_DEPTH",
    # Results
    "Like", "build", "empty", "computed", "adopt", "Appender", "copy", "restored", "reshape",
    "decode",
    # Passes
    "prepare", "Pass", "HaloPass", "Margin", "tiles_for", "tile_length",
]  # fmt: skip
