"""What shapes and scans cost: tiles shared, passes counted and memory bounded."""

import os

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import assert_eq, peak_bytes, tiny

TILE = 1 << 16


def traffic(work):
    """Return the result, and the bytes decoded and encoded for it."""
    with dk.profile() as profile:
        result = work().evaluate()
    figures = profile.to_dict()
    return result, figures["decode"]["nbytes"], figures["encode"]["nbytes"]


def noise(*shape):
    return np.random.default_rng(0).random(shape)


#: Each with the number of partial tiles that it may touch.
SHARING = {
    "concatenate": (lambda a: np.concatenate([a, a, a]), 0),
    "stack": (lambda a: np.stack([a, a]), 0),
    "columns of a Fortran array": (lambda a: np.hstack([a.T, a.T]), 0),
    "tile": (lambda a: np.tile(a, (3, 1)), 0),
    "block": (lambda a: np.block([[a], [a]]), 0),
    "slices": (lambda a: np.vstack([a[5:300], a[100:]]), 3),
    "append": (lambda a: np.append(a, np.ones((2, 64)), 0), 1),
    "insert": (lambda a: np.insert(a, 700, 1, 0), 3),
    "delete": (lambda a: np.delete(a, [3, 4, 700], 0), 4),
    "roll": (lambda a: np.roll(a, 77), 2),
    "roll rows": (lambda a: np.roll(a, 77, 0), 2),
    "pad rows": (lambda a: np.pad(a, ((2, 3), (0, 0)), "edge"), 2),
    "resize": (lambda a: np.resize(a, (3000, 64)), 1),
}


@pytest.mark.parametrize("name", SHARING)
def test_tiles_that_line_up_are_shared(name):
    function, partial = SHARING[name]
    values = noise(2048, 64)
    with tiny(TILE):
        a = dk.compressed(values)
        result, decoded, encoded = traffic(lambda: function(a))
        assert max(decoded, encoded) <= partial * TILE
        assert_eq(result, function(values))
        result[...] = 0
        assert_eq(a, values)


@pytest.mark.parametrize("function", [np.roll, np.repeat, np.delete])
def test_a_result_keeps_no_temporary_tiles(function):
    with tiny(TILE):
        result = function(dk.compressed(noise(512, 64)).T, 1)
        assert all(type(tile.payload) is bytes for tile in result._holder.buffer.tiles())


def test_resizing_in_place_shares_tiles():
    with tiny(TILE):
        a = dk.compressed(noise(2048, 64))
        _, decoded, encoded = traffic(lambda: a.resize(5000, 64) or a)
        assert max(decoded, encoded) <= TILE


@pytest.mark.parametrize("axis", [0, 1])
def test_thousands_of_small_pieces_make_few_tiles_in_few_passes(axis):
    values = noise(2000, 64)
    with tiny(TILE):
        pieces = [dk.compressed(row) if i % 2 else row for i, row in enumerate(values)]
        result, decoded, encoded = traffic(lambda: np.stack(pieces, axis))
        assert max(decoded, encoded) <= (1 + 3 * axis) * values.nbytes
        assert len(result._holder.buffer.tiles()) <= 2 * values.nbytes // TILE
        assert_eq(result, np.stack(values, axis))


def test_more_long_columns_than_the_cache_holds_take_few_passes():
    values = noise(64, 1024)
    with tiny(2048):
        columns = [dk.compressed(row) for row in values]
        result, decoded, _ = traffic(lambda: np.column_stack(columns))
        assert decoded <= 6 * values.nbytes
        assert_eq(result, values.T)


def test_the_columns_of_one_matrix_are_stacked_in_few_passes():
    values = noise(1024, 256)
    with tiny(8192):
        a = dk.compressed(values)
        result, decoded, _ = traffic(lambda: np.stack(list(a.T)))
        assert decoded <= 4 * values.nbytes
        assert_eq(result, values.T)


def to_nowhere(a):
    a.tofile(os.devnull)


BOUNDED = {
    "concatenate": lambda a: np.concatenate([a, a.T], 1),
    "stack": lambda a: np.stack([a, a[::-1]], -1),
    "block": lambda a: np.block([[a, a[:, :3]], [a[:2], np.ones((2, 3))]]),
    "pad": lambda a: np.pad(a.T, 5, "reflect"),
    "pad, mean": lambda a: np.pad(a, 5, "mean"),
    "roll": lambda a: np.roll(a, (7, 500), (0, 1)),
    "tile": lambda a: np.tile(a.T, (1, 2)),
    "repeat": lambda a: np.repeat(a, np.arange(len(a)) % 3, 1),
    "delete": lambda a: np.delete(a, np.s_[::3]),
    "delete nearly all": lambda a: np.delete(a, np.arange(len(a)) % 500 > 0, 1),
    "insert": lambda a: np.insert(a, np.s_[::9], 1, 1),
    "tril": lambda a: np.tril(a.T),
    "diag": lambda a: np.diag(a[0]),
    "meshgrid": lambda a: np.meshgrid(a[0], np.arange(len(a)))[1],
    "kron": lambda a: np.kron(a[:32, :32], a[:32, :32]),
    "apply_along_axis": lambda a: np.apply_along_axis(np.negative, 0, a),
    "cumsum down": lambda a: np.cumsum(a, 0),
    "cumsum across": lambda a: np.nancumsum(a, 1),
    "cumsum, transposed and flat": lambda a: np.cumsum(a.T),
    "cumsum, few long rows": lambda a: np.cumsum(a.reshape(2, -1), 0),
    "reduceat": lambda a: np.add.reduceat(a.ravel(), [0, 5, 9, 500_000]),
    "outer": lambda a: np.add.outer(a[0], a[1]),
    "diff": lambda a: np.diff(a, 2, 0, prepend=0),
    "gradient": lambda a: np.gradient(a, axis=0),
    "trapezoid": lambda a: np.trapezoid(a, axis=0),
    "unwrap": lambda a: np.unwrap(a.ravel()),
    "convolve": lambda a: np.convolve(a.ravel(), [1, 2, 1]),
    "tofile": lambda a: to_nowhere(a.T),
    "fill": lambda a: a.copy()[:, 1:].fill(3),
    "flat": lambda a: setattr(a.copy().T, "flat", a[0]),
}


@pytest.fixture(scope="module")
def matrix():
    """Eight MiB that compress so well that a result weighs little."""
    with tiny(TILE):
        return dk.compressed(np.add.outer(np.arange(1024) // 256, np.arange(1024) // 512) * 1.0)


@pytest.mark.parametrize("name", BOUNDED)
def test_memory_is_bounded(name, matrix):
    stored = []

    def work():
        result = BOUNDED[name](matrix)
        stored.append(0 if result is None else result.stored_nbytes)

    with tiny(TILE, work_bytes=64 * TILE, threads=2):
        assert peak_bytes(work) - stored[0] < matrix.nbytes // 2
