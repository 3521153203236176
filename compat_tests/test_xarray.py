"""xarray on real climate files: Met Office air temperature, and OSTIA sea temperature."""

import functools

import iris_sample_data
import numpy as np
import pytest
import xarray as xr

import duckdarray as dk
from compat_tests.helpers import assert_close, undecoded
from tests.helpers import peak_bytes, run_python, stored

TILE_BYTES = 512


@functools.cache
def field(name):
    if name == "air":  # 240 years
        file, variable, part = "A1B_north_america.nc", "air_temperature", np.s_[::4, ::5, ::5]
    else:  # 54 months, with NaN over land
        file, variable, part = "ostia_monthly.nc", "surface_temperature", np.s_[:, ::3, ::36]
    with xr.open_dataset(f"{iris_sample_data.path}/{file}", decode_timedelta=False) as data:
        return data[variable].reset_coords(drop=True)[part].load().copy()


def points(t):
    """The places of three stations."""
    return {
        name: xr.DataArray(t[name].values[places] + 0.1, dims="station")
        for name, places in (("latitude", [1, 4, 2]), ("longitude", [7, 0, 3]))
    }


def assigned(t):
    t = t.copy()
    t[{"latitude": xr.DataArray([0, 2], dims="p"), "time": xr.DataArray([5, 1], dims="p")}] = -1
    return t


def weights(t):
    return np.cos(np.deg2rad(t.latitude))


OPERATIONS = """
t.mean()
t.mean("time")
t.mean("time", skipna=False)
t.sum(["latitude", "longitude"], min_count=1)
t.std("time", ddof=1)
t.var("longitude", skipna=False)
t.max("time") - t.min("time")
t.median("time")
t.quantile([0.1, 0.9], "time")
t.count("time")
t.fillna(0).argmax("time")
(t > 290).any("time")
t.cumsum("time")
t.diff("time")
t.shift(time=2)
t.roll(longitude=3)
t.pad(latitude=1)
t.differentiate("latitude")
t.integrate("longitude")
t.groupby("time.month").mean()
t.groupby("time.month") - t.groupby("time.month").mean()
t.groupby_bins("latitude", 3).max()
t.resample(time="20YS").mean()
t.rolling(time=5, center=True).mean()
t.rolling(time=3, min_periods=1).max()
t.rolling(time=4).std()
t.coarsen(time=6).mean()
t.weighted(weights(t)).mean(["latitude", "longitude"])
t.weighted(weights(t)).std("latitude")
t.sel(latitude=t.latitude[2], longitude=slice(200, 280))
t.isel(time=[5, 1, 1], longitude=[0, 3])
t.sel(points(t), method="nearest")
t.isel(t.fillna(0).argmax(["latitude", "longitude"]))
assigned(t)
t.reindex(latitude=[t.latitude.item(1), 99.0])
t.sortby("latitude", ascending=False)
t.where(t > 285)
t.where(t.latitude > 1, 0)
t.dropna("longitude", how="all")
xr.where(t > 285, t, -t)
t.clip(280, 290).round()
t.isin([t.item(0)])
t.astype("f8", order="C", casting="safe")
xr.concat([t, t + 1], "run")
xr.concat([t[:9], t[20:]], "time")
t.transpose("longitude", ...).stack(place=["latitude", "longitude"])
t.stack(place=["latitude", "longitude"]).unstack()
xr.apply_ufunc(np.hypot, t, t[0])
xr.apply_ufunc(lambda x: np.ptp(x, axis=-1), t, input_core_dims=[["time"]])
xr.ufuncs.sqrt(t) + np.log(t)
xr.dot(t, t, dim="time")
xr.corr(t, t[::-1].assign_coords(time=t.time), "time")
xr.zeros_like(t)
t.to_dataset(name="t").mean("time").t
""".strip().splitlines()


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["air", "sea"])
@pytest.mark.parametrize("code", OPERATIONS)
def test_operations(code, name, storage):
    plain = field(name)
    duck = plain.copy(data=stored(plain.values, storage))
    with undecoded(plain):
        got = eval(code, globals(), {"t": duck})
    want = eval(code, globals(), {"t": plain})
    assert_close(got.data, want.values, 1e-4)
    assert got.coords.equals(want.coords)
    assert got.dims == want.dims
    assert duck.data.storage == storage
    if got.size >= plain.size:
        assert got.data.storage == storage


def test_reprs_decode_nothing_whole(storage):
    plain = field("air")
    duck = plain.copy(data=stored(plain.values, storage))
    with undecoded(plain):
        assert f"storage='{storage}'" in repr(duck)
        assert storage in repr(duck.to_dataset(name="t"))
        assert storage in duck._repr_html_()


def test_groupby_holds_no_group_whole():
    with dk.options(tile_bytes="32KiB", work_bytes="2MiB", fallback="raise"):
        values = dk.random.default_rng(0).poisson(0.01, (730, 8192), storage="compressed") / 2
        rain = xr.DataArray(
            values.evaluate(), {"time": xr.date_range("2020", periods=730)}, ("time", "x")
        )
        rain[:, :2].groupby("time.month").mean()
        assert peak_bytes(rain.groupby("time.month").mean) < values.nbytes / 12


def test_leaving_for_numpy_and_files(storage, tmp_path):
    plain = field("sea")
    duck = plain.copy(data=stored(plain.values, storage))
    assert type(duck.as_numpy().data) is np.ndarray
    assert duck.identical(plain)
    duck.to_netcdf(tmp_path / "sea.nc")
    xr.testing.assert_equal(xr.load_dataarray(tmp_path / "sea.nc"), plain)


def test_over_dask_chunks(storage):
    plain = field("sea")
    duck = plain.copy(data=stored(plain.values, storage)).chunk(time=20)
    assert_close(
        (duck - duck[0]).max("time", skipna=False).compute().data,
        (plain - plain[0]).max("time", skipna=False).values,
    )


def test_pointwise_selection_when_xarray_is_imported_first():
    code = """
        import array_api_strict, xarray as xr, duckdarray as dk

        at = xr.DataArray([0, 1], dims="p")
        print(xr.DataArray(dk.eye(2), dims=["y", "x"]).isel(x=at, y=at).values)
        try:
            xr.DataArray(array_api_strict.eye(2), dims=["y", "x"]).isel(x=at, y=at)
        except TypeError:
            print("others are as they were")
    """
    assert run_python(code) == "[1. 1.]\nothers are as they were\n"
