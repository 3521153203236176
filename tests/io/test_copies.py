"""A copy does not need its source file, and whatever does need it notices a change."""

import copy
import io
import os
import pickle

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import assert_eq, peak_bytes, tiny
from tests.io.test_open import VALUES, every_format


def _through_workspace(a):
    if not isinstance(a, dk.DuckArray):
        return a
    with dk.workspace():
        return a.migrate().detach()


def _assigned(a):
    target = np.empty_like(a)
    target[...] = a
    return target


def _ours(function):
    """For a function that NumPy lacks, where the answer is the array itself."""
    return lambda a: function(a) if isinstance(a, dk.DuckArray) else a


SOURCES = {
    "file": lambda f: f,
    "transposed": lambda f: f.T,
    "expression": lambda f: f * 2,
    "nested": lambda f: (np.abs(f * 2).T + 1).T,
    "part of an expression": lambda f: (f * 2)[1:],
    "as a minor operand": lambda f: np.ones_like(f) + f[0],
}
COPIES = {
    "copy": lambda a: a.copy(),
    "copy F": lambda a: a.copy("F"),
    "np.copy": np.copy,
    "copy.copy": copy.copy,
    "deepcopy": copy.deepcopy,
    "astype same": lambda a: a.astype(a.dtype),
    "astype": lambda a: a.astype("f4"),
    "astype copy=False": lambda a: a.astype("c16", copy=False),
    "np.astype": lambda a: np.astype(a, "i2"),
    "byteswap": lambda a: a.byteswap(),
    "nan_to_num": np.nan_to_num,
    "flatten": lambda a: a.flatten(),
    "flatten K": lambda a: a.flatten("K"),
    "flat": lambda a: a.flat[:],
    "reshape": lambda a: a.reshape(-1, copy=True),
    "array": lambda a: np.array(a, like=a),
    "array cast": lambda a: np.array(a, "f4", like=a),
    "asarray": lambda a: np.asarray(a, copy=True, like=a),
    "asarray cast": lambda a: np.asarray(a, "f4", like=a),
    "compressed": _ours(dk.compressed),
    "dense": _ours(dk.dense),
    "sparse": _ours(dk.sparse),
    "store_as": _ours(lambda a: a.store_as("compressed")),
    "pickle": lambda a: pickle.loads(pickle.dumps(a)),
    "detach": _through_workspace,
    "assignment": _assigned,
    "concatenate": lambda a: np.concatenate([a]),
    "concatenate cast": lambda a: np.concatenate([a], dtype="f4"),
    "stack": lambda a: np.stack([a]),
    "block": lambda a: np.block([a]),
    "tile": lambda a: np.tile(a, 1),
    "repeat": lambda a: np.repeat(a, 1, 0),
    "roll": lambda a: np.roll(a, 0),
    "pad": lambda a: np.pad(a, 0),
    "delete": lambda a: np.delete(a, [], 0),
    "resize": lambda a: np.resize(a, a.shape),
    "index": lambda a: a[np.arange(len(a))],
    "true": lambda a: a[True],
    "full_like": lambda a: np.full_like(a, a),
    "sort": np.sort,
}


@pytest.mark.parametrize("mode", "rc")
@pytest.mark.parametrize("source", SOURCES.values(), ids=list(SOURCES))
@pytest.mark.parametrize("route", COPIES.values(), ids=list(COPIES))
def test_a_copy_survives_its_file(tmp_path, mode, source, route):
    path = tmp_path / "x.npy"
    np.save(path, VALUES)
    with tiny(512):
        result = route(source(dk.open(path, mode)))
        path.write_bytes(b"")
        assert_eq(result, route(source(VALUES)))


@every_format
def test_a_copy_of_an_expression_is_saved_to_the_emptied_source(path, write):
    with tiny(200):
        write(path, VALUES)
        result = (dk.open(path) * 2).copy()
        with open(path, "wb") as file:
            np.save(file, result)
        assert_eq(dk.load(path), VALUES * 2)


def test_a_cast_inside_a_function_still_streams(tmp_path):
    values = np.random.default_rng(0).integers(1 << 40, size=1 << 21)
    np.save(tmp_path / "x.npy", values)
    with dk.options(tile_bytes="64 KiB", work_bytes="2 MiB"):
        array = dk.open(tmp_path / "x.npy")
        assert np.linalg.norm(array, 1) == pytest.approx(np.linalg.norm(values, 1))
        assert peak_bytes(lambda: np.linalg.norm(array, 1)) < values.nbytes / 4


READS = {
    "asarray": np.asarray,
    "asarray cast": lambda a: np.asarray(a, "f4"),
    "transposed": lambda a: np.array(a.T),
    "dense": dk.dense,
    "compressed": dk.compressed,
    "sparse": dk.sparse,
    "copy": lambda a: a.copy(),
    "tolist": lambda a: a.tolist(),
    "tobytes": lambda a: a.tobytes(),
    "item": lambda a: a.item(0),
    "flat": lambda a: next(a.flat),
    "zeros": lambda a: a[3].max(),
    "dense zeros": lambda a: np.asarray(a[2:5]),
    "index": lambda a: a[[0, 8], 1],
    "mask": lambda a: a[VALUES > 0],
    "expression": lambda a: np.asarray(a + 1),
    "product": lambda a: np.asarray(a @ np.ones(7)),
    "join": lambda a: np.concatenate([a, a]),
    "assigned": lambda a: np.copyto(dk.empty(a.shape), a),
    "repr": repr,
    "pickle": pickle.dumps,
    "dlpack": np.from_dlpack,
    "np.save": lambda a: np.save(io.BytesIO(), a),
    "dk.save": lambda a: dk.save("out.b2nd", a),
    "nd4j": lambda a: dk.nd4j.write(io.BytesIO(), a),
}


@every_format
@pytest.mark.parametrize("mode", "rc")
@pytest.mark.parametrize("read", READS.values(), ids=list(READS))
def test_every_read_notices_a_change_though_its_tiles_are_cached(
    path, monkeypatch, write, mode, read
):
    monkeypatch.chdir(path.parent)
    with tiny(448, fallback="allow"):
        write(path, VALUES)
        array = dk.open(path, mode)
        assert [array[index] for index in np.ndindex(array.shape)] == list(VALUES.flat)
        os.utime(path, (0, 0))
        with pytest.raises(dk.CorruptDataError, match="changed in place"):
            read(array)
