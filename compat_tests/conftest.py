"""Every test here runs on dense storage, and on compressed storage with tiny tiles."""

import os

import pytest

from tests.helpers import tiny

# SciPy and scikit-learn read this once, when SciPy is first imported.
os.environ["SCIPY_ARRAY_API"] = "1"


@pytest.fixture(params=["dense", "compressed"])
def storage(request):
    """The storage under test. Meanwhile tiles are tiny, and any fallback raises."""
    with tiny(getattr(request.module, "TILE_BYTES", 256)):
        yield request.param
