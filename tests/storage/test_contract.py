"""Every member and form of every storage, against the same bytes in an ndarray."""

import errno
from collections import Counter

import blosc2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._layout import Layout, whole_box
from duckdarray._storage import Constant, Encoded, Narrow, Picks, View
from duckdarray._storage.expression import Expression, Program
from duckdarray._storage.forms import Memory
from duckdarray._storage.sparse.listing import Entries
from duckdarray._storage.where import Masked
from tests.helpers import KERNELS, kernels, sample, stored, tiny

SHAPE = 36, 35
DTYPES = [np.dtype(name) for name in ("u1", "i2", "f8", "V3", "c16")]
FORMS = Memory, Constant, Narrow, Encoded, Entries, Expression
WRITEABLE = [
    "dense",
    "compressed",
    "blosc2",
    "spilled",
    "evicted",
    "sparse",
    "edited b2nd",
    "edited npy",
]
READ_ONLY = ["deferred", "b2nd", "npy", "foreign b2nd"]
#: From an element to more than a page of edits. From 200 on, tiles are bit-packed.
tile_sizes = st.sampled_from([8, 64, 200, 1120, 16384])
each_route = pytest.mark.parametrize("route", sorted({KERNELS[0], KERNELS[-1]}))


def make(kind, values, folder):
    if kind == "deferred":
        with dk.options(tile_bytes=min(dk.get_options().tile_bytes, 1120)):
            return stored(values, "compressed") * 1
    if kind == "blosc2":
        return dk.compressed(values, "small")
    if kind == "spilled":
        with dk.workspace(limit=1, spill="disk"):
            return dk.compressed(values)
    if kind == "evicted":
        with dk.options(memory_bytes=1):
            return dk.compressed(values)
    if kind == "foreign b2nd":
        blosc2.asarray(values, urlpath=str(folder / "a.b2nd"), chunks=(7, 9), blocks=(2, 3))
        return dk.open(folder / "a.b2nd")
    if kind.endswith(("b2nd", "npy")):
        dk.save(path := folder / f"a.{kind.split()[-1]}", stored(values, "compressed"))
        return dk.open(path, mode="c" if kind.startswith("edited") else "r")
    return stored(values, kind)


@st.composite
def layouts(draw, nbytes, disjoint=False):
    """Any elements at any offset: they may cross tiles, and overlap unless `disjoint`."""
    dtype = draw(st.sampled_from(DTYPES))
    shape = draw(st.lists(st.sampled_from([1, 2, 3, 9]), max_size=2).map(tuple))
    strides, extent = [], dtype.itemsize
    for length in shape:
        stride = draw(st.integers(extent if disjoint else 0, extent + 20) | st.just(extent))
        strides.append(stride * draw(st.sampled_from([1, 1, -1])))
        extent += (length - 1) * stride
    low, high = Layout(0, shape, tuple(strides), dtype).span()
    offset = draw(st.integers(-low, nbytes - high))
    layout = Layout(offset, shape, tuple(strides), dtype)
    return layout.transpose(draw(st.permutations(range(len(shape)))))


