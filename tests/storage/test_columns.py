"""A loop over long columns reads panels of them, and no value depends on that."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._storage import TileTable, columns
from tests.helpers import KERNELS, assert_eq, kernels, sample, tiny

ROWS = columns.LONG + 5


@pytest.fixture
def panels(monkeypatch):
    """The shapes of the panels that are read, with too little room for the array to get hot."""
    seen, original = [], TileTable._read_into

    def recording(self, layout, out):
        if len(layout.shape) == 2 and layout.shape[0] == ROWS:
            seen.append(layout.shape)
        return original(self, layout, out)

    monkeypatch.setattr(TileTable, "_read_into", recording)
    with dk.options(tile_bytes="128KiB", work_bytes="5MiB"):
        yield seen


@pytest.mark.parametrize("codec", ["fast", "lz4"])
@pytest.mark.parametrize("order", [range(70), range(69, -1, -1)])
def test_a_loop_decodes_each_panel_once(panels, codec, order):
    x = np.random.default_rng(0).integers(99, size=(ROWS, 70)).astype("f4")
    a = dk.compressed(x, codec)
    for j in order:
        assert a[:, j].max() == x[:, j].max()
        assert np.array_equal(np.asarray(a[:, j]), x[:, j])
    assert sum(width for _, width in panels) in range(63, 71)


def test_scattered_columns_and_those_that_are_written_decode_no_panel(panels):
    a = dk.compressed(np.random.default_rng(0).random((ROWS, 70), "f4"))
    for j in range(0, 70, 9):
        a[:, j].max()
    for j in range(9):
        a[:, j] -= a[:, j].max()
    assert not panels


@given(st.data(), st.sampled_from(["u1", ">i2", "f4", "c16", "S3"]), st.sampled_from(KERNELS))
def test_no_write_and_no_view_gets_a_stale_or_a_wrong_column(data, dtype, name):
    x = sample((9, 67), dtype, 1)
    views = [np.s_[:], np.s_[2:6], np.s_[::2, 3:], np.s_[::-1], np.s_[5:, 40:]]
    with pytest.MonkeyPatch.context() as patch, tiny(200, work_bytes="1MiB"), kernels(name):
        patch.setattr(columns, "LONG", 2)
        a = dk.compressed(x)
        for key in data.draw(st.lists(st.sampled_from(views), min_size=1, max_size=3)):
            written = data.draw(st.sets(st.integers(0, 66)))
            for j in range(x[key].shape[1]):
                assert_eq(dk.asarray(a[key][:, j]._view().read()), x[key][:, j])
                if j in written:
                    a[5, j:] = x[5, j:] = x[1, j]


def test_a_snapshot_of_some_rows_needs_no_others(monkeypatch):
    monkeypatch.setattr(columns, "LONG", 2)
    x = sample((20, 67), "f4", 1)
    with tiny(67 * 4, work_bytes="1MiB"):
        view = dk.compressed(x)[3:7]._view()
        frozen = view.buffer.snapshot(view.layout)
        for j in range(67):
            assert np.array_equal(frozen.read(view[:, j].layout), x[3:7, j])
