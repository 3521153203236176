import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import assert_eq, axes_of, check, pairs, shapes, tile_sizes, tiny

few = settings(max_examples=settings().max_examples // 3)
DTYPES = ("?", "i1", "f4", "f8", "c8", ">c16", "f2")
VECTOR = [None, 0, 1, 2, 3, -1, 0.5, np.inf, -np.inf, "fro"]
MATRIX = [None, "fro", "nuc", 1, -1, 2, -2, np.inf, -np.inf, 3]


@pytest.mark.parametrize("function", [np.linalg.norm, np.linalg.vector_norm])
@pytest.mark.parametrize("special", [False, True])
@few
@given(data=st.data())
def test_vector_norms(function, special, data):
    shape = data.draw(shapes())
    axis = data.draw(axes_of(len(shape), several=function is not np.linalg.norm))
    ord, keepdims = data.draw(st.sampled_from(VECTOR)), data.draw(st.booleans())
    if function is np.linalg.norm and axis is None and len(shape) == 2:
        ord = None
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(shape, DTYPES[2:4] if special else DTYPES, special=special))
        check(lambda a: function(a, ord=ord, axis=axis, keepdims=keepdims), pair, close=True)


@pytest.mark.parametrize("ord", MATRIX)
@few
@given(data=st.data())
def test_matrix_norms(ord, data):
    shape = data.draw(shapes(min_dims=2, max_side=5 if ord in (2, -2, "nuc") else 7))
    axis, keepdims = (
        tuple(data.draw(st.permutations(range(len(shape))))[:2]),
        data.draw(st.booleans()),
    )
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(shape, DTYPES, writeable=False))
        if data.draw(st.booleans()):
            check(lambda a: np.linalg.norm(a, ord, axis, keepdims), pair, close=True)
        else:
            check(lambda a: np.linalg.matrix_norm(a, ord=ord, keepdims=keepdims), pair, close=True)


def test_an_infinite_complex_part_gives_an_infinite_norm():
    values = np.array([complex(np.inf, 0), 1j] * 20)
    with tiny():
        assert_eq(np.linalg.norm(dk.compressed(values)), np.float64(np.inf))
