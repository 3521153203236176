"""OpenCV, which takes nothing but an ndarray, on scikit-image's photographs."""

import cv2
import numpy as np
import pytest
from skimage import data

import duckdarray as dk
from compat_tests.helpers import assert_close, undecoded
from tests.helpers import stored

TILE_BYTES = 1 << 14
CAT = data.chelsea()


@pytest.mark.parametrize(
    "call",
    [
        lambda x: cv2.resize(x, (31, 17)),
        lambda x: cv2.cvtColor(x, cv2.COLOR_RGB2HSV),
        lambda x: cv2.Canny(x, 50, 150),
        lambda x: cv2.imencode(".png", x)[1],
    ],
)
def test_small_results(call, storage):
    a, want = stored(CAT, storage), call(255 - CAT[100:160, 120:200])
    with pytest.raises(cv2.error, match="not a numpy array"):
        call(255 - a[100:160, 120:200])
    with dk.options(small_results="ndarray"):
        assert np.array_equal(call(255 - a[100:160, 120:200]), want)


def test_drawing_on_a_view(storage):
    a, want = stored(CAT, storage), CAT.copy()
    cv2.circle(want[50:200, 100:], (60, 60), 40, (255, 0, 0), 3)
    with a[50:200, 100:].as_ndarray() as canvas:
        cv2.circle(canvas, (60, 60), 40, (255, 0, 0), 3)
    assert_close(a, want)


def test_functions_of_blocks(storage):
    a = stored(CAT, storage)
    with undecoded(CAT):
        gray = dk.map_blocks(cv2.cvtColor, a, whole=2, code=cv2.COLOR_RGB2GRAY)
        blurred = dk.map_overlap(cv2.blur, a, depth=(3, 3, 0), boundary="mirror", ksize=(7, 7))
    assert_close(gray, cv2.cvtColor(CAT, cv2.COLOR_RGB2GRAY))
    assert_close(blurred, cv2.blur(CAT, (7, 7)))
