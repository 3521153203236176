"""Devices, DLPack, sizes and the namespace's own description."""

import ctypes
import sys

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES, assert_eq, run_python, sample, stored, tiny

VALUES = sample((6, 5), "f8")
STORED = [storage for storage in STORAGES if storage != "dense"]


def test_api_versions():
    a = dk.zeros(2)
    for version in None, "2021.12", "2023.12", dk.__array_api_version__:
        assert a.__array_namespace__(api_version=version) is dk
    for version in "2020.10", "2099.12", 2025.12:
        with pytest.raises(ValueError, match="api_version"):
            a.__array_namespace__(api_version=version)


@pytest.mark.parametrize(
    "act",
    [
        lambda device: dk.zeros(2).to_device(device),
        lambda device: dk.asarray([1], device=device),
        lambda device: dk.astype(dk.zeros(2), "f4", device=device),
        lambda device: dk.from_dlpack(np.zeros(2), device=device),
        lambda device: dk.fft.fftfreq(4, device=device),
        lambda device: dk.zeros(2, dk.__array_namespace_info__().dtypes(device=device)["int8"]),
    ],
)
def test_the_only_device_is_the_cpu(act):
    assert act("cpu").device == dk.__array_namespace_info__().default_device()
    with pytest.raises(ValueError, match="gpu"):
        act("gpu")


def test_dense_arrays_cross_dlpack_without_a_copy():
    values = VALUES.copy()
    for copy in None, False:
        there = dk.from_dlpack(values.T, copy=copy)
        assert np.shares_memory(np.from_dlpack(there[1:], copy=copy), values)
    assert not np.shares_memory(np.asarray(dk.from_dlpack(values, copy=True)), values)
    assert not np.shares_memory(np.from_dlpack(dk.asarray(values), copy=True), values)


@pytest.mark.parametrize("storage", ["dense", *STORED])
@pytest.mark.parametrize("copy", [None, True])
def test_dlpack_tells_whether_it_copied(storage, copy):
    capsule = dk.asarray(VALUES, storage=storage).__dlpack__(max_version=(1, 0), copy=copy)
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    tensor = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor_versioned")
    flags = ctypes.c_uint64.from_address(tensor + 24).value
    read_only, copied = storage != "dense" and not copy, storage != "dense" or bool(copy)
    assert flags == read_only + 2 * copied


@pytest.mark.parametrize("storage", STORED)
def test_other_storage_crosses_dlpack_as_a_copy(storage):
    with tiny():
        a = dk.from_dlpack(VALUES, storage=storage)
    assert a.storage == storage
    exported, own = np.from_dlpack(a.T), np.from_dlpack(a, copy=True)
    np.testing.assert_array_equal(exported, VALUES.T)
    assert not exported.flags.writeable
    own[:] = 0
    assert_eq(a, VALUES)
    for refused in (
        lambda: np.from_dlpack(a, copy=False),
        lambda: a.__dlpack__(dl_device=(2, 0)),
        lambda: dk.from_dlpack(VALUES, copy=False, storage=storage),
        lambda: a.view("M8[s]").__dlpack__(),
    ):
        with pytest.raises(BufferError):
            refused()
    dk.from_dlpack(a, copy=False)[0] = 9  # between our own arrays, nothing is decoded
    assert a[0, 0] == 9


@pytest.mark.parametrize("storage", STORAGES)
def test_getsizeof_counts_what_is_stored(storage):
    values = np.zeros(1 << 18)
    values[::100] = np.arange(values[::100].size)
    a = stored(values, storage)
    assert sys.getsizeof(a) == pytest.approx(a.stored_nbytes, abs=200)
    assert sys.getsizeof(a[::4]) == pytest.approx(a.stored_nbytes / 4, abs=200)
    assert sys.getsizeof(dk.broadcast_to(a[:1], 10**9)) < 200
    assert sys.getsizeof(a[:0]) < 200


def test_import_hooks_run_once_the_module_has(tmp_path):
    (tmp_path / "watched.py").write_text("value = 1")
    code = """
        import importlib.util, sys
        from duckdarray._interop.hooks import when_imported

        sys.path.append(sys.argv[1])
        when_imported("watched", lambda module: print("later", module.value))
        when_imported("absent", print)
        assert importlib.util.find_spec("watched") and not importlib.util.find_spec("absent")
        print("importing")
        import watched
        when_imported("watched", lambda module: print("now", type(module.__loader__).__name__))
    """
    assert run_python(code, tmp_path) == "importing\nlater 1\nnow SourceFileLoader\n"
