"""Every public name that NumPy lacks describes its parameters, and has an example that runs."""

import dataclasses
import doctest
import functools
import inspect

import numpy as np
import pytest
from numpydoc.validate import Validator, validate

import duckdarray as dk
from duckdarray._codecs import registry

#: Of numpydoc's checks, those on sections, the summary, parameters and examples.
CHECKS = {"GL06", "GL07", "GL08", "SS01", "SS03", "PR01", "PR02", "PR10", "EX01"}
#: NumPy has these names too, but ours do more.
EXTENDED = "asarray", "load", "open", "save", "zeros", "random.default_rng"


@pytest.fixture(autouse=True)
def unplaced(monkeypatch):
    """From Python 3.13, numpydoc cannot find the line of a class that sets its ``__module__``."""
    monkeypatch.setattr(Validator, "source_file_def_line", None)


def found(name):
    return functools.reduce(getattr, name.split("."), dk)


def own_names():
    names = {name for name in dk.__all__ if not hasattr(np, name)} - {"gradients", "nd4j"}
    names |= {f"{x}.{name}" for x in ("gradients", "nd4j") for name in found(x).__all__}
    for name in [name for name in names if inspect.isclass(found(name))]:
        kind = found(name)
        for member in set(dir(kind)) - set(dir(np.ndarray if kind is dk.DuckArray else Exception)):
            value = getattr(kind, member)
            if member[0] != "_" and (callable(value) or isinstance(value, property)):
                names.add(f"{name}.{member}")
    return sorted({*names, *EXTENDED})


def problems(name):
    skipped, owner = set(), functools.reduce(getattr, name.split(".")[:-1], dk)
    if inspect.isclass(owner) and owner is not dk.DuckArray:
        skipped.add("EX01")  # the class's example serves
    if isinstance(found(name), property):
        skipped.add("EX01")
    if name in ("DuckArray", "UserCodec", "Workspace") or dataclasses.is_dataclass(found(name)):
        skipped.add("PR01")  # users do not call these, or their fields are listed as attributes
    if name == "options":
        skipped.add("PR02")  # it describes each keyword
    errors = validate(f"duckdarray.{name}")["errors"]
    return [f"{code}: {text}" for code, text in errors if code in CHECKS - skipped]


@pytest.mark.parametrize("name", own_names())
def test_docstring(name, tmp_path, monkeypatch):
    assert problems(name) == []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(registry, "_registered", {})
    text = inspect.getdoc(found(name))
    example = doctest.DocTestParser().get_doctest(text, {"np": np, "dk": dk}, name, None, None)
    assert not doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example).failed


def test_a_gap_is_noticed(monkeypatch):
    monkeypatch.setattr(dk.dense, "__doc__", "Return `x` with dense storage.")
    assert [problem[:4] for problem in problems("dense")] == ["PR01", "EX01"]
