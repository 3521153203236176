"""Every function that is listed as streamed really runs so, and gives NumPy's answer."""

import dataclasses
import functools

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._array.table import complete_table
from tests.helpers import EVERY_STORAGE, assert_eq, check, numpy_since, peak_bytes, stored, tiny
from tests.streamed import CASES, operand

TABLE = complete_table()


def case_of(key):
    name = f"{getattr(key, '__module__', 'numpy')}.{key.__name__}"
    marks = [numpy_since("2.3.0")] if name.startswith("numpy.strings.") else []  # or no dispatch
    return pytest.param(key, id=name, marks=marks)


each_case = pytest.mark.parametrize("key", list(map(case_of, CASES)))


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_streamed_function_has_a_case():
    assert set(CASES) == {key for key, entry in TABLE.items() if entry.kind == "streamed"}


def whole(values, storage):
    return stored(values, storage), values


def view(values, storage):
    """Give both sides `values` as a reversed, offset and strided view of a larger array."""
    larger = np.pad(values[::-1].repeat(2, axis=1), [(1, 0), (0, 0)], "edge")
    return tuple(x[:0:-1, ::2] for x in whole(larger, storage))


@each_case
@pytest.mark.parametrize("pair", [whole, view])
def test_the_streamed_form_returns_numpys_answer(key, pair, monkeypatch):
    entry, returned = TABLE[key], []

    def recording(*args, **keywords):
        result = entry.function(*args, **keywords)
        returned.append(storage)
        return result

    monkeypatch.setitem(TABLE, key, dataclasses.replace(entry, function=recording))
    kind, call = CASES[key]
    for storage in EVERY_STORAGE:
        with tiny(64):
            check(call, pair(operand(kind, 20), storage), close=1e-9)
    assert {"compressed", "file"} <= set(returned)


KIB = 1 << 10
TILE, WORK, CEILING = 64 * KIB, 1024 * KIB, 256 * KIB
#: Beyond both limits: the blocks that two threads keep for reuse, and the handles of tiles on disk.
CONSTANT = 24 * TILE
#: These sort several columns in pieces of 4 KiB, where each handle is a tenth of its piece.
MANY_HANDLES = dict.fromkeys(
    [np.setdiff1d, np.isin, np.searchsorted, np.lexsort, np.unique_inverse, np.unique_all],
    20 * TILE,
)
large_operand = functools.cache(lambda kind: operand(kind, 12 * CEILING // 128))


def finished(result):
    """Return the parts of a result, with nothing deferred."""
    parts = result if isinstance(result, (tuple, list)) else [result]
    return [x.evaluate() if isinstance(x, dk.DuckArray) else x for x in parts]


def bits(x):
    values = x.to_numpy() if isinstance(x, dk.DuckArray) else np.asarray(x)
    return type(x), values.shape, values.dtype, x if x is None else values.tobytes()


@each_case
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_the_ceiling_bounds_the_peak_and_changes_no_bit(key):
    kind, call = CASES[key]
    values, runs = large_operand(kind), []

    def work():
        a = dk.compressed(values)
        runs.append([*finished(call(a)), a])

    assert values.nbytes > CEILING + WORK + CONSTANT
    with tiny(TILE, work_bytes=WORK, threads=2):
        work()
        with dk.options(memory_bytes=CEILING):
            assert peak_bytes(work) < CEILING + WORK + CONSTANT + MANY_HANDLES.get(key, 0)
        assert all(bits(one) == bits(other) for one, other in zip(*runs, strict=True))


def test_a_wrong_small_element_is_noticed_beside_a_large_one():
    got, want = np.array([[0, 0, 0, 100], [1, 2, 3, 100]], "f2")
    with pytest.raises(AssertionError):
        assert_eq(stored(got, "dense"), want, close=True)
