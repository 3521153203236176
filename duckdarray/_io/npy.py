"""NumPy's own format, read on demand and written block by block."""

import math
import re
import struct
from collections.abc import Callable
from typing import NamedTuple

from numpy.lib import format as numpy_format

from duckdarray._base import BYTE, Array, DType, Shape
from duckdarray._io import dtypes, limits, raw
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Layout, c_or_f, footprint
from duckdarray._memory import scratch
from duckdarray._storage import OpenArray, Picks, RawFile, View
from duckdarray.errors import FormatVersionError

MAGIC = b"\x93NUMPY"
#: For each version, how the header's length and its text are stored.
_VERSIONS = {1: ("<H", "latin1"), 2: ("<I", "latin1"), 3: ("<I", "utf8")}
#: One more read takes as long as copying this many bytes.
_CALL_BYTES = 1 << 16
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


class Npy(OpenArray):
    """The elements in the order that they are stored, so with reversed axes if `fortran`."""

    def __init__(self, file: OpenFile) -> None:
        self.file, self.stored_nbytes = file, file.size
        found = read_header(file, lambda offset, size: file.read(offset, size, "the header"))
        self.version, self.header, self.start, shape, self.dtype, self.fortran = found
        limits.check_array(file, shape, self.dtype)
        file.require(self.start, math.prod(shape) * self.dtype.itemsize, "the array")
        self.tiles = limits.flat_tiles(shape[::-1] if self.fortran else shape, self.dtype)
        self._raw = RawFile(self.start, file.size)

    def check(self) -> None:
        self.file.check()

    def fill(self, tile: int, out: Array) -> None:
        self.file.read_into(self.start + self.bounds[tile], out, "the array")

    def read_runs(self, where: Picks, out: Array) -> bool:
        held = self.file.descriptor()
        is_done = self._raw.read(held.number, where, out)
        self.check()
        return is_done

    def part_cost(self, layout: Layout) -> float:
        return footprint(layout, _CALL_BYTES)

    def read_close(self, layout: Layout) -> Array | int:
        start, stop = layout.span()
        if stop - start > self.part_cost(layout):
            return layout.slowest_axis()
        memory = scratch.empty((stop - start,), BYTE)
        self.file.read_into(self.start + start, memory, "the array")
        return layout.over(memory, start)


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