@st.composite
def picks(draw):
    """Rows, columns or elements of the matrix, as its own type or as bytes, with repeats."""
    dtype = draw(st.sampled_from([np.dtype("f8"), np.dtype("u1")]))
    shape = draw(st.sampled_from([SHAPE, (SHAPE[0] * SHAPE[1],)]))
    layout = Layout.packed((*shape[:-1], shape[-1] * 8 // dtype.itemsize), dtype)
    axis = draw(st.integers(0, len(shape) - 1))
    steps = draw(st.lists(st.integers(0, layout.shape[axis] - 1), min_size=1, max_size=9))
    return Picks.of(layout, axis, np.array(steps))


class Case:
    def __init__(self, kind, seed, folders):
        values = sample(SHAPE, "f8", seed, special=seed % 2)
        folder = folders.mktemp("contract") if kind.endswith(("b2nd", "npy")) else None
        self.buffer = make(kind, values, folder)._holder.buffer
        self.memory = values.reshape(-1).view(np.uint8).copy()

    def assert_holds(self, buffer=None, memory=None):
        memory = self.memory if memory is None else memory
        whole = (buffer or self.buffer).read(Layout.of_bytes(0, memory.size))
        assert whole.tobytes() == memory.tobytes()

    def assert_forms(self, layout):
        """Check each form that the storage gives, and return their kinds."""
        want = layout.over(self.memory)
        forms = {kind: self.buffer.form(layout, kind) for kind in FORMS}
        forms = {kind: form for kind, form in forms.items() if form is not None}
        assert self.buffer.form(layout, *FORMS) is not None or not forms
        for kind, form in forms.items():
            if kind is Encoded:
                (start, stop), (low, high) = form.span, layout.span()
                assert low <= start < stop <= high
                parts = [np.empty(tile.nbytes, np.uint8) for tile in form.tiles()]
                for tile, part in zip(form.tiles(), parts, strict=True):
                    tile.decode(part)
                assert b"".join(parts) == self.memory[start:stop].tobytes()
                continue
            if kind is Entries:
                values = np.full(layout.shape, form.fill)
                values.flat[form.indices] = form.values
            elif kind is Expression:
                values = Program(form).run(whole_box(layout.shape))
            else:
                values = np.broadcast_to(form.values, layout.shape).astype(layout.dtype)
            assert values.tobytes() == want.tobytes()
        return list(forms)


def noise(shape, dtype, seed):
    count = np.prod(shape, dtype=int) * dtype.itemsize
    return np.random.default_rng(seed).integers(0, 3, count, np.uint8).view(dtype).reshape(shape)


@each_route
@pytest.mark.parametrize("kind", WRITEABLE + READ_ONLY)
@given(data=st.data())
def test_reads(kind, route, data, tmp_path_factory):
    with kernels(route), tiny(data.draw(tile_sizes)):
        case = Case(kind, data.draw(st.integers(0, 99)), tmp_path_factory)
        buffer = case.buffer
        assert buffer.facts.nbytes == case.memory.size
        assert buffer.facts.writeable == (kind in [*WRITEABLE, "deferred"])
        for _ in range(3):
            layout, chosen = data.draw(layouts(case.memory.size)), data.draw(picks())
            picked = chosen.layout.over(case.memory)[chosen.at(chosen.steps)]
            for where, want in (layout, layout.over(case.memory)), (chosen, picked):
                values, out = buffer.read(where), np.empty_like(want, order="C")
                assert (values.shape, values.dtype) == (want.shape, want.dtype)
                assert buffer.read(where, out) is out
                assert values.tobytes() == out.tobytes() == want.tobytes()
                if values.flags.writeable:  # then it is ours to spoil
                    values[...] = np.ones((), values.dtype)
            assert 0 <= buffer.keeps(layout) <= buffer.facts.nbytes
            assert buffer.cost(layout) >= layout.dtype.itemsize or buffer.facts.tile_bytes < 16
            case.assert_forms(layout)
            point = Layout(layout.offset, (), (), layout.dtype)
            assert View(buffer, point).item().tobytes() == point.over(case.memory).tobytes()
        case.assert_holds(buffer.settle())
        case.assert_holds()


@pytest.mark.parametrize(
    ("kind", "offered"),
    [
        ("dense", {Memory}),
        ("compressed", {Constant, Narrow, Encoded}),
        ("blosc2", {Constant, Narrow, Encoded}),
        ("spilled", {Constant, Narrow, Encoded}),
        ("evicted", {Constant, Narrow, Encoded}),
        ("sparse", {Constant, Entries}),
        ("deferred", {Constant, Expression}),
        ("b2nd", {Constant, Encoded}),
        ("edited b2nd", {Constant, Encoded}),
        ("npy", set()),
    ],
)
def test_forms(kind, offered, tmp_path_factory):
    whole, seen = Layout.packed(SHAPE, np.dtype("f8")), Counter()
    with tiny(2 * whole.strides[0]):
        for seed in range(12):
            case = Case(kind, seed, tmp_path_factory)
            parts = [whole.along(0, start, 2) for start in range(SHAPE[0] - 1)]
            for layout in whole, whole.transpose((1, 0)), whole.along(0, 1, 6), *parts:
                seen.update(case.assert_forms(layout))
    assert set(seen) == offered


@each_route
@pytest.mark.parametrize("kind", WRITEABLE)
@given(data=st.data())
def test_writes_reach_no_snapshot(kind, route, data, tmp_path_factory):
    with kernels(route), tiny(data.draw(tile_sizes)):
        case = Case(kind, data.draw(st.integers(0, 99)), tmp_path_factory)
        buffer, memory, snapshots = case.buffer, case.memory, []
        for seed in range(3):
            snapshots.append((buffer.snapshot(), memory.copy()))
            layout = data.draw(layouts(memory.size, disjoint=True))
            values = noise(layout.shape, layout.dtype, seed)
            assert buffer.write(layout, values)
            layout.over(memory)[...] = values
            case.assert_holds()
            mask = np.asarray(noise(layout.shape, np.dtype("u1"), seed) > 1)
            buffer.write(Masked(layout, mask), values := noise(layout.shape, layout.dtype, 9))
            np.copyto(layout.over(memory), values, where=mask)
            case.assert_holds()
            chosen = data.draw(picks())
            buffer.write(chosen, values := noise(chosen.shape, chosen.layout.dtype, seed))
            chosen.layout.over(memory)[chosen.at(chosen.steps)] = values
            case.assert_holds()
            if values.dtype == np.uint8:
                buffer.write(chosen, values, np.add.at)
                np.add.at(chosen.layout.over(memory), chosen.at(chosen.steps), values)
            case.assert_forms(layout)
            case.assert_holds()
        assert buffer.settle().stored_nbytes() > 0
        case.assert_holds()
        for snapshot, then in snapshots:
            assert (snapshot is None) == (kind == "dense")
            if snapshot is not None:
                case.assert_holds(snapshot, then)


@each_route
@pytest.mark.parametrize("kind", WRITEABLE[1:] + READ_ONLY)
@pytest.mark.parametrize("rows", [slice(0, 3), slice(9, 14), slice(35, 36), slice(2, 36)])
def test_a_snapshot_of_a_part(kind, route, rows, tmp_path_factory):
    whole = Layout.packed(SHAPE, np.dtype("f8"))
    part = whole.box((rows, slice(3, 30)))
    with kernels(route), tiny(2 * whole.strides[0]):
        case = Case(kind, 1, tmp_path_factory)
        buffer, corner = case.buffer, part.box((slice(0, 1), slice(0, 2)))
        if kind in WRITEABLE:  # an edit that is still beside its tile
            buffer.write(corner, values := noise(corner.shape, corner.dtype, 0))
            corner.over(case.memory)[...] = values
        snapshot, version = buffer.snapshot(part), buffer.version
        if kind in WRITEABLE:
            buffer.write(whole, noise(SHAPE, whole.dtype, 1))
            assert buffer.version != version or buffer.facts.random_access
        assert snapshot.read(part).tobytes() == part.over(case.memory).tobytes()
        if buffer.facts.name == "file":
            assert buffer.keeps(part) == 0
        elif kind in ("deferred", "sparse"):
            assert buffer.keeps(part) == whole.nbytes
        else:  # it has the tiles that it needs, or else it needs most of them
            assert part.nbytes <= buffer.keeps(part) <= whole.box((rows, slice(0, 35))).nbytes
            assert snapshot.stored_nbytes() <= buffer.keeps(part) + 3 * buffer.facts.tile_bytes


@each_route
@pytest.mark.parametrize("kind", [x for x in WRITEABLE if x not in ("dense", "sparse")])
def test_a_long_write_is_taken_back_if_the_disk_fills(kind, route, tmp_path_factory):
    whole = Layout.packed(SHAPE, np.dtype("f8"))
    with kernels(route), tiny(2 * whole.strides[0], memory_bytes=whole.nbytes):
        case = Case(kind, 1, tmp_path_factory)
        buffer, corner = case.buffer, whole.box((slice(4, 5), slice(0, 2)))
        with buffer.undoing(whole):
            buffer.write(corner, values := noise(corner.shape, corner.dtype, 0))
            corner.over(case.memory)[...] = values
        snapshot = buffer.snapshot()
        with pytest.raises(OSError, match="full"), buffer.undoing(whole):
            buffer.write(part := whole.along(0, 3, 20), noise(part.shape, whole.dtype, 1))
            buffer.snapshot()
            raise OSError(errno.ENOSPC, "full")
        for storage in buffer, snapshot, buffer.snapshot(), buffer.settle():
            case.assert_holds(storage)


@pytest.mark.parametrize("target", WRITEABLE)
@pytest.mark.parametrize("source", ["compressed", "sparse", "b2nd"])
def test_a_form_is_taken_whole_or_not_at_all(source, target, tmp_path_factory):
    whole, taken = Layout.packed(SHAPE, np.dtype("f8")), set()
    with tiny(2 * whole.strides[0]):
        giver = Case(source, 1, tmp_path_factory)
        for kind in Encoded, Entries:
            for start in range(4):
                taker, given_part = Case(target, 2, tmp_path_factory), whole.along(0, 4, 4)
                form, part = giver.buffer.form(given_part, kind), whole.along(0, start, 4)
                if form is not None and taker.buffer.write(part, form):
                    part.over(taker.memory)[...] = given_part.over(giver.memory)
                    taken.add(start)
                taker.assert_holds()
    tiled = source == "compressed" and target in ("compressed", "blosc2", "spilled", "evicted")
    assert taken == ({0, 2} if tiled else {0, 1, 2, 3} if source == target else set())
