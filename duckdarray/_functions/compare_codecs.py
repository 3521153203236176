"""Trying every codec on a sample of an array."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from html import escape
from time import perf_counter
from typing import Any, NamedTuple, overload

import numpy as np

from duckdarray._array import Core, as_view
from duckdarray._base import Array, format_size, parse_size
from duckdarray._base.hints import ArrayLike, ByteCount
from duckdarray._codecs import Codec, decode, get_codec, label, list_codecs
from duckdarray._layout import Blocks, copy_order
from duckdarray._memory import Size
from duckdarray._storage import View, is_streamable

_HEADINGS = ("codec", "ratio", "encode MB/s", "decode MB/s", "largest error")
#: Spreads the sampled tiles without falling in with any period in the data.
_GOLDEN = (math.sqrt(5) - 1) / 2


class CodecResult(NamedTuple):
    """One codec's figures. Speeds are decoded bytes a second, on one thread.

    If the codec cannot serve, `problem` says why and the figures are NaN.
    """

    codec: str
    ratio: float = math.nan
    encode_speed: float = math.nan
    decode_speed: float = math.nan
    max_error: float = math.nan
    problem: str | None = None

    def cells(self) -> tuple[str, ...]:
        if self.problem is not None:
            return self.codec, "-", "-", "-", "-"
        speeds = (f"{speed / 1e6:,.0f}" for speed in (self.encode_speed, self.decode_speed))
        return self.codec, f"{self.ratio:,.2f}", *speeds, f"{self.max_error:.3g}"


class CodecTable(Sequence[CodecResult]):
    """Rows that print as a table. Index it by position, or by the text in its first column."""

    def __init__(self, rows: list[CodecResult], sample_nbytes: int) -> None:
        self._rows, self.sample_nbytes = rows, sample_nbytes

    def __len__(self) -> int:
        return len(self._rows)

    @overload
    def __getitem__(self, key: int | str) -> CodecResult: ...
    @overload
    def __getitem__(self, key: slice) -> list[CodecResult]: ...
    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return {row.codec.lower(): row for row in self._rows}[key.lower()]
        return self._rows[key]

    def _notes(self) -> list[str]:
        problems = [f"{row.codec}: {row.problem}" for row in self._rows if row.problem]
        return [f"From a sample of {format_size(self.sample_nbytes)}, on one thread.", *problems]

    def __repr__(self) -> str:
        lines = [_HEADINGS, *(row.cells() for row in self._rows)]
        first, *rest = (max(map(len, column)) for column in zip(*lines, strict=True))
        table = [
            "  ".join([name.ljust(first), *map(str.rjust, cells, rest)]) for name, *cells in lines
        ]
        return "\n".join([*table, "", *self._notes()])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: tuple[str, ...]) -> str:
            sides = ("left", *["right"] * (len(cells) - 1))
            inner = "".join(
                f'<{tag} style="text-align:{side};padding:2px 8px">{escape(cell)}</{tag}>'
                for side, cell in zip(sides, cells, strict=True)
            )
            return f"<tr>{inner}</tr>"

        body = "".join(line("td", row.cells()) for row in self._rows)
        notes = "<br>".join(map(escape, self._notes()))
        return (
            f"<div><table><thead>{line('th', _HEADINGS)}</thead><tbody>{body}</tbody></table>"
            f'<p style="font-size:85%">{notes}</p></div>'
        )


def _sample(view: View, nbytes: int) -> list[Array]:
    """Return tiles from all over `view`, cut as compressing it would cut them."""
    view = view.transpose(copy_order(view.layout))
    itemsize = view.dtype.itemsize
    tiles = Blocks.flat(view.shape, max(1, min(nbytes, Size.TILE.nbytes) // itemsize))
    count = min(len(tiles), max(1, nbytes // (tiles.elements * itemsize)), 256)
    edges = [len(tiles) * part // count for part in range(count + 1)]
    picks = [
        edges[part] + int((edges[part + 1] - edges[part]) * ((0.5 + part * _GOLDEN) % 1))
        for part in range(count)
    ]
    return [np.array(view.read(tiles[pick]), order="C").reshape(-1) for pick in picks]


def _seconds(work: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    result = work()
    return result, max(perf_counter() - start, 1e-9)


def _largest_error(values: Array, rounded: Array) -> float:
    with np.errstate(all="ignore"):
        error = np.abs(np.subtract(rounded, values, dtype=np.result_type(values, np.float64)))
    return float(error.max(initial=0, where=np.isfinite(values)))


def _measure(codec: Codec, tiles: list[Array]) -> CodecResult:
    codec.check(tiles[0].dtype)
    out = np.zeros(max(tile.nbytes for tile in tiles), np.uint8)
    decode(*codec.encode(tiles[0]), out[: tiles[0].nbytes])  # imports and first uses are not timed
    stored, encoding_time, decoding_time, error = 0, 0.0, 0.0, 0.0
    for tile in tiles:
        (encoding, payload), seconds = _seconds(partial(codec.encode, tile))
        stored, encoding_time = stored + len(payload), encoding_time + seconds
        decoding_time += _seconds(partial(decode, encoding, payload, out[: tile.nbytes]))[1]
        if codec.lossy:
            error = max(error, _largest_error(tile, out[: tile.nbytes].view(tile.dtype)))
    nbytes = sum(tile.nbytes for tile in tiles)
    speeds = nbytes / encoding_time, nbytes / decoding_time
    return CodecResult(repr(codec), nbytes / max(1, stored), *speeds, error)


def _requests(codecs: Any) -> list[tuple[Any, dict[str, Any]]]:
    if isinstance(codecs, str | Mapping):
        codecs = [codecs]
    choices = [dict(item) if isinstance(item, Mapping) else {"codec": item} for item in codecs]
    return [(choice.pop("codec", None), choice) for choice in choices]


def compare_codecs(
    x: ArrayLike,
    /,
    codecs: Iterable[str | Mapping[str, Any]] | None = None,
    *,
    sample: ByteCount = "8 MiB",
) -> CodecTable:
    """Measure codecs on a sample of `x`: ratio, encode and decode speed, and largest error.

    Parameters
    ----------
    x : array_like
        An ndarray, a memory map or a DuckArray of any size is read only where it is sampled.
    codecs : list, optional
        Names, or dicts of the keywords of :func:`compressed`, such as ``{"keepbits": 8}``. By
        default, every codec that takes the dtype.
    sample : int or str
        The most bytes to read.

    Returns
    -------
    sequence of named tuples
        It prints as a table. Each row has ``codec``, ``ratio``, ``encode_speed`` and
        ``decode_speed`` in bytes a second, ``max_error``, and ``problem``, which is None unless
        the codec refused the data or lacks a package.

    Raises
    ------
    TypeError
        If `x` holds Python objects, or a codec has no such parameter.
    ValueError
        If `x` is empty, or there is no such codec.

    Examples
    --------
    >>> table = dk.compare_codecs(np.linspace(0, 1, 10_000), ["zstd", "float16"])
    >>> table["zstd"].max_error, table["float16"].max_error < 1e-3
    (0.0, True)
    """
    nbytes = parse_size(sample, "sample")
    array = x if isinstance(x, Core) else np.asarray(x)
    if not is_streamable(array.dtype):
        raise TypeError(f"dtype {array.dtype} does not hold plain bytes, so no codec takes it")
    if not array.size:
        raise ValueError("an empty array has nothing to compare codecs on")
    tiles = _sample(as_view(array), nbytes)
    rows = []
    for name, parameters in _requests(
        [*list_codecs(), {"keepbits": 8}] if codecs is None else codecs
    ):
        try:
            codec = get_codec(name, **parameters)  # a wrong name or parameter is the caller's error
        except ImportError as error:
            rows.append(CodecResult(label(name.lower(), parameters), problem=str(error)))
            continue
        try:
            rows.append(_measure(codec, tiles))
        except (TypeError, ValueError) as error:
            if codecs is not None or not isinstance(error, TypeError):
                rows.append(CodecResult(repr(codec), problem=str(error)))
    return CodecTable(rows, sum(tile.nbytes for tile in tiles))
