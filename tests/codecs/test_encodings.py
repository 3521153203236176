"""Stored payloads: those of earlier releases decode, and damaged ones raise.

``encodings.json`` holds payloads as they were first written. Add to it, and never change it.
"""

import base64
import json
import struct
from pathlib import Path

import blosc2
import numpy as np
import pytest

import duckdarray as dk
from duckdarray._codecs import coded, decode, decode_narrow, plain, registry
from tests.codecs.tiles import decoded, same_bits

N = np.arange(1100)


def gappy(values, *fills):
    values = values.copy()
    values[3::97] = np.resize(fills, values[3::97].size)
    return values


#: What each stored payload must decode to.
EXPECTED = {
    "constant": np.full(9, -0.0),
    "raw": N[:5].astype("<i2"),
    "blosc2 lz4 shuffle": N / 64,
    "blosc2 lz4hc none": N[:300] % 5 / 3,
    "blosc2 gzip bitshuffle": N / 64,
    "blosc2 zstd delta": N / 64,
    "blosc2 bytes delta": (N[:-1] % 256).astype("u1"),
    "delta": 10**15 + 1_000_003 * N,
    "pcodec": N / 64,
    "narrow uint8": (N % 7).astype("<f4"),
    "narrow int8": (N % 7 - 3).astype(">f8"),
    "narrow uint16": N % 7 * 9000,
    "narrow int16": N % 7 * -900,
    "narrow uint32": N % 7 * 700_000_000,
    "narrow int32": N % 7 * -100_000,
    "narrow float32": N % 9 / 4,
    "narrow float16": N % 9 / 4,
    "narrow bfloat16": N % 9 / 4,
    "narrow float8_e3m4": N % 9 / 4,
    "narrow float8_e4m3fn": N % 9 / 4,
    "narrow float8_e5m2": N % 9 / 4,
    "narrow integer offset": N % 7 - 10**15,
    "narrow float offset": N % 7 - 1e9,
    "narrow delta stream": N * N * 3,
    "narrow one patch": gappy(N % 7 * 1.0, np.nan),
    "narrow patches": gappy(N % 7 * 1.0, np.nan, -0.0),
    "scaled": gappy((N % 7 / 4 - 9).astype("<f4"), np.inf),
    "steps": 10**15 + 1_000_003 * N,
    "bitpacked bits": (N * N % 1009 - 500).astype(">i2"),
    "bitpacked linear": 10**15 + 60_000 * (N * N % 1009),
    "bitpacked folded": np.ldexp((N * N % 1009 - 504.5), N % 200).astype("<f8"),
    "bitpacked whole": gappy((N * N % 1009).astype("<f4"), np.nan, -0.0, 1e9),
    "bitpacked divided": N * N % 1009 / 100,
    "bitpacked affine": N * N % 1009 / 64,
    "bitpacked dictionary": np.array([0.1, 1 / 3, -1e300, 2 / 7, 1e-9])[N * N % 1009 % 5],
    "bitpacked masked": np.where((N % 11 == 0) & (N < 500), N, 0).astype("<u4"),
    "bitpacked runs": (N // 13) ** 3,
}
STORED = {
    name: (encoding, base64.b64decode(payload))
    for name, (encoding, payload) in json.loads(
        Path(__file__).with_name("encodings.json").read_text()
    ).items()
}
each_payload = pytest.mark.parametrize("name", EXPECTED)


@each_payload
def test_stored_payloads_decode(name):
    assert same_bits(decoded(STORED[name], EXPECTED[name]), EXPECTED[name])


def test_every_encoding_and_code_type_is_stored_and_specified():
    page = (Path(__file__).parents[2] / "docs" / "formats.md").read_text()
    pickled = set(registry._DECODERS) - {plain.PADDED}
    assert {encoding for encoding, _ in STORED.values()} == pickled
    assert all(f"| `{encoding}` |" in page for encoding in pickled)
    for number, kind in enumerate(coded._CODE_TYPES):
        assert STORED[f"narrow {kind}"][1][3] == number
        assert f"{number} `{kind}`" in page


def test_a_payload_built_from_the_specification():
    header = b">f4" + bytes([1, 2, 2, 2, 0]) + struct.pack("<IIdd", 3, 1, 10.0, 0.5)
    payload = header + bytes([2, 0, 254]) + b"\x02" + struct.pack(">f", np.inf)
    assert decoded(("scaled", payload), np.empty(3, ">f4")).tolist() == [11, np.inf, 9]


@each_payload
def test_wrong_lengths_raise(name):
    (encoding, payload), values = STORED[name], EXPECTED[name]
    cuts = {0, 1, 20, 32, 40, len(payload) // 2, len(payload) - 1} if name != "constant" else {0, 7}
    for cut in filter(len(payload).__gt__, cuts):
        with pytest.raises(dk.CorruptDataError):
            decoded((encoding, payload[:cut]), values)
    for nbytes in values.nbytes - 1, values.nbytes + (1 if name == "constant" else 8):
        with pytest.raises(dk.CorruptDataError):
            decode(encoding, payload, np.empty(nbytes, "u1"))


@each_payload
def test_damage_raises_nothing_else(name):
    """Payloads have no checksum, so some damage passes. The rest must be a CorruptDataError."""
    (encoding, payload), values = STORED[name], EXPECTED[name]
    rng, caught = np.random.default_rng(0), 0
    for position in [*range(min(70, len(payload))), *rng.integers(len(payload), size=30)]:
        damaged = bytearray(payload)
        damaged[position] ^= rng.integers(1, 256)
        try:
            decode_narrow(encoding, bytes(damaged), values.dtype, values.size)
            decoded((encoding, bytes(damaged)), values)
        except dk.CorruptDataError:
            caught += 1
    assert caught or encoding in ("constant", "raw")


def test_unknown_encodings_and_plugins_are_refused():
    with pytest.raises(dk.CorruptDataError, match="newer duckdarray"):
        decode("later", b"", np.empty(1, "u1"))
    name = "blosc2 lz4 shuffle"
    for position, value in (2, 6 << 5 | 5), (21, 200), (31, 0x40):
        chunk = bytearray(STORED[name][1])
        chunk[position] = value
        with pytest.raises(dk.CorruptDataError, match="unknown codec, filter or kind"):
            decoded(("blosc2", bytes(chunk)), EXPECTED[name])


@pytest.mark.parametrize("values", [N / 3, np.zeros(999), N[:2]])
def test_any_standard_chunk_is_a_tile(values):
    for settings in {}, {"codec": blosc2.Codec.BLOSCLZ, "blocksize": 512}, {"clevel": 0}:
        chunk = blosc2.compress2(values, **settings)
        assert same_bits(decoded(("blosc2", chunk), values), values)
