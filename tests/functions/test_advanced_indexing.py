"""Masks and integer arrays as indices, against NumPy."""

import operator
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    STORAGES,
    assert_eq,
    check,
    pairs,
    sample,
    shapes,
    stored,
    tile_sizes,
    tiny,
)

MORE = settings(max_examples=5 * settings().max_examples)
#: Budgets so small that a few dozen elements take the paths for arrays larger than memory.
budgets = st.sampled_from([{}, {"work_bytes": 64}, {"work_bytes": 1024}])


def dressed(draw, values):
    """Return an array as the two sides get it: a list, an ndarray or a DuckArray."""
    form = draw(st.sampled_from(["ndarray", "list", "compressed", "dense", "transposed"]))
    if form == "list":
        return values.tolist(), values.tolist()
    if form == "transposed":
        return stored(values.T.copy(), "compressed").T, values
    return values if form == "ndarray" else stored(values, form), values


@st.composite
def indices(draw, shape):
    """Draw an advanced index for both sides. Now and then it is a wrong one."""
    rng = np.random.default_rng(draw(st.integers(0, 999)))
    common = draw(shapes(0, 2, max_side=9))
    wrong = draw(st.integers(0, 11)) == 7
    kinds = ["array", "array", "slice", "all", "int", "mask", "new", "bool", "ellipsis"]
    items, axis, advanced = [], 0, False
    while not advanced or (axis < len(shape) and draw(st.integers(0, 4))):
        kind = draw(st.sampled_from(kinds if axis < len(shape) else ["bool"]))
        length = shape[axis] if axis < len(shape) else 1
        advanced |= kind in ("array", "mask", "bool")
        if kind == "array":
            own = [n if rng.random() < 0.7 else 1 for n in common][rng.integers(4) // 3 :]
            values = np.asarray(rng.integers(-length, max(length, 1) + wrong, own))
            if rng.random() < 0.3:
                values = np.sort(abs(values) % max(length, 1), None).reshape(own)
            items.append(dressed(draw, values.astype(rng.choice(["i8", "i1", ">i4", "u8"]))))
        elif kind == "mask":
            own = list(shape[axis : axis + draw(st.integers(1, 3))])
            own[-1] += wrong
            values = np.asarray(rng.random(own) < rng.choice([0.1, 0.5, 0.5, 1]))
            items.append(dressed(draw, values))
            axis += len(own) - 1
            common = (int(values.sum()),)
        elif kind == "bool":
            items.append(dressed(draw, np.array(rng.random() < 0.8)))
        elif kind == "ellipsis":
            if wrong or not any(item is ... for item, _ in items):
                items.append((..., ...))
                axis += draw(st.integers(0, len(shape) - axis))
        else:
            item = {"slice": draw(st.slices(length)), "all": slice(None), "new": None}.get(
                kind, int(rng.integers(-length, max(length, 1) + wrong))
            )
            items.append((item, item))
        axis += kind not in ("new", "bool", "ellipsis")
    ours, theirs = zip(*items, strict=True)
    # Older NumPy only warns of an index out of bounds when the result is empty.
    with warnings.catch_warnings(record=True, action="always") as caught:
        selected_shape(np.empty(shape, bool), theirs)
    assume(not caught)
    return (ours[0], theirs[0]) if len(items) == 1 and draw(st.booleans()) else (ours, theirs)


def selected_shape(array, index):
    try:
        return np.shape(array[index])
    except (IndexError, OverflowError):
        return ()


def side(array, pair):
    return pair[0] if isinstance(array, dk.DuckArray) else pair[1]


@MORE
@given(st.data())
def test_get(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(shapes(0, 4), EVERY_KIND, writeable=False))
        index = data.draw(indices(pair[1].shape))
        check(lambda a: a[side(a, index)], pair)


@MORE
@given(st.data())
def test_set(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(shapes(0, 4), EVERY_KIND))
        index = data.draw(indices(pair[1].shape))
        shape = selected_shape(pair[1], index[1])
        shape = data.draw(st.sampled_from([shape, shape, shape[1:], (), (1, *shape), (2,)]))
        dtype = pair[1].dtype
        if dtype.kind in "if":
            dtype = data.draw(st.sampled_from([dtype, "i2", "f4"]))
        values = sample(shape, dtype, 5)
        value = dressed(data.draw, values) if values.dtype.kind in "biuf" else (values, values)
        check(lambda a: operator.setitem(a, side(a, index), side(a, value)), pair)


@settings(max_examples=2 * settings().max_examples)
@given(st.data(), st.sampled_from([np.add, np.add, np.maximum, np.power, np.subtract, np.negative]))
def test_ufunc_at(data, ufunc):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(dtype=("i1", "i8") if ufunc is np.power else ("i1", "f4", ">f8")))
        basic = st.sampled_from([(), ..., 0, slice(1, None), (..., -1)]).map(lambda x: (x, x))
        index = data.draw(indices(pair[1].shape) if data.draw(st.integers(0, 4)) else basic)
        whole = selected_shape(pair[1], index[1])
        shape = data.draw(st.sampled_from([whole, whole, whole[1:], (), (2,)]))
        if pair[1].ndim == len(shape) == 1 and shape in (whole[-1:], (1,)):
            shape = whole  # NumPy would read past the end of the operand, and not repeat it
        values = sample(shape, "i1" if ufunc is np.power else "f4", 5)
        if ufunc is np.power and pair[0].storage == "dense":
            values = np.asarray(abs(values))  # NumPy would stop half way, as the next test shows
        value = dressed(data.draw, values)
        operands = [value] * (ufunc.nin - 1)
        check(lambda a: ufunc.at(a, side(a, index), *[side(a, x) for x in operands]), pair)


