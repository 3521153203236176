"""Pure arithmetic on shapes and strides. Nothing here touches an element."""

from duckdarray._layout.blocks import Blocks, box_shape, clip_box, whole_box
from duckdarray._layout.layout import Layout
from duckdarray._layout.order import copy_order, inverse, iteration_order, named_order

__all__ = [
    "Blocks",
    "Layout",
    "box_shape",
    "clip_box",
    "copy_order",
    "inverse",
    "iteration_order",
    "named_order",
    "whole_box",
]
