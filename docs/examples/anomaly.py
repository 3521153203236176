"""How much warmer North America is in 2070-2099 than it was in 1961-1990, in a projection.

The data are the Met Office's yearly air temperatures under the A1B scenario, from iris-sample-data.
"""

from pathlib import Path

import iris_sample_data
import numpy as np
import xarray as xr

import duckdarray as dk

with xr.open_dataset(Path(iris_sample_data.path) / "A1B_north_america.nc") as file:
    air = file["air_temperature"]
    air = air.copy(data=dk.compressed(air.data))

anomaly = air - air.sel(time=slice("1961", "1990")).mean("time")
area = np.cos(np.deg2rad(air.latitude))
warming = anomaly.weighted(area).mean(["latitude", "longitude"]).sel(time=slice("2070", "2099"))

print(f"{float(warming.mean()):.2f} K warmer, from a {anomaly.data.storage} anomaly")
