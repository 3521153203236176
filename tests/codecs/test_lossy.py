"""Lossy codecs keep their stated bounds, round once, and refuse what they cannot hold."""

import pickle
from fractions import Fraction

import hypothesis.extra.numpy as hnp
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._codecs import get_codec
from tests.codecs.tiles import decoded, same_bits

#: Each codec, and the range of the values that it takes.
CASES = [
    ({"codec": "float16"}, 65504),
    ({"codec": "bfloat16"}, 3.3e38),
    ({"codec": "float8"}, 15.5),
    ({"codec": "float8", "format": "e4m3"}, 448),
    ({"codec": "float8", "format": "e5m2"}, 57344),
    ({"codec": "int8"}, np.inf),
    ({"codec": "uint8"}, np.inf),
    ({"codec": "int16"}, np.inf),
    ({"codec": "int8", "saturate": True}, np.inf),
    ({"codec": "int16", "scale": 0.1, "offset": 0.3}, 3000),
    ({"codec": "threshold", "threshold": 0.3}, np.inf),
    ({"keepbits": 0}, np.inf),
    ({"codec": "zstd", "keepbits": 7}, np.inf),
    ({"keepbits": 30}, np.inf),
    ({"abs_error": 0.01}, np.inf),
    ({"abs_error": 1e-300}, np.inf),
    ({"codec": "small", "abs_error": 1e30}, np.inf),
    ({"codec": "lz4", "abs_error": 0.25}, np.inf),
]
IDS = ["-".join(map(str, request.values())) for request, _ in CASES]
each_codec = pytest.mark.parametrize("request_", [request for request, _ in CASES], ids=IDS)


def signal(dtype="f4", count=3000):
    return (5 * np.sin(np.arange(count) / 40) + np.random.default_rng(0).random(count)).astype(
        dtype
    )


def assert_within(bound, got, want):
    """Check a bound in exact arithmetic, sharing no code with the encoder."""
    finite = np.isfinite(want)
    assert got[~finite].tobytes() == want[~finite].tobytes()
    pairs = set(zip(got[finite].tolist(), want[finite].tolist(), strict=True))
    spread = pairs and Fraction(max(x for _, x in pairs)) - Fraction(min(x for _, x in pairs))
    for rounded, x in ((Fraction(a), Fraction(b)) for a, b in pairs):
        limit = Fraction(bound.absolute) + Fraction(bound.relative) * abs(x)
        limit += Fraction(bound.of_range) * spread
        if bound.clip:
            limit += max(0, Fraction(bound.clip[0]) - x, x - Fraction(bound.clip[1]))
        assert abs(rounded - x) <= limit * (1 + Fraction(1, 2**50)) + Fraction(1, 2**1072)


@pytest.mark.parametrize(("request_", "largest"), CASES, ids=IDS)
@given(data=st.data())
def test_the_bound_holds(request_, largest, data):
    dtype = np.dtype(data.draw(st.sampled_from(["f2", "f4", "f8", ">f4", "c8", ">c16"])))
    real = np.empty(0, dtype).real.dtype
    few = data.draw(hnp.arrays(real, 8, fill=st.nothing()))
    with np.errstate(all="ignore"):
        if data.draw(st.booleans()):
            few = np.append(few, signal(count=12) * few[0] / 7).astype(real)
        few[
            np.isfinite(few)
            & (abs(few.astype("f8")) > min(largest, 6e4 if dtype == "f2" else np.inf))
        ] = 1
    values = np.resize(few, data.draw(st.sampled_from([2, 20, 300]))).astype(real)
    before = values.copy()
    parameters = dict(request_)
    codec = get_codec(parameters.pop("codec", None), **parameters)
    with np.errstate(all="raise"):
        got = decoded(codec.encode(values.view(dtype)), values)
    assert same_bits(values, before)
    assert_within(codec.bound, got, values)


@each_codec
def test_rounds_once(request_):
    x = signal()
    x[[5, 700, 701]] = np.nan, np.inf, -np.inf
    with dk.options(tile_bytes=4000):
        a = dk.compressed(x, **request_)
        rounded = np.array(a)
        assert a.dtype == x.dtype and a.descriptor.lossy
        finite = np.isfinite(x)
        assert (
            abs(rounded[finite] - x[finite].astype("f8")) <= a.descriptor.bound.limit(x)[finite]
        ).all()
        assert same_bits(rounded[~finite], x[~finite])
        for copy in a.copy(), pickle.loads(pickle.dumps(a)), dk.compressed(a), a[::-1].copy()[::-1]:
            assert same_bits(np.array(copy), rounded)
        result = (a * 1.1).evaluate()
        assert same_bits(np.array(result), rounded * 1.1) and not result.descriptor.lossy
        a[10] = rounded[10] = 1234567.89
        a[2000:] = rounded[2000:] = x[2000:]
        assert same_bits(np.array(a.evaluate()), rounded)


