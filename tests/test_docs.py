"""The manual's examples run, its table of functions is current, and the quickstart works."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing.overrides import get_overridable_numpy_array_functions

import duckdarray as dk
from tests.helpers import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
table = runpy.run_path(str(ROOT / "docs" / "function_table.py"))


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda x: x.name
)
def test_examples(page, tmp_path):
    script = tmp_path / "page.py"
    script.write_text("\n".join(BLOCK.findall(page.read_text("utf-8"))), "utf-8")
    done = subprocess.run([sys.executable, script], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_every_dispatched_function_is_classified():
    modules = table["classified"]()
    names = {name for functions in modules.values() for name in functions}
    missing = {f.__name__ for f in get_overridable_numpy_array_functions()} - names
    assert not {name for name in missing if not name.startswith("_")}
    assert table["counts"](modules)[0] >= 200


def test_the_table_of_functions_is_current():
    """Another NumPy may have more functions or fewer, so compare those in common."""
    sections = table["PAGE"].read_text("utf-8").split("\n## ")[1:]
    listed = {
        (section.split()[0], name): kind
        for section in sections
        for kind, row in re.findall(r"^\| (view|streamed|fallback) \|(.*)", section, re.MULTILINE)
        for name in re.findall(r"`(\w+)`", row)
    }
    for module, functions in table["classified"]().items():
        for name, kind in functions.items():
            assert listed.get((module, name), "fallback") == kind, "run docs/function_table.py"


def test_the_reference_lists_what_numpy_lacks():
    reference = (ROOT / "docs" / "reference.md").read_text("utf-8")
    own = [name for name in dk.__all__ if not hasattr(np, name)]
    assert [name for name in own if not re.search(rf"\b{name}\b", reference)] == []


def quickstart(*args):
    command = [sys.executable, ROOT / "docs" / "examples" / "quickstart.py", *args]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_quickstart_on_a_file(tmp_path):
    values = np.random.default_rng(0).poisson(3, (600, 500)).astype("f4")
    np.save(tmp_path / "frames.npy", values)
    done = quickstart(tmp_path / "frames.npy")
    assert done.returncode == 0, done.stderr
    want = np.sqrt(np.mean((values - values.mean(axis=0)) ** 2))
    printed = map(float, re.findall(r"\d+\.\d+", done.stdout))
    assert any(number == pytest.approx(want, rel=1e-3) for number in printed)


def test_the_quickstart_names_a_missing_file(tmp_path):
    done = quickstart(tmp_path / "lost.npy")
    assert done.returncode != 0
    assert "lost.npy" in done.stderr
    assert "Traceback" not in done.stderr
