"""The core's chunks of runs, against blosc2's own decoder and encoder."""

import blosc2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._codecs import compress_chunk, compress_quickly, get_codec, runs
from tests.helpers import KERNELS, compiled, kernels

pytestmark = compiled
#: Around the lengths at which LZ4 spends another byte, and those of a word of flags.
LENGTHS = [1, 2, 3, 4, 5, 6, 12, 13, 15, 16, 19, 20, 63, 64, 65, 270, 274, 275, 529, 530]


def plane(rng, count, longest):
    """Stretches of one byte and of noise, in turn."""
    parts, choices = [], LENGTHS[:longest]
    while sum(map(len, parts)) < count:
        parts.append(np.full(rng.choice(choices), rng.choice([0, 1, 255]), "u1"))
        parts.append(rng.integers(256, size=rng.choice([0, *choices]), dtype="u1"))
    return np.concatenate(parts)[:count]


@settings(max_examples=max(300, settings().max_examples))
@given(
    st.sampled_from([1, 2, 4, 8]),
    st.sampled_from([1, 5, 12, 13, 17, 63, 64, 65, 128, 1000, 2048]),
    st.integers(1, 4),
    st.integers(0, 999),
)
def test_blosc2_reads_what_every_set_of_kernels_writes(width, length, blocks, seed):
    rng, count = np.random.default_rng(seed), length * blocks
    planes = [plane(rng, count, rng.integers(1, len(LENGTHS) + 1)) for _ in range(width)]
    planes[rng.integers(width)][:length] = rng.choice([0, 7, 255])
    raw = np.concatenate([np.stack(planes, 1).ravel(), np.zeros(length * width * 40, "u1")])
    chunks = set()
    for name in KERNELS[1:]:
        with kernels(name):
            chunks.add(runs.pack(raw, width, length * width))
    (chunk,) = chunks
    assert chunk is not None or length < 64
    assert chunk is None or blosc2.decompress2(chunk) == raw.tobytes()


def smooth(rng):
    return (280 + rng.normal(size=512_000).cumsum() / 50).astype("f4")


def patterned(rng):
    return np.tile(rng.random((512, 1, 50), "f4"), (1, 20, 1)).ravel()


def mostly_zeros(rng):
    values = np.zeros(512_000, "f4")
    values[1000:15_000] = patterned(rng)[1000:15_000]  # between the blocks that are sampled
    return values


def with_an_unseen_band(rng):
    values = mostly_zeros(rng)
    values[100_000::1000] = rng.random(412)
    return values


def every(period):
    def make(rng):
        values = patterned(rng).reshape(-1, 1000)
        values[::period] = smooth(rng).reshape(-1, 1000)[::period]
        return values.ravel()

    return make


@pytest.mark.parametrize(
    "make", [smooth, patterned, mostly_zeros, with_an_unseen_band, *map(every, [2, 32, 37])]
)
def test_runs_are_used_only_where_they_lose_little(make):
    raw = make(np.random.default_rng(0)).view("u1")
    parameters = get_codec("fast").blosc2_parameters(np.dtype("f4")) | {"blocksize": 4000}
    chunk = compress_quickly(raw, parameters)
    assert (chunk == runs.pack(raw, 4, 4000)) == (make is smooth)
    assert len(chunk) <= 1.06 * len(compress_chunk(raw, parameters))


def test_a_file_of_runs_is_standard_and_is_read_by_rows(tmp_path):
    values, path = smooth(np.random.default_rng(0)).reshape(-1, 1000), tmp_path / "a.b2nd"
    dk.save(path, dk.compressed(values))
    theirs = blosc2.open(path)
    first = values[: theirs.chunks[0]].ravel().view("u1")
    assert theirs.schunk.get_chunk(0) == runs.pack(first, 4, 4000)
    assert np.array_equal(theirs[:], values) and np.array_equal(theirs[7, 5:9], values[7, 5:9])
    with dk.options(work_bytes="1MiB"):
        assert np.array_equal(dk.open(path)[[300, 7]], values[[300, 7]])
    assert np.array_equal(dk.load(path), values)
