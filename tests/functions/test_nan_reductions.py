"""The nan* reductions, ptp and average."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import axes_of, check, pairs, peak_bytes, sample, shapes, tile_sizes, tiny

KINDS = ("f4", "f8", "f8", "c16", ">f8", "i4", "u1")


def with_nans(data, dtype=KINDS):
    """Infinities are left out: beside them, which of NaN and infinity comes out is chance."""
    duck, values = data.draw(pairs(dtype=dtype, special=True))
    for array in duck, values:
        array[...] = np.where(np.isinf(values), 1, values)
    return duck, values


@pytest.mark.parametrize(
    "function", [np.nansum, np.nanprod, np.nanmean, np.nanvar, np.nanstd, np.nanmin, np.nanmax]
)
@given(data=st.data())
def test_reductions(function, data):
    with tiny(data.draw(tile_sizes)):
        a = with_nans(data)
        keywords = {"axis": data.draw(axes_of(a[1].ndim)), "keepdims": data.draw(st.booleans())}
        if function is np.nanprod and a[1].dtype.kind in "fc":  # so that nothing overflows
            a = tuple(x / 8 for x in a) if a[1].ndim else a
        if data.draw(st.booleans()):
            keywords["where"] = sample(a[1].shape[-1:], bool, data.draw(st.integers(0, 9)))
            if function in (np.nanmin, np.nanmax):
                keywords["initial"] = 3
        if function in (np.nanvar, np.nanstd):
            keywords[data.draw(st.sampled_from(["ddof", "correction"]))] = data.draw(
                st.integers(0, 2 if a[1].dtype.kind in "fc" else 0)
            )
        check(lambda x: function(x, **keywords), a, close=True)


@pytest.mark.parametrize("function", [np.nanargmin, np.nanargmax, np.ptp])
@given(data=st.data())
def test_exact_reductions(function, data):
    with tiny(data.draw(tile_sizes)):
        kinds = (*KINDS, "i1", "?", "M8[s]") if function is np.ptp else KINDS
        a = data.draw(pairs(dtype=kinds, special=True, writeable=False))
        axis = data.draw(axes_of(a[1].ndim, several=function is np.ptp))
        keepdims = data.draw(st.booleans())
        check(lambda x: function(x, axis, keepdims=keepdims) + 0, a)


def holes():
    values = np.arange(60.0).reshape(12, 5) ** 1.5
    values[::3, 1:] = np.nan
    return values


@pytest.mark.parametrize(
    "call",
    [
        lambda a, out: np.nanmean(a, 0, out=out),
        lambda a, out: np.nanstd(a, 0, out=out, ddof=1),
        lambda a, out: np.nansum(a, 0, out=out, initial=2),
        lambda a, out: np.nanmax(a, 0, out),
        lambda a, out: np.ptp(a, 0, out),
        lambda a, out: np.nanargmax(a, 0, out),
        lambda a, out: np.nanmean(a, 0, int),
        lambda a, out: np.nanmean(a, 1, "f4"),
        lambda a, out: np.nanvar(a, 1, "f4"),
        lambda a, out: np.nanvar(a, 0, mean=np.nanmean(a, 0, keepdims=True), ddof=1),
        lambda a, out: np.nanstd(a, 1, mean=2.0, ddof=1, where=np.arange(5) != 2),
        lambda a, out: np.nanvar(a, ddof=1, correction=1),
    ],
)
def test_outputs_and_keywords(call):
    with tiny():
        operands = [(dk.compressed(x), x) for x in (holes(), np.zeros(5))]
        check(call, *operands, close=True)


@pytest.mark.parametrize(
    "function", [np.nanmin, np.nanmax, np.nanmean, np.nanvar, np.nanmedian, np.nanargmin]
)
def test_a_lane_of_nan_is_reported_as_numpy_does(function):
    def reports(array):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                function(array, axis=1)
            except ValueError as error:
                return str(error)
        return {(each.category, str(each.message)) for each in caught}

    with tiny():
        values = holes()
        assert reports(dk.compressed(values)) == set()
        values[3] = np.nan
        assert reports(dk.compressed(values)) == reports(values) != set()


@given(data=st.data())
def test_average(data):
    with tiny(data.draw(tile_sizes)):
        a = data.draw(pairs(shapes(min_side=1), KINDS))
        shape, axis = a[1].shape, data.draw(axes_of(a[1].ndim))
        own = shape if axis is None else tuple(shape[i] for i in np.atleast_1d(axis).astype(int))
        weights = data.draw(pairs(st.sampled_from([shape, own, (2,)]), ("u1", "i4", "?")))
        keywords = {name: data.draw(st.booleans()) for name in ("returned", "keepdims")}
        check(lambda x: np.average(x, axis, **keywords), a, close=True)
        check(lambda x, w: np.average(x, axis, w, **keywords), a, weights, close=True)


def test_ptp_of_narrowed_tiles_does_not_wrap():
    values = np.resize(np.array([-100.0, 100, 3]), (300, 7))
    with tiny(1024):
        check(lambda x: (np.ptp(x), np.ptp(x, 0)), (dk.compressed(values), values))


@pytest.mark.parametrize("function", [np.nansum, np.nanstd, np.nanargmax, np.average])
def test_memory_is_bounded(function):
    values = np.random.default_rng(0).random((4000, 250))
    values[::7, ::3] = np.nan
    with tiny(1 << 16, work_bytes=1 << 20, threads=2):
        a = dk.compressed(values)
        keywords = {"weights": a} if function is np.average else {}
        assert peak_bytes(lambda: function(a, axis=0, **keywords)) < values.nbytes / 4


@pytest.mark.parametrize("function", [np.nanvar, np.nanstd])
def test_a_real_dtype_for_complex_data(function):
    values = np.arange(40.0) * (1 + 1j)
    with tiny(fallback="allow"):
        check(lambda a: function(a, dtype="f8"), (dk.compressed(values), values))
