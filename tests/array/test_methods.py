"""ndarray's methods and attributes, on every storage."""

import io
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    STORAGES,
    assert_eq,
    check,
    pairs,
    sample,
    shapes,
    stored,
    tile_sizes,
    tiny,
)

ABSENT = {
    "__array_interface__": "NumPy would read the memory, and pass over our protocols",
    "__array_struct__": "the same",
    "__release_buffer__": "a buffer belongs to the ndarray that it shows",
    "__array_finalize__": "it serves subclasses of ndarray",
    "__array_wrap__": "__array_ufunc__ and __array_function__ make the results",
    "__setstate__": "a pickle is rebuilt by a function",
    "tostring": "NumPy 2.3 removed it",
    "itemset": "NumPy 2.0 removed it, and left a stub that raises",
    "newbyteorder": "the same",
    "ptp": "the same",
}


def test_nothing_of_ndarray_is_missing_without_a_reason():
    public = {name for name in dir(np.ndarray) if name[0] != "_" or name.endswith("__")}
    assert public - set(dir(dk.DuckArray)) <= {*ABSENT, "__buffer__"}  # the core has that
    assert not {"chunks", *ABSENT} & set(dir(dk.DuckArray))


def assigning(name, value):
    return lambda a: setattr(a, name, value)


def set_flat(key, value):
    return lambda a: a.flat.__setitem__(key, value)


def resized(*shape, order="C"):
    def call(a):
        a = a.copy(order)
        a.resize(*shape, refcheck=False)
        return a, a.flags.f_contiguous

    return call


CALLS = {
    "all": lambda a: [a.all(), a.all(0, None, None, True), a.any(axis=1, where=a > 2)],
    "all, dtype": lambda a: a.any(0, bool),
    "arg": lambda a: [a.argmax(), a.argmin(1, keepdims=True), a.argsort(0, "stable")],
    "argpartition": lambda a: np.take_along_axis(a, a.argpartition(2), 1)[:, 2],
    "byteswap": lambda a: [a.byteswap(), a.T.byteswap().flags.f_contiguous],
    "byteswap in place": lambda a: a[::2].byteswap(inplace=True),
    "choose": lambda a: [(a % 2).choose([a, 7]), (a % 2).choose(3, a), a.choose(1, 2, mode="clip")],
    "clip": lambda a: [a.clip(0, 3), a.clip(max=2), a.clip(1)],
    "compress": lambda a: a.compress([True, False, True], 1),
    "conj": lambda a: [a.conj() is a, (a * 1j).conjugate(), a[0].conj(a[1])],
    "conj of text": lambda a: a.astype("U2").conj(),
    "cumulative": lambda a: [a.cumsum(1), a.cumprod(axis=0, dtype="f8")],
    "dot": lambda a: a.dot(a.T),
    "fill": lambda a: a[1:, ::2].fill(2.7),
    "fill with an array": lambda a: a.fill(a[0, 0, ...]),
    "fill with a sequence": lambda a: a.fill([1, 2]),
    "fill with text": lambda a: a.fill("x"),
    "flags": lambda a: [[x.flags[key] for key in ("C", "F", "W", "A", "FORC")] for x in (a, a.T)],
    "flags, owner": lambda a: [a.copy().flags.owndata, a[1:].flags.owndata, repr(a.T.flags)],
    "flags, unknown": lambda a: a.setflags(uic=True),
    "flat, all": assigning("flat", [1, 2, 3, 4]),
    "flat, comparison": lambda a: [a.T.flat == 1, a.flat > a.T.flat],
    "flat, conversion": lambda a: [np.asarray(a.T.flat).tolist(), a.T.flat.copy(), len(a.flat)],
    "flat, diagonal": set_flat(np.s_[::7], 9),
    "flat, from flat": lambda a: setattr(a, "flat", a.T.copy().flat),
    "flat, nothing": set_flat(np.s_[:], []),
    "flat, outside": lambda a: a.flat[30],
    "flat, set outside": set_flat([0, 30], 7),
    "flat, two indices": lambda a: a.flat[0, 0],
    "item": lambda a: [a.item(7), a.T.item(-2), a.item(1, -1), a.item((2, 3)), a[1:2, 1].item()],
    "item of many": lambda a: a.item(),
    "item outside": lambda a: a.item(30),
    "moments": lambda a: [a.sum(0), a.prod(1), a.max(), a.min(0), a.mean(), a.trace(1)],
    "nonzero": lambda a: a.nonzero(),
    "partition": lambda a: [(b := a.copy()).partition(2, 0), b[2]],
    "put": lambda a: a.put([1, 40], [7, 8], mode="wrap"),
    "resize, longer": resized(9, 7),
    "resize, shorter": resized((3, 3)),
    "resize, same": resized(3, 10, order="F"),
    "resize, Fortran": resized(4, 11, order="F"),
    "resize, to nothing": resized(0),
    "resize, negative": resized(-1),
    "resize, view": lambda a: a[1:].resize(3),
    "resize, strided": lambda a: a[:, ::2].resize(15),
    "round": lambda a: (a / 7).round(2),
    "searchsorted": lambda a: np.sort(a[0]).searchsorted(a, "right"),
    "set dtype": assigning("dtype", "u4"),
    "set imag": assigning("imag", 1),
    "set real": assigning("real", 1),
    "set shape": assigning("shape", (-1, 2, 5)),
    "set shape, misfit": assigning("shape", 7),
    "setfield": lambda a: a.setfield(3, "u1", 1),
    "sort": lambda a: a[1:].sort(axis=0, kind="stable"),
    "sort, no axis": lambda a: a.sort(None),
    "take": lambda a: a.take([4, 1], 1),
}


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("writeable", [True, False])
def test_calls(name, storage, writeable):
    with tiny():
        values = sample((5, 6), "i8", 3).copy()
        a = stored(values, storage)
        a.setflags(write=writeable)
        values.setflags(write=writeable)
        if (name, storage, writeable) != ("flat, set outside", "dense", True):  # NumPy stops midway
            check(CALLS[name], (a, values))


