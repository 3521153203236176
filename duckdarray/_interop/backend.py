"""``xr.open_dataset(path, engine="duckdarray")``. xarray finds this through an entry point."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import xarray
from xarray.backends import BackendEntrypoint

from duckdarray._array import DuckArray, unlabelled, wrap
from duckdarray._functions.files import api
from duckdarray._io import opening
from duckdarray._io.disk import OpenFile, is_path
from duckdarray._io.libraries import Hdf5, NetCdf, Zarr, small_netcdf_caches
from duckdarray._storage import LIBRARY_LOCK, is_streamable, sliced_view

_ENGINES: dict[type, str] = {NetCdf: "netcdf4", Hdf5: "netcdf4", Zarr: "zarr"}


def _of_one_array(path: str, name: str | None, decoders: dict[str, Any]) -> Any:
    """The attributes ``name``, ``dims`` and ``coords`` label an array that has no labels itself."""
    array = api.open(path, "c", name=name)
    attrs = dict(array.attrs)
    name = attrs.pop("name", name or os.path.basename(path).partition(".")[0])
    labelled = xarray.DataArray(array, dims=attrs.pop("dims", None), attrs=attrs)
    labelled = labelled.assign_coords(labelled.attrs.pop("coords", {}))
    return xarray.decode_cf(labelled.to_dataset(name=name), **decoders)


def _lazily(variable: Any, check: Callable[[], None], safe: bool) -> Any:
    """Return a variable's data, which xarray decodes a box at a time."""
    if not isinstance(source := unlabelled(variable, load_small=False), xarray.Variable):
        return source if isinstance(source, DuckArray) else variable
    view = sliced_view(lambda: nullcontext(source), check=check, safe=safe)
    return wrap(opening.writeable(view))


class DuckdarrayBackend(BackendEntrypoint):  # type: ignore[misc]
    """Gives the data variables of netCDF, zarr or ``.b2nd`` as open, copy-on-write DuckArrays."""

    description = "Open netCDF, zarr and .b2nd files as lazy DuckArrays, in bounded memory"
    open_dataset_parameters = (
        "filename_or_obj", "drop_variables", "group", "name", "mask_and_scale", "decode_times",
        "decode_timedelta", "decode_coords", "concat_characters", "use_cftime",
    )  # fmt: skip

    def guess_can_open(self, filename_or_obj: Any) -> bool:
        return is_path(filename_or_obj) and os.fsdecode(filename_or_obj).endswith(".b2nd")

    def open_dataset(self, filename_or_obj: Any, *, name: str | None = None, **options: Any) -> Any:
        path = os.path.expanduser(api.checked_path(filename_or_obj, "this engine"))
        file = OpenFile(path)
        found = opening.format_of(file)
        if (engine := _ENGINES.get(type(found))) is None:
            dataset = _of_one_array(path, name, options)
        elif name is not None:
            raise TypeError("name= picks an array of an .npz or a TIFF; this file has variables")
        else:
            with small_netcdf_caches() if engine == "netcdf4" else LIBRARY_LOCK:
                dataset = xarray.open_dataset(
                    file.path, engine=engine, cache=False, create_default_indexes=False, **options
                )
        for key, labelled in dataset.data_vars.items():
            if is_streamable(labelled.dtype):
                check = file.require_at_path
                if isinstance(found, Zarr):
                    check = found.watch(f"{options.get('group') or ''}/{key}")
                variable = dataset.variables[key]
                variable.data = _lazily(variable.copy(deep=False), check, engine != "netcdf4")
        return dataset
