"""The namespace's 0-d results, where a script counts on what NumPy's scalars do."""

import copy

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES


def writes_through_a_row(xp):
    a, k = xp.zeros((3, 4)), xp.argmax(xp.array([0, 5, 1]))
    a[k][2] = 7
    row, part = a[k], a[k + 1, 1:]
    row += 1
    part -= 2
    return a.tolist()


def keeps_a_history(xp):
    total, history = 0, []
    for _ in range(3):
        total += xp.sum(xp.ones(3))
        history.append(total)
    return list(map(float, history))


def widens(xp):
    values = xp.full(3, 200, "u1")
    total = xp.max(values)
    total += xp.sum(values)
    total /= 3
    total **= 2
    return float(total)


def copies_and_casts(xp):
    a, t = xp.zeros((3, 2)), xp.mean(xp.arange(3.0))
    a[t.astype(int)][0] = 1
    kept = [copy.copy(t), copy.deepcopy(t), t.copy(), t.astype("f4")]
    for other in kept:
        other /= 2
    return a.tolist(), list(map(float, kept))


def repeats_sequences(xp):
    count = xp.sum(xp.array([1, 2]))
    return [0] * count, count * (1, 2), "-" * (count - 1)


def leaves_real_0_d_arrays_alone(xp):
    a, k = xp.zeros((3, 4)), xp.array(1)
    same, row = k, a[k]
    k += 1
    row += 1
    return int(same), a.tolist(), ([1, 2] * k).tolist()


@pytest.mark.parametrize("small_results", ["duckarray", "ndarray"])
@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "script",
    [
        writes_through_a_row,
        keeps_a_history,
        widens,
        copies_and_casts,
        repeats_sequences,
        leaves_real_0_d_arrays_alone,
    ],
)
def test_a_script_gives_numpys_answer(script, storage, small_results):
    with dk.options(storage=storage, small_results=small_results):
        assert script(dk) == script(np)
        with dk.profile():  # under which the fast path hands everything over
            assert script(dk) == script(np)
