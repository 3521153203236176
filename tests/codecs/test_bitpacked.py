"""Every set of kernels against the NumPy decoder, and against each other."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._codecs import bitpacked, get_codec, tallies
from tests.codecs.tiles import DTYPES, RANGES, TEXTURES, make, same_bits
from tests.helpers import KERNELS, compiled, kernels

pytestmark = compiled
PACKABLE = [dtype for dtype in map(np.dtype, DTYPES) if bitpacked.lane_type(dtype) is not None]
MANY = settings(max_examples=max(300, settings().max_examples))


@st.composite
def packable(draw):
    """Tiles that call for each mapping, and blocks of each form."""
    dtype, seed = draw(st.sampled_from(PACKABLE)), draw(st.integers(0, 999))
    count = draw(st.sampled_from([129, 511, 512, 513, 1031, 8193, 9999]))
    odd = draw(st.sampled_from([0, 0, 0.002, 0.02, 0.5]))
    texture, limits = draw(st.sampled_from(TEXTURES)), draw(st.sampled_from(RANGES))
    values, rng = make(dtype, count, texture, limits, odd, seed).copy(), np.random.default_rng(seed)
    with np.errstate(all="ignore"):
        if dtype.kind in "fc":
            values /= draw(st.sampled_from([1, 1, 8, 100, 255, -3]))
        elif dtype.kind in "iu":
            values *= draw(st.sampled_from([1, 1, 16, 60]))
    shape = draw(st.sampled_from(["as it is", "sparse", "runs", "few values", "outliers"]))
    if shape == "sparse":
        values[rng.random(count) < rng.choice([0.3, 0.99])] = values[0]
        values[count // 3 : 2 * count // 3] = values[0]
    elif shape == "runs":
        values = values[np.arange(count) // rng.integers(2, 99)]
    elif shape == "few values":
        values = make(dtype, 40, "noise", seed=seed)[rng.integers(40, size=count)]
    elif shape == "outliers":
        values[rng.integers(count, size=9)] = make(dtype, 9, "noise", seed=seed)
    return values


def by_numpy(payload, nbytes, start=0, stop=None):
    out = np.empty((stop or nbytes) - start, np.uint8)
    bitpacked.decode_with_numpy(payload, nbytes, start, out)
    return out


@MANY
@given(packable(), st.data())
def test_all_kernels_write_the_same_bytes_and_read_any_part(values, data):
    raw, results = values.view(np.uint8), set()
    start = data.draw(st.integers(0, raw.size - 1))
    stop = data.draw(st.integers(start + 1, raw.size))
    places = np.random.default_rng(start).integers(values.size, size=300)
    for name in KERNELS[1:]:
        with kernels(name):
            results.add(result := bitpacked.encode(values, probe_above=0))
            if (payload := result[0]) is None:
                continue
            checked = bitpacked.check(bitpacked.BITPACKED, payload, raw.size)
            for low, high in (0, raw.size), (start, stop):
                checked.decode(out := np.empty(high - low, np.uint8), low)
                assert same_bits(out, raw[low:high])
            short = bitpacked.decode_whole(payload, values.dtype, values.size)
            assert short is None or same_bits(short.astype(values.dtype), values)
            assert same_bits(np.asarray(dk.compressed(values)[places]), values[places])
    assert len(results) == 1
    if payload is not None:
        assert same_bits(by_numpy(payload, raw.size), raw)
        first = start - start % bitpacked.block_bytes(payload)
        assert same_bits(by_numpy(payload, raw.size, first), raw[first:])


@MANY
@given(packable(), st.data())
def test_damage_raises_or_gives_every_decoder_the_same_values(values, data):
    if (payload := bitpacked.encode(values)[0]) is None:
        return
    damaged = bytearray(payload)
    places = st.integers(0, min(len(payload) - 1, 120)) | st.integers(0, len(payload) - 1)
    damaged[data.draw(places)] ^= 1 << data.draw(st.integers(0, 7))
    outcomes = {}
    for name in KERNELS:
        with kernels(name):
            try:
                bitpacked.decode(damaged, values.nbytes, 0, out := np.empty(values.nbytes, "u1"))
            except dk.CorruptDataError:
                outcomes[name] = None
            else:
                outcomes[name] = out.tobytes()
    del outcomes["python"]  # which checks less, since it cannot go out of bounds
    assert len(set(outcomes.values())) == 1


@given(st.sampled_from([(1, 1), (3, 7), (700, 65), (2, 50_000)]), st.integers(0, 99))
def test_counts_of_bytes(shape, seed):
    block = np.random.default_rng(seed).integers([0, 255][seed % 2], 256, shape, np.uint8)
    block[seed % 3 :: 3] = 0
    for name in KERNELS[1:]:
        with kernels(name):
            assert np.array_equal(tallies.count_values(block), np.bincount(block.flat, None, 256))


RNG = np.random.default_rng(0)
SMALL = RNG.integers(0, 16, 50_000)


@pytest.mark.parametrize(
    ("values", "bits"),
    [
        (SMALL % 2 == 0, 1),
        (SMALL.astype(">f8") - 9, 4),
        ((SMALL + 100) / 100, 4),
        (SMALL.astype("f4") / 255, 4),
        (SMALL * 60_000 + 10**15, 4),
        ((SMALL * 86_400).astype("M8[s]"), 4),
        (RNG.random(16)[SMALL], 4),
        (SMALL + 1j * SMALL[::-1], 8),
        (np.where(RNG.random(SMALL.size) < 0.001, 1e300, SMALL), 4.1),
        (np.where(np.arange(SMALL.size) % 4000 < 3000, np.nan, SMALL), 1.1),
        (np.where(RNG.random(SMALL.size) < 0.5, -9999.0, SMALL), 3.3),
    ],
)
def test_values_take_about_the_bits_that_they_need(values, bits):
    encoding, payload = get_codec("fast").encode(values)
    assert encoding == bitpacked.BITPACKED
    assert 8 * len(payload) / values.size < bits + 0.4


def test_blosc2_keeps_text_records_and_long_repeats():
    repeats = np.tile(RNG.random(100), 500)
    for values in SMALL.astype("S2"), SMALL.view("i4,i4"), repeats:
        assert get_codec("fast").encode(values)[0] in ("blosc2", "narrow")
    for name in "small", "lz4", "zstd":
        assert get_codec(name).encode(SMALL)[0] != bitpacked.BITPACKED


@pytest.mark.parametrize(
    ("codec", "parameters"),
    [("int8", {}), ("uint8", {}), ("int16", {}), ("fast", {"abs_error": 0.01})],
)
def test_lossy_integers_are_bit_packed_and_round_as_without_the_core(codec, parameters):
    values = RNG.standard_normal(5000).astype("f4")
    packed = dk.compressed(values, codec, **parameters)
    assert packed.__reduce_ex__(4)[1][1]["encodings"] == [bitpacked.BITPACKED]
    with kernels("python"):
        plain = np.asarray(dk.compressed(values, codec, **parameters))
    assert same_bits(np.asarray(packed), plain)
