"""NumPy's own formats."""

import gzip
import io
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import EVERY_KIND, assert_eq, pairs, peak_bytes, sample, tile_sizes, tiny


def saved(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


@given(st.data())
def test_np_save_writes_numpys_bytes_and_we_read_them(shared_path, data):
    with tiny(data.draw(tile_sizes)):
        duck, want = data.draw(pairs(dtype=tuple(d for d in EVERY_KIND if d != "g"), special=True))
        shared_path.write_bytes(saved(want))
        assert saved(duck) == shared_path.read_bytes()
        for reader in dk.load, dk.open:
            assert_eq(reader(shared_path), want)


@pytest.mark.filterwarnings("ignore:Stored array in format")
@pytest.mark.parametrize(
    ("dtype", "version"),
    [
        ("g", 1),
        ([("é", "f4")], 1),
        ([(f"field{n}", "u1") for n in range(5000)], 2),
        ([("π", "f4")], 3),
    ],
    ids=["long", "latin", "wide", "unicode"],
)
def test_every_version_of_the_header(path, dtype, version):
    values = np.zeros((3, 2), dtype, order="F")
    data = saved(dk.compressed(values))
    assert data == saved(values) and data[6] == version
    path.write_bytes(data)
    array = dk.load(path)
    assert (array.dtype, array.shape, array.strides) == (values.dtype, (3, 2), values.strides)


@pytest.mark.parametrize("storage", ["dense", "compressed"])
def test_np_save_adds_its_suffix_and_takes_any_stream(tmp_path, storage):
    values = sample((20, 30), "f4")
    with tiny():
        array = dk.asarray(values, storage=storage)
        np.save(tmp_path / "a", array)
        np.save(file=str(tmp_path / "a.npy"), arr=dk.open(tmp_path / "a.npy").T, allow_pickle=False)
        with gzip.open(tmp_path / "two.gz", "wb") as file:
            np.save(file, array)
            np.save(file, array[::2])
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), values.T)
    with gzip.open(tmp_path / "two.gz") as file:
        for want in values, values[::2]:
            np.testing.assert_array_equal(np.load(file), want)
    with pytest.raises(TypeError, match="no_such"):
        np.save(tmp_path / "b", array, no_such=1)


def test_objects_are_numpys_to_pickle_and_never_ours_to_load(tmp_path):
    array = dk.asarray(np.array([{}, None]))
    with pytest.raises(ValueError, match="allow_pickle"):
        np.save(tmp_path / "a", array, allow_pickle=False)
    assert not list(tmp_path.iterdir())
    np.save(tmp_path / "a", array)
    assert np.load(tmp_path / "a.npy", allow_pickle=True).tolist() == [{}, None]
    with pytest.raises(ValueError, match="object dtype"):
        dk.load(tmp_path / "a.npy")


@pytest.mark.parametrize("function", [np.savez, np.savez_compressed])
def test_npz(tmp_path, function):
    values = sample((20, 30), "i4")
    with tiny():
        function(tmp_path / "ours", dk.compressed(values).T, [1, 2], last=dk.asarray(values))
        with pytest.raises(ValueError, match="arr_0"):
            function(tmp_path / "bad", dk.compressed(values), arr_0=1)
    function(tmp_path / "theirs", values.T, [1, 2], last=values)
    with np.load(tmp_path / "ours.npz") as ours, np.load(tmp_path / "theirs.npz") as theirs:
        assert ours.files == theirs.files
        for name in theirs:
            np.testing.assert_array_equal(ours[name], theirs[name], strict=True)
        assert ours.zip.filelist[0].compress_type == theirs.zip.filelist[0].compress_type


def with_header(text, data=bytes(16)):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text.encode() + data


def header(descr="'<f8'", shape="(2,)"):
    return with_header(f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}, }}\n")


def test_a_header_from_python_2(path):
    path.write_bytes(header(shape="(1L, 2L)"))
    assert_eq(dk.load(path), np.zeros((1, 2)))


BAD = {
    "the array needs 8,000,000,0": header(shape="(1000000000,)"),
    "the limit is": header(shape=f"({10**30},)"),
    "shape is not valid": header(shape="(-1,)"),
    "header cannot be read": header(descr="__import__('os').getpid()"),
    "its header cannot": with_header("(" * 9999),
    "no array has the dtype": header(descr="'S0'"),
    "bytes of header": b"\x93NUMPY\2\0\xff\xff\xff\x7f",
    "upgrade": b"\x93NUMPY\x09\0" + bytes(99),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_headers(path, message):
    path.write_bytes(BAD[message])
    with pytest.raises((dk.CorruptDataError, dk.FormatVersionError), match=message):
        dk.open(path)


def test_every_truncation_and_damaged_header(path):
    data = saved(np.arange(4, dtype="u2"))
    for size in range(len(data)):
        path.write_bytes(data[:size])
        with pytest.raises(dk.CorruptDataError):
            dk.open(path)
        path.write_bytes(data[:size] + bytes([data[size] ^ 1 << size % 8]) + data[size + 1 :])
        try:
            assert dk.load(path).nbytes <= 8
        except ValueError as error:
            assert str(path) in str(error)


def test_memory_is_bounded(tmp_path):
    array, path = (
        dk.compressed(np.broadcast_to(np.arange(1024.0), (4096, 1024))),
        tmp_path / "a.npy",
    )
    with dk.options(threads=2):
        assert peak_bytes(lambda: np.save(path, array)) < 16 << 20
        assert peak_bytes(lambda: dk.load(path)) < 16 << 20
        assert peak_bytes(lambda: dk.open(path).max(axis=0)) < 16 << 20


def test_dk_save_gives_a_npy_path_numpys_format(tmp_path):
    values = np.arange(600.0).reshape(20, 30)
    with dk.options(tile_bytes=256):
        dk.save(tmp_path / "a.npy", dk.compressed(values).T)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), values.T)
    with pytest.raises(ValueError, match="takes no codec"):
        dk.save(tmp_path / "a.npy", values, codec="small")
    with pytest.raises(TypeError, match=r"duckdarray\.open"):
        dk.load(tmp_path / "a.npy", mmap_mode="r")
