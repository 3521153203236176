"""A small result of a stored array is dense, but many of them do not add up to a large one."""

import copy
import gc
import pickle
import warnings

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import assert_eq, peak_bytes, stored

KIB = 1 << 10
FRAMES = np.zeros((96, 64, 128))  # each is 64 KiB
EYE = np.eye(128)
FRAMES[:, 5, :9] = np.random.default_rng(0).random((96, 9))


@pytest.fixture(autouse=True)
def small_options():
    gc.collect()
    with dk.options(tile_bytes=128 * KIB, work_bytes=1024 * KIB, threads=2, fallback="raise"):
        yield


def appended(pieces):
    result = pieces[0]
    for piece in pieces[1:24]:
        result = np.append(result, piece, axis=0)
    return result


JOINS = {f.__name__: f for f in (np.stack, np.concatenate, np.hstack, np.dstack, np.block)}
JOINS["append"] = appended
JOINS["array"] = lambda pieces: (np if type(pieces[0]) is np.ndarray else dk).array(pieces)
STEPS = {
    "operators": lambda frame: frame * 2 + 1,
    "ufuncs": lambda frame: np.add(FRAMES[0], np.sqrt(frame)),
    "functions": lambda frame: np.cumsum(np.roll(frame, 1), axis=0),
    "methods": lambda frame: frame.copy().T.astype("f4").clip(0, 0.5),
    "indices": lambda frame: frame[np.arange(64) ^ 1][1:],
    "products": lambda frame: frame @ EYE,
}


@pytest.mark.parametrize(
    ("join", "step"), [*[(x, "operators") for x in JOINS], *[("stack", x) for x in [*STEPS][1:]]]
)
def test_many_pieces_join_into_a_compressed_array(join, step):
    def work(frames):
        return JOINS[join]([STEPS[step](frame) for frame in frames])

    frames, results = dk.compressed(FRAMES), []
    # One run may also pay for imports, or for the growth of a table that the process shares.
    peak = min(peak_bytes(lambda: results.append(work(frames))) for _ in range(2))
    assert peak < FRAMES.nbytes / 2
    assert results[0].stored_nbytes < results[0].nbytes / 4
    assert_eq(results[0], work(FRAMES))


def test_a_few_pieces_or_dense_ones_join_into_a_dense_array():
    assert np.stack([frame[5] * 2 for frame in dk.compressed(FRAMES)]).storage == "dense"
    assert np.stack([frame * 2 for frame in dk.asarray(FRAMES)]).storage == "dense"


@pytest.fixture
def crowded():
    """Enough small results that the next one is folded."""
    source = dk.compressed(np.random.default_rng(0).random(FRAMES.shape, "f4"))
    with dk.options(tile_bytes=32 * KIB, large_tile_bytes=128 * KIB):
        kept = [frame * 2 for frame in source[:40]]
        assert not kept[0]._holder.folded
        yield source


def test_a_folded_result_passes_for_dense(crowded):
    a, want = crowded[:3] * 2, np.asarray(crowded[:3]) * 2
    assert a._holder.folded
    assert (a.storage, a.descriptor.storage, a.stored_nbytes) == ("dense", "dense", want.nbytes)
    for function in (
        np.sum,
        np.std,
        np.sort,
        lambda x: x.mean(axis=(0, 1)),
        lambda x: x @ x[0].T.copy(),
    ):
        assert_eq(function(a), function(want))
    assert_eq(np.polyder(a[0, 0]), np.polyder(want[0, 0]))  # no fallback is reported
    for twin in copy.copy(a), pickle.loads(pickle.dumps(a)):
        assert twin.storage == "dense"
        assert_eq(twin, want)
    assert dk.compressed(a).storage == "compressed"
    a.store_as("compressed")
    assert a.storage == a.copy().storage == "compressed"


@pytest.mark.parametrize(
    "grow",
    [
        lambda x: np.outer(x, x[0, :9]),
        lambda x: x[:, None] * x[:9],
        lambda x: np.tile(x, 9),
        lambda x: np.repeat(x, 9),
        lambda x: np.pad(x, 8),
        lambda x: x[np.arange(900) % 64],
        lambda x: x.astype("c16"),
        lambda x: x.T @ np.eye(64, 900),
        lambda x: np.where(np.ones((9, 1, 1), bool), x, 0),
    ],
)
def test_a_larger_result_of_a_folded_one_is_dense(grow, crowded):
    a = crowded[0] * 2
    assert a._holder.folded
    result = grow(a)
    assert result.storage == "dense" and np.asarray(result).flags.writeable
    assert_eq(result, grow(np.asarray(crowded[0]) * 2))


@pytest.mark.parametrize(
    "export",
    [np.asarray, np.from_dlpack, lambda a: a.data, lambda a: np.asarray(a, copy=False)],
    ids=["asarray", "dlpack", "data", "no copy"],
)
def test_a_folded_result_shares_its_memory_when_asked(export, crowded):
    a = crowded[0] * 2
    view = a[1]
    view[0] = 5
    assert a._holder.folded
    memory = export(view)
    memory[1], a[1, 2] = 6, 7
    assert list(memory[:3]) == list(a[1, :3]) == [5, 6, 7]


def test_room_comes_back_when_small_results_die():
    frames = dk.compressed(FRAMES)
    assert [frame * 2 for frame in frames][-1]._holder.folded
    assert not (frames[0] * 2)._holder.folded


def test_short_rows_count_too():
    table, rows = dk.compressed(FRAMES.reshape(-1, 1024)), []
    assert peak_bytes(lambda: rows.extend(row * 2 for row in table)) < FRAMES.nbytes * 0.8
    assert rows[-1]._holder.folded
    assert_eq(np.stack(rows), FRAMES.reshape(-1, 1024) * 2)


CONVERSIONS = [np.asarray, np.array, np.ascontiguousarray, np.asanyarray, np.require]


@pytest.mark.parametrize("storage", ["compressed", "sparse", "file"])
@pytest.mark.parametrize("convert", CONVERSIONS)
def test_a_large_decode_warns_and_never_raises(convert, storage, monkeypatch):
    monkeypatch.setattr("duckdarray._array.conversion.WARN_BYTES", FRAMES[0].nbytes)
    a = stored(FRAMES[:3], storage)
    with pytest.warns(dk.DensifyWarning, match=f"{storage} array.*to_numpy") as caught:
        assert np.array_equal(convert(a), FRAMES[:3])
    assert [warning.filename for warning in caught] == [__file__] or convert is np.require
    with warnings.catch_warnings(action="error"):
        for quiet in a[0], dk.dense(a):
            convert(quiet)
        a.to_numpy()
        with dk.options(fallback="allow"):
            convert(a)


def test_the_warning_starts_past_64_mib():
    a = dk.zeros((64 << 20) + 1, "u1", storage="compressed")
    with warnings.catch_warnings(action="error"):
        np.asarray(a[1:])
        with pytest.raises(dk.DensifyWarning):
            np.asarray(a)


def test_only_a_record_of_a_folded_result_needs_it_dense(crowded):
    a = dk.zeros(1 << 16, "i4,f8", storage="compressed")[np.arange(2700)]
    assert a["f0"].sum() == 0 and a[5:].size == 2695 and a._holder.folded
    a[7]["f0"] = 3
    assert a["f0"].sum() == 3
