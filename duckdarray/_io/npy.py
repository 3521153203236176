"""NumPy's own format, read on demand and written block by block."""

import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from numpy.lib import format as numpy_format

from duckdarray._base import Array, DType, Shape
from duckdarray._io import dtypes, limits, raw
from duckdarray._io.disk import OpenFile
from duckdarray._io.flat import Flat, bytes_of
from duckdarray._layout import c_or_f
from duckdarray._storage import Picks, RawFile, View
from duckdarray.errors import FormatVersionError

MAGIC = b"\x93NUMPY"
#: For each version, how the header's length and its text are stored.
_VERSIONS = {1: ("<H", "latin1"), 2: ("<I", "latin1"), 3: ("<I", "utf8")}
_ALIGNMENT = 64
_GROWTH_DIGITS = 21  # NumPy leaves room for the slowest axis to grow


def _parse(text: str) -> tuple[Shape, DType, bool]:
    try:
        fields = dtypes.literal(text)
    except SyntaxError:  # Python 2 wrote long integers with a suffix
        fields = dtypes.literal(re.sub(r"(?<=\d)L(?=[,)])", "", text))
    if type(fields["shape"]) is not tuple or type(fields["fortran_order"]) is not bool:
        raise ValueError
    return fields["shape"], numpy_format.descr_to_dtype(fields["descr"]), fields["fortran_order"]


class Header(NamedTuple):
    version: int
    text: bytes
    #: The offset of the elements.
    start: int
    shape: Shape
    dtype: DType
    fortran: bool


def read_header(file: OpenFile, read: Callable[[int, int], bytes]) -> Header:
    """``read(offset, size)`` gives the bytes of `file`, or of one of its members."""
    if (version := read(len(MAGIC), 1)[0]) not in _VERSIONS:
        raise FormatVersionError(
            f"{file.name!r} is damaged, or has .npy version {version}, which this "
            "duckdarray does not read: upgrade duckdarray"
        )
    code, encoding = _VERSIONS[version]
    lead = 8 + struct.calcsize(code)
    (size,) = struct.unpack(code, read(8, lead - 8))
    limits.check_claim(file, "bytes of header", size, dtypes.MAX_TEXT)
    text = read(lead, size)
    try:
        return Header(version, text, lead + size, *_parse(text.decode(encoding)))
    except dtypes.MALFORMED:
        raise file.corrupt("its header cannot be read") from None


class Npy(Flat):
    """The elements in the order that they are stored, so with reversed axes if `fortran`."""

    def __init__(self, file: OpenFile) -> None:
        found = read_header(file, lambda offset, size: file.read(offset, size, "the header"))
        self.version, self.header, self.start, shape, dtype, self.fortran = found
        super().__init__(
            file, bytes_of(file, self.start), shape[::-1] if self.fortran else shape, dtype
        )
        file.require(self.start, math.prod(shape) * dtype.itemsize, "the array")
        self._raw, self.stored_nbytes = RawFile(self.start, file.size), file.size

    def read_runs(self, where: Picks, out: Array) -> bool:
        held = self.file.descriptor()
        is_done = self._raw.read(held.number, where, out)
        self.check()
        return is_done


def header_text(shape: Shape, dtype: DType, fortran: bool) -> str:
    descr = numpy_format.dtype_to_descr(dtype)
    return f"{{'descr': {descr!r}, 'fortran_order': {fortran}, 'shape': {shape}, }}"


def header(shape: Shape, dtype: DType, fortran: bool) -> bytes:
    text = header_text(shape, dtype, fortran)
    if shape:
        text += " " * (_GROWTH_DIGITS - len(str(shape[-1 if fortran else 0])))
    for version, (code, encoding) in _VERSIONS.items():
        try:
            encoded = text.encode(encoding)
            padding = _ALIGNMENT - (8 + struct.calcsize(code) + len(encoded) + 1) % _ALIGNMENT
            encoded += b" " * padding + b"\n"
            return MAGIC + bytes([version, 0]) + struct.pack(code, len(encoded)) + encoded
        except (UnicodeEncodeError, struct.error):
            continue
    raise ValueError(f"the dtype {dtype} cannot be written in a .npy header")


def write(file: raw.Writable, view: View) -> None:
    """Write the bytes that ``np.save`` would."""
    fortran = not view.layout.is_packed() and view.layout.is_fortran()
    raw.write_all(file, header(view.shape, view.dtype, fortran))
    raw.write_elements(file, view.transpose(c_or_f(view.ndim, fortran)))
