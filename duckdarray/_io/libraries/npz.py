"""NumPy's zip archive of ``.npy`` files."""

import posixpath
import struct
from collections.abc import Sequence
from typing import Any

from duckdarray._base import Array
from duckdarray._io import npy
from duckdarray._io.disk import OpenFile
from duckdarray._io.flat import Flat, bytes_of
from duckdarray._io.libraries.container import Container, Entry
from duckdarray._storage import View, whole_view
from duckdarray._storage.streams import Stream, unpacked

#: The fixed part of a member's own header, which ends with the sizes of the other two parts.
_LOCAL_HEADER = struct.Struct("<26xHH")


class Npz(Container):
    format = "a zip archive"

    def __init__(self, file: OpenFile) -> None:
        import zipfile

        super().__init__(file)
        with self._reading():
            self._zip = zipfile.ZipFile(Stream(bytes_of(file), file.size))
        self._members = {
            x.filename[:-4]: x for x in self._zip.filelist if x.filename[-4:] == ".npy"
        }

    def folder_with(self, names: Sequence[str]) -> str | None:
        """Return the one outermost folder that has a file of one of these names."""
        split = map(posixpath.split, self._zip.namelist())
        folders = {folder for folder, name in split if name in names}
        top = min(folders, key=len, default=None)
        return top if top == "" or all(f"{x}/".startswith(f"{top}/") for x in folders) else None

    def _header(self, name: str) -> npy.Header:
        with self._reading(), self._zip.open(self._members[name]) as stream:

            def read(offset: int, size: int) -> bytes:
                stream.seek(offset)
                return stream.read(size)

            if read(0, len(npy.MAGIC)) != npy.MAGIC:
                raise ValueError(f"{name!r} is no .npy")
            return npy.read_header(self.file, read)

    def _entries(self) -> dict[str, Entry]:
        return {name: Entry(self._header(name).shape) for name in self._members}

    def attrs(self, name: str) -> dict[str, Any]:
        return {}

    def _has(self, name: str) -> bool:
        return name in self._members

    def _stored_nbytes(self, name: str) -> int:
        return self._members[name].compress_size

    def verify(self, name: str | None) -> bool:
        super().verify(name)
        with self._reading():
            if (damaged := self._zip.testzip()) is not None:
                raise self.file.corrupt(f"{damaged!r} fails its checksum")
        return True

    def _view(self, name: str, masked: Any) -> View:
        (*_, start, shape, dtype, fortran), member = self._header(name), self._members[name]
        if member.compress_type:
            fill = unpacked(self._zip.open(member))
        else:
            header = self.file.read(member.header_offset, _LOCAL_HEADER.size, "a member's header")
            skipped = len(header) + sum(_LOCAL_HEADER.unpack(header))
            fill = bytes_of(self.file, member.header_offset + skipped)

        def elements(offset: int, out: Array) -> int:
            with self._reading():
                return fill(start + offset, out[: max(0, member.file_size - start - offset)])

        array = Flat(self.file, elements, shape[::-1] if fortran else shape, dtype)
        return whole_view(array, fortran)
