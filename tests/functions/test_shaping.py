"""Joining, padding, repeating and editing, against NumPy."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    NUMBERS,
    REALS,
    assert_eq,
    axes_of,
    check,
    pairs,
    sample,
    shapes,
    tile_sizes,
    tiny,
)

some_axes = shapes(min_dims=1)
#: For tests that run once for each of many functions.
fewer = settings(max_examples=settings().max_examples // 3)


def operand(data, shape=None, dtype=NUMBERS, **keywords):
    return data.draw(pairs(shape, dtype, writeable=False, **keywords))


def maybe_plain(data, shape, dtype=NUMBERS):
    """Draw a second operand, which may be an ndarray or a list on both sides."""
    duck, array = operand(data, shape, dtype)
    return data.draw(st.sampled_from([(duck, array), (duck, array), (array, array)]))


def check_new(function, *operands, **keywords):
    """Also assert that the result is the caller's own."""
    got = check(function, *operands, **keywords)
    if isinstance(got, dk.DuckArray):
        got[...] = np.ones((), got.dtype)
        for duck, array in operands:
            if isinstance(duck, dk.DuckArray):
                assert_eq(duck, array)


def with_length(shape, axis, length):
    shape = list(shape)
    shape[axis] = length
    return tuple(shape)


@given(st.data())
def test_concatenate(data):
    with tiny(data.draw(tile_sizes)):
        shape = data.draw(some_axes)
        axis = data.draw(axes_of(len(shape), several=False))
        first = operand(data, shape, EVERY_KIND)
        dtypes = data.draw(st.sampled_from([first[1].dtype, NUMBERS]))
        lengths = data.draw(st.lists(st.integers(0, 9), max_size=4))
        others = [maybe_plain(data, with_length(shape, axis or 0, n), dtypes) for n in lengths]
        check_new(lambda *parts: np.concatenate(parts, axis), first, *others)


@given(st.data())
def test_concatenate_has_numpys_order(data):
    with tiny(data.draw(tile_sizes)):
        shape = data.draw(shapes(1, min_side=1))
        axis = data.draw(st.integers(0, len(shape) - 1))
        duck, array = data.draw(pairs(shape, "f8"))
        for function in np.concatenate, np.stack:
            got, want = function([duck, duck], axis), function([array, array], axis)
            long = np.array(want.shape) > 1
            assert (np.array(got.strides) == want.strides)[long].all()


@given(st.data())
def test_concatenate_keywords(data):
    with tiny(data.draw(tile_sizes)):
        # With dense operands alone NumPy runs, and a bad cast leaves `out` half written.
        a, b = operand(data, (4, 5), storage="compressed"), operand(data, (3, 5))
        casting = data.draw(st.sampled_from(["no", "safe", "same_kind", "unsafe"]))
        dtype = data.draw(st.sampled_from([None, "f4", "i2", "U"]))
        out = data.draw(pairs(data.draw(st.sampled_from([(7, 5), (7, 5), (5, 7)]))))
        check(lambda a, b: np.concatenate([a, b], dtype=dtype, casting=casting), a, b)
        check(lambda a, b: np.vstack([a, b], dtype=dtype, casting=casting), a, b)
        check(lambda a, b: np.hstack([a.T, b.T], dtype=dtype, casting=casting), a, b)
        if out[1].shape == (7, 5) or casting == "unsafe":
            check(lambda a, b, out: np.concatenate([a, b], out=out, casting=casting), a, b, out)


@pytest.mark.parametrize("function", [np.vstack, np.hstack, np.dstack, np.column_stack])
@fewer
@given(data=st.data())
def test_stack_family(function, data):
    with tiny(data.draw(tile_sizes)):
        shape = data.draw(shapes())
        other = data.draw(st.one_of(st.just(shape), st.just(shape), shapes()))
        check_new(lambda a, b: function([a, b, a]), operand(data, shape), maybe_plain(data, other))


@given(st.data())
def test_stack(data):
    with tiny(data.draw(tile_sizes)):
        shape = data.draw(shapes())
        axis = data.draw(st.integers(-len(shape) - 1, len(shape) + 1))
        a, b = operand(data, shape), maybe_plain(data, shape)
        check_new(lambda a, b: np.stack([a, b, a, a], axis), a, b)


