"""Other libraries' arrays: their masks, their dtypes and their order."""

import threading
import time

import dask.array
import h5py
import netCDF4
import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES, assert_eq, stored, tiny

PLAIN = np.arange(24, dtype="f4").reshape(6, 4)
GAPPY = np.ma.masked_array(PLAIN, PLAIN % 11 == 10)


class Sliced:
    def __init__(self, values):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype

    def __len__(self):
        return len(self.values)

    def __getitem__(self, index):
        return self.values[index]


class Chunked(Sliced):
    chunks = (2, 2)


class Whole:
    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


@pytest.fixture
def variable(tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:

        def make(values):
            name = f"v{len(file.variables)}"
            axes = [file.createDimension(f"{name}_{n}", k) for n, k in enumerate(values.shape)]
            made = file.createVariable(name, values.dtype, axes)
            made[...] = values
            return made

        yield make


@pytest.fixture(params=["netCDF", "dask", "dask of netCDF", "sliced", "chunked", "whole"])
def source(request, variable):
    return {
        "netCDF": variable,
        "dask": lambda x: dask.array.from_array(x, 2),
        "dask of netCDF": lambda x: dask.array.from_array(variable(x), 2, lock=True),
        "sliced": Sliced,
        "chunked": Chunked,
        "whole": Whole,
    }[request.param]


@pytest.fixture(params=["compressed", "dense", "sparse", "asarray", "array", "save"])
def convert(request, path):
    def save(x, **keywords):
        dk.save(path, x, **keywords)
        return dk.load(path)

    with tiny():
        yield save if request.param == "save" else getattr(dk, request.param)


def test_a_masked_element_is_refused_unless_it_is_given_a_value(source, convert):
    with pytest.raises(TypeError, match="masked=value"):
        convert(source(GAPPY))
    assert_eq(convert(source(GAPPY), masked=np.nan), GAPPY.filled(np.nan))
    assert_eq(convert(source(GAPPY), masked=0), GAPPY.filled(0))


def test_a_source_with_nothing_masked_is_data(source, convert):
    for keywords in {}, {"masked": -1}:
        assert_eq(convert(source(np.ma.masked_array(PLAIN, False)), **keywords), PLAIN)


def test_masked_arrays_and_sequences(variable, convert):
    filled = GAPPY.filled(-1)
    for given, want in [
        (GAPPY, filled),
        (list(GAPPY), filled),
        ([variable(GAPPY), dk.compressed(PLAIN)], np.stack([filled, PLAIN])),
        (variable(np.ma.masked_all((), "i2")), np.array(-1, "i2")),
    ]:
        with pytest.raises(TypeError, match="masked=value"):
            convert(given)
        assert_eq(convert(given, masked=-1), want)
    assert_eq(convert([1, np.ma.masked], masked=-1), np.array([1, -1]))
    assert GAPPY.data[2, 2] == 10


def test_masked_records(convert):
    records = np.ma.masked_array([(1, 2.0), (3, 4.0)], [(0, 1), (0, 0)], "i4,f8")
    with pytest.raises(TypeError, match="masked=value"):
        convert(records)
    assert_eq(convert(records, masked=-1), np.array([(1, -1), (3, 4)], "i4,f8"))
    assert_eq(convert(records[1:]), records.data[1:])


@pytest.mark.parametrize(
    ("dtype", "value"),
    [("i2", np.nan), ("i2", 0.5), ("u1", -1), ("f4", 1e300), ("U2", "long"), ("f4", [1, 2])],
)
def test_a_value_that_the_dtype_cannot_hold(dtype, value):
    with pytest.raises(ValueError, match="is not a value of dtype"):
        dk.compressed(GAPPY.astype(dtype), masked=value)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("make", [dk.compressed, dk.dense, dk.sparse, dk.asarray])
def test_the_cast_comes_before_the_value(variable, make):
    with np.errstate(all="raise"):
        found = make(variable(GAPPY.astype("i2")), dtype="f8", masked=np.nan)
        assert_eq(found, GAPPY.astype("f8").filled(np.nan))
        assert_eq(make(variable(GAPPY), dtype="i1", masked=-1), GAPPY.astype("i1").filled(-1))


def test_filling_needs_a_copy():
    with pytest.raises(ValueError, match="avoid copy"):
        dk.asarray(GAPPY, copy=False, masked=0)


def _assigned(index):
    return lambda a, x: (a.__setitem__(index, x), a)[1]


ASSIGNMENTS = {
    "all": _assigned(...),
    "rows": _assigned([5, 4, 3, 2, 1, 0]),
    "flat": lambda a, x: (setattr(a, "flat", x), a)[1],
}
OPERATIONS = {
    "add": lambda a, x: a + x,
    "reflected": lambda a, x: x * a,
    "equal": lambda a, x: a == x,
    "in place": lambda a, x: a.__iadd__(x),
    "product": lambda a, x: a.T @ x,
    "where": lambda a, x: np.where(a > 3, a, x),
    "concatenate": lambda a, x: np.concatenate([a, x]),
    "copyto": lambda a, x: (np.copyto(a, x), a)[1],
    "clip": lambda a, x: a.clip(x),
}


def check_use(use, storage, source):
    with tiny(fallback="allow"):
        array = stored(PLAIN + 1, storage)
        with pytest.raises(TypeError, match="masked=value"):
            use(array, source(GAPPY))
        assert_eq(array, PLAIN + 1)
        found = np.asarray(use(array, source(PLAIN)))
        np.testing.assert_array_equal(found, use(PLAIN + 1, PLAIN), strict=True)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("use", ASSIGNMENTS.values(), ids=list(ASSIGNMENTS))
def test_an_assigned_source(source, storage, use):
    check_use(use, storage, source)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("use", OPERATIONS.values(), ids=list(OPERATIONS))
def test_a_variable_as_an_operand(variable, storage, use):
    check_use(use, storage, variable)


def test_a_variable_in_the_namespace(variable, path):
    gappy = variable(GAPPY)
    for use in (
        dk.mean,
        dk.sqrt,
        lambda x: dk.stack([x, x]),
        lambda x: dk.full((6, 4), x),
        lambda x: dk.nd4j.write(path, x),
        lambda x: np.savez(path, dk.ones(2), x),
        lambda x: dk.from_coo([[0, 1, 2, 3]], x[2], 4),
        lambda x: dk.ones(3).put([0], x),
        lambda x: dk.ones(3).fill(x[2, 2]),
    ):
        with pytest.raises(TypeError, match="masked=value"):
            use(gappy)
    assert dk.shape(gappy) == (6, 4)
    assert dk.mean(variable(PLAIN)) == PLAIN.mean()


def test_an_element_of_an_object_array_is_the_object_itself():
    array = dk.empty(2, object)
    array[0], array[1] = things = Whole(PLAIN), [[1], [2]]
    assert array[0] is things[0] and array[1] is things[1]


def test_a_source_that_takes_no_slices():
    source = Whole(PLAIN)
    source.shape, source.dtype = PLAIN.shape, PLAIN.dtype
    assert_eq(dk.compressed(source), PLAIN)


def test_a_dask_array_is_computed_once():
    calls = []
    lazy = dask.array.from_array(PLAIN).map_blocks(lambda x: (calls.append(1), x)[1], meta=PLAIN)
    array = dk.compressed(lazy)
    array[...] = lazy
    assert_eq(array, PLAIN)
    assert len(calls) == 2


@pytest.mark.parametrize("shape", [(), (0,), (9,), (5, 4)])
@pytest.mark.parametrize("inner", [(3,), (2, 7)])
@pytest.mark.parametrize("chunked", [False, True])
def test_an_hdf5_dtype_with_axes(tmp_path, convert, shape, inner, chunked):
    values = np.random.default_rng(0).random(shape + inner)
    chunks = (2,) * len(shape) if chunked and shape and values.size else None
    with h5py.File(tmp_path / "x.h5", "w") as file:
        dataset = file.create_dataset("v", shape, np.dtype(("f8", inner)), chunks=chunks)
        dataset[...] = values
        assert_eq(convert(dataset), values)


@pytest.mark.parametrize("make", [dk.compressed, dk.dense, dk.sparse])
@pytest.mark.parametrize("order", [None, "K", "A", "C", "F"])
@pytest.mark.parametrize("storage", [None, *STORAGES])
def test_order(make, order, storage):
    with tiny():
        for values in PLAIN, PLAIN.T:
            found = make(values if storage is None else stored(values, storage), order=order)
            assert_eq(found, values)
            assert found.strides == np.array(values, order=order).strides


@pytest.mark.parametrize("keyword", ["copy", "storage", "obj", "parameters"])
def test_a_keyword_that_is_not_the_codecs_is_named(keyword):
    with pytest.raises(TypeError, match=f"codec.*{keyword}"):
        dk.compressed(PLAIN, **{keyword: 1})


def test_no_task_of_dask_outlives_an_error():
    started, running = threading.Barrier(2), []

    def chunk(values):
        running.append(None)
        started.wait()
        time.sleep(0.2 * bool(values[0]))
        running.pop()
        return np.ma.masked_equal(values, 0)

    lazy = dask.array.arange(200, chunks=100).map_blocks(chunk, meta=np.empty(0, int))
    with tiny(threads=2), pytest.raises(TypeError, match="masked=value"):
        dk.compressed(lazy)
    assert not running
