"""Formats that duckdarray does not read or does not write, known so that messages can name them."""

import os

from duckdarray._io.disk import OpenFile
from duckdarray._memory import events


def _read_with(what: str, library: str) -> str:
    return f"{what}; open it with {library}, and pass the array to dk.open or dk.compressed"


#: Where a format has its signature, the forms of that, and what to do with such a file.
_SIGNATURES: list[tuple[int, tuple[bytes, ...], str]] = [
    (0, (b"\x89PNG", b"\xff\xd8\xff", b"GIF8"), _read_with("a PNG, JPEG or GIF image", "Pillow")),
    (344, (b"ni1\0",), _read_with("the header of a NIfTI pair", "nibabel")),
    (4, (b"ni2\0",), _read_with("the header of a NIfTI pair", "nibabel")),
    (0, (b"SIMPLE  =",), _read_with("a FITS file", "astropy")),
    (0, (b"MATLAB",), _read_with("a MATLAB file", "scipy.io")),
    (0, (b"PAR1", b"ARROW1"), _read_with("a Parquet or Arrow table", "pyarrow")),
    (0, (b"\x1f\x8b",), "a gzip file; unpack it first"),
    (0, (b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"), "a bzip2, xz or zstd file; unpack it first"),
    (0, (b"\x80",), "a pickle, which duckdarray never opens by itself"),
    (0, (b"version https://git-lfs",), "a Git LFS pointer; fetch the file that it stands for"),
]
_START_BYTES = 512
_SUFFIXES = frozenset(
    {
        ".arrow", ".b2d", ".b2z", ".bmp", ".bz2", ".cdf", ".csv", ".dcm", ".fb", ".feather", ".fit",
        ".fits", ".flat", ".gif", ".grb", ".grib", ".grib2", ".gz", ".h5", ".h5ad", ".hdf", ".hdf5",
        ".he5", ".jpeg", ".jpg", ".json", ".mat", ".mrc", ".mtx", ".n5", ".nc", ".nc4", ".nd4j",
        ".nii", ".npy", ".npz", ".nrrd", ".parquet", ".pickle", ".pkl", ".png", ".pt", ".pth",
        ".safetensors", ".tar", ".tif", ".tiff", ".tsv", ".txt", ".wav", ".xlsx", ".xz", ".zarr",
        ".zip", ".zst",
    }
)  # fmt: skip


def _suffix(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def guess(file: OpenFile) -> str:
    """Say what a file is that has none of our signatures. Only its name can suggest damage."""
    start = file.read(0, min(file.size, _START_BYTES), "the header")
    if not start:
        return "empty"
    for offset, signatures, what in _SIGNATURES:
        if start.startswith(signatures, offset):
            return what
    if "".join(start.decode("utf-8-sig", "surrogateescape")[:128].split()).isprintable():
        return "text in another format; read a table, such as CSV, with numpy.loadtxt"
    named_as_ours = _suffix(file.name) in (".b2nd", ".npy")
    return "damaged, or in another format" if named_as_ours else "in another format"


def warn_if_misnamed(name: str) -> None:
    """Call this before a ``.b2nd`` is written, so that nothing is lost if warnings are errors."""
    if (suffix := _suffix(name)) in _SUFFIXES:
        events.warn(
            f"{name!r} gets the .b2nd format, which programs that expect {suffix} cannot read: "
            "name it .b2nd, or write it with that format's own library",
            UserWarning,
        )