@given(st.data())
def test_slices_of_one_array_are_joined_in_any_order(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, (9, 8, 2))
        picks = data.draw(st.lists(st.integers(0, 7), min_size=1, max_size=9))
        axis = data.draw(st.integers(0, 2))
        check_new(lambda a: np.stack([a[:, i] for i in picks], axis), a)
        check_new(lambda a: np.concatenate([a[i : i + 2] for i in picks], axis), a)
        check_new(lambda a: np.stack(list(a), axis), a)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_many_pieces(axis):
    with tiny(64):
        arrays = [sample((5, 4), "f8", seed) for seed in range(150)]
        ducks = [dk.compressed(x) if i % 7 < 4 else x for i, x in enumerate(arrays)]
        assert_eq(np.stack(ducks, axis), np.stack(arrays, axis))


CASES = {
    "weak scalars": lambda a: np.concatenate([a.astype("f4"), 1.5, 2], axis=None),
    "rows of one array": lambda a: np.concatenate(a),
    "stack of one array": lambda a: np.stack(a, 1),
    "lists": lambda a: np.concatenate([a, [[1] * 6]]),
    "scalar piece": lambda a: np.concatenate([a, 1]),
    "other ndim": lambda a: np.concatenate([a, a[0]]),
    "other shape": lambda a: np.concatenate([a, a.T]),
    "bad axis": lambda a: np.concatenate([a, a], 2),
    "float axis": lambda a: np.concatenate([a, a], 0.0),
    "out and dtype": lambda a: np.concatenate([a], out=a, dtype="f8"),
    "out is a list": lambda a: np.concatenate([a], out=[]),
    "out is a view": lambda a: np.concatenate([a[3:], a[4:]], out=a[:3]),
    "stack out": lambda a: np.stack([a[4], a[3]], out=a[:2]),
    "block tuple": lambda a: np.block([(a, a)]),
    "block depths": lambda a: np.block([[a], a]),
    "block empty": lambda a: np.block([[a], []]),
    "block misfit": lambda a: np.block([[a, a], [a]]),
    "block alone": lambda a: np.block(a),
    "block scalars": lambda a: np.block([a[0], 1, 2.5, a[1]]),
    "block deeper": lambda a: np.block([[[a]], [[a]]]),
    "roll 2-d shift": lambda a: np.roll(a, [[1]], 0),
    "roll twice": lambda a: np.roll(a, (1, 2), (1, 1)),
    "roll by a sum": lambda a: np.roll(a, (1, 2)),
    "tile negative": lambda a: np.tile(a, (-1, 1)),
    "tile float": lambda a: np.tile(a, 1.5),
    "tile nothing": lambda a: np.tile(a, ()),
    "repeat negative": lambda a: np.repeat(a, -1),
    "repeat a negative": lambda a: np.repeat(a, [1, 1, -1, 1, 1], 0),
    "repeat too few": lambda a: np.repeat(a, [1, 1], 0),
    "repeat floats": lambda a: np.repeat(a, np.ones(5), 0),
    "repeat 2-d": lambda a: np.repeat(a, [[1]], 0),
    "repeat bad axis": lambda a: np.repeat(a, 2, 2),
    "resize negative": lambda a: np.resize(a, (-1, 2)),
    "delete outside": lambda a: np.delete(a, 5, 0),
    "delete some outside": lambda a: np.delete(a, [0, -6], 0),
    "delete floats": lambda a: np.delete(a, [0.0, 1.0], 0),
    "delete short mask": lambda a: np.delete(a, [True], 0),
    "delete 2-d": lambda a: np.delete(a, [[0, 1], [7, 7]]),
    "insert outside": lambda a: np.insert(a, 6, 0, 0),
    "insert some outside": lambda a: np.insert(a, [0, 6], 0, 0),
    "insert 2-d": lambda a: np.insert(a, [[0, 1]], 0, 0),
    "insert float": lambda a: np.insert(a, 1.0, 0, 0),
    "insert misfit": lambda a: np.insert(a, 1, [1, 2], 0),
    "insert column": lambda a: np.insert(a, 1, a[:, 0], 1),
    "insert columns": lambda a: np.insert(a, [1], a[:, :2], 1),
    "insert mask": lambda a: np.insert(a, np.arange(5) % 2 == 0, 7, 0),
    "insert text": lambda a: np.insert(a, 1, "x"),
    "pad floats": lambda a: np.pad(a, 1.0),
    "pad negative": lambda a: np.pad(a, (1, -1)),
    "pad misfit": lambda a: np.pad(a, (1, 2, 3)),
    "pad mode": lambda a: np.pad(a, 1, "nearest"),
    "pad keyword": lambda a: np.pad(a, 1, "edge", constant_values=1),
    "pad no statistic": lambda a: np.pad(a, 1, "maximum", stat_length=0),
    "pad dict": lambda a: np.pad(a, {-1: (1, 2)}),
    "pad column of widths": lambda a: np.pad(a, [[1], [2]], constant_values=[[3], [4]]),
    "pad NaN": lambda a: np.pad(a, 1, constant_values=np.nan),
    "diag 3-d": lambda a: np.diag(a[None]),
    "vander 2-d": lambda a: np.vander(a),
    "vander negative": lambda a: np.vander(a[0], -1),
    "meshgrid indexing": lambda a: np.meshgrid(a, indexing="yx"),
    "apply to nothing": lambda a: np.apply_along_axis(np.sum, 1, a[:0]),
    "apply misfit": lambda a: np.apply_along_axis(lambda x: np.arange(2 + x[0] % 3), 0, a),
    "apply in place": lambda a: np.apply_along_axis(lambda x: x.sort(), 0, a).shape,
    "apply text": lambda a: np.apply_along_axis(lambda x: str(x[0]), 0, a),
    "apply over, misfit": lambda a: np.apply_over_axes(lambda x, axis: x[None, None], a, 0),
}


