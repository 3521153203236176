"""A path holds the whole old file or the whole new one, and nothing else is lost."""

import errno
import itertools
import os
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import threading
import time

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._base import system
from duckdarray._io import atomic
from tests.helpers import ROOT, assert_eq, on_linux, run_python

OLD, NEW = np.arange(100.0), np.arange(5000.0)
WRITERS = {
    "a.b2nd": dk.save,
    "a.npy": np.save,
    "a.npz": np.savez,
    "a.bin": dk.nd4j.write,
}
every_writer = pytest.mark.parametrize(("name", "write"), WRITERS.items(), ids=list(WRITERS))


@pytest.fixture(params=["nameless", "named"])
def either_temporary(request, monkeypatch):
    """Also run as on a system whose temporary files must have names."""
    if request.param == "named":
        monkeypatch.setattr(system, "_DESCRIPTORS", "")


@every_writer
@pytest.mark.usefixtures("either_temporary")
@pytest.mark.parametrize("storage", ["dense", "compressed"])
@pytest.mark.parametrize("step", ["fsync", "replace"])
@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "full"), KeyboardInterrupt()], ids=repr)
def test_a_failure_leaves_only_the_old_file(
    tmp_path, monkeypatch, name, write, storage, step, error
):
    def fail(*args):
        raise error

    (tmp_path / name).write_bytes(b"old")
    monkeypatch.setattr(os, step, fail)
    with pytest.raises(type(error)):
        write(tmp_path / name, dk.asarray(NEW, storage=storage))
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {name: b"old"}


def test_a_disk_that_fills_up_half_way(path):
    dk.save(path, OLD)
    output = run_python(
        """
        import resource, sys, numpy as np, duckdarray as dk
        values = np.random.default_rng(0).random(1 << 19)
        dk.load(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 21, 1 << 21))
        try:
            dk.save(sys.argv[1], values)
        except OSError as error:
            print(error.filename)
        """,
        path,
    )
    assert output.strip() == str(path)
    assert list(path.parent.iterdir()) == [path]
    assert_eq(dk.load(path), OLD)


def test_a_value_that_the_codec_refuses_late(path):
    dk.save(path, OLD)
    with dk.options(tile_bytes=800), pytest.raises(ValueError, match="cannot hold"):
        dk.save(path, NEW * 100, "float16")
    assert list(path.parent.iterdir()) == [path]
    assert_eq(dk.load(path), OLD)


def test_the_file_is_synced_before_the_rename_and_the_directory_after(path, monkeypatch):
    steps = []
    sync, replace = os.fsync, os.replace

    def synced(descriptor):
        status = os.fstat(descriptor)
        steps.append("directory" if stat.S_ISDIR(status.st_mode) else status.st_size)
        sync(descriptor)

    monkeypatch.setattr(os, "fsync", synced)
    monkeypatch.setattr(os, "replace", lambda *names: (steps.append("rename"), replace(*names)))
    dk.save(path, NEW)
    assert steps == [path.stat().st_size, "rename", "directory"]


def test_an_error_that_only_an_early_sync_is_told_of_fails_the_save(path, monkeypatch):
    def sync(descriptor):
        if threading.current_thread().name == "duckdarray-sync":
            raise OSError(errno.EIO, "lost")

    dk.save(path, OLD)
    monkeypatch.setattr(atomic.Writeback, "STEP", 100)
    monkeypatch.setattr(os, "fsync", sync)
    with pytest.raises(OSError, match="Input/output") as caught:
        dk.save(path, NEW)
    assert caught.value.filename == str(path)
    assert list(path.parent.iterdir()) == [path]
    assert_eq(dk.load(path), OLD)


def test_a_save_while_python_exits(path):
    run_python(
        """
        import atexit, sys, numpy as np, duckdarray as dk
        atexit.register(dk.save, sys.argv[1], np.random.default_rng(0).random(1 << 20))
        """,
        path,
    )
    assert_eq(dk.load(path), np.random.default_rng(0).random(1 << 20))


