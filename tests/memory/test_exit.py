"""Arrays work in ``atexit`` handlers, even in one that runs after all the others."""

import textwrap

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import assert_eq, run_python

VALUES = np.random.default_rng(0).random((200, 2000))
START = """
import atexit, os, sys, traceback
os.chdir(sys.argv[1])

@atexit.register
def handler():
    try:
        last()
        print("finished")
    except BaseException:
        traceback.print_exc(file=sys.stdout)
"""
IMPORTS = """
import numpy as np, duckdarray as dk
x = np.random.default_rng(0).random((200, 2000))
"""


@pytest.fixture
def at_exit(tmp_path):
    """Run `before`, and then `last` in the final handler, in a process that starts in tmp_path."""

    def run(before, last, imports=IMPORTS):
        body = textwrap.indent(textwrap.dedent(last), "    ")
        start = "import os, sys; sys.path.insert(0, os.getcwd())" + START
        code = "\n".join([start, imports, textwrap.dedent(before), "def last():", body])
        output = run_python(code, tmp_path)
        assert output == "finished\n", output

    return run


def test_spilled_tiles_keep_their_own_file(at_exit, tmp_path):
    (tmp_path / "notes").write_text("mine")
    before = """
        disk = dk.workspace(limit="1MiB", spill="disk")
        with disk:
            a = dk.compressed(x)
    """
    last = """
        others = [open("notes", "r+b") for _ in range(8)]
        with disk:
            b = dk.compressed(x + 1)
        assert np.array_equal(a, x) and np.array_equal(b, x + 1)
    """
    at_exit(before, last)
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.parametrize("name", ["x.npy", "x.b2nd"])
def test_an_open_file_is_read_and_saved(at_exit, tmp_path, name):
    dk.save(tmp_path / name, VALUES)
    last = """
        others = [open(os.devnull) for _ in range(8)]
        dk.save("out.b2nd", f + deferred)
    """
    at_exit(f"f = dk.open({name!r}); deferred = dk.open({name!r}, 'c') * 2", last)
    assert_eq(dk.load(tmp_path / "out.b2nd"), VALUES + VALUES * 2)


@pytest.mark.parametrize("imported", ["before", "in the handler"])
def test_the_first_use_of_everything(at_exit, tmp_path, imported):
    last = """
from duckdarray._pool import progress
progress.DELAY = 0
dk.set_options(threads=2, progress=True)
a = dk.compressed(x, "small")
dk.save("a.b2nd", a)
np.savez_compressed("a.npz", a=a)
dk.nd4j.write("a.bin", a, compression="GZIP")
assert np.allclose(a @ a.T, x @ x.T) and np.array_equal(np.sort(a), np.sort(x))
assert dk.sparse(np.eye(9)).sum() == 9
"""
    at_exit("", last) if imported == "before" else at_exit("", IMPORTS + last, imports="")
    assert_eq(dk.load(tmp_path / "a.b2nd"), VALUES)
    assert_eq(dk.nd4j.read(tmp_path / "a.bin"), VALUES)
    with np.load(tmp_path / "a.npz") as archive:
        np.testing.assert_array_equal(archive["a"], VALUES)


def test_files_still_close_with_their_arrays(at_exit):
    last = """
        count = len(os.listdir("/dev/fd"))
        assert [dk.open("x.npy")[1] for _ in range(20)] == [1] * 20
        assert len(os.listdir("/dev/fd")) == count
    """
    at_exit("np.save('x.npy', np.arange(3)); f = dk.open('x.npy')", last)


def test_an_arena_in_a_file_is_used_and_grown_and_then_removed(at_exit, tmp_path):
    before = """
        space = dk.workspace(file="arena")
        with space:
            a = dk.array(x[:10])
    """
    last = """
        for rows in 20, 60, 200:
            with space:
                assert np.array_equal(dk.array(x[:rows]), x[:rows])
        assert np.array_equal(a, x[:10])
        with dk.workspace(file="another"):
            dk.ones(100)
    """
    at_exit(before, last)
    assert list(tmp_path.iterdir()) == []
