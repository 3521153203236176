"""What users are shown: the table of codecs and the notebook repr."""

import re
from html.parser import HTMLParser

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES, kernels, peak_bytes

X = (100 * np.sin(np.arange(6000) / 50)).reshape(60, 100)


class Page(HTMLParser):
    def __init__(self, thing):
        super().__init__()
        self.tags, self.titles, self.heights, self.text = set(), [], [], ""
        self.feed(thing._repr_html_())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        if "title" in (attributes := dict(attributes)):
            self.titles.append(attributes["title"])
            self.heights.append(int(re.search(r"height:(\d+)%", attributes["style"])[1]))

    def handle_data(self, data):
        self.text += data


@pytest.mark.parametrize("storage", STORAGES)
def test_the_table_agrees_with_compressing(storage):
    table = dk.compare_codecs(dk.asarray(X, storage=storage).T)
    assert [row.codec for row in table] == [*dk.list_codecs(), "fast(keepbits=8)"]
    for name in "fast", "ZSTD", "int8":
        a = dk.compressed(X.T, name)
        assert table[name].ratio == a.compression_ratio
        assert table[name].max_error == abs(np.asarray(a) - X.T).max()
        assert table[name].encode_speed > 0 < table[name].decode_speed
    assert "cannot hold" in table["float8"].problem
    for text in str(table), Page(table).text:
        assert "largest error" in text and f"{table['int8'].ratio:.2f}" in text
        assert "float8: the codec" in text


def test_choosing_codecs():
    table = dk.compare_codecs([1.0, np.nan, 0.3], ["gzip", {"codec": "zstd", "abs_error": 0.25}])
    assert [(row.codec, round(row.max_error, 9)) for row in table] == [
        ("gzip", 0),
        ("zstd(abs_error=0.25)", 0.2),
    ]
    assert len(dk.compare_codecs(np.arange(9))) == 8
    assert "cannot serve" in dk.compare_codecs(np.arange(9), "float16")[0].problem
    for arguments, error in ([X, "snappy"], ValueError), ([[]], ValueError), ([[None]], TypeError):
        with pytest.raises(error):
            dk.compare_codecs(*arguments)


def test_the_sample_is_small_and_from_all_over():
    with dk.options(tile_bytes="64 KiB", fallback="raise"):
        a = dk.zeros((2048, 8192), storage="compressed")
        a[1024:] = np.random.default_rng(0).random(8192)[:1] + dk.arange(8192)
        table = dk.compare_codecs(a, ["fast"], sample="256 KiB")
        assert table.sample_nbytes == 256 << 10
        assert table[0].ratio == pytest.approx(a.compression_ratio, rel=0.1)
        assert peak_bytes(lambda: dk.compare_codecs(a, ["fast"], sample="256 KiB")) < 2 << 20


def test_the_strip_shows_each_tile():
    x = np.random.default_rng(0).integers(2**63, size=(3, 1000))
    x[0], x[1] = 0, x[1] % 256
    with dk.options(tile_bytes=8000):
        packed = Page(dk.compressed(x))
        with kernels("python"):
            page = Page(dk.compressed(x))
    assert packed.titles[1].endswith("bitpacked") == (dk.build_info()["kernels"] != "python")
    assert [title.rsplit(", ", 1)[1] for title in page.titles] == ["constant", "narrow", "raw"]
    assert page.titles[1].startswith("tile 1: 7.8")
    assert page.heights[0] == 100 > page.heights[1] > page.heights[2] > 0
    assert all(fact in page.text for fact in ("(3, 1000)", "int64", "23.4 KiB", "fast, lossless"))
    assert (
        "lossy, error \N{LESS-THAN OR EQUAL TO} 0.5" in Page(dk.compressed(X, abs_error=0.5)).text
    )


def test_a_huge_array_makes_a_small_page_and_deferred_work_waits():
    a = dk.zeros((20_000, 100_000), storage="compressed")
    assert len(a._repr_html_()) < 40_000
    assert Page(a).titles[-1].startswith("tiles 9,937 to 9,999")
    assert "a view of" in Page(a[:3]).text
    result = a + 1
    assert "nothing yet" in Page(result).text and "nothing yet" in Page(result).text


@pytest.mark.parametrize("storage", ["dense", "compressed"])
def test_names_and_values_are_escaped(storage):
    x = np.array([("<script>alert(1)</script>",)], [('<img src="x">&amp;', "U30")])
    for values in x, x[:0], x.reshape(()), *[np.array(["<script>"], object)] * (storage == "dense"):
        page = Page(dk.asarray(values, storage=storage))
        assert page.tags <= {"div", "span", "b", "pre"}
        assert str(values.dtype) in page.text and ("<script>" in page.text or not values.size)