KILLED = """
import os, signal, sys, numpy as np, duckdarray as dk
path = sys.argv[1]
arrays = [np.random.default_rng(seed).random((40, 100)) for seed in range(2)]
dk.set_options(tile_bytes=12000, threads=1)
"""


def test_a_kill_at_every_system_call_of_a_save(path):
    output = run_python(
        KILLED
        + """
import itertools
dk.save(path, arrays[0])
old = open(path, "rb").read()
for moment in itertools.count():
    with open(path, "wb") as file:
        file.write(old)
    if not (child := os.fork()):
        calls = itertools.count()
        def hook(frame, event, function):
            if event == "c_return" and frame.f_code.co_name in (
                "replacing", "sync_directory", "write", "append"
            ) and next(calls) == moment:
                os.kill(os.getpid(), signal.SIGKILL)
        sys.setprofile(hook)
        dk.save(path, arrays[1])
        os._exit(0)
    killed = os.waitpid(child, 0)[1] != 0
    found = np.asarray(dk.load(path))
    print([np.array_equal(found, array) for array in arrays].index(True), end="")
    if not killed:
        break
""",
        path,
    )
    assert [key for key, _ in itertools.groupby(output)] == ["0", "1"]
    assert output.count("0") > 20 and output.count("1") > 2


@on_linux
def test_a_kill_while_writing_leaves_no_temporary_file(path):
    dk.save(path, OLD)
    code = KILLED + "os.fsync = lambda _: os.kill(os.getpid(), 9)\ndk.save(path, arrays[0])"
    assert subprocess.run([sys.executable, "-c", code, path], cwd=ROOT).returncode == -9
    assert list(path.parent.iterdir()) == [path]
    assert_eq(dk.load(path), OLD)


def test_a_reader_never_sees_part_of_a_save(path):
    arrays = [np.random.default_rng(seed).random((40, 100)) for seed in range(2)]
    dk.save(path, arrays[0])
    code = KILLED + "while True:\n    arrays.reverse()\n    dk.save(path, arrays[0])"
    with subprocess.Popen([sys.executable, "-c", code, path], cwd=ROOT) as writer:
        try:
            changes, last, deadline = 0, 0, time.monotonic() + 60
            while changes < 10 and time.monotonic() < deadline:
                found = np.asarray(dk.open(path))
                now = [np.array_equal(found, array) for array in arrays].index(True)
                changes, last = changes + (now != last), now
                time.sleep(0.003)
        finally:
            writer.send_signal(signal.SIGKILL)
    assert changes == 10
    assert any(np.array_equal(dk.load(path), array) for array in arrays)


@every_writer
def test_a_directory_is_never_removed(tmp_path, name, write):
    (tmp_path / name).mkdir()
    with pytest.raises(IsADirectoryError):
        write(tmp_path / name, dk.compressed(NEW))
    assert [file.name for file in tmp_path.iterdir() if file.is_dir()] == [name]


@every_writer
def test_a_missing_directory_is_named_by_the_users_path(tmp_path, name, write):
    with pytest.raises(FileNotFoundError) as caught:
        write(tmp_path / "nowhere" / name, dk.compressed(NEW))
    assert caught.value.filename == str(tmp_path / "nowhere" / name)


@pytest.mark.usefixtures("either_temporary")
def test_links_and_permissions_are_kept(path, tmp_path):
    dk.save(path, OLD)
    (tmp_path / "plain").touch()
    assert path.stat().st_mode == (tmp_path / "plain").stat().st_mode
    path.chmod(0o640)
    link = tmp_path / "link"
    link.symlink_to(path)
    dk.save(link, NEW)
    assert link.is_symlink() and stat.S_IMODE(path.stat().st_mode) == 0o640
    assert_eq(dk.load(path), NEW)


@pytest.mark.filterwarnings("ignore:.*gets the .b2nd format")
@pytest.mark.parametrize("name", ["no suffix", "é" * 120, "a.npy", "a.b2z", "http:", "a::b"])
def test_a_name_is_only_a_name(tmp_path, name):
    dk.save(os.fsencode(tmp_path / name), OLD)
    assert [file.name for file in tmp_path.iterdir()] == [name]
    assert_eq(dk.load(tmp_path / name), OLD)


