"""Every kind of buffer against the same bytes in an ndarray."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._layout import Layout
from duckdarray._storage import DeferredBuffer
from tests.helpers import STORAGES, sample, stored, tile_sizes, tiny

SHAPE = 6, 7
DTYPES = [np.dtype(name) for name in ("u1", "i2", "f8", "V3", "c16")]


def make(kind, values, folder):
    if kind == "deferred":
        buffer = (stored(values, "compressed") * 1)._view().buffer
        assert type(buffer) is DeferredBuffer
        return buffer
    if kind == "file":
        dk.save(folder / "a.b2nd", stored(values, "compressed"))
        return dk.open(folder / "a.b2nd", mode="c")._view().buffer
    return stored(values, kind)._view().buffer


@st.composite
def layouts(draw, nbytes, disjoint=False):
    """Any elements at any offset: they may cross tiles, and overlap unless `disjoint`."""
    dtype = draw(st.sampled_from(DTYPES))
    shape = draw(st.lists(st.integers(1, 3), max_size=2).map(tuple))
    strides, extent = [], dtype.itemsize
    for length in shape:
        stride = draw(st.integers(extent if disjoint else 0, extent + 20))
        strides.append(stride * draw(st.sampled_from([1, 1, -1])))
        extent += (length - 1) * stride
    low, high = Layout(0, shape, tuple(strides), dtype).span()
    offset = draw(st.integers(-low, nbytes - high))
    layout = Layout(offset, shape, tuple(strides), dtype)
    return layout.transpose(draw(st.permutations(range(len(shape)))))


class Case:
    def __init__(self, kind, data, folders):
        values = sample(SHAPE, "f8", data.draw(st.integers(0, 99)), special=True)
        self.buffer = make(kind, values, folders.mktemp("contract") if kind == "file" else None)
        self.memory = values.reshape(-1).view(np.uint8).copy()

    def assert_holds(self, buffer=None, memory=None):
        memory = self.memory if memory is None else memory
        whole = (buffer or self.buffer).read(Layout.of_bytes(0, memory.size))
        assert whole.tobytes() == memory.tobytes()


WRITEABLE = [*STORAGES, "file"]


@pytest.mark.parametrize("kind", [*WRITEABLE, "deferred"])
@given(data=st.data())
def test_reads(kind, data, tmp_path_factory):
    with tiny(data.draw(tile_sizes)):
        case = Case(kind, data, tmp_path_factory)
        assert case.buffer.nbytes == case.memory.size
        for _ in range(4):
            layout = data.draw(layouts(case.memory.size))
            want = layout.over(case.memory)
            values = case.buffer.read(layout)
            assert (values.shape, values.dtype) == (want.shape, want.dtype)
            assert values.tobytes() == want.tobytes()
            if values.flags.writeable:  # then it is ours to spoil
                values[...] = np.ones((), values.dtype)
            if (value := case.buffer.constant(layout)) is not None:
                assert value.tobytes() * want.size == want.tobytes()
            point = Layout(layout.offset, (), (), layout.dtype)
            assert case.buffer.item(point).tobytes() == point.over(case.memory).tobytes()
        case.assert_holds()


@pytest.mark.parametrize("kind", WRITEABLE)
@given(data=st.data())
def test_writes_reach_no_snapshot(kind, data, tmp_path_factory):
    with tiny(data.draw(tile_sizes)):
        case = Case(kind, data, tmp_path_factory)
        snapshots = []
        for seed in range(4):
            snapshots.append((case.buffer.snapshot(), case.memory.copy()))
            layout = data.draw(layouts(case.memory.size, disjoint=True))
            noise = np.random.default_rng(seed).integers(0, 3, layout.nbytes, np.uint8)
            values = noise.view(layout.dtype).reshape(layout.shape)
            case.buffer.write(layout, values)
            layout.over(case.memory)[...] = values
            start, stop = layout.span()
            case.buffer.edit(start, stop, lambda memory: np.add(memory, 1, out=memory))
            case.memory[start:stop] += 1
            case.buffer.write_item(Layout(8 * seed, (), (), np.dtype("f8")), -0.0)
            case.memory.view("f8")[seed] = -0.0
            case.assert_holds()
        assert case.buffer.stored_nbytes > 0
        case.assert_holds()
        for snapshot, memory in snapshots:
            case.assert_holds(snapshot, memory)