@pytest.mark.parametrize("case", CASES)
def test_special_and_bad_arguments(case):
    with tiny():
        values = sample((5, 6), "i8", 3)
        check(CASES[case], (dk.compressed(values), values))


@given(st.data())
def test_block(data):
    with tiny(data.draw(tile_sizes)):
        m, n, p, q = data.draw(st.tuples(*[st.integers(0, 6)] * 4))
        lead = data.draw(st.sampled_from([(), (2,)]))
        parts = [maybe_plain(data, (*lead, *shape)) for shape in [(m, q), (n, q), (n, p)]]
        check_new(
            lambda *x: np.block([[x[0], x[1]], [x[2], x[3]]]), operand(data, (*lead, m, p)), *parts
        )


@given(st.data())
def test_append(data):
    with tiny(data.draw(tile_sizes)):
        shape = data.draw(shapes())
        axis = data.draw(axes_of(len(shape), several=False))
        a = operand(data, shape)
        check_new(lambda a, b: np.append(a, b, axis), a, maybe_plain(data, shape))
        check_new(lambda a: np.append(a, 1), a)


@given(st.data())
def test_roll_and_shifts(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, some_axes, EVERY_KIND)
        axis = data.draw(axes_of(a[1].ndim))
        steps = st.integers(-9, 9)
        shift = data.draw(st.tuples(*[steps] * len(axis)) if isinstance(axis, tuple) else steps)
        if axis != ():
            check_new(lambda a: np.roll(a, shift, axis), a)
            check_new(lambda a: np.fft.fftshift(a, axis), a)
            check_new(lambda a: np.fft.ifftshift(a, axis), a)


@given(st.data())
def test_tile_and_resize(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, shapes(max_side=5), EVERY_KIND)
        reps = data.draw(st.integers(0, 3) | shapes(max_side=3))
        check_new(lambda a: np.tile(a, reps), a)
        shape = data.draw(st.integers(0, 300) | shapes())
        check_new(lambda a: np.resize(a, shape), a)


