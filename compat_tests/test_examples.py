"""The jobs in docs/examples print what they print when their arrays are ndarrays."""

import runpy
import sys
from pathlib import Path

import iris_sample_data
import netCDF4
import numpy as np
import pytest
from scipy import ndimage

import duckdarray as dk
from tests.helpers import ROOT


@pytest.fixture
def job(monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        names = runpy.run_path(str(ROOT / "docs" / "examples" / name))
        return names, capsys.readouterr().out

    before = dk.get_options().small_results
    yield run
    dk.set_options(small_results=before)


def test_segmentation(job, tmp_path):
    names, printed = job("segmentation.py")
    volume = np.asarray(names["volume"])
    smooth = ndimage.gaussian_filter(volume, 1)
    labels, pieces = ndimage.label(ndimage.binary_opening(smooth > names["level"]))
    assert names["labels"].storage == "compressed" and np.array_equal(names["labels"], labels)
    assert printed.startswith(f"{pieces} pieces")
    assert f" {np.bincount(labels.ravel())[1:].max()} voxels" in printed
    np.save(tmp_path / "part.npy", volume[::4, ::4, ::4].astype("u1"))
    want = job("segmentation.py", tmp_path / "part.npy")[1]
    with dk.options(tile_bytes="16KiB", max_dense_bytes="32KiB"):
        assert job("segmentation.py", tmp_path / "part.npy")[1] == want


def test_training(job, monkeypatch):
    names, printed = job("training.py")
    assert names["images"].storage == "compressed" and float(printed.split()[1]) > 0.9
    monkeypatch.setattr(dk, "compressed", np.asarray)
    assert job("training.py")[1] == printed


def test_anomaly(job):
    with netCDF4.Dataset(Path(iris_sample_data.path) / "A1B_north_america.nc") as file:
        air, latitude = (
            np.asarray(file[name][:], "f8") for name in ("air_temperature", "latitude")
        )
    change = air[2070 - 1860 :].mean(0) - air[1961 - 1860 : 1991 - 1860].mean(0)
    want = np.average(change.mean(1), weights=np.cos(np.deg2rad(latitude)))
    assert job("anomaly.py")[1] == f"{want:.2f} K warmer, from a compressed anomaly\n"


def test_workers(job):
    names = job("workers.py")[0]
    dense, encoded = (names["accuracy"](names[name]) for name in ("dense", "encoded"))
    assert dense > 95 and abs(dense - encoded) < 1
    assert names["saved"] > 0.95 * names["total"]
