"""TIFF and NIfTI. Their libraries decode bytes that we read, so they hold no descriptor."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from duckdarray._base import Array, Box, require
from duckdarray._io.disk import OpenFile
from duckdarray._io.flat import Flat, bytes_of
from duckdarray._io.libraries.container import Container, Entry
from duckdarray._layout import Blocks, Layout, box_shape, meet, within
from duckdarray._memory import scratch
from duckdarray._storage import OpenArray, Sliced, View, page_of, whole_view
from duckdarray._storage.streams import Stream, unpacked

#: The intents that mark a CIFTI file, whose array lies on the axes after NIfTI's first four.
_CIFTI = range(3000, 3100)


class Tiff(Container):
    """Each series is an array, at full resolution, and is named by its number or its own name."""

    format = "TIFF"

    def __init__(self, file: OpenFile) -> None:
        super().__init__(file)
        self._files = {file.path: file}
        with self._opened() as tiff:
            self._require_all(tiff)
            self._shapes = {
                str(n): Entry(x.shape, (), {"axes": x.axes}) for n, x in enumerate(tiff.series)
            }
            self._numbers = {x.name: n for n, x in enumerate(tiff.series)}
        self._numbers |= {name: int(name) for name in self._shapes}

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with self._reading(), require("tifffile", "reading TIFF").TiffFile(self.file.path) as tiff:
            self._files[tiff.filehandle.path] = self.file
            yield tiff
        self.file.require_at_path()

    def _require_all(self, tiff: Any) -> None:
        """Of a truncated file, tifffile would give the pages that are left."""
        link = self.file.read(tiff.pages.next_page_offset, tiff.tiff.offsetsize, "the last page")
        self.file.require(struct.unpack(tiff.tiff.offsetformat, link)[0], 0, "the next page")
        if tiff.is_imagej and (first := tiff.pages.first).is_final:
            nbytes = tiff.imagej_metadata.get("images", 1) * first.nbytes
            self.file.require(first.dataoffsets[0], nbytes, "the image")

    def _entries(self) -> dict[str, Entry]:
        return self._shapes

    def _has(self, name: str) -> bool:
        return name in self._numbers

    def attrs(self, name: str) -> dict[str, Any]:
        return super().attrs(str(self._numbers[name]))

    def _view(self, name: str, masked: Any) -> View:
        with self._opened() as tiff:
            return self._series(tiff.series[self._numbers[name]])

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
        if key.compression not in require("tifffile", "reading TIFF").TIFF.DECOMPRESSORS:
            require("imagecodecs", f"the compression of {self.file.name!r}")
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
        self._fill = bytes_of(file)
        with self._reading():
            if packed:
                self._fill = unpacked(gzip_ng.open(Stream(self._fill)))  # type: ignore[no-untyped-call]
            image = kind.from_stream(Stream(self._fill))
        self._proxy = image.dataobj
        if version == 2 and image.header["intent_code"] in _CIFTI:
            self._proxy = self._proxy.reshape(self._proxy.shape[4:])
        self._attrs = {"affine": image.affine, "zooms": image.header.get_zooms()}

    def _entries(self) -> dict[str, Entry]:
        return {"": Entry(self._proxy.shape, (), self._attrs)}

    def _has(self, name: str) -> bool:
        return not name

    def _view(self, name: str, masked: Any) -> View:
        """nibabel's own slices take a call for every run of elements, so it only scales them."""
        proxy, file = self._proxy, self.file

        def fill(offset: int, out: Array) -> int:
            with self._reading():
                return self._fill(proxy.offset + offset, out)

        array: OpenArray = Flat(file, fill, proxy.shape[::-1], proxy.dtype)
        if (proxy.slope, proxy.inter) != (1, 0):
            raw, factors = whole_view(array), (np.asarray(proxy.slope), np.asarray(proxy.inter))
            scale = require("nibabel.volumeutils", "reading NIfTI").apply_read_scaling

            def read(box: Box) -> Array:
                return np.ascontiguousarray(scale(raw.read(box), *factors))

            dtype = scale(np.zeros(1, raw.dtype), *factors).dtype
            array = Sliced(raw.shape, dtype, page_of(raw.shape, dtype), read, file.check)
        return whole_view(array, fortran=True)
