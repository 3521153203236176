import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._storage import pieces
from tests.helpers import assert_eq, check, pairs, peak_bytes, shapes, tiny


@given(st.data())
def test_work_against_the_grain(data):
    with tiny(16), pytest.MonkeyPatch.context() as patch:
        patch.setattr(pieces, "_FAN_OUT", (data.draw(st.sampled_from([2, 256])),) * 2)
        pair = data.draw(pairs(shapes(2, 3, 6, 11), "f4", "compressed"))
        axes = data.draw(st.permutations(range(pair[1].ndim)))
        check(lambda a: a.transpose(axes).copy(), pair)
        check(lambda a: a.T.copy().T + a, pair)
        check(lambda a: a.__setitem__(..., a.T.copy().T[::-1]), pair)


def test_a_transposed_copy_is_linear_and_spills():
    values = np.random.default_rng(0).random((2000, 2000))
    with dk.options(tile_bytes="32KiB", work_bytes="4MiB", threads=2):
        a = dk.compressed(values)
        copies = []
        with dk.profile() as p:
            peak = peak_bytes(lambda: copies.append(a.T.copy().evaluate()))
    assert p.to_dict()["decode"]["nbytes"] <= 4 * values.nbytes  # itself, and three stages
    assert p.to_dict()["spill"]["nbytes"] > values.nbytes / 2
    assert peak - copies[0].stored_nbytes < values.nbytes / 3
    assert_eq(copies[0], values.T)


@pytest.mark.parametrize("work_bytes", [512, 1 << 20])
@given(st.data())
def test_a_column_is_the_same_through_the_pool_and_through_the_cache(work_bytes, data):
    with tiny(200, work_bytes=work_bytes, threads=2):
        pair = data.draw(pairs((60, 9), ("f8", "c16"), "compressed"))
        check(lambda a: a[:, 3].sum(), pair, close=True)
        check(lambda a: a[:, 4].__setitem__(..., np.arange(60)), pair)
