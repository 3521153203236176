"""What gathers and scatters decode, and how much memory they hold."""

import operator
from types import SimpleNamespace

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._memory import events, ledger
from tests.helpers import assert_eq, check, compiled, kernels, peak_bytes, stored, tiny

KIB = 1024
RNG = np.random.default_rng(0)


def counted(work):
    """Return the bytes that `work` decodes, encodes and spills, with its result stored."""
    seen = []

    def ignore(*_):
        pass

    listener = SimpleNamespace(
        counted=lambda kind, nbytes, _: seen.append((kind, nbytes)),
        **dict.fromkeys(["created", "held", "fell_back"], ignore),
    )
    events.listeners.append(listener)
    try:
        work().evaluate().stored_nbytes  # noqa: B018
    finally:
        events.listeners.remove(listener)
    kinds = "decode", "encode", "spill"
    return SimpleNamespace(**{x: sum(n for kind, n in seen if kind == x) for x in kinds})


def assigned(a, index, value):
    a[index] = value
    return a


@pytest.fixture
def matrix():
    """128 tiles of 8 rows, and a budget of half of them."""
    with tiny(4 * KIB, work_bytes=256 * KIB):
        yield dk.compressed(RNG.random((1024, 64)))


@kernels("python")
@pytest.mark.parametrize("starts", [[5], [5, 4100], [5, 4100, 8200]])
def test_a_tile_that_its_edits_hide_is_not_decoded_to_merge_them(starts, monkeypatch):
    x = np.arange(9000).astype("u1")
    a = dk.compressed(x)
    for start in starts:
        a[start] = x[start] = 77
    monkeypatch.setattr(ledger.decoded, "get", lambda key: None)  # as if it had been dropped
    cost = counted(lambda: (a._view().buffer.settle(), a)[1])
    assert cost.decode == (0 if len(starts) == 3 else x.nbytes)
    assert_eq(a, x)


