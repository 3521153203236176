import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import NUMBERS, assert_eq, check, pairs, sample, shapes, tile_sizes, tiny

few = settings(max_examples=settings().max_examples // 3)
sides = st.one_of(st.integers(1, 9), st.integers(2, 9), st.integers(0, 20))


def operand(data, shape, dtype=NUMBERS):
    return data.draw(pairs(tuple(shape), dtype, writeable=False))


def operands(data, *wanted, dtype=NUMBERS):
    """Draw a pair for each shape. After the first, some are plain ndarrays."""
    drawn = [operand(data, shape, dtype) for shape in wanted]
    return drawn[:1] + [
        (x, x) if data.draw(st.integers(0, 4)) == 0 else (d, x) for d, x in drawn[1:]
    ]


def loops(data):
    """Draw two shapes that broadcast."""
    shape = data.draw(shapes(max_dims=2, max_side=4))
    return [
        tuple(data.draw(st.sampled_from([n, n, 1])) for n in shape)[data.draw(st.integers(0, 2)) :]
        for _ in range(2)
    ]


GUFUNCS = [
    (np.matmul, "nk", "km"),
    (np.matmul, "k", "km"),
    (np.matmul, "nk", "k"),
    (np.linalg.matmul, "nk", "km"),
    (np.matvec, "nk", "k"),
    (np.vecmat, "k", "km"),
    (np.vecdot, "k", "k"),
    (np.linalg.vecdot, "k", "k"),
]


@pytest.mark.parametrize(("function", "first", "second"), GUFUNCS)
@few
@given(data=st.data())
def test_gufuncs(function, first, second, data):
    lengths = {label: data.draw(sides) for label in "nkm"}
    wanted = [
        loop * (function is not np.matmul or len(core) == 2) + tuple(lengths[x] for x in core)
        for loop, core in zip(loops(data), (first, second), strict=True)
    ]
    with tiny(data.draw(tile_sizes)):
        check(function, *operands(data, *wanted), close=True)


KEYWORDS = [
    (np.matmul, (3, 4, 5), (5, 3, 6), {"axes": [(1, 2), (0, 2), (2, 0)]}),
    (np.matmul, (5, 4), (5,), {"axes": [(1, 0), 0, 0]}),
    (np.matmul, (4, 5), (5, 6), {"dtype": "f4"}),
    (np.matmul, (4, 5), (5, 6), {"dtype": "i2", "casting": "unsafe"}),
    (np.matmul, (4, 5), (5, 6), {"dtype": "f2", "casting": "unsafe"}),
    (np.matmul, (4, 5), (5, 6), {"signature": "DD->D"}),
    (np.matmul, (4, 5), (5, 6), {"casting": "no"}),
    (np.matmul, (4, 5), (5, 6), {"axis": 0}),
    (np.matmul, (4, 5), (5, 6), {"keepdims": True}),
    (np.matmul, (4, 5), (4, 6), {}),
    (np.matmul, (4, 5), (1, 6), {}),
    (np.matmul, (4, 5), (), {}),
    (np.matmul, (2, 4, 5), (3, 5, 6), {}),
    (np.matvec, (5, 4, 3), (5, 3), {"axes": [(1, 0), (0,), (0,)]}),
    (np.matvec, (20,), (20,), {}),
    (np.vecmat, (5, 3), (4, 5, 3), {"axes": [0, (1, 0), 0]}),
    (np.vecdot, (5, 4, 3), (5, 3), {"axis": 0}),
    (np.vecdot, (5, 4, 3), (4, 3), {"axis": -2, "keepdims": True}),
    (np.vecdot, (5, 4), (4,), {"keepdims": True}),
    (np.vecdot, (5, 4), (4, 5), {"axes": [0, 1]}),
    (np.vecdot, (5, 4), (4, 5), {"axes": [0, 1], "keepdims": True}),
    (np.vecdot, (5, 4), (4, 5), {"axes": [0, 1, 0], "keepdims": True}),
    (np.vecdot, (5, 4), (5, 4), {"axis": 2}),
    (np.linalg.vecdot, (5, 4), (5, 1), {"axis": 0}),
]


@pytest.mark.parametrize(("function", "first", "second", "keywords"), KEYWORDS)
def test_gufunc_keywords(function, first, second, keywords):
    x, y = sample(first, "i8", 1), np.asarray(sample(second[::-1], "f8", 2) * 1.5)
    with tiny(24):
        both = (dk.compressed(x), x), (dk.compressed(y).T, y.T)
        check(lambda a, b: function(a, b, **keywords), *both, close=True)


@pytest.mark.parametrize("order", "CFAK")
@pytest.mark.parametrize("axes", [(0, 1, 2, 3), (1, 0, 2, 3), (3, 2, 1, 0)])
def test_matmul_has_numpys_memory_order(order, axes):
    values = sample((4, 4, 4, 4), "f8")
    with tiny():
        a, x = dk.compressed(values).transpose(axes), values.transpose(axes)
        assert np.matmul(a, a, order=order).strides == np.matmul(x, x, order=order).strides


@pytest.mark.parametrize("function", [np.matmul, np.dot, np.outer])
@few
@given(data=st.data())
def test_out(function, data):
    good = (20, 15) if function is np.outer else (4, 3)
    shape = data.draw(st.sampled_from([good, good, good, (2, *good), good[::-1], (4, 1), (3,)]))
    with tiny(data.draw(tile_sizes)):
        out = data.draw(pairs(shape, ("f8", "f8", "c16", "i8")))
        both = operands(data, (4, 5), (5, 3), dtype=("f8", "i4"))
        check(lambda a, b, c: function(a, b, out=c) is c, *both, out, close=True)


@given(data=st.data())
def test_out_may_be_an_operand(data):
    def in_place(a, b):
        a @= b
        np.matmul(a.T, a, out=a)

    with tiny(data.draw(tile_sizes)):
        check(in_place, data.draw(pairs((6, 6), "i8")), operand(data, (6, 6), "i4"))


SYMMETRIC = [
    lambda a: a.mT @ a,
    lambda a: a @ a.mT,
    lambda a: (a - 1).mT @ (a - 1),
    lambda a: (a - 1).mT @ (a - 2),
    lambda a: (a - a[:1]).mT @ (a - a[-1:]),
    lambda a: (a - np.arange(a.shape[-1])).mT @ (a - np.arange(a.shape[-1])[::-1].copy()),
    lambda a: (a + 1).mT @ (a - 1),
    lambda a: a.mT @ a[..., ::-1],
    lambda a: np.vecdot(a[..., None, :], a[..., None, :, :]),
    lambda a: np.tensordot(a, a, (0, 0)),
    lambda a: np.inner(a, a),
    lambda a: np.vdot(a, a),
]


@given(data=st.data())
def test_an_operand_with_itself(data):
    shape = data.draw(st.sampled_from([(30, 3), (11, 13), (3, 7, 4)]))
    with tiny(data.draw(tile_sizes)):
        pair = operand(data, shape, ("i4", "f4", "c16"))
        for function in data.draw(st.permutations(SYMMETRIC))[:3]:
            check(function, pair, close=True)


@pytest.mark.parametrize("function", [np.dot, np.inner])
@few
@given(data=st.data())
def test_dot_and_inner(function, data):
    first, second = (list(data.draw(shapes(max_side=6))) for _ in range(2))
    if first and second and data.draw(st.integers(0, 9)):
        second[-2 if function is np.dot and len(second) > 1 else -1] = first[-1]
    with tiny(data.draw(tile_sizes)):
        check(function, *operands(data, first, second), close=True)


@pytest.mark.parametrize("other", [2, 2.5, [1, 2, 3, 4, 5], np.float32(3)])
def test_dot_with_scalars_and_lists(other):
    values = sample((6, 5), "i1")
    with tiny(8):
        for function in (lambda a: a.dot(other), lambda a: np.inner(other, a)):
            check(function, (dk.compressed(values), values))


@given(data=st.data())
def test_vdot_and_outer(data):
    shape = data.draw(shapes(max_side=5))
    other = data.draw(st.sampled_from([shape, shape[::-1], (int(np.prod(shape)),), (3,)]))
    with tiny(data.draw(tile_sizes)):
        both = operands(data, shape, other)
        check(np.vdot, *both, close=True)
        check(np.outer, *both, close=True)
        check(np.linalg.outer, *both, close=True)


@given(data=st.data())
def test_tensordot(data):
    first, second = (list(data.draw(shapes(max_side=5))) for _ in range(2))
    count = data.draw(st.integers(0, min(len(first), len(second))))
    mine = data.draw(st.permutations(range(-len(first), 0)))[:count]
    theirs = data.draw(st.permutations(range(len(second))))[:count]
    for axis, other in zip(mine, theirs, strict=True):
        second[other] = first[axis]
    axes = data.draw(st.sampled_from([(mine, theirs), (mine, theirs), count, (0, 0)]))
    with tiny(data.draw(tile_sizes)):
        both = operands(data, first, second)
        check(lambda a, b: np.tensordot(a, b, axes), *both, close=True)
        check(lambda a, b: np.linalg.tensordot(a, b, axes=axes), *both, close=True)


@given(data=st.data())
def test_trace(data):
    offset, axis1, axis2 = (data.draw(st.integers(-2, 2)) for _ in range(3))
    dtype = data.draw(st.sampled_from([None, "c16"]))
    with tiny(data.draw(tile_sizes)):
        pair = operand(data, data.draw(shapes(min_dims=1)))
        check(lambda a: a.trace(offset, axis1, axis2, dtype), pair, close=True)
        check(lambda a: np.linalg.trace(a, offset=offset, dtype=dtype), pair, close=True)


@given(data=st.data())
def test_cross(data):
    wanted, axes = [], []
    for loop in loops(data):
        axes.append(data.draw(st.integers(0, len(loop))))
        length = data.draw(st.sampled_from([3, 3, 3, 3, 2, 2, 4]))
        wanted.append((*loop[: axes[-1]], length, *loop[axes[-1] :]))
    axisc = data.draw(st.integers(-1, 1))
    with tiny(data.draw(tile_sizes)):
        both = operands(data, *wanted)
        check(lambda a, b: np.cross(a, b, *axes, axisc), *both, close=True)
        both = operands(data, (4, 3, 5), (1, 3, 5))
        check(lambda a, b: np.linalg.cross(a, b, axis=1), *both, close=True)


@given(data=st.data())
def test_multi_dot(data):
    lengths = data.draw(st.lists(st.integers(1, 7), min_size=2, max_size=6))
    wanted = [lengths[i : i + 2] for i in range(len(lengths) - 1)]
    if data.draw(st.booleans()):
        wanted[0] = wanted[0][1:]
    if data.draw(st.booleans()):
        wanted[-1] = wanted[-1][:1]
    with tiny(data.draw(tile_sizes)):
        chain = operands(data, *wanted, dtype=("i8", "f8"))
        check(lambda *arrays: np.linalg.multi_dot(arrays), *chain, close=True)


def test_multi_dot_takes_out_and_the_cheap_order():
    column, out = sample((100_000, 1), "i8"), np.zeros((100_000, 1), "i8")
    a = dk.compressed(column)
    assert np.linalg.multi_dot([a, a.T, a], out=out) is out  # from the left it would be 80 GB
    np.testing.assert_array_equal(out, column * (column.T @ column))


@given(data=st.data())
def test_matrix_power(data):
    shape = data.draw(st.sampled_from([(7, 7), (7, 7), (3, 4, 4), (4, 5), (9,), (0, 3, 3)]))
    n = data.draw(st.one_of(st.integers(0, 12), st.just(1.5)))
    with tiny(data.draw(tile_sizes)):
        check(lambda a: np.linalg.matrix_power(a, n), operand(data, shape, ("?", "i8", "u1")))


@pytest.mark.parametrize("shape", [(9, 1), (1, 9), (9, 9)])
def test_zero_times_nan_is_nan(shape):
    values, zeros = np.full(shape, np.nan), np.zeros((shape[1], 9))
    with tiny(8):
        assert_eq(dk.compressed(values) @ dk.compressed(zeros), values @ zeros)
        assert_eq(dk.compressed(zeros).T @ values.T, zeros.T @ values.T)


@pytest.mark.parametrize("shape", [(), (12,), (3, 4), (2, 2, 3)])
@pytest.mark.parametrize("dtype, order", [("f8", "C"), ("f8", "F"), ("f4", "C"), ("i8", "C")])
def test_dot_with_a_scalar_and_out(shape, dtype, order):
    with tiny():
        operands = sample(shape, "f8"), np.zeros(shape, dtype, order)
        check(lambda a, out: np.dot(a, 2.0, out=out), *[(dk.compressed(x), x) for x in operands])


@pytest.mark.parametrize("product", [np.matmul, np.dot, np.vdot])
def test_operands_that_differ_in_a_scalars_unit_are_not_taken_for_one(product):
    spans = (np.arange(600) % 50).astype("m8[h]")
    day, hour = np.timedelta64(1, "D"), np.timedelta64(1, "h")
    with tiny():
        a = dk.compressed(spans)
        assert_eq(product(a / day, a / hour), product(spans / day, spans / hour), close=True)
