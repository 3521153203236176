"""Small operations in the compiled core, on arrays that are dense, compressed or hot."""

import copy
import gc
import operator
import pickle
import threading
import warnings
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.array.test_fast_path import facts, outcome, python_calls
from tests.helpers import NUMBERS, assert_eq, check, compiled, pairs, peak_bytes, sample, shapes

pytestmark = compiled


def is_hot(a):
    return a._holder.buffer.fast_path.is_open


def heated(a, index=0):
    for _ in range(20_000):
        a[index] + 0 if a.ndim > 1 else a[index]
        if is_hot(a):
            return a
    raise AssertionError("it stayed cold")


def in_place(operate):
    return lambda a, b: (operate(a, b), a)[1]


CALLS = [
    *(getattr(operator, name) for name in "add sub mul truediv floordiv pow and_ lt eq".split()),  # noqa: SIM905
    *map(in_place, (operator.iadd, operator.imul, operator.ipow)),
    np.maximum, np.arctan2, np.outer, np.add.outer,
    lambda a, b: (-a, abs(b), 2 - a, np.float32(3) * b, np.exp(a), a**2),
    lambda a, b: np.multiply(a, a[::-1], out=b),
    lambda a, b: (a.sum(), a.mean(axis=0), np.std(b, -1), a.max(), np.cumsum(a, 0), b.argmin()),
    lambda a, b: (a @ b.T, np.dot(a[0], b[0]), a.T @ a, np.linalg.norm(a)),
    lambda a, b: (np.where(a.real > 0, a, b), a[b.real > 0], a[[0, -1]], np.clip(a.real, 1, 3)),
    lambda a, b: (np.concatenate([a, b]), np.stack((a, b), axis=1), a[0].copy(), a.astype("c8")),
    lambda a, b: (a.T, np.flip(a), a.reshape(-1), a.ravel(), np.expand_dims(b, 0)),
    lambda a, b: a.__setitem__(b.real > 0, 3),
    lambda a, b: a.__setitem__(slice(1, None), a[:-1]),
    lambda a, b: a.__setitem__([0, -1], a[:2]),
]  # fmt: skip


def described(result):
    if isinstance(result, tuple):
        return list(map(described, result))
    if isinstance(result, dk.DuckArray):
        return facts(result), result.storage, np.array(result).tobytes()
    return type(result), result.tobytes() if isinstance(result, np.generic) else result


@settings(max_examples=max(400, settings().max_examples))
@given(st.data())
def test_results_are_numpys_and_do_not_depend_on_what_is_hot(data):
    call, shape = data.draw(st.sampled_from(CALLS)), data.draw(shapes(2, 2, 2, 20))
    storages = "compressed", "dense"
    operands = [data.draw(pairs(shape, NUMBERS, storages, special=True)) for _ in range(2)]
    twins = []
    for duck, _ in operands:
        whole = duck.base.copy()
        twins.append(whole._derive(duck._view().layout))
        if whole.storage == "compressed":
            heated(whole.reshape(-1))
    hot = outcome(call, *twins)
    cold = check(call, *operands, close=True)
    if not isinstance(hot[0], type):
        assert described(hot[0]) == described(cold)
        assert described(tuple(twins)) == described(tuple(duck for duck, _ in operands))


def arrays_only(call):
    return lambda a, b: (call(a, b), call(a, 2), call(1.5, b), call(np.int8(3), b), -a)


@settings(max_examples=max(400, settings().max_examples))
@given(st.data())
def test_0_d_operands_and_the_namespace_agree_with_the_python_route(data):
    shape, call = data.draw(
        st.tuples(st.just(()), st.sampled_from(CALLS[:9]).map(arrays_only))
        | st.tuples(shapes(0, 2, 1), st.sampled_from([dk.dot, dk.maximum, lambda a, b: dk.sum(a)]))
    )
    storages = "compressed", "dense"
    a, b = (data.draw(pairs(shape, NUMBERS, storages, special=True))[0] for _ in range(2))
    with dk.options(small_results=data.draw(st.sampled_from(["duckarray", "ndarray"]))):
        fast, warned = outcome(call, a, b)
        with dk.profile():  # under which the fast path hands everything over
            general, also_warned = outcome(call, a, b)
    assert warned == also_warned
    for one, other in zip(*(x if type(x) is tuple else [x] for x in (fast, general)), strict=True):
        assert type(one) is type(other)
        if isinstance(one, type):
            assert one is other
        else:
            assert_eq(dk.asarray(one), np.asarray(other), close=bool(shape))


@pytest.mark.parametrize("make", [dk.compressed, dk.asarray])
@pytest.mark.parametrize(
    "statement",
    ["a + b", "a[10:90]", "a[50]", "a += b", "np.sqrt(a)", "a @ b", "a[1:9] = b[2:10]", "a < 3"],
)
def test_small_operations_stay_out_of_python(statement, make):
    names = {"np": np, "a": make(np.arange(100.0)), "b": make(np.ones(100))}
    code = compile(statement, "statement", "exec")
    for _ in range(200):
        exec(code, names)
    assert python_calls(lambda: exec(code, names)) == ["<lambda>", "<module>"]


