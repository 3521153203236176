"""``engine="duckdarray"``, against xarray's own engines."""

import os
import pkgutil
import shutil
import tomllib

import iris_sample_data
import numpy as np
import pytest
import xarray as xr

import duckdarray as dk
from tests.helpers import ROOT, on_linux, peak_bytes, run_python, tiny

pytestmark = pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
POINTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["entry-points"]
ENGINE = pkgutil.resolve_name(POINTS["xarray.backends"]["duckdarray"])
SEA = f"{iris_sample_data.path}/ostia_monthly.nc"


def assert_same(got, want):
    xr.testing.assert_identical(got.as_numpy(), want)
    assert dict(got.dtypes) == dict(want.dtypes)


@pytest.fixture(scope="module", params=["x.nc", "x.zarr"])
def packed(request, tmp_path_factory):
    """Sea temperature as scaled integers with a fill value, beside dates and labels."""
    path = tmp_path_factory.mktemp("packed") / request.param
    data = xr.load_dataset(SEA)[["surface_temperature"]].isel(time=slice(24)).drop_encoding()
    data = data.rename(surface_temperature="t").assign(day=data.time + 1, label=("n", ["a", "bc"]))
    encoding = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 273.15, "_FillValue": -999}
    if path.suffix == ".nc":
        data.to_netcdf(path, encoding={"t": encoding | {"chunksizes": (5, 7, 100), "zlib": True}})
    else:
        data.to_zarr(path, encoding={"t": encoding | {"chunks": (5, 7, 100)}}, zarr_format=2)
    return path


@pytest.mark.parametrize("name", ["ostia_monthly.nc", "A1B_north_america.nc", "space_weather.nc"])
def test_real_files(name):
    path = f"{iris_sample_data.path}/{name}"
    with xr.open_dataset(path, engine=ENGINE) as data:
        assert max(data.data_vars.values(), key=np.size).data.storage == "file"
        assert_same(data, xr.load_dataset(path))


@pytest.mark.parametrize(
    "options", [{}, {"mask_and_scale": False}, {"decode_cf": False}, {"drop_variables": "day"}]
)
def test_decoding_is_xarrays(packed, options):
    data, want = (
        xr.open_dataset(packed, engine=ENGINE, **options),
        xr.load_dataset(packed, **options),
    )
    assert data.t.data.storage == "file"
    assert data.t.encoding["dtype"] == "i2"
    assert_same(data, want)


def test_analysis_decodes_nothing_whole(packed):
    def analyse(t):
        at = xr.DataArray([1, 5], dims="p")
        anomaly = t.groupby("time.month") - t.groupby("time.month").mean()
        return anomaly.std("time"), t.isel(latitude=at, longitude=at), t[3, ::2].T

    want = xr.load_dataset(packed).t
    with tiny(1 << 15, max_dense_bytes=want.nbytes - 1):
        found = analyse(xr.open_dataset(packed, engine=ENGINE).t)
    for got, expected in zip(found, analyse(want), strict=True):
        assert isinstance(got.data, dk.DuckArray)
        xr.testing.assert_allclose(got.as_numpy(), expected, atol=1e-9)


def test_memory_is_bounded(tmp_path):
    values = np.broadcast_to(np.arange(64.0)[:, None, None], (64, 128, 256))
    xr.Dataset({"v": (("t", "y", "x"), values)}).to_netcdf(path := tmp_path / "x.nc")
    found = []
    with tiny(1 << 17, work_bytes="4MiB"):
        v = xr.open_dataset(path, engine=ENGINE).v
        assert peak_bytes(lambda: found.append(v.mean("t").values)) < values.nbytes / 3
        assert peak_bytes(lambda: found.append(v.chunk(t=8))) < values.nbytes / 3
    assert (found[0] == 31.5).all() and found[1][9, 0, 0] == 9


def test_writes_leave_the_file_as_it_is(packed):
    data, want = xr.open_dataset(packed, engine=ENGINE), xr.load_dataset(packed)
    data["t"] -= 273.15
    assert_same(data, want.assign(t=data.t.copy(data=want.t.values - 273.15)))
    assert_same(xr.open_dataset(packed, engine=ENGINE, chunks={}).compute(), want)


def test_a_removed_file_is_noticed(packed, tmp_path):
    path = (shutil.copytree if packed.is_dir() else shutil.copy)(packed, tmp_path / packed.name)
    data = xr.open_dataset(path, engine=ENGINE)
    (shutil.rmtree if packed.is_dir() else os.remove)(path)
    with pytest.raises(dk.CorruptDataError, match="replaced or removed"):
        data.t.to_numpy()


def test_a_b2nd_file(tmp_path):
    dk.save(path := tmp_path / "rain.b2nd", values := np.arange(12.0).reshape(3, 4))
    assert ENGINE().guess_can_open(path) and not ENGINE().guess_can_open(SEA)
    data = xr.open_dataset(path, engine=ENGINE)
    assert data.rain.data.storage == "file"
    assert_same(data, xr.DataArray(values).to_dataset(name="rain"))