@given(st.data())
def test_exports(data):
    with tiny(data.draw(tile_sizes)):
        duck, array = data.draw(pairs(dtype=tuple(x for x in EVERY_KIND if x != "g")))
        assert repr(duck.tolist()) == repr(array.tolist())
        for order in "CFA" if array.dtype.kind == "U" else "CFAK":  # NumPy's K varies with dtype
            assert duck.tobytes(order) == array.tobytes(order)
        file = io.BytesIO()
        duck.dump(file)
        for pickled in file.getvalue(), duck.dumps():
            assert_eq(pickle.loads(pickled), array)


@pytest.mark.parametrize("storage", STORAGES)
def test_files(storage, tmp_path):
    values = sample((7, 9), "f4")
    ours, theirs = tmp_path / "ours", tmp_path / "theirs"
    with tiny():
        a = stored(values, storage)
        for keywords in {}, {"sep": ", "}, {"sep": "\n", "format": "%.2f"}:
            for array, path in (a, ours), (values, theirs):
                array.T.tofile(path, **keywords)
                with path.open("ab") as file:
                    array[::2].tofile(file, **keywords)
            assert ours.read_bytes() == theirs.read_bytes()
        a.dump(ours)
        assert_eq(pickle.loads(ours.read_bytes()), values)


def test_whole_exports_respect_the_limit():
    with tiny(max_dense_bytes=100):
        a = dk.compressed(np.arange(50))
        for method in a.tolist, a.tobytes:
            with pytest.raises(dk.DensifyError):
                method()


@given(st.data())
def test_flat(data):
    with tiny(data.draw(tile_sizes)):
        a = data.draw(pairs(shapes(min_side=1)))
        size = a[1].size
        index = st.integers(-size, size - 1)
        mask = sample((size,), "?")
        key = data.draw(
            index | st.slices(size) | st.lists(index, unique_by=size.__rmod__) | st.just(mask)
        )
        check(lambda a: list(a.flat), a)
        check(lambda a: a.flat[key], a)
        check(set_flat(key, 1 if isinstance(key, int) else [1, 0, 0]), a)