@given(st.data())
def test_repeat(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, dtype=EVERY_KIND)
        axis = data.draw(axes_of(a[1].ndim, several=False))
        count = data.draw(st.integers(0, 4))
        check_new(lambda a: a.repeat(count, axis), a)
        length = a[1].size if axis is None else a[1].shape[axis]
        counts = operand(data, (length,), ("?", "u1"))
        check_new(lambda a, counts: np.repeat(a, counts, axis), a, counts)
        check(lambda a: np.repeat(a, (counts[1] > 6).tolist(), axis), a)


def places(length, extra=0):
    index = st.integers(-length, length - 1 + extra) if length + extra else st.nothing()
    return st.one_of(
        index, st.slices(length), st.lists(index, max_size=9) if length else st.just([])
    )


@given(st.data())
def test_delete(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, some_axes, EVERY_KIND)
        axis = data.draw(axes_of(a[1].ndim, several=False))
        length = a[1].size if axis is None else a[1].shape[axis]
        obj = data.draw(places(length))
        check_new(lambda a: np.delete(a, obj, axis), a)
        check_new(lambda a, mask: np.delete(a, mask, axis), a, maybe_plain(data, (length,), "?"))


@pytest.mark.parametrize("obj", [np.s_[3::2], np.s_[190:4:-3], np.arange(5, 199, 4) ** 2 % 200])
@pytest.mark.parametrize("axis", [0, 1])
def test_delete_with_many_gaps(obj, axis):
    with tiny(200):
        values = sample(with_length((3, 3), axis, 200), "f4")
        check(lambda a: np.delete(a, obj, axis), (dk.compressed(values), values))


@given(st.data())
def test_insert(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, some_axes)
        axis = data.draw(axes_of(a[1].ndim, several=False))
        shape = (a[1].size,) if axis is None else a[1].shape
        length = shape[axis or 0]
        obj = data.draw(places(length, extra=1))
        count = len(range(length)[obj]) if isinstance(obj, slice) else np.size(obj)
        check_new(lambda a: np.insert(a, obj, 1, axis), a)
        values = maybe_plain(data, with_length(shape, axis or 0, count))
        check_new(lambda a, values: np.insert(a, obj, values, axis), a, values)


def widths(ndim):
    pair = st.tuples(st.integers(0, 9), st.integers(0, 4))
    return st.one_of(st.integers(0, 3), pair, st.tuples(*[pair] * ndim))


PAD_SETTINGS = {
    "constant": "constant_values",
    "linear_ramp": "end_values",
    **dict.fromkeys(["maximum", "mean", "median", "minimum"], "stat_length"),
    **dict.fromkeys(["reflect", "symmetric"], "reflect_type"),
    **dict.fromkeys(["edge", "wrap"]),
}


@pytest.mark.parametrize("mode", PAD_SETTINGS)
@fewer
@given(data=st.data())
def test_pad(mode, data):
    with tiny(data.draw(st.sampled_from([64, 200]))):
        dtypes = EVERY_KIND if mode in ("constant", "edge", "wrap") else (*REALS, ">f8")
        a = operand(data, shapes(1, 2) | shapes(3, 3, max_side=3), dtypes)
        width, name = data.draw(widths(a[1].ndim)), PAD_SETTINGS[mode]
        value = st.sampled_from(["even", "odd"]) if name == "reflect_type" else widths(a[1].ndim)
        keywords = {name: data.draw(value)} if name and data.draw(st.booleans()) else {}
        if mode in ("mean", "median") and keywords:  # a statistic of nothing is NaN
            keywords[name] = np.add(keywords[name], 1)
        if a[1].size or mode == "constant":
            check_new(lambda a: np.pad(a, width, mode, **keywords), a, close=mode == "mean")
        else:
            check(lambda a: np.pad(a, width, mode, **keywords).shape, a)


@given(st.data())
def test_pad_empty_and_with_a_function(data):
    def ends(vector, width, axis, settings):
        vector[: width[0]] = vector.max(initial=0) + settings["step"] + axis

    with tiny(data.draw(st.sampled_from([64, 200]))):
        a = operand(data, shapes(1, 2), REALS)
        width = data.draw(widths(a[1].ndim))
        check_new(lambda a: np.pad(a, width, ends, step=2), a)
        check(lambda a: np.pad(a, 2, "empty")[(slice(2, -2),) * a.ndim], a)


