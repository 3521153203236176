import operator
import warnings

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    NUMBERS,
    RECORD,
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

UFUNCS = sorted(
    {x for x in vars(np).values() if isinstance(x, np.ufunc) and x.signature is None},
    key=lambda ufunc: ufunc.__name__,
)
BINARY = "add sub mul truediv floordiv mod pow lshift rshift and or xor".split()  # noqa: SIM905
SCALARS = st.sampled_from([2, -1, 0.5, 300, True, 1j, np.float32(1.5), np.int8(3)])
many = settings(max_examples=4 * settings().max_examples)


def contiguous(pair):
    """NumPy's strided loops may round differently, so the oracle gets a contiguous copy."""
    return pair[0], np.array(pair[1], order="C")


@st.composite
def operands(draw, count, dtype=NUMBERS, writeable=False):
    layout = draw(hnp.mutually_broadcastable_shapes(num_shapes=count, max_dims=3, max_side=5))
    kinds = [draw(pairs(s, dtype, special=True, writeable=writeable)) for s in layout.input_shapes]
    return [contiguous(pair) for pair in kinds]


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("dtype", ["?", "i4", "f4", "c16", "m8[s]"])
def test_every_ufunc(dtype, storage):
    with tiny(64):
        arrays = [sample((5, 7), dtype, seed, special=True) for seed in (1, 2)]
        arrays[1][arrays[1] == arrays[0]] = 3  # equal zeros of either sign have no larger one
        for ufunc in UFUNCS:
            check(ufunc, *[(stored(x, storage), x) for x in arrays[: ufunc.nin]])


@many
@given(st.data())
def test_broadcasting_promotion_and_keywords(data):
    ufunc = data.draw(st.sampled_from([np.add, np.less, np.divmod, np.power, np.floor_divide]))
    keywords = data.draw(
        st.fixed_dictionaries(
            {},
            optional={
                "dtype": st.sampled_from(["i4", "f8", None]),
                "casting": st.sampled_from(["no", "safe", "same_kind"]),
                "order": st.sampled_from("CFAK"),
            },
        )
    )
    with tiny(data.draw(tile_sizes), fuse=data.draw(st.booleans())):
        check(lambda a, b: ufunc(a, b, **keywords), *data.draw(operands(2)))


@many
@given(st.data())
def test_operators_with_scalars_and_ndarrays(data):
    name = data.draw(st.sampled_from([*BINARY, "lt", "eq", "ne", "ge"]))
    function = getattr(operator, f"__{name}__")
    with tiny(data.draw(tile_sizes)):
        pair = contiguous(data.draw(pairs(shapes(min_dims=1), special=True)))
        other = data.draw(SCALARS | st.just(sample(pair[1].shape[-1:], "i2")))
        check(lambda a: function(a, other), pair)
        check(lambda a: function(other, a), pair)
        if name in BINARY:
            in_place = getattr(operator, f"__i{name}__")
            result = check(lambda a: in_place(a, other), pair)
            assert result is None or result is pair[0]


@many
@given(st.data())
def test_out_and_where(data):
    ufunc = data.draw(st.sampled_from([np.add, np.divide, np.greater, np.divmod]))
    with tiny(data.draw(tile_sizes)):
        inputs = data.draw(operands(2, ("i4", "f8", "f4")))
        shape = (
            data.draw(st.sampled_from([(), (), (2,)])) + np.broadcast(*[x for _, x in inputs]).shape
        )
        outs = [data.draw(pairs(shape, ("f8", "f4", "i4"))) for _ in range(ufunc.nout)]
        mask = data.draw(pairs(shape[-1:], "?") | st.just((True, True)))
        check(lambda a, b, m, *out: ufunc(a, b, out=out, where=m), *inputs, mask, *outs)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "program",
    [
        "a[1:] += a[:-1]",
        "a[:-1] *= a[1:]",
        "a -= a[0]",
        "a += a.T",
        "a[...] = a[::-1]",
        "a[1:] = a[:-1]",
        "v = a[2:5]; v += 1",
        "a[1][2] = 9",
        "np.add(a[0], a[1], out=a[3])",
        "np.add(1, 2.5, out=a)",
        "np.add(np.float32(0.1), 0.2, out=a[2])",
        "np.negative(a, out=a, where=a > 0)",
        "np.divmod(a, 3, out=(a, a.copy()))",
        "np.modf(a[::-1], out=(None, a))",
        "c = a + a; a[:] = 0; a[0] = c[1]",
        "a[:] = -0.0",
        "a += 1j",
        "a += np.ones(3)",
        "np.add(a, 1, out=a[0])",
    ],
)
def test_overlapping_operands(program, storage):
    values = sample((9, 9), "f8")
    with tiny():
        check(lambda a: exec(program, {"a": a, "np": np}), (stored(values, storage), values))


