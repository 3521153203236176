"""Gradient messages: ND4J's layouts, nothing lost, and every storage."""

import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray.gradients import Accumulator, bitmap_encode, decode, threshold_encode
from tests.helpers import STORAGES, assert_eq, pairs, peak_bytes, tile_sizes, tiny

ONE = 0x3F800000  # the bits of float32 1.0


def sent(x, t, layout, cap=None):
    """What one message carries, worked out an element at a time."""
    flat = x.reshape(-1).tolist()
    hits = sorted((i for i, v in enumerate(flat) if abs(v) >= t), key=lambda i: -abs(flat[i]))
    amounts = [-t / 2 if layout == "bitmap" and -t < v <= -t / 2 else 0.0 for v in flat]
    for i in hits[:cap]:
        amounts[i] = t if flat[i] > 0 else -t
    return np.reshape(amounts, x.shape)


def test_the_threshold_layout():
    x = np.array([[0.5, -1, 3], [np.nan, -0.0, 1]])
    message = threshold_encode(x, 1)
    assert message.dtype == np.int32 and message.tolist() == [3, 6, ONE, 0, -2, 3, 6]
    assert_eq(dk.asarray(x), np.array([[0.5, 0, 2], [np.nan, -0.0, 0]]))
    assert threshold_encode(x, 1).tolist() == [1, 6, ONE, 0, 3]
    assert threshold_encode(np.zeros(2)).tolist() == [0, 2, np.float32(1e-3).view("i4"), 0]


def test_the_bitmap_layout():
    x = np.zeros(32, "f4")
    x[[0, 1, 2, 3, 4, 15, 17]] = 1, -1.5, -0.5, 0.9, -0.4, -1, 2
    message = bitmap_encode(x, 1)
    first = 0b1000_0000_0000_0110 << 16 | 0b1000_0000_0000_0011
    assert message.view("u4").tolist() == [32, 32, ONE, 1, first, 0b10, 0]
    assert x[[0, 1, 2, 3, 4, 15, 17]].tolist() == pytest.approx([0, -0.5, 0, 0.9, -0.4, 0, 1])
    assert decode(message)[[0, 1, 2, 3, 4, 15, 17]].tolist() == [1, -1, -0.5, 0, 0, -1, 1]


@given(st.data(), st.sampled_from([0.25, 1.0, 3.0]), st.sampled_from([None, None, 0, 1, 3, 20]))
def test_every_storage_and_view(data, t, cap):
    layout = "threshold" if cap is not None else data.draw(st.sampled_from(["threshold", "bitmap"]))
    with tiny(data.draw(tile_sizes)):
        sources = data.draw(pairs(dtype=("f2", "f4", "f8", ">f8"), special=True))
        targets = data.draw(pairs(sources[1].shape, ("f4", "f8")))
        amounts = sent(sources[1], t, layout, cap)
        residual = np.array(sources[1] - amounts, sources[1].dtype)
        total = np.array(targets[1] + amounts, targets[1].dtype)
        storages = sources[0].storage, targets[0].storage
        messages = []
        for source, target in zip(sources, targets, strict=True):
            if layout == "bitmap":
                messages.append(bitmap_encode(source, t))
            else:
                messages.append(threshold_encode(source, t, max_entries=cap))
            assert decode(messages[-1], target) is target
            np.testing.assert_array_equal(np.asarray(source), residual)
            np.testing.assert_array_equal(np.asarray(target), total)
        assert messages[0].tolist() == messages[1].tolist()
        assert storages == (sources[0].storage, targets[0].storage)


