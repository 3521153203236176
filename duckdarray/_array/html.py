"""An array in a notebook: its sizes, a strip of its tiles, and its values.

Notebooks strip style sheets and scripts from saved output, so there are only inline styles. Text
takes the page's colour, which suits light and dark themes.
"""

import math
from collections import Counter
from html import escape
from typing import Any

from duckdarray._array.core import Core
from duckdarray._array.printing import array2string
from duckdarray._base import format_size
from duckdarray._storage import Tile, TileTable

#: With more tiles than this, each bar stands for several.
_BARS = 160
#: The ratio at which a bar reaches the top. Heights are logarithmic.
_TOP_RATIO = 128
#: Okabe and Ito's palette, which colour-blind readers can tell apart.
_COLOURS = {
    "constant": "#009e73",
    "bitpacked": "#f0e442",
    "steps": "#cc79a7",
    "narrow": "#56b4e9",
    "blosc2": "#0072b2",
    "padded": "#0072b2",
    "delta": "#cc79a7",
    "scaled": "#e69f00",
    "raw": "#d55e00",
}
_OTHER_COLOUR = "#999999"


def _ratio(nbytes: int, stored: int) -> str:
    ratio = nbytes / max(1, stored)
    return f"{ratio:,.{0 if ratio >= 100 else 1}f}\N{MULTIPLICATION SIGN}"


def _bar(tiles: list[Tile], first: int) -> str:
    nbytes = sum(tile.nbytes for tile in tiles)
    stored = sum(len(tile.payload) for tile in tiles)
    encodings = [name for name, _ in Counter(tile.encoding for tile in tiles).most_common()]
    which = (
        f"tiles {first:,} to {first + len(tiles) - 1:,}" if len(tiles) > 1 else f"tile {first:,}"
    )
    title = f"{which}: {_ratio(nbytes, stored)}, {format_size(stored)}, {', '.join(encodings)}"
    height = 6 + 94 * min(1, math.log(max(1, nbytes / max(1, stored)), _TOP_RATIO))
    colour = _COLOURS.get(encodings[0], _OTHER_COLOUR)
    return (
        f'<div title="{escape(title)}" style="flex:1;max-width:28px;height:{height:.0f}%;'
        f'background:{colour}"></div>'
    )


def _strip(tiles: list[Tile]) -> str:
    count = min(len(tiles), _BARS)
    edges = [len(tiles) * bar // count for bar in range(count + 1)]
    bars = "".join(_bar(tiles[edges[bar] : edges[bar + 1]], edges[bar]) for bar in range(count))
    legend = "".join(
        f' <span style="white-space:nowrap;margin-left:8px"><span style="color:'
        f'{_COLOURS.get(name, _OTHER_COLOUR)}">&#9632;</span> {escape(name)} {number:,}</span>'
        for name, number in Counter(tile.encoding for tile in tiles).most_common()
    )
    return (
        '<div role="img" aria-label="the compression ratio of each tile" style="display:flex;'
        f"align-items:flex-end;gap:{int(count <= _BARS // 2)}px;height:44px;margin-top:8px;"
        f'border-bottom:1px solid #888">{bars}</div>'
        f'<div style="font-size:85%;margin-top:2px">Each tile\'s ratio, from 1 to {_TOP_RATIO} or '
        f"more on a log scale{legend}</div>"
    )


def _storage(array: Core) -> tuple[dict[str, str], list[Tile]]:
    """Return facts about the storage, and its tiles. Deferred work stays deferred."""
    if array._shown() is not None:
        return {}, []
    view = array._view()
    buffer, table, facts = view.buffer, view.form(TileTable), {}
    if array._holder.is_deferred:
        facts["Stored"] = "nothing yet: computed as it is read"
    elif nbytes := buffer.facts.nbytes:
        stored = (table or buffer).stored_nbytes()
        facts["Stored"] = f"{format_size(stored)} (ratio {_ratio(nbytes, stored)})"
        if nbytes != array.nbytes:
            facts["Stored"] += f", for the {format_size(nbytes)} that this is a view of"
    if (codec := buffer.facts.codec) is not None:
        loss = (
            f"lossy, error \N{LESS-THAN OR EQUAL TO} {codec.bound}" if codec.lossy else "lossless"
        )
        facts["Codec"] = f"{codec!r}, {loss}"
    tiles = table.tiles() if table else []
    if tiles:
        facts["Tiles"] = f"{len(tiles):,} of up to {format_size(max(t.nbytes for t in tiles))}"
    return facts, tiles


def render_html(array: Any) -> str:
    """Return the HTML that notebooks show. It decodes only the values that it prints."""
    more, tiles = _storage(array)
    facts = {
        "Shape": str(array.shape),
        "Type": str(array.dtype),
        "Size": format_size(array.nbytes),
        **more,
    }
    rows = "".join(
        f'<span style="opacity:0.7">{name}</span><span style="overflow-wrap:anywhere">'
        f"{escape(text)}</span>"
        for name, text in facts.items()
    )
    return (
        '<div class="duckdarray" style="max-width:720px;font-family:sans-serif;font-size:13px">'
        f"<div><b>DuckArray</b>, {escape(array.storage)}</div>"
        '<div style="display:grid;grid-template-columns:max-content 1fr;gap:2px 12px;'
        f'margin-top:4px">{rows}</div>{_strip(tiles) if tiles else ""}'
        '<pre style="margin:8px 0 0;max-height:20em;overflow:auto">'
        f"{escape(array2string(array, separator=', '))}</pre></div>"
    )
