"""Lossless codecs keep every bit, and the adaptive ones choose well."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor

import blosc2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._codecs import decode_narrow, get_codec
from tests.codecs.tiles import DTYPES, LOSSLESS, RANGES, decoded, make, same_bits, tiles
from tests.helpers import run_python

FILTERS = ("none", "shuffle", "bitshuffle", "delta")

#: With a setting of blosc2's, "fast" never bit-packs.
FAST_BLOSC2 = get_codec("fast", level=5)


def round_trip(codec, values):
    """Check every way to decode, and return the encoding, the payload and any narrow values."""
    before = values.view("u1").copy()
    with np.errstate(all="raise"):
        encoded = codec.encode(values)
        assert same_bits(decoded(encoded, values), before)
        narrow = decode_narrow(*encoded, values.dtype, values.size)
    assert same_bits(values, before)
    assert type(encoded[1]) is bytes
    assert len(encoded[1]) <= values.nbytes
    if narrow is not None:
        assert narrow.itemsize < values.itemsize
        assert same_bits(narrow.astype(values.dtype), before)
    return *encoded, narrow


@pytest.mark.parametrize("name", LOSSLESS)
@given(tiles())
def test_round_trip(name, values):
    round_trip(get_codec(name), values)


@pytest.mark.parametrize("name", LOSSLESS)
def test_every_dtype_through_the_public_api(name):
    for dtype, texture in itertools.product(DTYPES, ("whole", "noise")):
        values = make(dtype, 300, texture, odd=0.02)
        with dk.options(tile_bytes=2048):
            a = dk.compressed(values, codec=name)
        assert (a.dtype, a.descriptor.codec, a.descriptor.lossy) == (values.dtype, name, False)
        result = np.asarray(a)
        for field in values.dtype.names or [...]:
            assert result[field].tobytes() == values[field].tobytes()


@pytest.mark.parametrize("name", ["fast", "small"])
@pytest.mark.parametrize(
    "dtype", ["i2", "u4", "i8", "u8", ">i8", "f4", "f8", ">f8", "c16", "m8[s]"]
)
def test_every_limit_of_narrowing(name, dtype):
    for seed, (limits, odd) in enumerate(itertools.product(RANGES, (0, 0.01, 0.6))):
        round_trip(get_codec(name), make(dtype, 700, "whole", limits, odd, seed))


@settings(max_examples=150)
@given(tiles(), st.sampled_from(LOSSLESS[:6]), st.sampled_from(FILTERS), st.sampled_from([0, 1, 6]))
def test_levels_and_filters(values, name, filters, level):
    round_trip(get_codec(name, level=level, filters=filters), values)


def test_levels_and_filters_are_honoured():
    x = np.sin(np.arange(20_000) / 500).astype("f4")

    def size(**parameters):
        return dk.compressed(x, "zstd", **parameters).stored_nbytes

    assert size(level=9) < size(level=1) < size(level=0) == x.nbytes
    assert size(filters="delta") < size(filters="shuffle") == size() < size(filters="none")
    assert size(filters=["shuffle", "delta"]) == size(filters="DELTA")
    assert size(filters=[]) == size(filters="none") != size(filters=["bitshuffle"])
    assert dk.compressed(x, filters="none").stored_nbytes > dk.compressed(x).stored_nbytes
    assert dk.compressed(np.zeros(999), "noop").stored_nbytes == 8 * 999


@pytest.mark.parametrize(
    ("dtype", "texture", "limits", "stored"),
    [
        ("f4", "whole", (0, 255), "u1"),
        ("f8", "whole", (-128, 127), "i1"),
        ("f8", "whole", (0, 256), "u2"),
        (">f8", "lonely", (0, -300), "i2"),
        ("f8", "single", (0, 10**6), "f4"),
        ("i8", "whole", (-1, 65535), "i4"),
        ("u2", "whole", (0, 9), "u1"),
    ],
)
def test_narrow_values_come_in_the_smallest_type(dtype, texture, limits, stored):
    values = make(dtype, 5000, texture, sorted(limits))
    for codec in FAST_BLOSC2, get_codec("small"):
        encoding, payload, narrow = round_trip(codec, values)
        assert narrow.dtype == stored
        assert decode_narrow(encoding, payload, np.dtype(f"V{values.itemsize}"), 5000) is None


def test_offsets_and_missing_values_still_narrow():
    gappy = make("f8", 50_000, "whole")
    gappy[1000:20_000] = np.nan
    clock = make("M8[s]", 50_000, "whole", (1_700_000_000, 1_700_000_255))
    for values in gappy, clock, make("c16", 25_000, "whole"), make("U3", 10_000, "whole"):
        encoding, payload, narrow = round_trip(FAST_BLOSC2, values)
        assert (encoding, narrow) == ("narrow", None)
        assert len(payload) < 50_100


def test_the_choice_of_filter():
    rng = np.random.default_rng(0)

    def ratio(values, name="fast"):
        return values.nbytes / len(round_trip(get_codec(name), values)[1])

    flags = rng.random(100_000) < 0.5
    clock = 10**15 + 1_000_003 * np.arange(50_000)
    categories = rng.choice(rng.random(20), 50_000)
    assert ratio(flags) > 7 > 3 > ratio(flags, "lz4")
    assert ratio(clock) > 1.3 * ratio(clock, "lz4")
    assert ratio(clock, "small") > 10 * ratio(clock, "zstd")
    assert ratio(categories) > 2 * ratio(categories, "lz4")
    assert round_trip(get_codec("fast"), make("f8", 50_000, "noise"))[0] == "raw"


@pytest.mark.parametrize("count", [3, 5000])
def test_constants_compare_bits(count):
    values = np.zeros(count)
    assert get_codec().encode(values) == ("constant", bytes(8))
    values[-2] = -0.0
    assert round_trip(get_codec(), values)[0] != "constant"


@pytest.mark.parametrize("name", LOSSLESS)
def test_unaligned_memory(name):
    values = make("f8", 2000, "single")
    shifted = np.frombuffer(b"\0" + values.tobytes(), "f8", offset=1)
    encoded = round_trip(get_codec(name), shifted)[:2]
    out = np.zeros(values.nbytes + 1, "u1")[1:]
    dk._codecs.decode(*encoded, out)
    assert same_bits(out, values)


def test_a_tile_of_several_blocks():
    values = np.resize(make("V7", 999, "sorted"), 700_001)
    for filters in "bitshuffle", "delta":
        round_trip(get_codec("lz4", filters=filters), values)
        round_trip(get_codec("lz4", filters=filters), values.view("u1"))


def test_threads_get_the_same_payloads():
    jobs = [
        (get_codec(name), make("f8", 9000, "whole", limits, 0.01))
        for name, limits in itertools.product(("fast", "small", "gzip"), RANGES[:8])
    ]
    alone = [codec.encode(values) for codec, values in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: round_trip(*job)[:2], jobs * 2)) == alone * 2


@pytest.mark.parametrize(
    "setting",
    [
        *("CLEVEL=0", "COMPRESSOR=zlib", "SHUFFLE=BITSHUFFLE", "SHUFFLE=NOSHUFFLE", "DELTA=1"),
        *("TYPESIZE=3", "TYPESIZE=300", "BLOCKSIZE=1001", "SPLITMODE=NEVER", "NTHREADS=3"),
        "DELTA=1 TYPESIZE=16 BLOCKSIZE=777 NTHREADS=2",
    ],
)
def test_blosc_variables_cannot_corrupt(setting, monkeypatch):
    made = []
    with monkeypatch.context() as patch:
        for assignment in setting.split():
            patch.setenv(*f"BLOSC_{assignment}".split("="))
        for dtype, filters in itertools.product(("u1", "S3", "f8", "c16"), (None, *FILTERS)):
            values = make(dtype, 3001, "sorted", (0, 2**32))
            made.append((round_trip(get_codec("fast", filters=filters), values)[:2], values))
    assert all(same_bits(decoded(encoded, values), values) for encoded, values in made)


def test_a_bad_blosc_variable_is_named(monkeypatch):
    monkeypatch.setitem(os.environ, "BLOSC_CLEVEL", "99")
    with pytest.raises(RuntimeError, match="BLOSC_CLEVEL"):
        dk.compressed(np.arange(5000.0))


@pytest.mark.parametrize("name", [*LOSSLESS, "int8"])
def test_file_parameters_are_standard_and_lossless(name):
    for dtype in "u1", "f4", "S300":
        values = make(dtype, 2000, "sorted")
        parameters = get_codec(name).blosc2_parameters(values.dtype)
        assert same_bits(blosc2.asarray(values, cparams=parameters)[:], values)


def test_blosc2_is_imported_on_first_need():
    code = """
        import sys, numpy as np, duckdarray as dk
        dk.set_options(codec="zstd")
        dk.compressed(np.arange(9)), dk.compressed(np.ones(9999))
        print({"blosc2", "ml_dtypes", "pcodec"} & set(sys.modules))
    """
    assert run_python(code).strip() == "set()"