def test_where_without_out_computes_only_what_it_selects():
    values = sample((40,), "f8")
    with tiny(), np.errstate(all="raise"), warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)
        a = dk.compressed(values)
        result = np.divide(1, a, where=a != 0)
    assert_eq(result, np.divide(1, values, out=np.zeros(40), where=values != 0))


def test_an_ndarray_can_be_the_output():
    values, out = sample((9, 9), "f8"), np.ones((9, 9))
    with tiny():
        out += dk.compressed(values)
    assert type(out) is np.ndarray
    np.testing.assert_array_equal(out, values + 1)


@given(st.data())
def test_results_follow_the_order_of_their_operands(data):
    with tiny(data.draw(tile_sizes)):
        shape = data.draw(shapes(min_dims=2, min_side=2))
        (a, x), (b, y) = (data.draw(pairs(shape, "f4")) for _ in range(2))
        assert (a + b).strides == (x + y).strides
        assert a.astype("f8").strides == x.astype("f8").strides
        assert a.copy("K").strides == x.copy("K").strides


@many
@given(st.data())
def test_astype(data):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=EVERY_KIND[:-1], writeable=False))
        dtype = data.draw(st.sampled_from([*EVERY_KIND[:-1], "U", "M8"]))
        casting = data.draw(st.sampled_from(["unsafe", "unsafe", "safe"]))
        if not (
            pair[1].dtype.kind in "fc" and np.dtype(dtype).kind == "u"
        ):  # undefined if negative
            check(lambda a: a.astype(dtype, casting=casting), pair)
        assert np.astype(pair[0], pair[0].dtype, copy=False) is pair[0]


def test_dates_take_their_unit_from_the_text():
    text = np.array(["2020"] * 20 + ["2020-03-04"])
    with tiny():
        check(lambda a: a.astype("M8"), (dk.compressed(text), text))


@given(st.data())
def test_where_and_clip(data):
    with tiny(data.draw(tile_sizes)):
        three = data.draw(operands(3, ("u1", "i4", "i8")))
        low, high = data.draw(st.tuples(*[st.sampled_from([None, 1, 2.5, -300, 300])] * 2))
        check(np.where, *three)
        check(lambda c, a: np.where(c, a, 0.5), *three[:2])
        check(np.clip, *three)
        check(lambda a: np.clip(a, low, high), three[0])
        check(lambda a: np.clip(a, max=high), three[0])
        check(lambda a: a.clip(low), three[0])
        check(lambda a: np.clip(a, 1, 2, out=a), data.draw(pairs()))


@pytest.mark.parametrize("compare", [operator.eq, operator.ne])
def test_equality_where_no_ufunc_serves(compare):
    records, numbers = sample((20,), RECORD), sample((20,), "f8")
    with tiny():
        check(lambda a: compare(a, a[::-1]), (dk.compressed(records), records))
        check(lambda a: compare(a, 1), (dk.compressed(records), records))
        check(lambda a: compare(a, "text"), (dk.compressed(numbers), numbers))
        check(lambda a: compare(a, None), (dk.compressed(numbers), numbers))


def test_the_product_of_two_vectors_is_a_scalar():
    values = sample((40,), "f8")
    with tiny():
        for storage in STORAGES:
            check(lambda a: (a @ a, values @ a), (stored(values, storage), values), close=True)


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("dtype", ["?", "i4", "f4", ">f8", "c16"])
def test_every_ufunc_on_dense_runs(dtype, threads):
    arrays = [sample((9, 23), dtype, seed, special=True) for seed in (1, 2)]
    arrays[1][arrays[1] == arrays[0]] = 3
    with tiny(8, threads=threads):
        for ufunc in UFUNCS:
            check(ufunc, *[(stored(x, "dense"), x) for x in arrays[: ufunc.nin]])
