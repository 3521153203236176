import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import check, pairs, peak_bytes, sample, shapes, tile_sizes, tiny

fft = np.fft
DTYPES = ("f8", "f4", "i2", "?", "f2", "c8", "c16", ">f8", "g")
norms = st.sampled_from([None, "backward", "ortho", "forward"])
few = settings(max_examples=settings().max_examples // 3)


@pytest.mark.parametrize("function", [fft.fft, fft.ifft, fft.rfft, fft.irfft, fft.hfft, fft.ihfft])
@few
@given(data=st.data())
def test_one_axis(function, data):
    shape = data.draw(shapes(min_dims=1, max_side=9))
    n = data.draw(st.one_of(st.none(), st.integers(0, 12)))
    axis, norm = data.draw(st.integers(-len(shape), len(shape))), data.draw(norms)
    assume(0 not in shape or function not in (fft.irfft, fft.hfft))  # NumPy reads unset memory
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(shape, DTYPES, writeable=False))
        check(lambda a: function(a, n, axis, norm), pair)


@pytest.mark.parametrize(
    "function",
    [fft.fft2, fft.ifft2, fft.rfft2, fft.irfft2, fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn],
)
@few
@given(data=st.data())
def test_several_axes(function, data):
    shape = data.draw(shapes(min_dims=2, min_side=1))
    axes = data.draw(st.lists(st.integers(-len(shape), len(shape) - 1), min_size=1, max_size=3))
    s = [data.draw(st.sampled_from([-1, 2, 5, 8])) for _ in axes]
    keywords = data.draw(st.sampled_from([{}, {"axes": axes}, {"axes": axes, "s": s}, {"s": s}]))
    norm = data.draw(norms)
    with tiny(data.draw(tile_sizes)):
        check(lambda a: function(a, norm=norm, **keywords), data.draw(pairs(shape, DTYPES)))


@given(data=st.data())
def test_out(data):
    function = data.draw(st.sampled_from([fft.fft, fft.rfft, fft.irfft, fft.fftn]))
    with tiny(data.draw(tile_sizes)):
        a = data.draw(pairs((5, 2), "f8" if function is fft.rfft else ("f8", "c16")))
        shape, dtype = data.draw(
            st.sampled_from([((5, 2), "c16"), ((5, 2), "f8"), ((5, 3), "c16")])
        )
        out = data.draw(pairs(shape, dtype))
        check(lambda a, out: function(a, out=out) is out, a, out)
        check(lambda a: function(a, out=a) is a, a)


def test_long_lanes_are_bit_identical_and_keep_the_memory_order():
    values = np.random.default_rng(0).normal(size=(67, 3, 250)).astype("f4")
    with tiny(2048):
        for function in fft.fft, fft.rfftn, fft.irfft2, lambda a: fft.ifft(a.T, axis=0):
            got = check(function, (dk.compressed(values), values))
            assert got.strides == function(values).strides


def test_a_lane_past_the_limit_is_a_fallback_unless_it_is_cropped():
    values = sample((2, 500), "f8")
    with tiny():
        check(lambda a: fft.fft(a, 16), (dk.compressed(values), values))
        for function in fft.fft, lambda a: fft.fft(a, 500, axis=0):
            with pytest.raises(dk.DensifyError, match=r"numpy\.fft\.fft"):
                function(dk.compressed(values))


def test_memory_is_bounded_against_the_grain():
    with dk.options(tile_bytes=1 << 16, work_bytes=1 << 23, threads=2, fallback="raise"):
        a = dk.compressed(np.broadcast_to(np.arange(2048.0), (1024, 2048)))
        assert peak_bytes(lambda: fft.fft2(a)) < a.nbytes  # half the size of the result
