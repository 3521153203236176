"""Many files as one array, more files than descriptors, and pickles that hold paths."""

import os
import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import assert_eq, budgets, on_linux, run_python, sample, shapes


def saved(path, values, kind):
    if kind == "h5":
        with h5py.File(f"{path}.new", "w") as file:
            file.create_dataset("v", data=values, chunks=bool(values.size and values.ndim) or None)
        os.replace(f"{path}.new", path)
    elif kind == "object":
        return values
    elif kind == "fortran":
        dk.save(path := f"{path}.npy", values.copy("F"))
    else:
        dk.save(path, dk.sparse(values) if kind == "sparse" else values)
    return path


@given(st.data())
def test_a_join_is_numpys(shared_path, data):
    join = data.draw(st.sampled_from(["stack", "concatenate"]))
    shape = data.draw(shapes(min_dims=int(join != "stack")))
    ndim = len(shape) + (join == "stack")
    axis, arrays, paths = data.draw(st.integers(-ndim, ndim - 1)), [], []
    with budgets(data):
        for number in range(data.draw(st.integers(1, 4))):
            own = list(shape)
            if join != "stack":
                own[axis] = data.draw(st.integers(0, 6))
            arrays.append(sample(own, ">f4" if number == 2 else "f4", number))
            kind = data.draw(st.sampled_from(["b2nd", "fortran", "h5", "sparse", "object"]))
            paths.append(saved(f"{shared_path}{number}", arrays[-1], kind))
        array, want = dk.open(iter(paths), join=join, axis=axis), getattr(np, join)(arrays, axis)
        assert array.storage == "file"
        assert_eq(array[::-2].T, want[::-2].T)
        assert_eq(array.sum(axis=0, keepdims=True), want.sum(axis=0, keepdims=True), close=True)


@pytest.mark.parametrize(
    ("join", "odd"),
    [("stack", np.ones((3, 3))), ("concatenate", np.ones(3)), ("stack", np.ones((2, 3), "i8"))],
)
def test_a_file_that_does_not_fit_is_named(tmp_path, join, odd):
    paths = [tmp_path / f"{number}.npy" for number in range(3)]
    for path in paths:
        np.save(path, np.ones((2, 3)))
    assert dk.load(paths, join=join).sum() == 18
    np.save(paths[1], odd)
    with pytest.raises(ValueError, match=r"1\.npy' does not fit"):
        dk.open(paths, join=join)


@pytest.mark.parametrize(
    ("paths", "keywords", "error", "message"),
    [
        (["a", "b"], {}, TypeError, "pass join="),
        ("*.npy", {"join": "stack"}, TypeError, "in their order"),
        ([], {"join": "stack"}, ValueError, "no files"),
        (["a"], {"join": "merge"}, ValueError, "join must be"),
        ("a", {"axis": 1}, ValueError, "without join"),
        ([np.ones(2)], {"join": "stack", "axis": 2}, np.exceptions.AxisError, "out of bounds"),
        ("a", {"pickle": "name"}, ValueError, "pickle must be"),
        ("a", {"pickle": "path", "mode": "c"}, ValueError, "mode='r'"),
        (np.ones(2), {"pickle": "path"}, TypeError, "needs a path"),
        (3, {}, TypeError, "no path"),
    ],
)
def test_bad_arguments(paths, keywords, error, message):
    with pytest.raises(error, match=message):
        dk.open(paths, **keywords)


def test_more_files_than_descriptors(tmp_path):
    code = """
        import os, resource, sys, h5py, numpy as np, pytest, duckdarray as dk

        os.chdir(sys.argv[1])
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        paths = [f"{n}.{'npy' if n % 2 else 'h5'}" for n in range(200)]
        for n, path in enumerate(paths):
            if n % 2:
                np.save(path, np.full(99, n))
            else:
                with h5py.File(path, "w") as file:
                    file["v"] = np.full(99, n)
        np.save("gone.npy", [7])
        gone = dk.open("gone.npy")
        os.remove("gone.npy")
        dk.set_options(tile_bytes=256, threads=3)
        files, joined = [dk.open(path) for path in paths], dk.open(paths, join="stack")
        os.chdir("/")
        assert joined.min(axis=1).tolist() == [f[0] for f in files] == list(range(200))
        os.chdir(sys.argv[1])
        # The same size and date, and on most file systems the same inode.
        before = os.stat("1.npy")
        os.remove("1.npy")
        np.save("1.npy", np.full(99, -1))
        os.utime("1.npy", ns=(before.st_atime_ns, before.st_mtime_ns))
        os.replace("4.h5", "2.h5")
        for number in 1, 2, 4:
            with pytest.raises(dk.CorruptDataError, match=paths[number] + ".*replaced"):
                files[number][50]
        print(gone[0], files[3][[50, 1, 98]].max())
    """
    assert run_python(code, tmp_path) == "7 3\n"


@pytest.mark.parametrize("kind", ["b2nd", "fortran", "sparse"])
def test_a_pickle_of_the_path(tmp_path, monkeypatch, kind):
    monkeypatch.chdir(tmp_path)
    x = np.random.default_rng(0).random((40, 50))
    path = saved("x", x, kind)
    array, joined = dk.open(path, pickle="path"), dk.open([path] * 2, join="stack", pickle="path")
    sent = pickle.dumps([array, array[::-3].T, array.view("i8")[:0], joined[:, 1]])
    assert len(sent) < x.nbytes / 10 < len(pickle.dumps(dk.open(path)))
    monkeypatch.chdir("/")
    arrived = pickle.loads(pickle.dumps(pickle.loads(sent)))
    assert_eq(arrived, [x, x[::-3].T, x.view("i8")[:0], x[[1, 1]]])
    assert not arrived[0].flags.writeable
    results = pickle.dumps([array + 1, array.copy()])
    saved(tmp_path / "x", x + 1, kind)
    with pytest.raises(dk.CorruptDataError, match="changed since"):
        pickle.loads(sent)
    assert_eq(pickle.loads(results), [x + 1, x])
    array.store_as("compressed")
    assert_eq(pickle.loads(pickle.dumps(array)), x)


def test_the_state_of_a_pickled_path_stays_readable():
    path = str(Path(__file__).parent / "kept" / "v1-fast.b2nd")
    reopen, (version, state) = dk.open(path, pickle="path").__reduce_ex__(4)
    assert (reopen.__module__, reopen.__name__) == ("duckdarray", "_reopen")
    arguments = {"verify": True, "name": None, "masked": None, "join": None, "axis": 0}
    kept = {"stamps": state["stamps"], "arguments": arguments, "layout": state["layout"]}
    assert_eq(reopen(2, kept), np.asarray(dk.load(path)))
    with pytest.raises(dk.FormatVersionError):
        reopen(version + 1, {})


@on_linux
def test_files_that_all_fit_outlive_their_paths(tmp_path):
    code = """
        import os, resource, sys, numpy as np, duckdarray as dk

        resource.setrlimit(resource.RLIMIT_NOFILE, (128, 128))
        paths = [f"{sys.argv[1]}/{n}.npy" for n in range(100)]
        arrays = [np.save(path, [n]) or dk.open(path) for n, path in enumerate(paths)]
        list(map(os.remove, paths))
        print(sum(a[0] for a in arrays))
    """
    assert run_python(code, tmp_path) == "4950\n"