@pytest.mark.parametrize(
    "read",
    [
        np.array, copy.copy, dk.sparse, lambda a: a + 0, lambda a: a[::-1].copy()[::-1],
        lambda a: a.evaluate(), lambda a: pickle.loads(pickle.dumps(a)), lambda a: np.roll(a, 0),
        lambda a: a.store_as("dense"), lambda a: np.array(list(a.flat)).reshape(a.shape),
    ],
)  # fmt: skip
def test_every_route_sees_a_hot_write(read):
    x = sample((60, 50), "f8")
    with dk.options(tile_bytes=4000):
        a = heated(dk.compressed(x))
        row, before, earlier = a[7], a * 1, x.copy()
        row += 1
        x[7] += 1
        a[59, 49] = x[59, 49] = -5
        assert is_hot(a)
        assert a.storage == "compressed"
        result = read(a)
        assert np.array_equal(result, x)
        row[0] = 99
        assert a[7, 0] == 99
        assert result is a or result[7, 0] == x[7, 0]
        assert_eq(before, earlier)


@pytest.mark.parametrize(
    "read", [copy.copy, dk.compressed, lambda a: pickle.loads(pickle.dumps(a))]
)
def test_a_copy_of_a_hot_array_has_none_of_its_room_for_more_rows(read):
    x = sample((101, 8), "i2")
    a = dk.compressed(x[:100])
    a.append(x[100])
    heated(a)[3, 3] = x[3, 3] = 77
    result = read(a)
    assert_eq(pickle.loads(pickle.dumps(result)), x)
    result.append(x[0])
    assert_eq(result, np.vstack([x, x[0]]))
    assert_eq(a, x)


def test_asking_for_the_size_encodes_it_again():
    a = heated(dk.zeros(5000, storage="compressed"))
    assert dk.memory().cache >= a.nbytes
    a[::2] = 1
    assert 500 < a.stored_nbytes < 2000
    assert not is_hot(a)


def test_a_part_of_a_large_array_gets_hot():
    x = sample((400, 100), "f8")
    with dk.options(tile_bytes=4000, work_bytes=100_000):
        a = heated(dk.compressed(x), 200)
        port = a._holder.buffer.fast_path
        assert port.memory.size < 20_000
        edge = port.start // 800
        for array in a, x:
            array[200] += 1
            array[0, 0] = array[200, 0]
            array[[200, 201], 3] = 8
            array[edge - 1 : edge + 1] *= 2  # across the edge of what is hot
            array[200, 5] = 1
        assert_eq(a, x)


def test_hot_arrays_keep_to_the_budget_and_let_go():
    arrays = [dk.zeros((8, 4000), storage="compressed") for _ in range(40)]
    views = [a[1:] for a in arrays]

    def work():
        for number, view in enumerate(views):
            heated(view)[0, 0] = number

    with dk.options(work_bytes="2 MiB"):
        work()
        assert peak_bytes(work) < 2 << 20
    assert [a[1, 0] for a in arrays] == list(range(40))
    memory = weakref.ref(heated(views[0])._holder.buffer.fast_path.memory)
    del arrays[0], views[0]
    gc.collect()
    assert memory() is None


def test_views_let_go_of_dense_memory_that_was_compressed():
    a = dk.zeros((100, 100))
    rows, memory = list(a), weakref.ref(a._holder.root)
    a.store_as("compressed")
    assert memory() is None
    rows[3] += 1
    assert a.sum() == a[3].sum() == 100


@pytest.mark.parametrize("disturb", ["evaluate", "sum", "store_as"])
def test_threads_lose_no_write_while_another_cools_the_array(disturb):
    with dk.options(tile_bytes=1 << 16):
        a, done = dk.zeros((3, 6000), storage="compressed"), threading.Event()

    def add(row):
        for _ in range(1500):
            row += 1

    def meddle():
        while not done.wait(0.0005):
            if disturb == "store_as":
                a.store_as("dense").store_as("compressed")
            else:
                getattr(a, disturb)()

    threads = [threading.Thread(target=add, args=(row,)) for row in a]
    for thread in (*threads, meddler := threading.Thread(target=meddle)):
        thread.start()
    for thread in threads:
        thread.join()
    done.set()
    meddler.join()
    assert_eq(a, np.full(a.shape, 1500.0))


@pytest.mark.parametrize("source", [np.s_[:4], np.s_[1:5], np.s_[None, 3::-1], np.s_[1::2]])
def test_an_overlapping_assignment_reads_first_whether_or_not_it_is_hot(source):
    want = np.arange(8.0)
    cold, hot = dk.compressed(want), heated(dk.compressed(want))
    want[::2] = want[source].copy()
    for a in cold, hot:
        a[::2] = a[source]
        assert_eq(a, want)


@pytest.mark.parametrize(
    ("dtype", "statement", "error"),
    [
        ("f8", "with np.errstate(all='raise'): a[1] /= 0", FloatingPointError),
        ("f8", "with np.errstate(all='raise'): np.log(a - 1, out=a)", FloatingPointError),
        ("f8", "warnings.simplefilter('error'); a /= 0", RuntimeWarning),
        ("f4", "with np.errstate(all='raise'): a[0] = np.full(4, 1e300)", FloatingPointError),
        ("f8", "a[0] = np.array(['7', '8', 'x', '1'])", ValueError),
        ("i8", "a **= np.array([2, 2, -1, 2])", ValueError),
    ],
)
def test_a_write_that_raises_changes_nothing_whether_or_not_it_is_hot(dtype, statement, error):
    x = np.arange(12, dtype=dtype).reshape(3, 4)
    for a in dk.compressed(x), heated(dk.compressed(x)):
        a += 0
        with warnings.catch_warnings(), pytest.raises(error):
            exec(statement, {"np": np, "warnings": warnings, "a": a})
        assert_eq(a, x)
