"""Routes on which memory or reads could follow something other than the budget."""

import operator

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._base import system
from duckdarray._layout import Blocks
from duckdarray._storage import pieces
from duckdarray._storage.expression import Expression
from tests.helpers import assert_eq, compiled, peak_bytes

each = pytest.mark.parametrize
KIB, MIB = 1 << 10, 1 << 20


@pytest.fixture(autouse=True)
def small_budget():
    with dk.options(tile_bytes=32 * KIB, work_bytes=2 * MIB, memory_bytes=2 * MIB, threads=2):
        yield


def test_deferred_results_keep_few_dense_copies():
    a, mask, kept = dk.ones((64, 4096), storage="compressed"), np.zeros((64, 4096), bool), []

    def work():
        for row in range(64):
            mask[:] = np.arange(64)[:, None] == row
            kept.append(a * mask)

    assert peak_bytes(work) < 16 * mask.nbytes
    assert [int(x.sum(axis=1).argmax()) for x in kept] == list(range(64))


def test_those_copies_are_not_a_workspaces_to_hold():
    row = np.random.default_rng(0).random(4096)
    a = dk.ones((64, 4096), storage="compressed")
    with dk.workspace(limit=256 * KIB, spill="fail"):
        kept = [a - row for _ in range(64)]
        assert_eq(kept[-1][5], 1 - row)


def test_a_shared_operand_is_looked_at_once(monkeypatch):
    a = z = dk.ones(1 << 16, storage="compressed")
    for _ in range(12):
        z = z * z
    calls, views = [], Expression.views
    monkeypatch.setattr(Expression, "views", lambda self: calls.append(self) or views(self))
    a[...] = z
    assert 12 <= len(calls) < 200 and a.all()


@each("wrap", [np.asarray, dk.asarray])
def test_a_dense_part_of_a_list_is_not_cast_whole(wrap):
    x, results = np.ones((2000, 1000), "f4"), []
    parts = [dk.compressed(x), wrap(x)]
    assert peak_bytes(lambda: results.append(dk.array(parts, "f8"))) < x.nbytes / 2
    assert_eq(results[0], np.ones((2, *x.shape)))


def test_a_vast_sparse_array_takes_a_compressed_index_under_any_ceiling():
    s, index = dk.zeros((500_000, 500_000), storage="sparse"), dk.compressed(np.arange(500_000))
    s[5, 7] = 2
    assert s[index[::-1]][-6, 7] == s[:, index][5, 7] == 2


def test_the_heap_is_not_trimmed_for_what_cannot_leave(monkeypatch):
    entries, trims = dk.sparse(np.arange(1.0, 800_000)), []
    monkeypatch.setattr(system, "trim_heap", lambda: trims.append(1))
    dk.compressed(np.arange(1 << 19) % 251)
    assert entries.stored_nbytes > 9e6 and len(trims) <= 1


def test_a_little_noise_leaves_the_other_pieces_compressed():
    x = np.zeros((1024, 4096))
    x[:, :64] = np.random.default_rng(0).integers(1 << 62, size=(1024, 64)).view(float)
    kept = pieces.Pieces(blocks := Blocks(x.shape, (1024, 64)), x.dtype, (0, 1))
    with dk.profile() as profile:
        kept.put((slice(0, 1024), slice(0, 4096)), x)
    assert profile.to_dict()["spill"]["nbytes"] < x.nbytes / 16
    assert all(np.array_equal(kept.take(box), x[box]) for box in blocks)


@each(
    "work",
    [
        lambda s, a, index: s.reshape(-1)[index],
        lambda s, a, index: operator.setitem(s.reshape(-1), index, 2.0),
        lambda s, a, index: np.add.at(s.reshape(-1), index, 1.0),
        lambda s, a, index: np.concatenate([s, s, s, a]),
        lambda s, a, index: s.reshape(2, -1) * a.reshape(2, -1)[0],
        lambda s, a, index: s.T.flat[::12],
        lambda s, a, index: np.average(a.reshape(2, -1), 0, returned=True)[1],
        lambda s, a, index: np.quantile(a[:1000, :2], np.arange(1000) / 999, axis=1),
    ],
)
def test_a_large_result_or_operand_is_never_whole(work):
    x, places = np.zeros((2000, 1000)), np.arange(2_000_000) // 1000
    x[1, 3], x[7, 4], results = 1, 2, []
    operands = dk.sparse(x), dk.compressed(x + 1), dk.compressed(places)
    assert peak_bytes(lambda: results.append(work(*operands))) < x.nbytes / 3
    want = work(x, x + 1, places)
    assert_eq(*((operands[0], x) if want is None else (results[0], want)))


def test_a_pass_against_the_grain_takes_another_stage_and_not_tiny_pieces(monkeypatch):
    sizes, init = [], pieces.Piece.__init__

    def noting(piece, values, *rest):
        sizes.append(values.nbytes)
        init(piece, values, *rest)

    monkeypatch.setattr(pieces.Piece, "__init__", noting)
    x = np.arange(2_000_000.0).reshape(2000, 1000)
    assert_eq(dk.compressed(x).T.copy(), x.T)
    assert np.median(sizes) > 8 * KIB


@pytest.fixture
def fetched(monkeypatch):
    sizes, read_at = [], system.read_at
    monkeypatch.setattr(system, "read_at", lambda *x: sizes.append(x[1]) or read_at(*x))
    return sizes


@compiled
def test_batches_of_rows_fetch_only_parts_of_tiles(fetched):
    rng = np.random.default_rng(0)
    with dk.options(tile_bytes=MIB):
        a = dk.compressed(x := rng.random((4096, 512)))
        for rows in rng.integers(len(x), size=(80, 12)):
            assert_eq(a[rows], x[rows])
    assert sum(fetched) < 80 * 12 * MIB / 6


def test_a_loop_over_columns_on_disk_reads_several_at_once(fetched):
    with dk.options(tile_bytes=128 * KIB, work_bytes=4 * MIB, memory_bytes=1):
        a = dk.compressed(x := np.random.default_rng(0).random((8192, 64)))
        for column in range(32):
            assert np.array_equal(a[:, column].to_numpy(), x[:, column])
    assert x.nbytes < sum(fetched) < 12 * x.nbytes


def test_a_loop_in_equal_steps_fetches_whole_tiles(fetched):
    with dk.options(tile_bytes=MIB):
        a = dk.compressed(x := np.random.default_rng(0).random((1024, 2048)))
        assert [a[row, 5] for row in range(len(x))] == x[:, 5].tolist()
    assert len(fetched) < 8 * x.nbytes / MIB
