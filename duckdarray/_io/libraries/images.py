"""TIFF and NIfTI. Their libraries decode bytes that we read, so they hold no descriptor."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from duckdarray._base import Array, Box, require
from duckdarray._io.disk import OpenFile
from duckdarray._io.libraries.container import Container, Entry
from duckdarray._io.streams import Flat, Stream, bytes_of, unpacked
from duckdarray._layout import Blocks, Layout, box_shape, meet, within
from duckdarray._memory import scratch
from duckdarray._storage import Sliced, View, sliced_view, whole_view


class Tiff(Container):
    """Each series is an array, at full resolution, and is named by its number or its own name."""

    format = "TIFF"

    def __init__(self, file: OpenFile) -> None:
        super().__init__(file)
        self._views: dict[str, View] = {}
        self._numbers: dict[str, str] = {}
        self._files = {file.path: file}
        tifffile = require("tifffile", "reading TIFF")
        with self._reading(), tifffile.TiffFile(file.path) as tiff:
            self._files[tiff.filehandle.path] = file
            for number, series in enumerate(tiff.series):
                self._views[str(number)] = self._series(series)
                self._numbers.setdefault(series.name, str(number))

    def _entries(self) -> dict[str, Entry]:
        return {name: Entry(view.shape) for name, view in self._views.items()}

    def _has(self, name: str) -> bool:
        return name in self._views or name in self._numbers

    def _view(self, name: str, masked: Any) -> View:
        return self._views.get(name) or self._views[self._numbers[name]]

    def _file_of(self, page: Any) -> OpenFile:
        """An OME series may go on in other files."""
        if (path := page.parent.filehandle.path) not in self._files:
            self._files[path] = OpenFile(path)
        return self._files[path]

    def _series(self, series: Any) -> View:
        key, dtype = series.keyframe, series.dtype
        if series.transform is not None:
            raise ValueError("its values need a transform, so read it with tifffile.imread")
        if series.dataoffset is not None and not series.is_multifile:
            file, swap = self._file_of(key), not dtype.newbyteorder(key.parent.byteorder).isnative
            file.require(series.dataoffset, series.nbytes, "the image")
            fill = bytes_of(file, series.dataoffset)
            return whole_view(Flat(file, fill, series.shape, dtype, swap))
        decode, header, nodata = key.decode, key.jpegheader, key.nodata
        pages = [
            page and (self._file_of(page), page.dataoffsets, page.databytecounts, page.jpegtables)
            for page in series
        ]
        # A page has the axes: planes, depth, length, width, and the samples of a pixel.
        tile = key.tiledepth, key.tilelength, key.tilewidth
        unit = (1, 1, *(tile if key.is_tiled else (1, key.rowsperstrip, key.imagewidth)))
        grid = Blocks((len(pages), *key.shaped), (*unit, key.shaped[-1]))
        if math.prod(grid.shape) != series.size:
            raise ValueError(f"its pages do not make up its shape, {series.shape}")

        def read(box: Box) -> Array:
            out = scratch.empty(box_shape(box), dtype)
            for number in grid.touching(box):
                page, index = divmod(number, len(grid) // len(pages))
                part = meet(box, whole := grid[number])
                with self._reading():
                    file, offsets, sizes, tables = pages[page] or (self.file, (), (), None)
                    if pages[page] and offsets[index] and sizes[index]:
                        data = file.read(offsets[index], sizes[index], "the image")
                        found = decode(data, index, jpegtables=tables, jpegheader=header)[0]
                        out[within(part, box)] = found[within(part, whole)[2:]]
                    else:
                        out[within(part, box)] = nodata
            return out

        view = whole_view(Sliced(grid.shape, dtype, grid.chunk, read, self.file.check))
        return view.with_layout(Layout.packed(series.shape, dtype))


class Nifti(Container):
    format = "NIfTI"

    def __init__(self, file: OpenFile, version: int, packed: bool) -> None:
        from zlib_ng import gzip_ng

        super().__init__(file)
        kind = getattr(require("nibabel", "reading NIfTI"), f"Nifti{version}Image")
        stream = Stream(bytes_of(file), file.size)
        with self._reading():
            if packed:
                stream = Stream(unpacked(gzip_ng.open(stream)))  # type: ignore[no-untyped-call]
            self._image = kind.from_stream(stream)

    def _entries(self) -> dict[str, Entry]:
        return {"": Entry(self._image.shape)}

    def _has(self, name: str) -> bool:
        return not name

    @contextmanager
    def _borrow(self) -> Iterator[Any]:
        with self._reading():
            yield self._image.dataobj

    def _view(self, name: str, masked: Any) -> View:
        return sliced_view(self._borrow, check=self.file.check)
