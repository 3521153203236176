"""Writing an array to the file that it reads."""

import gzip
import os
import pickle

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import assert_eq, tiny

VALUES = np.random.default_rng(0).random((60, 50))


def _unzipped(file):
    with np.load(file) as archive:
        return archive["arr_0"]


#: The name of the file, how to write it, and how to read it back.
WRITERS = {
    "tofile": ("x", lambda f, a: a.tofile(f), lambda f: np.fromfile(f, count=VALUES.size)),
    "tofile text": ("x", lambda f, a: a.tofile(f, " "), lambda f: np.fromfile(f, sep=" ")),
    "dump": ("x", lambda f, a: a.dump(f), lambda f: pickle.loads(f.read_bytes())),
    "savetxt": ("x", np.savetxt, np.loadtxt),
    "savetxt gzip": ("x.gz", np.savetxt, np.loadtxt),
    "savetxt xz": ("x.xz", np.savetxt, np.loadtxt),
    "save": ("x.npy", np.save, np.load),
    "savez": ("x.npz", np.savez, _unzipped),
    "savez_compressed": ("x.npz", np.savez_compressed, _unzipped),
    "nd4j": ("x", dk.nd4j.write, dk.nd4j.read),
    "dk.save": ("x", dk.save, dk.load),
}
SOURCES = {
    "file": lambda path: dk.open(path)[::-1],
    "expression": lambda path: dk.open(path, "c")[::-1] * 1,
    "memory map": lambda path: dk.asarray(np.load(path, "r"))[::-1],
    "strided memory map": lambda path: dk.asarray(np.load(path, "r")[::-1])[:],
}
every_source = pytest.mark.parametrize("source", SOURCES.values(), ids=list(SOURCES))


@pytest.fixture(autouse=True)
def small_tiles():
    with tiny(1024):
        yield


def made(path):
    with open(path, "wb") as file:
        np.save(file, VALUES)
    return path


def assert_holds_the_reverse(found):
    np.testing.assert_array_equal(np.asarray(found).reshape(VALUES.shape), VALUES[::-1])


@every_source
@pytest.mark.parametrize("writer", WRITERS)
@pytest.mark.parametrize("link", [None, os.link, os.symlink])
def test_a_path_gets_the_result_and_the_array_keeps_it(tmp_path, source, writer, link):
    name, write, read = WRITERS[writer]
    path = made(tmp_path / name)
    array = source(path)
    if link:
        link(path, path := tmp_path / f"other {name}")
    write(path, array)
    assert_holds_the_reverse(read(path))
    assert_eq(array, VALUES[::-1])


@every_source
@pytest.mark.parametrize("writer", ["tofile", "dump", "savetxt", "save", "savez", "nd4j"])
def test_an_open_file_is_read_before_it_is_written(tmp_path, source, writer):
    name, write, read = WRITERS[writer]
    path = made(tmp_path / name)
    with open(path, "r+b") as file:
        write(file, source(path))
        file.truncate()
    assert_holds_the_reverse(read(path))


@pytest.mark.parametrize("writer", ["tofile", "dump", "savetxt"])
def test_any_other_file_is_written_in_place_as_numpy_does(tmp_path, writer):
    name, write, read = WRITERS[writer]
    path = made(tmp_path / name)
    array = dk.open(path)[::-1].copy()
    os.link(path, tmp_path / "link")
    write(path, array)
    assert_holds_the_reverse(read(tmp_path / "link"))


def test_a_refused_savetxt_leaves_the_file(tmp_path):
    path = tmp_path / "x.gz"
    np.savetxt(path, dk.compressed([1, 2]), "%d")
    for array, fmt in (np.ones((2, 2, 2)), "%d"), (VALUES, "%d %d"):
        with pytest.raises(ValueError, match=r"3D array|wrong number"):
            np.savetxt(path, dk.compressed(array), fmt)
    assert gzip.decompress(path.read_bytes()) == b"1\n2\n"
