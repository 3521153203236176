"""scikit-image, on its own photographs."""

import functools

import numpy as np
import pytest
from skimage import color, data, exposure, feature, filters, measure, morphology, transform

import duckdarray as dk
from compat_tests.helpers import assert_close, undecoded
from tests.helpers import stored

TILE_BYTES = 1 << 12
COINS = data.coins()[20:110, 20:140] / 255
NAMES = {"color": color, "exposure": exposure, "feature": feature, "filters": filters}
NAMES |= {"measure": measure, "morphology": morphology, "transform": transform, "np": np}

AS_IT_IS = """
filters.gaussian(a, 2)
filters.sobel(a)
filters.threshold_otsu(a)
feature.canny(a)
exposure.equalize_hist(a)
color.rgb2gray(np.stack([a, a / 2, a], -1))
measure.label(a > 0.5)
morphology.opening(a, morphology.disk(2))
transform.resize(a, (30, 40))
""".strip().splitlines()


@pytest.mark.parametrize("code", AS_IT_IS)
def test_as_it_is(code, storage):
    got = eval(code, NAMES, {"a": stored(COINS, storage)})
    np.testing.assert_allclose(got, eval(code, NAMES, {"a": COINS}), atol=1e-12)


def test_what_asks_for_a_writeable_buffer(storage):
    a, call = stored(COINS, storage), functools.partial(transform.rotate, angle=20)
    with dk.options(writeable_copies=True):
        assert np.array_equal(call(a), call(COINS))
    with a.as_ndarray() as x:
        assert np.array_equal(call(x), call(COINS))
    assert_close(a, COINS, 0)


def test_filters_a_block_at_a_time(storage):
    a = stored(COINS, storage)
    with undecoded(COINS):
        edges = dk.map_overlap(filters.sobel, a, depth=1)
        opened = dk.map_overlap(morphology.opening, a, depth=2, boundary="none")
    assert_close((edges, opened), (filters.sobel(COINS), morphology.opening(COINS)), 0)