def test_ufunc_at_repeats_a_row_of_operands():
    with tiny():
        a = dk.compressed(np.zeros(20))
        np.add.at(a, np.array([[0, 1], [0, 19]]), [1, 2])
    assert_eq(a[[0, 1, 19]], np.full(3, 2.0))


def test_ufunc_at_on_dense_memory_stops_where_numpy_does():
    pair = dk.asarray(np.full(3, 2)), np.full(3, 2)
    for a in pair:
        with pytest.raises(ValueError, match="negative"):
            np.power.at(a, [0, 1, 2], [3, -1, 3])
    assert_eq(*pair)


@pytest.mark.parametrize("exponents", [[1, 2, 3], [1, -1]])
def test_ufunc_at_names_a_bad_index_before_a_bad_operand(exponents):
    with tiny(), pytest.raises(IndexError):
        np.power.at(dk.compressed(np.arange(20)), [0, 20], exponents)


@given(st.data(), st.lists(st.integers(-4, 4), min_size=1, max_size=4), st.booleans())
def test_a_few_indices(data, places, as_array):
    with tiny(data.draw(st.sampled_from([64, 512]))):
        pair = data.draw(pairs(shapes(1, min_side=3), EVERY_KIND))
        one = np.array(places) if as_array else places
        index = data.draw(st.sampled_from([one, (one, one[::-1]), (one, [0]), [True, *places]]))
        check(lambda a: a[index], pair)
        check(lambda a: operator.setitem(a, index, 300), pair)


ODD_INDICES = [
    [],
    [[]],
    ([], [9]),
    ([9], slice(0)),
    ((0, 1), range(2)),
    ([0], ..., [1], 2),
    ([0], [1], ..., [1]),
    (0, slice(None), [1, 3]),
    (True, [0, 1], False),
    np.zeros((0, 4), bool),
    (np.array(1), np.array(2), np.array(3)),
    [0.5],
    1.0,
    np.zeros(1),
    ["a", 0],
    [[0], [0, 1]],
    [2**70],
    ([0], 2**70),
    ([0], 2**64 - 1),
    ([9], np.uint64(2**63)),
    (np.array(2**63), [0], [0], [0]),
    ([0], slice(0.5)),
    ([0], slice(0, 1, 0)),
    ([0], ..., ...),
    ([0], [0], [0], [0]),
    ([0, 1], [0, 1, 2]),
    ([0], *[None] * 63),
]


@pytest.mark.parametrize("index", ODD_INDICES, ids=range(len(ODD_INDICES)))
def test_odd_indices(index):
    with tiny():
        values = np.arange(60.0).reshape(3, 4, 5)
        pair = stored(values, "compressed"), values
        if isinstance(index, tuple) and index[1] == slice(0):  # older NumPy only warns of this one
            with pytest.raises(IndexError):
                pair[0][index]
            return
        check(lambda a: a[index], pair)
        check(lambda a: operator.setitem(a, index, -1), pair)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("work_bytes", [64, 1 << 20])
def test_operands_that_overlap_the_target(storage, work_bytes):
    order = np.random.default_rng(0).permutation(90)
    with tiny(work_bytes=work_bytes):
        a, index = stored(order, storage), stored(order[::-1], "compressed")
        a[index] = a
        want = np.empty_like(order)
        want[order[::-1]] = order
        assert_eq(a, want)
        a[a] = stored(np.arange(90), "compressed")
        assert_eq(a, want := np.argsort(want))
        a[index >= 10] = a[:80]
        want[order[::-1] >= 10] = want[:80].copy()
        assert_eq(a, want)
        np.add.at(a, index, a[::-1])
        np.add.at(want, order[::-1], want[::-1].copy())
        assert_eq(a, want)


