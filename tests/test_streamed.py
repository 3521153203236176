"""Every function that is listed as streamed really runs so, and gives NumPy's answer."""

import dataclasses

import numpy as np
import pytest

from duckdarray._array.table import complete_table
from tests.helpers import EVERY_STORAGE, assert_eq, check, stored, tiny
from tests.streamed import CASES, operand

TABLE = complete_table()
each_case = pytest.mark.parametrize(
    "key", CASES, ids=lambda key: f"{getattr(key, '__module__', 'numpy')}.{key.__name__}"
)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_every_streamed_function_has_a_case():
    assert set(CASES) == {key for key, entry in TABLE.items() if entry.kind == "streamed"}


@each_case
def test_the_streamed_form_returns_numpys_answer(key, monkeypatch):
    entry, returned = TABLE[key], []

    def recording(*args, **keywords):
        result = entry.function(*args, **keywords)
        returned.append(storage)
        return result

    monkeypatch.setitem(TABLE, key, dataclasses.replace(entry, function=recording))
    kind, call = CASES[key]
    for storage in EVERY_STORAGE:
        with tiny(64):
            values = operand(kind, 20)
            check(call, (stored(values, storage), values), close=1e-9)
    assert {"compressed", "file"} <= set(returned)


def test_a_wrong_small_element_is_noticed_beside_a_large_one():
    got, want = np.array([[0, 0, 0, 100], [1, 2, 3, 100]], "f2")
    with pytest.raises(AssertionError):
        assert_eq(stored(got, "dense"), want, close=True)
