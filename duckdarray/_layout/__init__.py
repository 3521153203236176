"""Pure arithmetic on shapes and strides. Nothing here touches an element."""

from duckdarray._layout.blocks import (
    DENSE_TILES,
    TILE_PARTS,
    Blocks,
    box_shape,
    clip_box,
    halves,
    meet,
    part_of,
    replaced,
    shifted,
    tight,
    volume,
    whole_box,
    with_range,
    within,
)
from duckdarray._layout.layout import Layout, address
from duckdarray._layout.order import c_or_f, copy_order, inverse, iteration_order, named_order
from duckdarray._layout.slices import Slicing, slicing
from duckdarray._layout.splitting import footprint, split