def test_a_late_error_leaves_the_target_unchanged():
    values = np.arange(200)
    index, text = np.r_[:199, 200], np.array([*map(str, range(199)), "x"])
    with tiny(work_bytes=64):
        a = stored(values, "compressed")
        with pytest.raises(IndexError, match="index 200 is out of bounds for axis 0 with size 200"):
            a[stored(index, "compressed")] = -1
        with pytest.raises(ValueError, match="invalid literal"):
            a[values[::-1]] = stored(text, "compressed")
        with pytest.raises(ValueError, match="cannot assign 199 input values to the 200 output"):
            a[a >= 0] = values[1:]
        with pytest.raises(ValueError, match="negative"):
            np.power.at(a, values, 198 - a)
        with pytest.raises(ValueError, match="read-only"):
            np.broadcast_to(a, (2, 200))[[0]] = 1
        assert_eq(a, values)


@pytest.mark.parametrize("rows", [5, 2000])
def test_cells_that_cross_tiles(rows):
    """Seen with another dtype and shape, the rows and even the elements straddle the tiles."""
    rng = np.random.default_rng(0)
    raw = rng.integers(0, 256, 3 + 200 * 12, np.uint8)
    index = rng.integers(0, 200, rows)
    with tiny(40, work_bytes=2048):
        whole = stored(raw, "compressed")
        pair = tuple(x[3:].view("u4").reshape(200, 3) for x in (whole, raw))
        check(lambda a: a[index], pair)
        check(lambda a: a[index, index % 3], pair)
        check(lambda a: a[:, [2, 0]], pair)
        check(lambda a: operator.setitem(a, index, np.arange(rows)[:, None]), pair)
        check(lambda a: np.add.at(a, (index, index % 3), np.uint32(1 << 20)), pair)
        assert_eq(whole, raw)


def test_overlapping_windows():
    values = sample((30, 20), "f8")
    rows, columns = np.random.default_rng(0).integers(0, 15, (2, 50))
    with tiny(200):
        pair = stored(values, "compressed"), values
        check(lambda a: sliding_window_view(a, (3, 4))[rows, columns], pair)
        check(lambda a: sliding_window_view(a.ravel(), 7)[rows * 9], pair)


@pytest.mark.parametrize("storage", STORAGES)
def test_threads_that_write_disjoint_elements_lose_nothing(storage):
    places = np.arange(400)
    with tiny(256):
        a = stored(np.zeros(400), storage)
        indices = [stored(places[k::4], "compressed") for k in range(4)]

    def work(k):
        for turn in range(5):
            a[indices[k]] = turn
            a[places % 4 == k] += 1
            np.add.at(a, indices[k], k)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert_eq(a, 5.0 + places % 4)


def test_a_file_and_a_workspace(tmp_path):
    values, order = sample((40, 9), "f8"), np.random.default_rng(0).permutation(40)
    with tiny(144, work_bytes=1024):
        dk.save(tmp_path / "a.b2nd", stored(values, "compressed"))
        opened = dk.open(tmp_path / "a.b2nd", mode="c"), values.copy()
        with dk.workspace("indexing"):
            for pair in opened, (stored(values, "dense"), values):
                check(lambda a: (a[order], a[:, [4, 1]], a[a > 1], a[order, order % 9]), pair)
                check(lambda a: operator.setitem(a, order, a), pair)
                check(lambda a: operator.setitem(a, a > 1, -a[a > 1]), pair)


@given(st.data())
def test_open_meshes(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(shapes(2, 3, min_side=2)))
        lengths = pair[1].shape[: data.draw(st.integers(2, 3))]
        lines = [
            data.draw(st.lists(st.integers(-n, n - 1), min_size=2, max_size=9)) for n in lengths
        ]
        check(lambda a: (a[np.ix_(*lines)], a.copy()[np.ix_(*lines)]), pair)


@pytest.mark.parametrize("count", [2, 150])
def test_few_columns_and_many_in_whole_tiles(count):
    values, columns = sample((3000, 200), "f8"), np.random.default_rng(0).integers(200, size=count)
    pair = dk.compressed(values), values
    check(lambda a: (a[:, columns], a[::-2, columns], a.reshape(30, 100, 200)[..., columns]), pair)
    check(lambda a: operator.setitem(a, (slice(None), np.unique(columns)), 7), pair)
