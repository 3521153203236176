"""Text is NumPy's, and costs only what it shows."""

import gzip
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import EVERY_KIND, check, pairs, peak_bytes, sample, tile_sizes, tiny


@given(st.data())
def test_text_is_numpys(data):
    with tiny(data.draw(tile_sizes)):
        a = data.draw(pairs(dtype=EVERY_KIND, special=True, writeable=False))
        limits = {
            "threshold": data.draw(st.integers(0, 40)),
            "edgeitems": data.draw(st.integers(1, 3)),
        }
        check(lambda a: np.array2string(a, 40, 2, separator=";", **limits), a)
        with np.printoptions(**limits):
            check(lambda a: [str(a), f"{a}", np.array_str(a, precision=1)], a)
            duck, array = a
            shown = np.array2string(array, 999, 1, separator=", ", prefix="DuckArray(")
            assert np.array_repr(duck, 999, 1).startswith(f"DuckArray({shown},")
            assert np.array_repr(duck) == repr(duck)


def test_an_infinite_threshold_prints_everything():
    values = np.arange(1200)
    check(lambda a: np.array2string(a, threshold=np.inf), (dk.compressed(values), values))
    with np.printoptions(threshold=np.inf):
        assert "..." not in repr(dk.compressed(values))


def test_repr():
    assert (
        repr(dk.compressed([1.5, 2]))
        == "DuckArray([1.5, 2. ], dtype=float64, storage='compressed')"
    )
    assert repr(dk.arange(2000, dtype="i2", storage="dense")) == (
        "DuckArray([   0,    1,    2, ..., 1997, 1998, 1999],\n"
        "          shape=(2000,), dtype=int16, storage='dense')"
    )


def test_a_vast_array_prints_from_its_corners():
    a = dk.zeros((100_000, 100_000), storage="compressed")
    a[-1, -1] = 7
    assert peak_bytes(lambda: repr(a.T)) < 16 << 20
    assert str(a + 1).endswith("1. 1. 8.]]")


@pytest.mark.parametrize(
    "shape, dtype", [((9, 7), "f8"), ((20,), "c16"), ((0, 2), "i4"), ((), "f4")]
)
def test_savetxt(shape, dtype, tmp_path):
    def text(a):
        file = io.StringIO()
        np.savetxt(file, a.T, "%.3f", ",", header="one\ntwo", footer="end")
        np.savetxt(tmp_path / "a.txt.gz", a, header="é", encoding="utf-16")
        return file.getvalue(), gzip.decompress((tmp_path / "a.txt.gz").read_bytes())

    with tiny(fallback="raise" if 0 not in shape else "allow"):
        values = sample(shape, dtype)
        check(text, (dk.compressed(values), values))
