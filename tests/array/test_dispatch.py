import operator
import warnings
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._array import direct, table
from tests.helpers import assert_eq, check, sample, tiny

VALUES = sample((12, 12), "f8")


@pytest.fixture
def unlisted(monkeypatch):
    """Make NumPy functions unknown to the table, as one from a newer NumPy is."""

    def remove(*functions):
        for function in functions:
            monkeypatch.delitem(table.complete_table(), function)

    with tiny(64, fallback="allow"):
        yield remove


def test_the_fallback_gives_numpys_answer_compressed(unlisted):
    unlisted(np.sort, np.linalg.qr)
    pair = dk.compressed(VALUES), VALUES.copy()
    assert check(np.sort, pair).storage == "compressed"
    assert check(np.linalg.qr, pair).R.storage == "compressed"


def test_the_fallback_writes_back_and_keeps_views(unlisted):
    unlisted(np.fill_diagonal, np.copyto, np.flip, np.clip)
    pair = dk.compressed(VALUES), VALUES.copy()
    check(lambda a: np.fill_diagonal(a[1:].T, -0.0), pair)
    check(lambda a: np.copyto(a[::2], a[1::2]), pair)
    check(lambda a: np.flip(a[2:]).__setitem__(0, 5), pair)
    assert check(lambda a: np.clip(a, 0, 1, out=a), pair) is pair[0]
    with pytest.raises(ValueError, match="read-only"):
        np.flip(pair[0][::2])[0] = 1


def test_a_large_fallback_warns_and_a_larger_one_is_refused(unlisted, monkeypatch):
    unlisted(np.sort)
    a = dk.compressed(VALUES)
    with dk.options(fallback="warn"):
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            np.sort(a)
        monkeypatch.setattr(direct, "WARN_BYTES", 1000)
        with pytest.warns(dk.DensifyWarning, match=r"numpy\.sort .* 1,152 bytes") as caught:
            np.sort(a)
    assert caught[0].filename == __file__
    with dk.options(fallback="raise"), pytest.raises(dk.DensifyError, match=r"numpy\.sort"):
        np.sort(a)
    for decode in np.sort, np.asarray, dk.dense, lambda a: a.store_as("dense"):
        with dk.options(max_dense_bytes=1000), pytest.raises(MemoryError, match="1,152 bytes"):
            decode(a)


def test_ndarrays_of_dense_and_of_compressed_storage():
    a = dk.array(VALUES)
    outside = np.asarray(a)
    outside[0, 0] = 77
    assert a[0, 0] == 77
    view = a.T
    a.store_as("compressed")
    view[0, 0] = 5
    assert (outside[0, 0], a[0, 0], view.storage) == (77, 5, "compressed")
    assert not np.asarray(a).flags.writeable
    assert np.array(a).flags.writeable
    assert np.asarray(a, "f4").dtype == "f4"
    with pytest.raises(ValueError, match="copy=False"):
        np.asarray(a, copy=False)


@pytest.mark.parametrize("cut", [np.s_[::2, 1:], np.s_[::-1], np.s_[3, 4, ...], np.s_[:0]])
def test_store_as_keeps_a_wrapped_ndarrays_layout(cut):
    with tiny():
        a = dk.asarray(VALUES.copy()[cut].T)
        for storage in "compressed", "dense":
            assert_eq(a.store_as(storage)[...], VALUES[cut].T)
            assert (a.storage, a.strides) == (storage, VALUES[cut].T.strides)


