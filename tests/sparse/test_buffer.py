"""The sparse buffer against plain bytes, through layouts that cut its elements in every way."""

import threading

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._layout import Layout
from duckdarray._storage import View
from duckdarray._storage.sparse.listing import entries
from duckdarray._storage.sparse.runs import sorting
from tests.helpers import assert_eq

SIZE = 600


def random_layout(rng, itemsize):
    """Return a layout in `SIZE` elements: mostly aligned and nested, as views usually are."""
    width = itemsize if rng.random() < 0.6 else int(rng.choice([1, 2, 3, 4, 8, 16]))
    unit = int(rng.choice([itemsize, itemsize, itemsize, width, 1]))
    while True:
        shape = tuple(rng.integers(1, 7, rng.integers(4)).tolist())
        strides, extent = [], -(-width // unit)
        for length in shape:
            step = extent + int(rng.choice([0, 0, 1, 7, 40]))
            extent += (length - 1) * step
            strides.append(step * unit * int(rng.choice([1, 1, -1])))
        layout = Layout(0, shape, tuple(strides), np.dtype(f"V{width}"))
        start, stop = layout.span()
        if (room := SIZE * itemsize - (stop - start)) >= 0:
            offset = int(rng.integers(room // unit + 1)) * unit - start
            return layout._replace(offset=offset).transpose(rng.permutation(len(shape)))


def overlapping(rng, layout):
    """Add an axis that repeats the layout, in place or a step along one of its axes."""
    if not layout.shape or layout.shape[0] == 1 or rng.random() < 0.5:
        return layout._replace(shape=(*layout.shape, 3), strides=(*layout.strides, 0))
    shape = (layout.shape[0] - 1, *layout.shape[1:], 2)
    return layout._replace(shape=shape, strides=(*layout.strides, layout.strides[0]))


def assert_shows(buffer, layout, memory):
    want = layout.over(memory).tobytes()
    assert buffer.read(layout).tobytes() == want
    if (value := View(buffer, layout).constant()) is not None:
        assert value.tobytes() * layout.size == want
    if (listed := entries(View(buffer, layout))) is not None:
        assert (np.diff(listed.indices) > 0).all()
        assert (listed.values != listed.fill).all()
        rebuilt = np.full(layout.size, listed.fill)
        rebuilt[listed.indices] = listed.values
        assert rebuilt.tobytes() == want


@settings(max_examples=max(60, settings().max_examples))
@given(
    st.sampled_from([("f8", 0), ("f8", np.nan), ("i2", 257), ("c16", 1j), ("u1", 7), ("S3", "a")]),
    st.sampled_from([0.0, 0.05, 0.9]),
    st.integers(0, 1 << 30),
)
def test_reads_and_writes_match_plain_bytes(kind, density, seed):
    (dtype, fill), rng = kind, np.random.default_rng(seed)
    values = np.full(SIZE, fill, dtype)
    values[rng.random(SIZE) < density] = 3
    array = dk.sparse(values, fill)
    buffer, memory = array._view().buffer, values.view(np.uint8)
    blank = np.full(SIZE, fill, dtype).view(np.uint8)
    frozen = []
    for _ in range(25):
        layout, action = random_layout(rng, values.itemsize), rng.integers(6)
        if action == 0:
            for index in rng.integers(SIZE, size=5):
                array[index] = values[index] = rng.choice([fill, 5]) if dtype != "S3" else "xy"
                assert array[index].tobytes() == values[index].tobytes()
        elif action == 1:
            start, stop = layout.span()
            buffer._edit(start, stop, lambda part: part[::5].fill(1))
            memory[start:stop:5] = 1
        elif action == 2:
            frozen.append((buffer.snapshot(), memory.copy()))
        else:
            new = layout.over(blank).copy()
            noise = np.frombuffer(rng.bytes(layout.nbytes), layout.dtype).reshape(layout.shape)
            np.copyto(new, noise, where=rng.random(layout.shape) < rng.choice([0, 0.4, 1]))
            buffer.write(layout, new)
            layout.over(memory)[...] = new
        seen = random_layout(rng, values.itemsize)
        assert_shows(buffer, overlapping(rng, seen) if rng.random() < 0.3 else seen, memory)
    for snapshot, then in [*frozen, (buffer, memory)]:
        assert snapshot.read(Layout.of_bytes(0, then.size)).tobytes() == then.tobytes()
    stored = (memory != blank).reshape(SIZE, -1).any(axis=1).sum()
    assert array.nnz == stored
    assert array.stored_nbytes == stored * (8 + values.itemsize) + values.itemsize


@pytest.mark.parametrize("limit", [50, 1 << 62])
def test_sorting_is_stable_whether_or_not_the_places_fit_beside_the_keys(limit):
    keys = np.random.default_rng(0).integers(0, 50, 300) * (limit // 50)
    ordered, order = sorting(keys, limit)
    np.testing.assert_array_equal(order, np.argsort(keys, kind="stable"))
    np.testing.assert_array_equal(ordered, np.sort(keys))


def test_many_single_writes_wait_and_merge_in_few_runs():
    rng = np.random.default_rng(0)
    want = np.zeros(200_000, np.int32)
    a = dk.sparse(want)
    for index, value in rng.integers((want.size, 4), size=(90_000, 2)).tolist():
        a[index] = want[index] = value
    for start in range(0, want.size, 500):
        a[start : start + 3] = want[start : start + 3] = [1, 0, 2]
    assert len(a._view().buffer._contents.runs) <= 9
    assert_eq(a, want)
    assert a.nnz == np.count_nonzero(want)


def test_threads_write_different_parts_of_the_same_elements():
    a = dk.zeros((40, 8), np.uint64, storage="sparse")
    buffer = a._view().buffer

    def write(part):
        for index in range(a.size):
            start, value = 8 * index + part, np.full(1, part + 1, np.uint8)
            if index % 2:
                buffer.write(Layout.of_bytes(start, start + 1), value)
            else:
                buffer._edit(start, start + 1, lambda memory: memory.fill(part + 1))

    threads = [threading.Thread(target=write, args=(part,)) for part in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    want = np.tile(np.array([1, 2, 3, 4, 0, 0, 0, 0], np.uint8), (40, 8))
    assert_eq(a.view(np.uint8), want)
