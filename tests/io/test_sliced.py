"""Any object that can be sliced: opened, converted, assigned, and as an operand."""

import gzip
import threading
import time

import dask.array
import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import xarray as xr
import zarr
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import duckdarray as dk
from tests.helpers import assert_eq, axes_of, budgets, peak_bytes, run_python, sample, shapes, tiny


class Counted:
    """Takes only boxes, and counts the elements in the chunks that they touch."""

    def __init__(self, values, chunks=None):
        self.values, self.shape, self.dtype = values, values.shape, values.dtype
        self.chunks, self.decoded, self.largest = chunks, 0, 0

    def __getitem__(self, box):
        assert len(box) == len(self.shape) and all(part.step is None for part in box)
        found = self.values[box]
        units = zip(box, self.chunks or [1] * len(box), self.shape, strict=True)
        spans = [(*part.indices(n)[:2], unit, n) for part, unit, n in units]
        self.decoded += np.prod([min(n, -(-b // u) * u) - a // u * u for a, b, u, n in spans])
        self.largest = max(self.largest, found.size)
        return found


@given(st.data())
def test_views_and_reductions_of_an_open_object(data):
    shape = data.draw(shapes(max_side=12))
    chunks = data.draw(st.none() | st.tuples(*[st.integers(1, 7) for _ in shape]))
    values = sample(shape, data.draw(st.sampled_from(["f8", ">i2"])))
    with budgets(data):
        array = dk.open(Counted(values, chunks))
        index = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
        assert_eq(array[index], values[index])
        order = data.draw(st.permutations(range(len(shape))))
        array, values = array.transpose(order), values.transpose(order)
        axis = data.draw(axes_of(len(shape)))
        assert_eq(array.sum(axis), values.sum(axis), close=True)
        if values.size and not isinstance(axis, tuple):
            assert_eq(array.argmax(axis), values.argmax(axis))


@pytest.mark.parametrize("chunks", [(1, 64, 64), (8, 16, 16), (64, 4, 4), (5, 64, 7)])
def test_a_mean_decodes_each_chunk_once(chunks):
    source = Counted(values := sample((64, 64, 64), "f4"), chunks)
    with tiny(4096, work_bytes="512KiB"):
        array = dk.open(source)
        assert source.decoded == 0
        assert_eq(array.mean(axis=0), values.mean(axis=0), close=True)
    assert source.decoded == values.size


def test_a_result_does_not_follow_an_object_that_can_change():
    source = zarr.create_array({}, data=(values := sample((20, 20), "f8")), chunks=(7, 7))
    with tiny(256):
        results = [dk.open(source) + 1, dk.compressed(values * 0 + 1) + source]
        flipped = np.broadcast_arrays(dk.ones(20), source)[1]
    source[...] = 0
    assert_eq([*results, flipped], [values + 1, values + 1, values])


VALUES = np.broadcast_to(np.arange(32.0)[:, None, None], (32, 128, 128))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sources")
    with netCDF4.Dataset(folder / "x.nc", "w") as file:
        axes = [file.createDimension(x, n).name for x, n in zip("zyx", VALUES.shape, strict=True)]
        file.createVariable("v", "f8", axes, chunksizes=(2, 128, 64))[:] = VALUES
    nibabel.Nifti1Image(VALUES, np.eye(4)).to_filename(folder / "x.nii")
    return folder


SOURCES = {
    "h5py": lambda folder: h5py.File(folder / "x.nc")["v"],
    "netCDF4": lambda folder: netCDF4.Dataset(folder / "x.nc")["v"],
    "xarray": lambda folder: xr.open_dataset(folder / "x.nc")["v"],
    "nibabel": lambda folder: nibabel.load(folder / "x.nii", mmap=False).dataobj,
    "zarr": lambda folder: zarr.create_array({}, data=VALUES, chunks=(2, 128, 128)),
    "dask": lambda folder: dask.array.arange(32.0, chunks=2)[:, None, None] + VALUES[0],
    "any": lambda folder: Counted(VALUES),
}


def assigned(source, target):
    target[:] = source
    return target


ROUTES = {
    "open": lambda x, zeros, path: dk.open(x),
    "compressed": lambda x, zeros, path: dk.compressed(x, masked=0),
    "save": lambda x, zeros, path: dk.save(path, x, masked=0) or dk.open(path),
    "assignment": lambda x, zeros, path: assigned(x, zeros),
    "operand": lambda x, zeros, path: np.where(zeros == 0, x, zeros),
    "join": lambda x, zeros, path: np.concatenate([zeros[:1], x])[1:],
    "blocks": lambda x, zeros, path: dk.map_blocks(np.abs, x),
    "namespace": lambda x, zeros, path: dk.maximum(x, 0),
}
#: These libraries take over a call that is given one of their arrays.
THEIRS = {("dask", "operand"), ("dask", "join"), ("dask", "namespace"), ("xarray", "namespace")}


@pytest.mark.parametrize(
    ("kind", "route"), [(k, r) for k in SOURCES for r in ROUTES if (k, r) not in THEIRS]
)
def test_every_route_streams(folder, path, kind, route):
    source, found = SOURCES[kind](folder), []
    with dk.options(tile_bytes="128KiB", work_bytes="2MiB", threads=1, fallback="raise"):
        zeros = dk.zeros(VALUES.shape, storage="compressed")

        def work():
            found.append(ROUTES[route](source, zeros, path).mean(axis=(1, 2)))

        dk.save(path, zeros)  # which imports what it needs
        with dask.config.set(scheduler="sync"):
            dask.array.ones(1).compute()  # and so does this
            assert peak_bytes(work) < VALUES.nbytes * 3 / 4
    assert_eq(found[0], np.arange(32.0))


@pytest.mark.parametrize("wrap", [Counted, lambda x: dask.array.from_array(x, 10)])
def test_a_mask_in_a_large_source_is_found_before_anything_is_written(wrap):
    values = np.ma.masked_equal(np.arange(400).reshape(40, 10), 399)
    with tiny():
        target = dk.zeros(values.shape, int, storage="compressed")
        with pytest.raises(TypeError, match="masked=value"):
            target[:] = wrap(values)
        assert not target.any()
        with pytest.raises(TypeError, match="masked=value"):
            dk.open(wrap(values)).sum()
        floats = values.astype("f8")
        assert_eq(dk.compressed(wrap(values), dtype="f8", masked=np.nan), floats.filled(np.nan))
        assert_eq(dk.open(wrap(floats)), floats.filled(np.nan))


def test_work_that_dasks_chunks_share_is_done_once():
    calls, values = [], sample((40, 10), "f8")
    lazy = dask.array.from_array(values, 10).map_blocks(lambda x: calls.append(1) or x, meta=values)
    lazy = lazy - lazy.max()
    with tiny():
        assert_eq(dk.compressed(lazy), values - values.max())
        assert len(calls) == 4
        assert_eq(dk.compressed(lazy[lazy < -2]), (x := values - values.max())[x < -2])


def test_a_packed_nifti_is_unpacked_once(tmp_path, monkeypatch):
    image = nibabel.Nifti1Image(sample((9, 8, 7), "i2"), np.eye(4))
    image.header.set_slope_inter(0.1, 3)
    image.to_filename(tmp_path / "x.nii.gz")
    proxy, opened = nibabel.load(tmp_path / "x.nii.gz").dataobj, []
    want, start = proxy[...], gzip.GzipFile.__init__
    monkeypatch.setattr(gzip.GzipFile, "__init__", lambda *a, **k: opened.append(start(*a, **k)))
    with tiny():
        assert_eq(dk.compressed(proxy), want)
    assert len(opened) == 1


def test_a_wrapper_of_memory_is_still_shared():
    class Wrapper:
        shape, dtype, __getitem__ = (99,), np.dtype("f8"), (values := np.zeros(99)).__getitem__

        def __array__(self, dtype=None, copy=None):
            return self.values

    with tiny():
        dk.asarray(Wrapper())[3] = 1
    assert Wrapper.values[3] == 1


def test_a_masked_scalar(tmp_path):
    with netCDF4.Dataset(tmp_path / "x.nc", "w") as file:
        file.createVariable("v", "i2")
    assert_eq(dk.open(tmp_path / "x.nc", masked=-1), np.array(-1, "i2"))


def test_a_dtype_that_the_slices_belie():
    source = Counted(np.full(99, 0.5))
    source.dtype = np.dtype("i2")
    with pytest.raises(ValueError, match="dtype float64"):
        dk.open(source).sum()
    with tiny():
        assert_eq(dk.compressed(source), source.values)


def test_an_unknown_object_is_read_by_one_thread_at_a_time():
    busy = threading.Lock()

    class Fragile(Counted):
        def __getitem__(self, box):
            assert busy.acquire(blocking=False)
            time.sleep(0.001)
            busy.release()
            return super().__getitem__(box)

    with dk.options(tile_bytes=256, threads=4):
        assert dk.open(Fragile(np.ones((40, 32)))).sum() == 1280


def test_a_loop_over_an_hdf5_group_does_not_hang(folder):
    code = """
        import sys, h5py, duckdarray as dk

        dk.set_options(tile_bytes="64KiB", threads=4)
        for name, dataset in h5py.File(sys.argv[1]).items():
            if name == "v":
                print((dk.open(dataset) + dataset).max())
    """
    assert run_python(code, folder / "x.nc", timeout=100) == "62.0\n"