@given(st.data())
def test_matrices(data):
    with tiny(data.draw(tile_sizes)):
        a, k = operand(data, dtype=EVERY_KIND), data.draw(st.integers(-5, 5))
        check_new(lambda a: np.tril(a, k), a)
        check_new(lambda a: np.triu(a, k), a)
        check(lambda a: np.diag(a, k), a)
        check_new(lambda a: np.diagflat(a, k), operand(data, shapes(max_side=3), EVERY_KIND))
        count, up = data.draw(st.none() | st.integers(0, 6)), data.draw(st.booleans())
        check_new(lambda x: np.vander(x, count, up), operand(data, shapes(1, 1), REALS))


@given(st.data())
def test_meshgrid_and_kron(data):
    with tiny(data.draw(tile_sizes)):
        small = shapes(max_dims=2, max_side=4)
        a, b = operand(data, small), maybe_plain(data, small)
        check_new(np.kron, a, b)
        check_new(np.kron, b, a)
        copy, sparse = data.draw(st.booleans()), data.draw(st.booleans())
        keywords = {
            "copy": copy,
            "sparse": sparse,
            "indexing": data.draw(st.sampled_from(["xy", "ij"])),
        }
        check(lambda a, b: np.meshgrid(a, b, [1, 2], **keywords), a, b)
        check(lambda a: np.meshgrid(a, **keywords), a)


@pytest.mark.parametrize(
    "function",
    [
        np.sum,
        np.sort,
        lambda x, n=2: np.outer(x, np.arange(n)),
        lambda x: x[:0],
        lambda x: {"n": len(x)},
    ],
)
@fewer
@given(data=st.data())
def test_apply_along_axis(function, data):
    with tiny(data.draw(st.sampled_from([24, 200]))):
        a = operand(data, shapes(1, min_side=1), REALS)
        axis = data.draw(st.integers(-1, a[1].ndim - 1))
        check(lambda a: np.apply_along_axis(function, axis, a), a, close=True)


def test_apply_along_axis_gives_long_lanes_as_views():
    with tiny():
        values = sample((3, 500), "i8")
        for function in np.sum, lambda lane: lane[::2] + 1:
            check(
                lambda a, f=function: np.apply_along_axis(f, 1, a), (dk.compressed(values), values)
            )


@given(st.data())
def test_apply_over_axes(data):
    with tiny(data.draw(tile_sizes)):
        a = operand(data, some_axes, "i4")
        axes = data.draw(axes_of(a[1].ndim).filter(lambda axes: axes is not None))
        check(lambda a: np.apply_over_axes(np.sum, a, axes), a)


@pytest.mark.parametrize(
    "edit",
    [
        *[
            lambda a, axis, gone=gone: np.delete(a, gone, axis)
            for gone in ([], 1, [1], [0, 2], slice(0), slice(0, 3, 2), [True, False, False, True])
        ],
        lambda a, axis: np.insert(a, [0, 2], 0, axis),
        lambda a, axis: np.append(a, a, axis),
        lambda a, axis: np.tril(a, axis),
        lambda a, axis: np.triu(a, axis),
        lambda a, axis: np.tile(a, 1 + axis),
        lambda a, axis: np.take_along_axis(a, np.zeros(a.shape, int), axis),
    ],
)
def test_results_lie_in_memory_as_numpys_do(edit):
    values = sample((4, 4, 4), "f8")
    with tiny():
        a = dk.compressed(values)
        for order, axis in itertools.product(itertools.permutations(range(3)), range(3)):
            got, want = edit(a.transpose(order), axis), edit(values.transpose(order), axis)
            assert_eq(got, want)
            assert got.strides == want.strides


def test_a_ramp_of_another_byte_order():
    x = np.full((3, 4), 7.0, ">f8")
    with tiny():
        check_new(lambda a: np.pad(a, 2, "linear_ramp", end_values=0), (dk.compressed(x), x))
