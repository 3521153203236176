"""Pillow, on scikit-image's photographs."""

import numpy as np
import pytest
from PIL import Image
from skimage import data

import duckdarray as dk
from tests.helpers import compiled, run_python, stored

TILE_BYTES = 1 << 14
CAT = data.chelsea()[:120, :160]


@pytest.mark.parametrize(
    "code",
    ["a", "a[::-1, 5:90:2]", "a[..., 1].T", "a[..., 0] > 99", "a[..., 0].astype('f4')", "a // 2"],
)
def test_fromarray(code, storage):
    assert Image.fromarray(eval(code, {"a": stored(CAT, storage)})) == Image.fromarray(
        eval(code, {"a": CAT})
    )


def test_an_image_becomes_an_array(storage):
    image = Image.fromarray(CAT).rotate(10)
    assert np.array_equal(dk.asarray(image, storage=storage), np.asarray(image))


@compiled
def test_frombuffer_takes_a_dense_array():
    image = Image.frombuffer("RGB", (160, 120), dk.array(CAT), "raw", "RGB", 0, 1)
    assert image == Image.fromarray(CAT)


@pytest.mark.parametrize("modules", ["PIL.Image, duckdarray", "duckdarray, PIL.Image"])
def test_either_may_be_imported_first(modules):
    code = f"import {modules}; print(PIL.Image.fromarray(duckdarray.sparse([[True, False]])).size)"
    assert run_python(code) == "(2, 1)\n"