def test_attrs_label_and_decode_a_b2nd_file(tmp_path):
    raw, attrs = np.arange(12, dtype="i2").reshape(3, 4), {"scale_factor": 0.5, "_FillValue": 5}
    labels = {"name": "rain", "dims": ["day", "x"], "coords": {"day": [1, 2, 4]}}
    dk.save(tmp_path / "x.b2nd", raw, attrs=attrs | labels | {"units": "mm"})
    with tiny():
        data = xr.open_dataset(tmp_path / "x.b2nd", engine=ENGINE)
    want = xr.DataArray(raw, attrs=attrs | {"units": "mm"}, **labels).to_dataset()
    assert data.rain.data.storage == "file"
    assert_same(data, xr.decode_cf(want).load())


FIELD = xr.Dataset({"t": (("y", "x"), np.arange(6e3).reshape(60, 100))})


def save(data, path, mode="w"):
    if path.suffix == ".nc":
        data.to_netcdf(path, mode=mode)
    else:
        data.to_zarr(path, mode=mode, zarr_format=2)


@pytest.fixture(params=["x.nc", "x.zarr"])
def field(request, tmp_path):
    save(FIELD, path := tmp_path / request.param)
    with tiny(1 << 12):
        yield path


def test_a_loaded_dataset_needs_no_file(field):
    loaded = xr.load_dataset(field, engine=ENGINE)
    with xr.open_dataset(field, engine=ENGINE) as data:
        more = (data + 1).load()
    save(FIELD * 0, field)
    assert more.t.data.storage == "compressed"
    assert_same(loaded, FIELD)
    assert_same(more, FIELD + 1)


def test_an_open_dataset_is_saved_elsewhere(field):
    for change in lambda x: x, lambda x: x - 1, lambda x: x.t * 2:
        with xr.open_dataset(field, engine=ENGINE) as data:
            save(change(data), other := field.with_stem("other"))
        assert_same(xr.load_dataset(other), xr.merge([change(FIELD)]))


@pytest.mark.parametrize(
    "write",
    [
        xr.Dataset.to_netcdf,
        lambda data, path: xr.save_mfdataset([data], [path]),
        lambda data, path: xr.DataTree(data).to_netcdf(path),
    ],
)
def test_every_writer_takes_open_numbers_and_strings(tmp_path, write):
    (want := FIELD.assign(station=("n", ["a", "bb"]))).to_netcdf(path := tmp_path / "in.nc")
    with tiny(1 << 12), xr.open_dataset(path, engine=ENGINE) as data:
        write(data, tmp_path / "out.nc")
    assert_same(xr.load_dataset(tmp_path / "out.nc"), want)


@on_linux
@pytest.mark.parametrize(
    "opened",
    ["xr.open_dataset(path, engine=Engine).values()", "[dk.open(path, name=x) for x in 'abcd']"],
)
def test_netcdf_keeps_no_large_cache_for_each_variable(tmp_path, opened):
    values = ("t", "x"), np.broadcast_to(np.float32(3), (128, 1 << 16))  # 32 MiB
    encoding = {name: {"zlib": True, "complevel": 1, "chunksizes": (1, 1 << 16)} for name in "abcd"}
    xr.Dataset(dict.fromkeys("abcd", values)).to_netcdf(tmp_path / "x.nc", encoding=encoding)
    code = f"""
        import sys, duckdarray as dk, xarray as xr
        from duckdarray._interop.backend import DuckdarrayBackend as Engine

        path, pages = sys.argv[1], []
        dk.set_options(work_bytes="8MiB", threads=1)
        for array in {opened}:
            assert array.mean() == 3
            pages.append(int(open("/proc/self/statm").read().split()[1]))
        print(pages[-1] - pages[0])
    """
    assert int(run_python(code, tmp_path / "x.nc")) * os.sysconf("SC_PAGESIZE") < 24 << 20


def test_an_open_dataset_is_saved_onto_its_file(field):
    with xr.open_dataset(field, engine=ENGINE) as data:
        data["t"] += 1
    save(data, field)
    with xr.open_dataset(field, engine=ENGINE) as data:
        twice = (data.t * 2).to_dataset(name="twice")
    del data  # as with xarray's own engines, reading it after `close` would leave its file open
    save(twice, field, "a")
    assert_same(xr.load_dataset(field), (FIELD + 1).assign(twice=(FIELD.t + 1) * 2))


@pytest.mark.parametrize(
    "part", [lambda x: x, lambda x: x.t, lambda x: x.t[3], lambda x: x.t[[1, 2]]]
)
def test_a_deep_copy_is_its_own(field, part):
    source = part(xr.open_dataset(field, engine=ENGINE))
    other = source.copy(deep=True)
    other += 1
    assert_same(xr.merge([source]), xr.merge([part(FIELD)]))
    assert_same(xr.merge([other]), xr.merge([part(FIELD) + 1]))
