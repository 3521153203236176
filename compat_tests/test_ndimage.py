"""SciPy's ndimage in bounded memory, on a stack of faces that scikit-image ships."""

import numpy as np
import pytest
from scipy import ndimage
from skimage import data

import duckdarray as dk
from compat_tests.helpers import assert_close, compare, undecoded
from tests.helpers import stored

TILE_BYTES = 1024
FACES = data.lfw_subset()[:60].astype("f4")
MODES = "reflect constant nearest mirror wrap grid-mirror grid-constant grid-wrap".split()  # noqa: SIM905


@pytest.mark.parametrize("mode", MODES)
def test_each_boundary_gives_scipys_bits(mode, storage):
    a = stored(FACES, storage)
    with undecoded(FACES):
        smooth = dk.map_overlap(ndimage.gaussian_filter, a, depth=4, boundary=mode, sigma=1)
        peaks = dk.map_overlap(ndimage.maximum_filter, a, depth=1, boundary=mode, cval=0.5, size=3)
    assert smooth.storage == storage
    assert_close(smooth, ndimage.gaussian_filter(FACES, 1, mode=mode), 0)
    assert_close(peaks, ndimage.maximum_filter(FACES, 3, mode=mode, cval=0.5), 0)


def test_filters_in_a_row_with_no_boundary(storage):
    def clean(x):
        return ndimage.binary_opening(ndimage.median_filter(x, (1, 3, 3)) > 0.4)

    def run(x):
        return clean(x) if type(x) is np.ndarray else dk.map_overlap(clean, x, **reach)

    reach = {"depth": (2, 3, 3), "boundary": "none"}
    compare(run, storage, FACES)


def test_labels_through_a_file(storage):
    mask, labels = stored(FACES > 0.7, storage), dk.zeros(FACES.shape, "i4", storage=storage)
    with dk.options(max_dense_bytes=1000), mask.as_ndarray() as x, labels.as_ndarray() as out:
        count = ndimage.label(x, output=out)
    want, wanted = ndimage.label(FACES > 0.7)
    assert count == wanted > 1
    assert_close(labels, want)
