"""take, nonzero, the mutators and the pointwise functions, against NumPy."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    NUMBERS,
    REALS,
    STORAGES,
    assert_eq,
    axes_of,
    check,
    pairs,
    peak_bytes,
    sample,
    shapes,
    stored,
    tile_sizes,
    tiny,
)

FEW = settings(max_examples=settings().max_examples // 3)
budgets = st.sampled_from([{}, {"work_bytes": 64}, {"work_bytes": 1024}])
modes = st.sampled_from(["raise", "wrap", "clip"])


def both(data, values):
    """Return a secondary operand as a pair: ours is compressed, or sometimes an ndarray."""
    values = np.asarray(values)
    ours = stored(values, "compressed") if data.draw(st.integers(0, 3)) else values.copy()
    return ours, values


def integers(data, shape, low, high):
    rng = np.random.default_rng(data.draw(st.integers(0, 99)))
    values = rng.integers(low, max(high, low + 1), shape)
    return both(data, np.asarray(values, data.draw(st.sampled_from(["i8", "i2"]))))


def target(data, shape, dtype=NUMBERS):
    """Return an array to write to. Ours is sometimes an ndarray."""
    ours, theirs = data.draw(pairs(shape, dtype))
    return ours if data.draw(st.integers(0, 3)) else theirs.copy(), theirs


def changes(function, changed, *others):
    """Like `check`, for a target that may be an ndarray."""
    check(function, changed, *others)
    assert_eq(dk.asarray(changed[0]), changed[1])


@given(st.data(), modes)
def test_take(data, mode):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(dtype=EVERY_KIND, writeable=False))
        axis = data.draw(axes_of(pair[1].ndim, several=False))
        length = pair[1].size if axis is None else pair[1].shape[axis]
        length += data.draw(st.sampled_from([0, 0, 0, 9]))
        indices = integers(data, data.draw(shapes(0, 2)), -length, length)
        result = check(lambda a, i: np.take(a, i, axis, mode=mode), pair, indices)
        if isinstance(result, dk.DuckArray):
            assert result._view().layout.is_packed()
            out = data.draw(pairs(result.shape, (result.dtype, "f4")))
            if result.dtype.kind in "fc" or out[1].dtype == result.dtype:
                check(lambda a, i, o: np.take(a, i, axis, o, mode), pair, indices, out)


@given(st.data())
def test_along_an_axis(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(shapes(1), EVERY_KIND))
        axis = data.draw(st.integers(-pair[1].ndim, pair[1].ndim - 1))
        shape = [data.draw(st.sampled_from([n, n, n, n, 1, 2])) for n in pair[1].shape]
        shape[axis] = data.draw(st.integers(0, 8))
        length = pair[1].shape[axis] + data.draw(st.sampled_from([0, 0, 0, 1]))
        indices = integers(data, shape, -length, length)
        check(lambda a, i: np.take_along_axis(a, i, axis), pair, indices)
        check(lambda a, i: np.take_along_axis(a, i.ravel(), None), pair, indices)
        values = both(data, sample(shape[data.draw(st.integers(0, 2)) :], pair[1].dtype, 3))
        check(lambda a, i, v: np.put_along_axis(a, i, v, axis), pair, indices, values)


@given(st.data())
def test_compress_and_extract(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(dtype=EVERY_KIND, writeable=False))
        axis = data.draw(axes_of(pair[1].ndim, several=False))
        length = pair[1].size if axis is None else pair[1].shape[axis]
        length = max(0, length + data.draw(st.sampled_from([0, 0, -1, 1])))
        check(lambda c, a: np.compress(c, a, axis), data.draw(pairs((length,))), pair)
        shape = data.draw(st.sampled_from([pair[1].shape, pair[1].shape[::-1], (length,)]))
        check(np.extract, data.draw(pairs(shape)), pair)


@given(st.data())
def test_nonzero(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = data.draw(pairs(dtype=EVERY_KIND, special=True, writeable=False))
        for function in np.nonzero, np.flatnonzero, np.argwhere, np.where:
            check(function, pair)


@given(st.data(), st.sampled_from(["fb", "f", "B", "x"]))
def test_trim_zeros(data, trim):
    with tiny(data.draw(tile_sizes)):
        values = sample(data.draw(shapes(1, max_side=4)), "f4", data.draw(st.integers(0, 99)))
        values = np.pad(values, [(data.draw(st.integers(0, 3)), 2)] * values.ndim)
        axis = data.draw(axes_of(values.ndim, several=False))
        check(lambda a: np.trim_zeros(a.T, trim, axis), (stored(values, "compressed"), values))


@FEW
@given(st.data(), st.integers(-3, 3))
def test_index_makers(data, k):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(st.one_of(shapes(2, 2), st.sampled_from([(4, 4), (3, 3, 3), (2,)]))))
        check(lambda a: np.tril_indices_from(a, k), pair)
        check(lambda a: np.triu_indices_from(a, k), pair)
        check(np.diag_indices_from, pair)
        check(np.min_scalar_type, pair)
        lines = [data.draw(pairs(shapes(1, 1, max_side=20), ("?", "i4"))) for _ in range(2)]
        check(lambda a, b: np.ix_(a, [1, 0], b, []), *lines)


@given(st.data(), modes, st.sampled_from("CF"))
def test_flat_and_nested_indices(data, mode, order):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=("u1", "u1", "i4", "?", "f4")))
        dims = data.draw(st.sampled_from([(2, 3, 2), (9, 9), 9, (2, 2)]))
        check(lambda a: np.unravel_index(a, dims, order), pair)
        other = data.draw(pairs(pair[1].shape[1:], "u1"))
        check(lambda a, b: np.ravel_multi_index((a, b), dims, mode, order), pair, other)


@given(st.data(), modes)
def test_choose_and_select(data, mode):
    with tiny(data.draw(tile_sizes)):
        which = data.draw(pairs(dtype=("u1", "?", "i4")))
        a, b = data.draw(pairs(which[1].shape)), data.draw(pairs(which[1].shape[1:]))
        check(lambda i, a, b: np.choose(i, [a, 7, b], mode=mode), which, a, b)
        out = both(data, np.zeros(which[1].shape, "c16"))
        out = dk.asarray(out[0]), out[1]
        check(lambda i, a, b, o: np.choose(i, [a, b], o, mode), which, a, b, out)
        check(lambda i, a, b: np.select([i > 3, b == 1], [a, 2.5], b), which, a, b)
        check(lambda i, a: np.select([i], [a]), which, a)


@FEW
@given(st.data())
def test_piecewise(data):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=REALS))
        functions = [lambda v, k: v * k, 5, lambda v, k: v - v.min()]
        check(lambda a: np.piecewise(a, [a < 1, a == 2], functions, 3), pair)
        check(lambda a: np.piecewise(a, [a < 4, a > 2], functions[:2], k=2), pair)
        check(lambda a: np.piecewise(a, [a < 1], functions), pair)


@given(st.data())
def test_interp(data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        points = data.draw(pairs(dtype=REALS, special=True))
        length = data.draw(st.integers(0, 30))
        knots = both(data, np.sort(sample(length, "f8", data.draw(st.integers(0, 99)))))
        heights = data.draw(pairs((length,), ("f4", "i4", "c16"), special=True))
        ends = data.draw(st.sampled_from([(), (-7, 7.5)]))
        check(lambda x, xp, fp: np.interp(x, xp, fp, *ends), points, knots, heights)
        check(lambda x: np.interp(x, [1, 4, 2], [3, 0, 9], period=5), points)
        check(lambda x: np.interp(x, [1, 2], [3]), points)


@given(st.data(), st.booleans())
def test_comparisons(data, equal_nan):
    with tiny(data.draw(tile_sizes)):
        one = data.draw(pairs(special=True, writeable=False))
        near = one[1].copy()
        if near.size and data.draw(st.booleans()):
            near.flat[-1] = 3
        shape = data.draw(st.sampled_from([near.shape, near.shape[1:], (2,)]))
        for other in both(data, near), data.draw(pairs(shape, special=True)):
            check(lambda a, b: np.isclose(a, b, 0.3, equal_nan=equal_nan), one, other)
            check(lambda a, b: np.allclose(b, a, atol=0.5, equal_nan=equal_nan), one, other)
            check(lambda a, b: np.array_equal(a, b, equal_nan), one, other)
            check(np.array_equiv, one, other)
        check(lambda a: np.isclose(1, 2.0, atol=a), data.draw(pairs(dtype="f4")))
        for odd in None, [[1], [1, 2]], "text":
            check(lambda a, odd=odd: np.array_equal(a, odd), one)


POINTWISE = {
    "round": lambda a: np.round(a, 1),
    "around": lambda a: np.around(a, -1),
    "nan_to_num": lambda a: np.nan_to_num(a, nan=2, neginf=-9),
    "angle": lambda a: np.angle(a, deg=True),
    "polyval": lambda a: np.polyval([2, 0, -1], a),
    "real_if_close": lambda a: np.real_if_close(a, 0.9),
    "logn": lambda a: np.emath.logn(3, a),
    "power": lambda a: np.emath.power(a, -2),
    **{f.__name__: f for f in (np.fix, np.sinc, np.i0, np.isposinf, np.isneginf)},
    **{f.__name__: f for f in (np.isreal, np.iscomplex, np.emath.sqrt, np.emath.log)},
    **{x: getattr(np.emath, x) for x in ("log2", "log10", "arccos", "arcsin", "arctanh")},
}


@pytest.mark.parametrize("name", POINTWISE)
@FEW
@given(data=st.data())
def test_pointwise(name, data):
    with tiny(data.draw(tile_sizes)):
        ours, theirs = data.draw(pairs(special=True, writeable=False))
        check(POINTWISE[name], (ours, theirs.copy()))


@FEW
@given(st.data())
def test_pointwise_in_place(data):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(special=True))
        out = data.draw(pairs(pair[1].shape, ("f8", "f4", "?")))
        for function in (lambda a, o: np.round(a, 1, o)), np.fix, np.isposinf:
            check(function, pair, out)
        fill = data.draw(pairs(pair[1].shape[1:], "i1"))
        check(lambda a, f: np.nan_to_num(a, posinf=f), pair, fill)
        result = check(lambda a: np.nan_to_num(a, copy=False), pair)
        assert result is pair[0] or not pair[1].ndim


def test_deferred_work_keeps_its_small_arguments():
    with tiny():
        values, table = np.arange(40.0), np.array([1.0, 30.0])
        a = stored(values, "compressed")
        results = np.polyval(table, a), np.interp(a, table, table)
        wanted = np.polyval(table, values), np.interp(values, table, table)
        table[:] = 0
        assert_eq(results, wanted)


@given(st.data(), st.sampled_from(["big", "little"]))
def test_bits(data, bitorder):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(shapes(0, 2, max_side=20), ("u1", "u1", "?", "i4", "f4")))
        axis = data.draw(axes_of(pair[1].ndim, several=False))
        count = data.draw(st.none() | st.integers(-20, 99)) if pair[1].size else None
        check(lambda a: np.packbits(a, axis, bitorder=bitorder), pair)
        check(lambda a: np.unpackbits(a, axis, count, bitorder), pair)


def test_packbits_reads_a_few_tiles_at_a_time():
    values = np.random.default_rng(0).random(1 << 22) < 0.001
    with tiny(1 << 18, threads=1):
        a = dk.compressed(values)
        np.packbits(a[: 1 << 19])
        assert peak_bytes(lambda: np.packbits(a)) < 7 << 18
        assert_eq(np.packbits(a), np.packbits(values))


@FEW
@given(st.data())
def test_dates(data):
    with tiny(data.draw(tile_sizes)):
        dates = data.draw(pairs(dtype="M8[D]", special=data.draw(st.booleans())))
        days, out = data.draw(pairs(dates[1].shape, "i4")), data.draw(pairs(dates[1].shape, "?"))
        check(lambda a: np.datetime_as_string(a, "s", "UTC"), dates)
        check(lambda a: np.is_busday(a, "1101100", ["1970-01-02"]), dates)
        check(lambda a, o: np.is_busday(a, out=o), dates, out)
        check(lambda a: np.busday_count("1969-12-01", a, holidays=["1970-01-02"]), dates)
        check(lambda a, n: np.busday_offset(a, n, "forward"), dates, days)
        check(lambda a: np.busday_offset(a, 2), dates)


STRINGS = {
    **dict.fromkeys(["capitalize", "lower", "swapcase", "title", "upper", "expandtabs"], ()),
    **dict.fromkeys(["center", "ljust", "rjust"], (4, "*")),
    **dict.fromkeys(["partition", "rpartition", "mod"], ("b",)),
    **dict.fromkeys(["multiply", "zfill"], ([0, 2, 7],)),
    "encode": ("utf-8",),
    "decode": ("ascii",),
    "replace": ("b", "long"),
}


# Older NumPy does not dispatch these.
@pytest.mark.parametrize(
    "name", [x for x in STRINGS if hasattr(getattr(np.strings, x), "__wrapped__")]
)
@pytest.mark.parametrize("shape", [(9, 3), (1, 3), (0, 3)])
def test_strings(name, shape):
    words = ["", "", "", "", "a b\tc", "Abba", "-12", "straße", "b"]
    values = np.resize(words, shape)
    if name == "mod":
        values = np.strings.add(values, "%s")
    if name == "decode":
        values = np.strings.encode(values, "ascii", "replace")
    function = getattr(np.strings, name)
    with tiny(48):
        ours = stored(values, "compressed")
        check(lambda a: function(a, *STRINGS[name]), (ours, values))
        check(lambda a: function(a, *STRINGS[name]), (ours[::-1], values[::-1]))


@pytest.mark.skipif(not hasattr(np.strings, "slice"), reason="NumPy 2.3 hands these calls over")
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", "SU")
def test_strings_with_literals_and_slices(storage, kind):
    values = np.resize(["abc", "de", "", "baa"], 30).astype(kind)
    with tiny(24):
        pair = stored(values, storage), values
        check(lambda a: np.strings.replace(a, "a", "xy"), pair)
        check(lambda a: np.strings.replace(a, ["a", "d"] * 15, b"", 1), pair)
        check(lambda a: np.strings.slice(a, 1, 3), pair)
        check(lambda a: np.strings.slice(a, None, None, -1), pair)


@given(st.data(), st.sampled_from(["same_kind", "unsafe", "safe"]))
def test_copyto(data, casting):
    with tiny(data.draw(tile_sizes)):
        pair = target(data, shapes(), ("i1", "i8", "f4", "c16"))
        shape = pair[1].shape
        source = data.draw(pairs(data.draw(st.sampled_from([shape, shape[1:], (1, *shape), (2,)]))))
        mask = data.draw(pairs(shape[data.draw(st.integers(0, 1)) :], "?"))
        changes(lambda a, b: np.copyto(a, b, casting), pair, source)
        for scalar in 300, 2.5, True:
            changes(lambda a, m, x=scalar: np.copyto(a, x, casting, m), pair, mask)
        changes(lambda a, m: np.copyto(a, a[::-1] if a.ndim else a, where=m), pair, mask)


@given(st.data(), modes)
def test_put(data, mode):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = target(data, shapes(), EVERY_KIND)
        size = pair[1].size + data.draw(st.sampled_from([0, 0, 9]))
        indices = integers(data, data.draw(shapes(0, 2)), -size, size)
        values = data.draw(pairs(shapes(0, 2), pair[1].dtype, "compressed"))
        changes(lambda a, i, v: np.put(a, i, v, mode), pair, indices, values)


@pytest.mark.parametrize("function", [np.putmask, np.place])
@given(data=st.data())
def test_putmask_and_place(function, data):
    with tiny(data.draw(tile_sizes), **data.draw(budgets)):
        pair = target(data, shapes())
        shape = data.draw(st.sampled_from([pair[1].shape, pair[1].shape[::-1], (3,)]))
        mask = data.draw(pairs(shape, ("?", "f4")))
        values = data.draw(pairs(shapes(0, 2), (pair[1].dtype, "?", "i4")))
        changes(function, pair, mask, values)
        changes(lambda a, m: function(a, m, [1, 0, 1]), pair, mask)


@given(st.data(), st.booleans())
def test_fill_diagonal(data, wrap):
    with tiny(data.draw(tile_sizes)):
        odd = st.sampled_from([(3, 3, 3), (13, 3), (11, 2), (5, 1), (2, 3, 2), (4,)])
        pair = data.draw(pairs(shapes(2, 2) | odd))
        values = data.draw(pairs(shapes(0, 2, max_side=4), ("u1", "?")))
        check(lambda a, v: np.fill_diagonal(a, v, wrap), pair, values)