@kernels("python")  # whose tiles are blosc2's, of one block each
def test_a_batch_decodes_the_tiles_that_it_touches_once(matrix):
    rows = RNG.integers(0, 400, 30)
    matrix = dk.compressed(np.asarray(matrix))
    touched = len(set(rows // 8)) * 4 * KIB
    assert counted(lambda: matrix[rows]).decode == touched
    cost = counted(lambda: assigned(matrix, rows + 600, 1.5))
    assert (cost.decode, cost.encode) == (touched, touched)


@compiled
def test_a_batch_of_bit_packed_rows_decodes_only_those(matrix):
    rows = RNG.integers(0, 400, 30)
    assert counted(lambda: matrix[rows]).decode == rows.size * matrix[0].nbytes


def test_columns_and_masks_take_one_pass(matrix):
    mask, columns = RNG.random(matrix.shape) < 0.3, RNG.permutation(64)[:40]
    values = RNG.random(mask.sum())
    for work in (
        lambda: matrix[:, columns],
        lambda: matrix[:, columns[:2]],
        lambda: matrix.T[columns[:2]].T,
        lambda: matrix[mask],
        lambda: matrix[mask[:, 0]],
        lambda: assigned(matrix, mask, 0.5),
        lambda: assigned(matrix, mask, values),
        lambda: assigned(matrix, (slice(None), columns), 0.25),
    ):
        cost = counted(work)
        assert cost.decode <= 1.3 * matrix.nbytes
        assert cost.encode <= 1.1 * matrix.nbytes


def test_a_mask_skips_the_tiles_where_it_is_false(matrix):
    mask = np.zeros(matrix.shape, bool)
    mask[[3, 900], 5] = True
    assert counted(lambda: matrix[mask]).decode == 8 * KIB
    assert counted(lambda: assigned(matrix, mask, [1, 2])).encode == 8 * KIB


@pytest.mark.parametrize("shape", [(1024, 64), (2, -1)])
def test_a_permutation_is_linear_and_spills(matrix, shape):
    a = matrix.reshape(shape)
    axis = int(np.argmax(a.shape))
    index = (*[slice(None)] * axis, RNG.permutation(a.shape[axis]))
    values = np.asarray(a)
    for work in (lambda: a[index]), (lambda: assigned(a.copy(), index, values)):
        cost = counted(work)
        assert cost.decode < 16 * a.nbytes, "a quadratic method would decode it 60 times"
        assert cost.spill > 0
    check(lambda x: x[index], (a, np.asarray(a)))


@compiled
@pytest.mark.parametrize("source", [np.s_[...], np.s_[::-1, ::-1], np.s_[:, :1], np.s_[5]])
def test_rows_that_are_cheap_to_find_stay_where_they_are(matrix, source):
    rows, values = RNG.integers(-1024, 1024, 1024), np.asarray(matrix)
    cost = counted(lambda: assigned(matrix.copy(), rows, matrix[source]))
    assert cost.encode < 1.2 * matrix.nbytes, "a shuffle of the rows would encode them too"
    for index in rows, rows.reshape(32, 32):
        for change in operator.setitem, np.subtract.at:

            def work(a, index=index, change=change):
                change(a, index, np.broadcast_to(a[source], a.shape).reshape(*index.shape, 64))

            check(work, (matrix.copy(), values.copy()))


def test_an_open_mesh_moves_whole_rows(matrix):
    mesh = np.ix_(RNG.permutation(1024), RNG.permutation(64))
    assert counted(lambda: matrix[mesh]).encode <= counted(lambda: matrix[mesh[0]]).encode * 2


def test_a_shuffle_in_several_stages_keeps_the_last_write():
    values, index = np.arange(600.0), RNG.integers(-600, 600, 900)
    index[300:500] = 7
    with tiny(64, work_bytes=4096):
        pair = stored(values, "compressed"), values
        check(lambda a: a[index], pair)
        check(lambda a: operator.setitem(a, index, np.arange(900)), pair)
        check(lambda a: np.subtract.at(a, index, np.linspace(0, 1, 900)), pair)


def test_a_few_indices_into_a_vast_array():
    a = dk.zeros((10**6, 10**6), storage="sparse")
    rows, columns = RNG.integers(0, 10**6, (2, 40))
    a[rows, columns] = np.arange(40)
    np.add.at(a, (rows, columns), 1)
    np.put(a, [5], 9)
    assert_eq(a[rows, columns], np.arange(40.0) + 1)
    assert_eq(np.take(a, [5, -1]), np.array([9.0, 0]))
    assert np.array_equal(a, a.copy())
    assert not np.allclose(a, 0)


def test_a_dense_table_under_a_compressed_index_gives_a_compressed_result():
    with tiny():
        labels, table = RNG.integers(0, 5, (20, 9)), np.arange(10.0).reshape(5, 2)
        result = dk.asarray(table)[dk.compressed(labels)]
        assert result.storage == "compressed"
        assert_eq(result, table[labels])


BOUNDED = {
    "rows": lambda a, p: a[p[: len(a)] % len(a)],
    "elements": lambda a, p: a.ravel()[p[: p.size // 4]],
    "transposed": lambda a, p: a.T[np.arange(128) ^ 5],
    "mask": lambda a, p: a[a > 0],
    "set_elements": lambda a, p: operator.setitem(a.ravel(), p[: p.size // 4], a.ravel()[::4]),
    "set_mask": lambda a, p: operator.setitem(a, a > 0, a[a > 0] + 1),
    "at": lambda a, p: np.add.at(np.zeros(9), a.astype(int), a),
    "along": lambda a, p: np.take_along_axis(a, a.astype(int), 1),
    "nonzero": lambda a, p: np.argwhere(a),
    "place": lambda a, p: np.place(a, a > 0, [1, 2, 3]),
    "copyto": lambda a, p: np.copyto(a, a[::-1], where=a > 0),
    "choose": lambda a, p: np.choose(a > 0, [a, -a]),
    "equal": lambda a, p: np.array_equal(a, a + 0) and np.allclose(a, a + 0),
}


@pytest.fixture(scope="module")
def operands():
    with dk.options(tile_bytes=128 * KIB):
        values = RNG.integers(0, 3, (2048, 512)).astype(float)
        return dk.compressed(values), dk.compressed(RNG.permutation(values.size))


@pytest.mark.parametrize("name", BOUNDED)
def test_memory_is_bounded(operands, name):
    """Each operand is 8 MiB dense, and a result needs up to 1 MiB compressed."""
    a, order = operands[0].copy(), operands[1]
    with tiny(128 * KIB, work_bytes=2048 * KIB, threads=2):
        assert peak_bytes(lambda: BOUNDED[name](a, order)) < a.nbytes * 0.75


@pytest.mark.parametrize(
    ("shape", "work", "tiles"),
    [
        ((1024, 1024), lambda a: a[np.arange(1024)[:, None], np.arange(256)], 8),
        ((8,) * 6, np.argwhere, 24),
        ((8,) * 6, np.nonzero, 24),
    ],
)
def test_the_positions_of_narrow_elements_are_made_a_few_at_a_time(shape, work, tiles):
    x = RNG.integers(1, 4, shape, "u1")
    with tiny(64 * KIB, work_bytes=1024 * KIB, threads=1):
        a = dk.compressed(x)
        assert_eq(work(a), work(x))
        assert peak_bytes(lambda: work(a)) < tiles * 64 * KIB