@pytest.mark.parametrize("storage", STORAGES)
def test_flat_iteration_sees_writes_ahead_of_it(storage):
    def run(a):
        flat, seen = a.T.flat, []
        for value in flat:
            seen.append((value, flat.index, flat.coords))
            if flat.index % 9 == 0:
                a.T.flat[flat.index] = value + 100
        return seen

    with tiny():
        values = sample((5, 8), "i8")
        check(run, (stored(values, storage), values))


@pytest.mark.parametrize("storage", STORAGES)
def test_the_writeable_flag(storage):
    with tiny():
        a = stored(np.arange(12), storage)
        earlier = a[2:]
        a.flags.writeable = False
        later = a[2:]
        for array in a, later:
            for write in lambda x: x.__setitem__(0, 1), lambda x: x.__iadd__(1):
                with pytest.raises(ValueError, match="read-only"):
                    write(array)
        assert not np.asarray(a).flags.writeable
        with pytest.raises(ValueError, match="WRITEABLE"):
            later.setflags(write=True)
        earlier[0] = 50
        a.flags["W"] = True
        later.setflags(write=True)
        a[0], later[1] = 40, 60
        assert a[:4].tolist() == [40, 1, 50, 60]


def test_read_only_memory_cannot_be_made_writeable():
    with pytest.raises(ValueError, match="WRITEABLE"):
        dk.frombuffer(b"abcd", "u1").setflags(write=True)


@pytest.mark.parametrize("storage", STORAGES)
def test_setting_the_shape_leaves_other_arrays_alone(storage):
    with tiny():
        a = stored(np.arange(12), storage)
        view = a[:]
        a.shape = 3, 4
        a[1, 0] = 70
        assert (a.base, view.shape, view[4]) == (None, (12,), 70)
        assert view.base is a
        with pytest.raises(AttributeError):
            a.T.shape = 12
        a.store_as("compressed", "small")
        assert a[1].tolist() == [70, 5, 6, 7]


@pytest.mark.parametrize("storage", STORAGES)
def test_resize_checks_for_views(storage):
    with tiny():
        a = stored(np.arange(12), storage)
        view = a[3:]
        with pytest.raises(ValueError, match="refcheck"):
            a.resize(20)
        del view
        a.resize(14)
        assert (a.tolist(), a.storage) == ([*range(12), 0, 0], storage)


def test_object_arrays():
    values = np.array([3, None, "x", 1], object)
    a = dk.asarray(values.copy())
    a.shape = 2, 2
    a.flat[1] = 5
    a.resize(5)
    assert a.tolist() == list(a.flat) == [3, 5, "x", 1, 0]
    a.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        a.fill(0)


def test_only_dense_arrays_expose_memory():
    values = np.arange(4, dtype="u1")
    a = dk.asarray(values, storage="dense")
    assert (bytes(memoryview(a[1:].data)), a.ctypes.data) == (b"\1\2\3", values.ctypes.data)
    a.store_as("compressed")
    for name in "data", "ctypes":
        with pytest.raises(AttributeError, match="store_as"):
            getattr(a, name)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "name",
    [
        "assert_allclose",
        "assert_almost_equal",
        "assert_array_almost_equal",
        "assert_array_almost_equal_nulp",
        "assert_array_equal",
        "assert_array_max_ulp",
        "assert_equal",
    ],
)
def test_numpys_assertions(name, storage):
    function, values = getattr(np.testing, name), sample((5, 6), "f8")
    with tiny(fallback="allow"):
        a = stored(values, storage)
        # These two take their operands for scalars unless one of them is an ndarray.
        both = [] if name in ("assert_equal", "assert_almost_equal") else [(a, a.copy())]
        for one, other in (a, values), (values, a), *both:
            function(one, other)
            with pytest.raises(AssertionError):
                function(one, other + 1)
        np.testing.assert_array_less(a, a + 1)


@pytest.mark.parametrize("storage", ["dense", "compressed", "sparse"])
@pytest.mark.parametrize("shape", [8, (2, 3), 4])
def test_resize_keeps_the_attrs(storage, shape):
    a = dk.arange(6, storage=storage)
    a.attrs["unit"] = "m"
    a.resize(shape)
    assert a.attrs == {"unit": "m"}
