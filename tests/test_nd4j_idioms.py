"""Each idiom in docs/nd4j.md gives the value beside it, on compressed arrays and on NumPy's."""

import re

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import ROOT, tiny

PAGE = (ROOT / "docs" / "nd4j.md").read_text("utf-8")
OPERATIONS = PAGE.partition("## Operations")[2].partition("## im2col")[0]
SETUP = re.search(r"```python\n(.*?)```", OPERATIONS, re.DOTALL)[1]
ROWS = re.findall(r"^\| `(.+?)` \| `(.+?)` \| `(.+?)` \|$", OPERATIONS, re.MULTILINE)


def test_every_row_is_read():
    assert len(ROWS) == OPERATIONS.count("\n| `") > 0


@pytest.mark.parametrize("maker", ["dk.compressed", "np.array"])
@pytest.mark.parametrize(("name", "idiom", "value"), ROWS, ids=[row[0] for row in ROWS])
def test_idiom(name, idiom, value, maker):
    *statements, expression = idiom.split("; ")
    names = {}
    with tiny(8):
        exec("\n".join([SETUP.replace("dk.compressed", maker), *statements]), names)
        got = eval(expression, names)
    assert np.shape(got) == np.shape(eval(value))
    np.testing.assert_array_equal(np.asarray(got), eval(value))
    for array in map(names.get, ["a", "b", "row", "column"]):
        assert not isinstance(array, dk.DuckArray) or array.storage == "compressed"