def test_sizes():
    a = dk.compressed(np.arange(1_000_000) // 1000)
    assert a.nbytes == 8_000_000 > 20 * a.stored_nbytes
    assert a.compression_ratio == a.nbytes / a.stored_nbytes
    assert (dk.dense(a).stored_nbytes, dk.dense(a).compression_ratio) == (a.nbytes, 1)
    assert (a[:10] + 1).storage == "dense"
    assert (a + dk.dense(a)).storage == "compressed"


def test_unknown_array_types_get_their_turn():
    class Other:
        def __array_ufunc__(self, *args, **kwargs):
            return "ufunc"

        def __array_function__(self, *args):
            return "function"

    class Refusing:
        __array_ufunc__ = None

        def __radd__(self, other):
            return "reflected"

    a = dk.compressed(VALUES)
    assert (a + Other(), np.concatenate([a, Other()])) == ("ufunc", "function")
    assert a + Refusing() == "reflected"


def test_a_masked_operand_keeps_its_mask():
    masked = np.ma.masked_less(VALUES, 0)
    for a in dk.compressed(VALUES), dk.asarray(VALUES):
        for result in a + masked, masked + a, np.add(a, masked):
            assert (result.mask == masked.mask).all()
        for statement in (
            "a[...] = m",
            "a += m",
            "a @ m",
            "np.concatenate([a, m])",
            "dk.array([m, m])",
        ):
            with pytest.raises(TypeError, match="mask"):
                exec(statement, {"a": a, "m": masked, "np": np, "dk": dk})


def test_python_scalars():
    a = dk.compressed(np.array([3, 4]))
    lone = a[0, ...]
    assert (int(lone), float(lone), complex(lone), [0, 1, 2, 9][lone]) == (3, 3, 3, 9)
    assert (f"{lone:.1f}", round(lone / 2, 1), bool(a[:1])) == ("3.0", 1.5, True)
    with pytest.raises(ValueError, match="ambiguous"):
        bool(a)
    with pytest.raises(TypeError):
        float(a)
    with pytest.raises(TypeError, match="unhashable"):
        hash(a)


class Reflecting:
    """Another library's object, whose operators work on ndarrays and on nothing else."""

    def __radd__(self, other):
        return other + 1 if isinstance(other, np.ndarray) else NotImplemented

    def __eq__(self, other):
        return other == 2 if isinstance(other, np.ndarray) else NotImplemented

    def __gt__(self, other):
        return other < 2 if isinstance(other, np.ndarray) else NotImplemented


@pytest.mark.parametrize("storage", ["dense", "compressed"])
@pytest.mark.parametrize("priority", [0.5, 10, 100])
@pytest.mark.parametrize("operate", [operator.add, operator.iadd, operator.eq, operator.lt])
def test_an_operand_of_higher_priority_gets_an_ndarray(storage, priority, operate):
    other = type("Other", (Reflecting,), {"__array_priority__": priority})()
    check(lambda a: operate(a, other), (dk.asarray(np.arange(5), storage=storage), np.arange(5)))


def test_equality_is_elementwise_with_an_operand_that_refuses_ufuncs():
    other = type("Other", (Reflecting,), {"__array_ufunc__": None})()
    check(lambda a: (a == other, other == a), (dk.compressed(np.arange(5)), np.arange(5)))


@pytest.mark.parametrize("other", [Decimal(2), Fraction(3, 2), timedelta(2), date(2001, 1, 1)])
@pytest.mark.parametrize("operate", [operator.eq, operator.lt, operator.mul])
def test_the_standard_librarys_values_as_operands(other, operate):
    for values in np.arange(5), np.arange(5).astype("m8[D]"), np.arange(5).astype("M8[D]"):
        check(lambda a: (operate(a, other), operate(other, a)), (dk.compressed(values), values))


@pytest.mark.filterwarnings("ignore::PendingDeprecationWarning")
def test_a_matrix_keeps_its_meaning_of_a_product():
    values = np.arange(9.0).reshape(3, 3)
    a, matrix = dk.compressed(values), np.matrix(values + 1)
    assert np.array_equal(a * matrix, values * matrix)
    assert np.array_equal(matrix * a, matrix * values)


@pytest.mark.parametrize("storage", ["dense", "compressed", "sparse"])
@pytest.mark.parametrize("small_results", ["duckarray", "ndarray"])
@pytest.mark.parametrize("name", ["mean", "var", "std", "sum"])
def test_an_ndarrays_method_finishes_its_work_in_our_out(name, small_results, storage):
    x = np.arange(12.0).reshape(3, 4) ** 2
    a = dk.zeros((2, 4), storage=storage)
    with dk.options(small_results=small_results):
        assert getattr(x, name)(0, out=(row := a[1])) is row
    assert a.tolist() == [[0] * 4, getattr(x, name)(0).tolist()]


def test_a_subclass_view_of_a_decoded_copy_refuses_writes():
    a = dk.compressed(np.zeros(3, [("t", "f8"), ("n", "i4")]))
    assert a.view(np.recarray).t.tolist() == [0, 0, 0]
    with pytest.raises(ValueError, match="read-only"):
        a.view(np.recarray).t[:] = 5
    with pytest.raises(ValueError, match="read-only"):
        np.ma.putmask(a["t"], [True, False, True], -1)