def test_a_pipe_is_neither_replaced_nor_waited_for(path):
    os.mkfifo(path)
    for function in dk.open, lambda name: dk.save(name, OLD):
        with pytest.raises(ValueError, match="pipe"):
            function(path)
    assert path.is_fifo()


def _failing(code):
    def fail(*args):
        raise OSError(code, os.strerror(code))

    return fail


@every_writer
@pytest.mark.parametrize("call", ["fchown", "fchmod", "fsync"])
@pytest.mark.parametrize("code", [errno.EINVAL, errno.ENOSYS, errno.ENOTSUP])
def test_a_file_system_that_lacks_a_call(tmp_path, monkeypatch, name, write, call, code):
    write(tmp_path / name, dk.compressed(OLD))
    (tmp_path / name).chmod(0o640)
    monkeypatch.setattr(os, call, _failing(code))
    write(tmp_path / name, dk.compressed(NEW))
    assert_eq(_read(tmp_path / name), NEW)
    assert stat.S_IMODE((tmp_path / name).stat().st_mode) == 0o640


def _read(path):
    if path.suffix == ".npz":
        with np.load(path) as archive:
            return dk.asarray(archive["arr_0"])
    return dk.nd4j.read(path) if path.suffix == ".bin" else dk.load(path)


@pytest.fixture(params=["read-only folder", "mounted file"])
def forbid_replacing(request, monkeypatch):
    """Permissions do not bind root, so the system's refusals are imitated."""
    if request.param == "mounted file":
        return lambda: monkeypatch.setattr(os, "replace", _failing(errno.EBUSY))
    return lambda: monkeypatch.setattr(atomic, "_create", _failing(errno.EACCES))


@every_writer
def test_a_file_that_cannot_be_replaced_is_overwritten(tmp_path, forbid_replacing, name, write):
    write(tmp_path / name, dk.compressed(OLD))
    forbid_replacing()
    for values in NEW, OLD[:3]:
        write(tmp_path / name, dk.compressed(values))
        assert_eq(_read(tmp_path / name), values)
    assert list(tmp_path.iterdir()) == [tmp_path / name]


def test_a_failure_leaves_a_file_that_cannot_be_replaced(path, monkeypatch, forbid_replacing):
    def fill_the_disk(source, target):
        target.write(source.read(10))
        raise OSError(errno.ENOSPC, "full")

    dk.save(path, OLD)
    before = path.read_bytes()
    forbid_replacing()
    with dk.options(tile_bytes=800), pytest.raises(ValueError, match="cannot hold"):
        dk.save(path, NEW * 100, "float16")
    monkeypatch.setattr(shutil, "copyfileobj", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        dk.save(path, NEW)
    assert {file: file.read_bytes() for file in path.parent.iterdir()} == {path: before}


def test_an_open_file_that_cannot_be_replaced_is_left_alone(path, forbid_replacing):
    dk.save(path, OLD)
    array = dk.open(path)
    forbid_replacing()
    for write in dk.save, lambda name, a: a.tofile(name):
        with pytest.raises(PermissionError, match="an open array"):
            write(path, array[::-1])
    assert_eq(array, OLD)


def test_a_folder_that_is_really_read_only():
    with tempfile.TemporaryDirectory() as folder:  # unlike tmp_path, other users can reach it
        code = """
            import os, sys, numpy as np, duckdarray as dk
            os.chdir(sys.argv[1])
            dk.save("a.b2nd", [0])
            os.chmod("a.b2nd", 0o666), os.chmod(".", 0o555)
            if os.getuid() == 0:
                os.setuid(65534)
            dk.save("a.b2nd", np.arange(5000.0))
            try:
                dk.save("new.b2nd", [0])
            except PermissionError as error:
                print(error.filename)
        """
        assert run_python(code, folder) == "new.b2nd\n"
        assert_eq(dk.load(f"{folder}/a.b2nd"), NEW)
