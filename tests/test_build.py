"""Choosing the kernels, and doing without them."""

import os
import pickle

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import KERNELS, run_python

USE = """
    import pickle, sys
    if sys.argv[2:]:
        sys.modules["duckdarray._native._core"] = None  # as if it had not been built
    import numpy as np, duckdarray as dk
    a = pickle.load(open(sys.argv[1], "rb"))
    a[5] = a[7, 3] + a[:, 2].sum()
    new = dk.compressed(np.asarray(a)).__reduce_ex__(4)[1][1]["encodings"]
    info = dk.build_info()
    print(info["kernels"], a.sum(), "bitpacked" in new, info["lost"])
"""


@pytest.fixture
def saved(tmp_path):
    values = np.random.default_rng(0).integers(99, size=(300, 200))
    (path := tmp_path / "a.pickle").write_bytes(pickle.dumps(dk.compressed(values)))
    values[5] = values[7, 3] + values[:, 2].sum()
    return path, values.sum()


@pytest.mark.parametrize("name", KERNELS)
def test_the_variable_forces_a_choice(name, saved):
    printed = run_python(USE, saved[0], env=os.environ | {"DUCKDARRAY_KERNELS": name})
    lost = "The compiled core is not in use" if name == "python" else "None"
    assert printed.startswith(f"{name} {saved[1]} {name != 'python'} {lost}")


def test_without_the_core_everything_works_and_says_what_is_lost(saved):
    printed = run_python(USE, saved[0], "missing", env=os.environ | {"DUCKDARRAY_KERNELS": ""})
    assert printed.startswith(f"python {saved[1]} False")
    assert "install again with a C++17 compiler" in printed


def test_an_unknown_choice_lists_the_known_ones():
    with pytest.raises(AssertionError, match=r"DUCKDARRAY_KERNELS is 'sse9'.* only 'python'"):
        run_python("import duckdarray", env=os.environ | {"DUCKDARRAY_KERNELS": "sse9"})