@given(
    st.integers(0, 999),
    st.sampled_from([None, *STORAGES]),
    st.sampled_from([(), (0,), (17,), (9, 11)]),
    st.sampled_from([None, 0.01, 0.3]),
    st.sampled_from([None, 2, 50]),
    st.sampled_from([1e-4, 1, 1e4]),
)
def test_messages_and_residual_add_up_to_the_gradients(seed, storage, shape, density, cap, scale):
    gradients = np.random.default_rng(seed).normal(0, scale, (6, *shape))
    received, total = np.zeros(shape), 0
    with tiny(200):
        worker = Accumulator(shape, 0.5, density=density, max_entries=cap, storage=storage)
        for gradient in gradients:
            message = worker.encode(dk.asarray(gradient, storage=storage) if storage else gradient)
            assert message.size <= 4 + min(cap or np.inf, received.size // 16 + 1)
            decode(message, received)
            total += message.nbytes
    np.testing.assert_allclose(
        received + np.asarray(worker.residual), gradients.sum(0), rtol=0, atol=1e-13 * max(1, scale)
    )
    assert (worker.bytes_sent, worker.bytes_saved) == (total, gradients.nbytes - total)
    assert getattr(worker.residual, "storage", None) == storage


def test_the_accumulator_switches_layouts_both_ways():
    worker, seen = Accumulator(160, 1, density=None), []
    for hits in 160, 10, 11, 0:
        message = worker.encode(1.0 * (np.arange(160) < hits))
        seen.append((worker.encoding, decode(message).sum()))
    assert seen == [("bitmap", 160), ("threshold", 10), ("bitmap", 11), ("threshold", 0)]
    assert worker.threshold == 1 and not worker.residual.any()


@pytest.mark.parametrize("start", [1e-4, 1e3])
def test_the_threshold_adapts(start):
    rng, worker = np.random.default_rng(0), Accumulator(2000, start, density=0.02)
    counts = [np.count_nonzero(decode(worker.encode(rng.normal(size=2000)))) for _ in range(150)]
    assert 30 < np.mean(counts[-40:]) < 50
    copy = pickle.loads(pickle.dumps(worker))
    assert copy.encode(np.ones(2000)).tolist() == worker.encode(np.ones(2000)).tolist()


def test_the_threshold_has_a_floor():
    worker = Accumulator(10, 1, min_threshold=0.5)
    for _ in range(9):
        worker.encode(np.zeros(10))
    assert worker.threshold == 0.5


def test_messages_as_they_arrive():
    words = np.array([2, 3, ONE, 0, -3, 1], "<i4")  # out of order, as ND4J's threads write them
    for message in (
        words,
        words.astype(">i4"),
        words.tolist(),
        words.tobytes(),
        dk.compressed(words),
    ):
        assert decode(message).tolist() == [1, 0, -1]
    assert words[4] == -3


@pytest.mark.parametrize(
    "message",
    [
        *([], [0, 3, ONE], b"12345", np.zeros((2, 4), "i4"), [0.0, 3.0, 1.0, 0.0]),
        *([0, 3, ONE, 2], [0, -3, ONE, 0], [0, 3, 0, 0], [0, 3, -ONE, 0], [0, 3, 0x7FC00000, 0]),
        *([2, 3, ONE, 0, 1], [1, 3, ONE, 0, 1, 2], [2, 3, ONE, 0, 1, 0], [2, 3, ONE, 0, 1, 4]),
        *([2, 3, ONE, 0, 1, -(2**31)], [2, 3, ONE, 0, 1, 2**32 + 2], [3, 3, ONE, 0, 1, 2, -1]),
        *([3, 3, ONE, 1], [3, 3, ONE, 1, 1, 0], [2, 3, ONE, 1, 1]),
        *([3, 3, ONE, 1, 1 | 1 << 3], [3, 3, ONE, 1, 1 | 1 << 19], [3, 3, ONE, 1, 1 - 2**31]),
    ],
    ids=str,
)
def test_a_malformed_message_never_touches_the_target(message):
    target = np.zeros(3)
    with pytest.raises(dk.CorruptDataError, match="malformed gradient message"):
        decode(message, target)
    assert not target.any()


@pytest.mark.parametrize(
    ("attempt", "error", "text"),
    [
        (lambda x: decode([1, 2, ONE, 0, 1], x), ValueError, "for 2 elements"),
        (lambda x: decode(None, x), TypeError, "int32 array or bytes"),
        (lambda x: decode([0, 3, ONE, 0], x.astype(int)), TypeError, "real floats"),
        (lambda x: threshold_encode(list(x)), TypeError, "in place"),
        (lambda x: threshold_encode(np.broadcast_to(x, 3)), ValueError, "read-only"),
        (lambda x: bitmap_encode(np.broadcast_to(dk.compressed(x), 3)), ValueError, "read-only"),
        (lambda x: bitmap_encode(x, 0), ValueError, "above 0"),
        (lambda x: threshold_encode(x, 1e-50), ValueError, "threshold must be from"),
        (lambda x: threshold_encode(x, max_entries=-1), ValueError, "max_entries"),
        (lambda x: bitmap_encode(dk.zeros(2**31, storage="compressed")), ValueError, "at most"),
        (lambda x: Accumulator(2**31), ValueError, "at most"),
        (lambda x: Accumulator(3, density=1), ValueError, "fraction"),
        (lambda x: Accumulator(3, min_threshold=1), ValueError, "above threshold"),
        (lambda x: Accumulator(3, density=None, min_threshold=1e-9), ValueError, "no use"),
        (lambda x: Accumulator(3, dtype=int), TypeError, "float"),
    ],
)
def test_bad_arguments(attempt, error, text):
    x = np.ones(3)
    with pytest.raises(error, match=text):
        attempt(x)
    assert (x == 1).all()


@pytest.mark.parametrize("bad", [[1, 1, np.nan], [1, 1, -np.inf], [1, 1, 1e39], [1, 1], [1j] * 3])
def test_a_bad_gradient_leaves_the_residual(bad):
    worker = Accumulator(3, dtype="f4")
    with tiny(8), pytest.raises((ValueError, TypeError), match="gradient"):
        worker.encode(bad)
    assert not worker.residual.any() and worker.bytes_sent == 0


def test_memory_is_bounded():
    size = 1 << 21  # 16 MiB
    with dk.options(tile_bytes="64 KiB", work_bytes="2 MiB", fallback="raise"):
        source, target = (
            dk.full(size, 2.0, storage="compressed"),
            dk.zeros(size, storage="compressed"),
        )
        (
            threshold_encode(source[:999], 1e9),
            dk.compressed(np.arange(999)),
        )  # imports are not counted

        def work():
            decode(threshold_encode(source, 1, max_entries=100), target)
            decode(bitmap_encode(source, 1), target)

        assert peak_bytes(work) < 3 << 20
        assert (target.sum(), source.sum()) == (size + 100, size - 100)


@pytest.mark.parametrize("storage", ["dense", "compressed", "sparse"])
def test_a_writeable_copy_is_not_taken_for_the_array(storage):
    with dk.options(writeable_copies=True):
        residual = dk.array([0.75, 0.25, -0.5], storage=storage)
        total = decode(threshold_encode(residual, 0.5), dk.zeros(3, storage=storage))
    assert residual.tolist() == [0.25, 0.25, 0] and total.tolist() == [0.5, 0, -0.5]
