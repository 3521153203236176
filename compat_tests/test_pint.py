"""pint's quantities around DuckArrays."""

import numpy as np
import pint
import pytest

import duckdarray as dk
from compat_tests.helpers import compare
from tests.helpers import sample

UNITS = pint.UnitRegistry()
VALUES = sample((60, 40), "f8") + 5


@pytest.mark.parametrize(
    "act",
    [
        lambda q, a: q.to("km") + q,
        lambda q, a: np.sqrt(q * q) / (2 * UNITS.s),
        lambda q, a: np.mean(q, axis=0) - q.std(axis=0),
        lambda q, a: np.concatenate([q, q.to("cm")])[::7].T,
        lambda q, a: np.where(a > 6, q, 1 * UNITS.km),
        lambda q, a: a * q,
        lambda q, a: a * UNITS.kg,
        lambda q, a: np.multiply(a, q),
        lambda q, a: dk.sum(dk.multiply(a, q), axis=0),
    ],
)
def test_quantities(act, storage):
    units = []

    def magnitude(a):
        result = act(UNITS.Quantity(a, "m"), a)
        units.append(result.units)
        return result.magnitude

    compare(magnitude, storage, VALUES)
    assert units[0] == units[1]
