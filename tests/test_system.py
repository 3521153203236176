"""The routes for Windows and macOS, run here with the calls that those systems lack taken away."""

import errno
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

from duckdarray._base import system
from tests.helpers import run_python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it imitates the other systems")

MACOS = """os.O_TMPFILE os.posix_fadvise os.posix_fallocate os.sched_getaffinity
    os.copy_file_range os.fdatasync mmap.MADV_HUGEPAGE"""
WINDOWS = f"""{MACOS} os.pread os.preadv os.pwrite os.pwritev os.fchown os.fchmod os.sysconf os.fork
    os.register_at_fork os.O_NONBLOCK os.O_NOFOLLOW os.O_DIRECTORY os.statvfs os.fstatvfs
    mmap.MADV_DONTNEED mmap.MAP_SHARED mmap.MAP_PRIVATE mmap.PROT_READ signal.SIGPIPE"""
USE = """
    import errno, mmap, os, shutil, signal, sys, tempfile
    import blosc2, numpy as np

    os.chdir(sys.argv[1])
    for name in sys.argv[2].split():
        module, _, attribute = name.partition(".")
        vars(sys.modules[module]).pop(attribute, None)  # some builds of Python lack some
    if not hasattr(os, "pread"):
        # Like Windows, it opens no folder, has no dir_fd, and must be told that a file is binary.
        sys.modules["fcntl"] = sys.modules["resource"] = None
        os.supports_dir_fd.clear()
        os.O_BINARY, plain_open = 1 << 30, os.open

        def windows_open(path, flags, mode=0o777):
            if os.path.isdir(path):
                raise PermissionError(errno.EACCES, "Permission denied", path)
            is_ours = sys._getframe(1).f_globals["__name__"].startswith("duckdarray")
            assert flags & os.O_BINARY or not is_ours, f"{path} was opened as text"
            return plain_open(path, flags & ~os.O_BINARY, mode)

        os.open = windows_open
    tempfile._O_TMPFILE_WORKS = False

    import duckdarray as dk
    from duckdarray._cli import main

    x = np.random.default_rng(0).random((300, 200))
    dk.set_options(tile_bytes=16000, threads=4)
    for name in "a.b2nd", "a.npy":
        dk.save(name, x + 1)
        dk.save(name, dk.compressed(x))
        assert np.array_equal(dk.load(name), x) and np.array_equal(dk.open(name)[::7], x[::7])
        assert main(["verify", name]) == 0
        with dk.open(name, "r+") as a:
            a[3] = 0
            a.append(x[:2])
        assert np.array_equal(dk.open(name)[[3, 300]], [0 * x[0], x[0]])
        dk.save(name, x)
    assert np.array_equal(dk.compressed(np.load("a.npy", mmap_mode="r")), x)
    blosc2.asarray(x, urlpath="folder.b2nd", contiguous=False, chunks=(100, 200))
    assert np.array_equal(dk.open("folder.b2nd"), x)
    dk.nd4j.write("a.bin", x)
    assert np.array_equal(dk.nd4j.read("a.bin"), x)

    with dk.options(memory_bytes=50_000):
        a = dk.compressed(x)
        assert dk.memory().disk > x.nbytes / 2 and np.array_equal(a, x)
    for settings in {}, {"file": True}, {"limit": 1000, "spill": "disk"}:
        with dk.workspace(**settings):
            assert dk.ones(x.shape).sum() == x.size
    assert not [name for name in os.listdir() if name.endswith(".tmp")]
"""


@pytest.mark.parametrize("missing", [MACOS, WINDOWS], ids=["macOS", "Windows"])
def test_files_spills_and_workspaces(missing, tmp_path):
    kernels = "python" if missing == WINDOWS else ""
    run_python(USE, tmp_path, missing, env=os.environ | {"DUCKDARRAY_KERNELS": kernels})


@pytest.fixture
def descriptor(tmp_path):
    with open(tmp_path / "file", "w+b") as file:
        yield file.fileno()


def test_threads_share_a_descriptor_that_has_only_one_position(descriptor, monkeypatch):
    for name in "pread", "preadv", "pwrite":
        monkeypatch.delattr(os, name)
    write = os.write
    monkeypatch.setattr(os, "write", lambda number, data: write(number, data[:30]))

    def use(number):
        data, out = bytes([number]) * 100, np.empty(100, "u1")
        system.write_at(descriptor, data, 100 * number)
        assert system.read_into(descriptor, out.data, 100 * number) == 100
        assert system.read_at(descriptor, 100, 100 * number) == out.tobytes() == data

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(use, range(256)))
    assert os.lseek(descriptor, 0, os.SEEK_CUR) == 0


@pytest.mark.parametrize("refusal", [None, errno.ENOTSUP])
def test_macos_is_asked_for_a_full_sync(refusal, descriptor, monkeypatch):
    calls = []

    def control(number, request):
        calls.append(request)
        if refusal:
            raise OSError(refusal, os.strerror(refusal))

    monkeypatch.setitem(sys.modules, "fcntl", SimpleNamespace(F_FULLFSYNC="full", fcntl=control))
    monkeypatch.setattr(os, "fsync", lambda number: calls.append("plain"))
    system.sync(descriptor)
    assert calls == ["full", "plain"][: 2 if refusal else 1]


def test_a_second_writer_does_not_get_the_lock(descriptor, tmp_path):
    with open(tmp_path / "file", "r+b") as second:
        assert system.try_lock(descriptor)
        assert not system.try_lock(second.fileno(), shared=True)
        system.unlock(descriptor)
        assert system.try_lock(second.fileno())


def test_windows_locks_a_byte_that_no_reader_wants(descriptor, monkeypatch):
    locked = []

    def locking(number, mode, size):
        if locked:
            raise PermissionError(errno.EACCES, "Permission denied")
        locked.append(os.lseek(number, 0, os.SEEK_CUR))

    monkeypatch.setitem(sys.modules, "fcntl", None)
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(LK_NBLCK=2, locking=locking))
    assert [system.try_lock(descriptor) for _ in range(2)] == [True, False]
    assert locked[0] > 1 << 40
