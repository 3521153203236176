"""Damaged, forged and unsafe files."""

import pickle
import struct
import zlib

import blosc2
import msgpack
import numpy as np
import pytest

import duckdarray as dk
from duckdarray._codecs import Header
from duckdarray._io import opening
from duckdarray._io.b2nd import chunks, frame, seal, writer
from duckdarray._io.disk import OpenFile
from duckdarray._storage import View
from tests.helpers import assert_eq, peak_bytes

VALUES = np.random.default_rng(0).normal(size=(23, 20)).round(1)
VALUES[4:8], VALUES[8:12] = 0, 7


@pytest.fixture
def ours(path):
    with dk.options(tile_bytes=640):
        dk.save(path, VALUES)
    return path.read_bytes()


def flipped(data, bit):
    changed = bytearray(data)
    changed[bit // 8] ^= 1 << bit % 8
    return bytes(changed)


def outcome(path, data, reader):
    """Return whether the damage was noticed. If not, it must have been harmless."""
    path.write_bytes(data)
    try:
        array = np.asarray(reader(path))
    except dk.CorruptDataError as error:
        assert str(path) in str(error)
        return True
    assert (array.shape, array.dtype) == (VALUES.shape, VALUES.dtype)
    assert array.tobytes() == VALUES.tobytes()
    return False


def test_a_thousand_flips_and_truncations(path, ours):
    rng, noticed = np.random.default_rng(1), 0
    for trial in range(1000):
        reader = dk.load if trial % 2 else dk.open
        if trial % 5:
            noticed += outcome(path, flipped(ours, rng.integers(8 * len(ours))), reader)
        else:
            assert outcome(path, ours[: rng.integers(len(ours))], reader)
    assert noticed > 750


def test_a_flip_in_every_byte_of_the_metadata(path, ours):
    source = frame.Frame(OpenFile(path))
    for byte in *range(len(source.header)), *range(source.index_start, len(ours)):
        outcome(path, flipped(ours, 8 * byte + byte % 8), dk.load)


def test_the_chunk_is_named_and_never_decoded(path, ours, monkeypatch):
    contents = opening.contents_of(path)
    path.write_bytes(flipped(ours, 8 * (contents._start + int(contents._offsets[3]) + 50)))
    array = dk.open(path)
    assert_eq(array[:12], VALUES[:12])
    monkeypatch.setattr(chunks, "decompress", None)
    with pytest.raises(dk.CorruptDataError, match=r"array\.b2nd.*chunk 3 fails its checksum"):
        array[12, 0]


@pytest.mark.parametrize("find", [bytes.index, bytes.rindex])
def test_either_marker_is_enough(path, ours, find):
    assert ours.count(b"duckdarray") == 2
    assert outcome(path, flipped(ours, 8 * find(ours, b"duckdarray")), dk.open)


def test_blosc2_may_add_attributes_but_not_change_values(path, ours):
    theirs = blosc2.open(path, "a")
    theirs.vlmeta["units"] = "K"
    assert_eq(dk.load(path), VALUES)
    theirs[0, 0] = 99
    with pytest.raises(dk.CorruptDataError, match="verify=False"):
        dk.load(path)
    assert dk.load(path, verify=False)[0, 0] == dk.open(path, verify=False)[0, 0] == 99


def test_a_newer_version_says_to_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(seal, "VERSION", 3)
        dk.save(path, VALUES)
    for reader in dk.load, dk.open:
        with pytest.raises(dk.FormatVersionError, match=r"version 3.*upgrade"):
            reader(path)


@pytest.mark.parametrize(
    "change",
    [
        {"dtype": "<f4"},
        {"dtype": {"ml_dtypes": "os"}},
        {"chunks": b""},
        {"descriptor": 3},
        {"version": "1"},
        {"sparse": {"shape": [5], "fill": b"12345678"}},
    ],
    ids=str,
)
def test_a_record_that_is_wrong_under_a_right_checksum(path, ours, change):
    theirs = blosc2.open(path)
    body = msgpack.packb(msgpack.unpackb(theirs.vlmeta["duckdarray"][1]) | change)
    sealed = msgpack.packb([struct.pack("<I", zlib.crc32(body)), body])
    data = ours[: frame.Frame(OpenFile(path)).index_stop]
    data += frame.pack_trailer({"duckdarray": chunks.copied(sealed)})
    assert outcome(path, data[:16] + struct.pack(">Q", len(data)) + data[24:], dk.load)


@pytest.mark.parametrize("indices", [[0, 2, 2], [3, 4, 1], [-1, 0, 1], [0, 1, 6]])
def test_sparse_indices_are_checked(path, indices):
    records = np.array([(index, 1) for index in indices], [("index", "<i8"), ("value", "u1")])
    with open(path, "wb") as file, dk.options(tile_bytes=18):
        sparse = seal.Sparse((2, 3), b"\0")
        writer._write(file, View.of(records), None, sparse, frame.Notes({}, {}))
    with pytest.raises(dk.CorruptDataError, match="sparse indices"):
        dk.load(path)


@pytest.mark.parametrize("geometry", [{"blocks": (4, 10)}, {"cparams": {"clevel": 0}}], ids=str)
def test_damage_to_a_plain_file_gives_an_array_or_a_clear_error(path, geometry):
    blosc2.asarray(VALUES, chunks=(8, 20), urlpath=str(path), **geometry)
    data, rng, errors = path.read_bytes(), np.random.default_rng(2), 0
    for _ in range(300):
        path.write_bytes(flipped(data, rng.integers(8 * rng.choice([250, len(data)]))))
        try:
            np.asarray(dk.open(path)[:30, 5:15])
        except ValueError as error:
            assert str(path) in str(error)
            errors += 1
    assert errors > 30
    for size in rng.integers(len(data), size=50):
        assert outcome(path, data[:size], dk.load)


def forged(shape=(4,), chunk=(4,), block=(4,), dtype="<f8", itemsize=8, stored=None):
    geometry = frame.Geometry(shape, chunk, block, dtype)
    rest = chunks.copied(bytes(8), 8) + frame.pack_trailer({})
    stored = stored or chunks.copied(bytes(32), 8)
    small = geometry._replace(
        shape=(1,) * len(shape), chunk=(1,) * len(shape), block=(1,) * len(shape)
    )
    header = frame.pack_header(small, itemsize, frame.Settings(), {}, len(stored), len(rest))
    return header.replace(small.pack(), geometry.pack()) + stored + rest


def chunk_with(**fields):
    chunk = blosc2.compress2(np.arange(4.0).repeat(100), typesize=8)
    return Header.of(chunk)._replace(nbytes=32, **fields).pack() + chunk[32:]


FORGED = {
    "claims 9,007,199,254,740,992 bytes": forged(shape=(1 << 50,)),
    "claims 268,435,456 chunks": forged(shape=(1 << 30,)),
    "bytes in a chunk": forged(chunk=(1 << 30,)),
    "bytes in a block": forged(chunk=(1 << 27,), block=(1 << 27,)),
    "claims 17 dimensions": forged(*[(1,) * 17] * 3),
    "not valid": forged(block=(0,)),
    "the index claims 8 bytes": forged(shape=(1 << 24,)),
    "does not have 4 bytes": forged(itemsize=4),
    "is not a dtype": forged(dtype="[print('run')]"),
    "object dtype": forged(dtype="|O"),
    r"object dtype \[": forged(dtype="[('a', 'O')]"),
    "chunk 0 claims 2,000,000,000 bytes, which": forged(stored=chunk_with(stored_bytes=2 * 10**9)),
    "the codec GROK, a blosc2 plugin": forged(stored=chunk_with(flags=0xC5, codec_number=37)),
    "the filter 200, a blosc2 plugin": forged(stored=chunk_with(filters=bytes([200] * 6))),
    "the frame needs": forged()[:16] + struct.pack(">Q", 1 << 40) + forged()[24:],
    "it is empty": b"",
    "a pickle": pickle.dumps(VALUES),
    "a zip archive": b"PK\x03\x04" + bytes(99),
    "another format": b"1,2,3\n",
    "dk.nd4j.read": b"\0\7JAVACPP",
}


@pytest.mark.parametrize("message", FORGED)
def test_a_false_claim_is_refused_before_any_allocation(path, message, capfd):
    path.write_bytes(forged())
    assert_eq(dk.load(path), np.zeros(4))
    path.write_bytes(FORGED[message])

    def refuse():
        with pytest.raises(ValueError, match=message) as caught:
            dk.load(path)
        assert str(path) in str(caught.value)

    assert peak_bytes(refuse) < 1 << 20
    assert capfd.readouterr() == ("", "")


def test_recipes_are_refused_by_name(tmp_path):
    operand = blosc2.asarray(VALUES, urlpath=str(tmp_path / "operand.b2nd"))
    (operand + 1).save(urlpath=str(tmp_path / "lazy.b2nd"))
    blosc2.Proxy(operand, urlpath=str(tmp_path / "proxy.b2nd"), mode="w")
    blosc2.SChunk(data=bytes(80), urlpath=str(tmp_path / "bytes.b2nd"))
    for name, message in ("lazy", "a lazy expression"), ("proxy", "a proxy"), ("bytes", "no array"):
        for reader in dk.load, dk.open:
            with pytest.raises(ValueError, match=f"holds {message}"):
                reader(tmp_path / f"{name}.b2nd")


def test_a_missing_file_and_a_directory(tmp_path):
    with pytest.raises(FileNotFoundError):
        dk.open(tmp_path / "missing")
    with pytest.raises(IsADirectoryError):
        dk.load(tmp_path)


SOUND = {
    "a.hdr": (b"\x5c\1\0\0" + bytes(340) + b"ni1\0", "NIfTI"),
    "a.png": (b"\x89PNG\r\n\x1a\n", "PNG"),
    "a.parquet": (b"PAR1\x15\4", "Parquet"),
    "a.csv": ("größe,wert\r\n1,2\r\n".encode(), "text"),
    "png.npy": (b"\x89PNG\r\n\x1a\n", "PNG"),
    "a.raw": (np.arange(9.0).tobytes(), "in another format"),
}


@pytest.mark.parametrize("name", SOUND)
@pytest.mark.parametrize("reader", [dk.load, dk.open])
def test_another_format_is_named_and_not_called_broken(tmp_path, monkeypatch, name, reader):
    start, what = SOUND[name]
    (tmp_path / name).write_bytes(start)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(dk.CorruptDataError, match=f"it is .*{what}") as caught:
        reader(name)
    assert "damaged" not in str(caught.value)


def test_a_file_of_ours_that_lost_its_signature_may_be_damaged(path):
    dk.save(path, VALUES)
    path.write_bytes(bytes(8) + path.read_bytes()[8:])
    with pytest.raises(dk.CorruptDataError, match="it is damaged"):
        dk.load(path)