@pytest.mark.parametrize(
    ("request_", "ratio"),
    [
        ({"codec": "float16"}, 3.9),
        ({"codec": "bfloat16"}, 3.9),
        ({"codec": "int16"}, 3.9),
        ({"codec": "float8"}, 7.8),
        ({"codec": "int8"}, 7.8),
        ({"codec": "threshold"}, 50),
        ({"keepbits": 6}, 4),
        ({"abs_error": 0.05}, 7.8),
    ],
)
def test_it_is_smaller_even_with_missing_values(request_, ratio):
    x = signal("f8", 20_000)
    x[3000:5000] = np.nan
    assert dk.compressed(x, **request_).compression_ratio > ratio


def test_the_stated_bounds():
    def bound(**request):
        return dk.compressed(np.ones(1), **request).descriptor.bound

    assert bound() is None
    assert bound(codec="float16") == dk.Bound(absolute=2**-25, relative=2**-11)
    assert bound(codec="bfloat16") == dk.Bound(absolute=2**-134, relative=2**-8)
    assert bound(codec="float8") == dk.Bound(absolute=2**-7, relative=2**-5)
    assert bound(codec="uint8") == dk.Bound(of_range=1 / 510)
    assert bound(codec="int16", scale=0.5) == dk.Bound(absolute=0.25)
    assert bound(codec="int8", saturate=True) == dk.Bound(absolute=1, clip=(-128, 127))
    assert bound(keepbits=9) == dk.Bound(relative=2**-10)
    assert bound(abs_error=0.3) == dk.Bound(absolute=0.3)
    assert str(bound(codec="threshold")) == "0.001, after clipping to [-0.001, 0.001]"
    limits = dk.Bound(1, 0.5, 0.25, (-2, 2)).limit([-4, 0, 4, np.inf])
    assert limits.tolist() == [1 + 2 + 2 + 2, 1 + 2, 1 + 2 + 2 + 2, 0]


@pytest.mark.parametrize(
    ("request_", "expected"),
    [
        ({"codec": "float16"}, lambda x: x.astype("f2")),
        ({"codec": "bfloat16"}, lambda x: x.astype(ml_dtypes.bfloat16)),
        ({"codec": "float8"}, lambda x: x.astype(ml_dtypes.float8_e3m4)),
        ({"keepbits": 7}, lambda x: x.astype(ml_dtypes.bfloat16)),
        ({"keepbits": 23}, lambda x: x),
        ({"abs_error": 0.1}, lambda x: np.rint(x * 8) / 8),
        ({"codec": "int8", "scale": 0.25, "offset": 1}, lambda x: np.rint(x * 4) / 4),
        ({"codec": "uint8", "saturate": True}, lambda x: np.trunc(x).clip(0, 255)),
        ({"codec": "threshold", "threshold": 2}, lambda x: 2 * np.sign(x) * (abs(x) >= 2)),
    ],
)
@pytest.mark.parametrize("tile_bytes", [32, 4096])
def test_the_rounded_values(request_, expected, tile_bytes):
    x = np.append(signal(count=1200), np.float32([2, -2, 1 + 2**-8, 1 + 3 * 2**-8]))
    with dk.options(tile_bytes=tile_bytes):
        np.testing.assert_array_equal(dk.compressed(x, **request_), expected(x).astype("f4"))


def test_saturation_and_whole_numbers():
    x = np.tile([-1e9, -128.9, -1.9, 1.9, 127.9, 1e9], 50)
    assert list(dk.compressed(x, "int8", saturate=True)[:6]) == [-128, -128, -1, 1, 127, 127]
    x = np.arange(1000.0) % 201 + 7000
    np.testing.assert_array_equal(dk.compressed(x, "int8"), x)


@pytest.mark.parametrize(
    ("request_", "value"),
    [
        ({"codec": "float16"}, 65520),
        ({"codec": "bfloat16"}, 1e39),
        ({"codec": "float8"}, 16),
        ({"codec": "float8"}, -1000),
        ({"codec": "float8", "format": "e4m3"}, 500),
        ({"codec": "int8", "scale": 0.1}, 12.8),
        ({"codec": "uint8", "scale": 1, "offset": -6}, -7),
    ],
)
@pytest.mark.parametrize("storage", ["dense", "compressed"])
def test_a_refused_value_leaves_the_source_unchanged(request_, value, storage):
    x = signal("f8")
    x[-1] = value
    with dk.options(tile_bytes=4000):
        a = dk.array(x, storage=storage)
        before = a.descriptor
        with pytest.raises(ValueError, match=r"cannot hold the value .* it holds"):
            a.store_as("compressed", **request_)
    assert a.descriptor == before and same_bits(np.array(a), x)


@each_codec
def test_other_dtypes_are_refused(request_):
    for dtype in "i4", "?", "M8[s]", "U2", "f4,f4", "g":
        for count in 0, 5:
            with pytest.raises(TypeError, match="cannot serve dtype"):
                dk.compressed(np.zeros(count, dtype), **request_)
