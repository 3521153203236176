"""Formats that other libraries read: HDF5, netCDF, zarr, TIFF, NIfTI and ``.npz``."""

import os
import zlib
from contextlib import suppress

from duckdarray._io.disk import OpenFile
from duckdarray._io.libraries.container import Container, attrs_of
from duckdarray._io.libraries.groups import ZARR_METADATA, Hdf5, NetCdf, Zarr, small_netcdf_caches
from duckdarray._io.libraries.images import Nifti, Tiff
from duckdarray._io.libraries.npz import Npz

__all__ = ["Container", "Hdf5", "NetCdf", "Zarr", "attrs_of", "container_of", "small_netcdf_caches"]

_HDF5 = b"\x89HDF\r\n\x1a\n"
_NETCDF_SUFFIXES = (".nc", ".nc4", ".cdf", ".netcdf")


def _is_hdf5(file: OpenFile) -> bool:
    """The signature follows a user's block, such as MATLAB's, whose size is a power of two."""
    offsets = (0, *[1 << power for power in range(9, file.size.bit_length())])
    return any(file.read_unchecked(offset, len(_HDF5)) == _HDF5 for offset in offsets)


def container_of(file: OpenFile) -> Container | None:
    """Return the reader for a file, if it has one of these formats."""
    if file.is_directory:
        is_zarr = any(os.path.isfile(os.path.join(file.path, name)) for name in ZARR_METADATA)
        return Zarr(file) if is_zarr else None
    start = file.read(0, min(file.size, 4096), "the header")
    if start.startswith((b"PK\3\4", b"PK\5\6")):
        archive = Npz(file)
        folder = archive.folder_with(ZARR_METADATA)
        return archive if folder is None else Zarr(file, folder)
    if start.startswith((b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")):
        return Tiff(file)
    if start.startswith((b"CDF\1", b"CDF\2", b"CDF\5")):
        return NetCdf(file)
    if packed := start.startswith(b"\x1f\x8b"):
        with suppress(zlib.error):
            start = zlib.decompressobj(31).decompress(start, 512)
    if start.startswith(b"n+1\0", 344) or start.startswith(b"n+2\0", 4):
        return Nifti(file, 2 if start.startswith(b"n+2\0", 4) else 1, packed)
    if not _is_hdf5(file):
        return None
    if file.name.lower().endswith(_NETCDF_SUFFIXES):
        return NetCdf(file)
    found = Hdf5(file)
    return NetCdf(OpenFile(file.name)) if found.is_netcdf() else found
