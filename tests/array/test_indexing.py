"""Basic indices and fields. Masks and integer arrays are tested with the selection functions."""

import operator

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    RECORD,
    STORAGES,
    check,
    pairs,
    sample,
    stored,
    tile_sizes,
    tiny,
)


@settings(max_examples=4 * settings().max_examples)
@given(st.data())
def test_get_and_set(data):
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(dtype=EVERY_KIND))
        index = data.draw(hnp.basic_indices(pair[1].shape, allow_newaxis=True))
        check(lambda a: a[index], pair)
        shape = np.shape(pair[1][index])
        shape = data.draw(st.sampled_from([shape, shape[1:], (), (*shape, 2)]))
        value = data.draw(pairs(shape, pair[1].dtype))
        check(lambda a, v: operator.setitem(a, index, v), pair, value)
        check(lambda a: operator.setitem(a, index, 1), pair)


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "statement",
    [
        "a[9]",
        "a[0, -10]",
        "a[0, 0, 0]",
        "a[1.5]",
        "a[..., ...]",
        "a[::0]",
        "a['x']",
        "a[10**30]",
        "a[np.int8(1), np.uint64(2)] = 5",
        "a[0, 0] = 300",
        "a[0] = 300",
        "a[0, 0] = 2.7",
        "a[0] = np.float64(2.7)",
        "a[0, 0] = float('nan')",
        "a[0, 0] = [1, 2]",
        "a[0, 0] = a[1]",
        "a[0, 0] = a[1, 1, ...]",
        "a[0] = '7'",
        "a[0] = 'seven'",
        "a[0] = None",
        "a[0] = 1j",
        "a[0] = range(9)",
        "a[0] = [[1] * 9]",
        "a[0] = np.ones((1, 1, 9))",
        "a[:2] = [a[3], a[4]]",
        "a[0] = np.array([1] * 9, object)",
        "a[:] = [1, 2]",
        "np.broadcast_to(a, (2, 9, 9))[0] = 1",
        "np.diagonal(a)[0] = 1",
        "del a[0]",
        "for row in a: row += 1",
        "a[0, 0] = 3 in a",
        "a[0, 0] = len(a)",
        "len(a[0, 0, ...])",
        "iter(a[0, 0, ...])",
    ],
)
def test_statements(statement, storage):
    values = sample((9, 9), "i1")
    with tiny(8):
        check(lambda a: exec(statement, {"a": a, "np": np}), (stored(values, storage), values))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "statement",
    [
        "a['x'] += 1",
        "a['pair'][2:, 1] = 9",
        "a[['n', 'pair']] = a[['n', 'pair']][::-1]",
        "a[['n', 'pair']][3] = (1, [2, 3])",
        "a[2] = (1, 2.5, [3, 4])",
        "a[:2] = [(1, 2.5, [3, 4])] * 2",
        "a[2] = a[3]",
        "a['missing']",
        "a[['n', 'missing']]",
    ],
)
def test_fields_write_through(statement, storage):
    values = sample((11,), RECORD)
    with tiny():
        check(lambda a: exec(statement, {"a": a}), (stored(values, storage), values))


def test_a_write_to_a_decoded_record_fails_loudly():
    a = dk.compressed(sample((11,), RECORD))
    with pytest.raises(ValueError, match="read-only"):
        a[0]["n"] = 1
