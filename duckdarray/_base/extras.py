"""Optional packages, imported on first need."""

import importlib
from typing import Any

_EXTRAS = {
    "flatbuffers": "nd4j", "h5py": "hdf5", "ml_dtypes": "lossy", "netCDF4": "netcdf",
    "nibabel": "nifti", "pcodec": "pcodec", "scipy": "sparse", "tifffile": "tiff", "zarr": "zarr",
}  # fmt: skip


def require(module: str, purpose: str) -> Any:
    """Import `module`, or raise an error that names the extra which installs it."""
    package = module.partition(".")[0]
    try:
        importlib.import_module(package)
        return importlib.import_module(module)
    except ImportError as error:
        wanted = f"'duckdarray[{_EXTRAS[package]}]'" if package in _EXTRAS else package
        message = f"{purpose} needs {package}: pip install {wanted}"
        raise ImportError(message, name=package) from error
