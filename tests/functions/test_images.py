import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import assert_eq, pairs, peak_bytes, sample, tile_sizes, tiny


def numpy_im2col(images, kernel, stride, padding, dilation):
    padded = np.pad(images, [(0, 0), (0, 0), *[(p, p) for p in padding]])
    reach = [d * (k - 1) + 1 for k, d in zip(kernel, dilation, strict=True)]
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, (2, 3))
    windows = windows[:, :, :: stride[0], :: stride[1], :: dilation[0], :: dilation[1]]
    return windows.transpose(0, 1, 4, 5, 2, 3)


def numpy_col2im(columns, shape, *settings):
    numbers = np.arange(1, np.prod(shape) + 1).reshape(shape)
    total = np.zeros(numbers.size + 1, columns.dtype)
    np.add.at(total, numpy_im2col(numbers, columns.shape[2:4], *settings), columns)
    return total[1:].reshape(shape)


def two(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@given(data=st.data())
def test_against_sliding_windows(data):
    kernel, stride, padding, dilation = map(data.draw, (two(1, 3), two(1, 3), two(0, 2), two(1, 2)))
    size = [
        max(0, d * (k - 1) + 1 - 2 * p) + data.draw(st.integers(0, 6))
        for k, p, d in zip(kernel, padding, dilation, strict=True)
    ]
    shape = (data.draw(st.sampled_from([2, 1, 0])), data.draw(st.integers(1, 2)), *size)
    settings, dtypes = (stride, padding, dilation), ("u1", "?", "f4", "i8")
    with tiny(data.draw(tile_sizes)):
        images, values = data.draw(pairs(shape, dtypes, writeable=False))
        want = numpy_im2col(values, kernel, *settings)
        assert_eq(dk.im2col(images, kernel, *settings), want)
        columns, values = data.draw(pairs(want.shape, dtypes))
        assert_eq(dk.col2im(columns, size, *settings), numpy_col2im(values, shape, *settings))


def test_plain_numbers_and_ndarrays():
    columns = dk.im2col(np.arange(9).reshape(1, 1, 3, 3), 2)
    assert_eq(columns[0, 0, :, :, 1, 0], np.array([[3, 4], [6, 7]]))
    assert_eq(dk.col2im(columns, 3)[0, 0], np.array([[0, 2, 2], [6, 16, 10], [6, 14, 8]]))


IMAGES, COLUMNS = np.zeros((1, 1, 4, 4)), np.zeros((1, 1, 2, 2, 3, 3))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: dk.im2col(IMAGES[0], 2), ValueError, r"\(N, C, H, W\), not \(1, 4, 4\)"),
        (lambda: dk.im2col(IMAGES.astype("U1"), 2), TypeError, "needs numbers"),
        (lambda: dk.im2col(IMAGES.astype(object), 2), TypeError, "needs numbers"),
        (lambda: dk.im2col(IMAGES, 0), ValueError, "kernel must be at least 1"),
        (lambda: dk.im2col(IMAGES, 2.0), TypeError, "kernel must be a whole number"),
        (lambda: dk.im2col(IMAGES, 2, (1, 1, 1)), TypeError, "stride must be .* a pair"),
        (lambda: dk.im2col(IMAGES, 2, padding="same"), TypeError, "padding must be"),
        (lambda: dk.im2col(IMAGES, 2, padding=-1), ValueError, "padding must be at least 0"),
        (lambda: dk.im2col(IMAGES, 3, dilation=(1, 2)), ValueError, "does not fit in the width"),
        (lambda: dk.col2im(IMAGES, 4), ValueError, "kH, kW, oH, oW"),
        (lambda: dk.col2im(COLUMNS, 5), ValueError, r"\(4, 4\) patches .* hold \(3, 3\)"),
    ],
)
def test_errors_name_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_memory_is_bounded():
    with dk.options(tile_bytes=1 << 16, work_bytes=1 << 22, threads=2, fallback="raise"):
        images = dk.compressed(np.broadcast_to(sample((512,), "i8"), (1, 2, 512, 512)))
        peak = peak_bytes(lambda: dk.col2im(dk.im2col(images, 3, padding=1), 512, padding=1))
    assert peak < 9 * images.nbytes // 8
