"""Whatever call the installed NumPy's signature allows, ours must take, and read the same way."""

import inspect
import operator
from inspect import Parameter

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._array.table import CREATORS, complete_table

POSITIONAL = Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD
BY_NAME = Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY
MODULES = "", "char", "emath", "fft", "lib.stride_tricks", "linalg", "random", "strings"
#: The parameters that differ on purpose.
DIFFERENT = {
    # The Array API makes it positional only.
    "asarray": {"a"},
    # NumPy describes these wrongly: the first two take a dtype, and the rest no such keyword.
    "ndarray.all": {"out", "keepdims"},
    "ndarray.any": {"out", "keepdims"},
    "ndarray.choose": {"choices"},
    **{f"unique_{name}": {"x"} for name in ("all", "counts", "inverse", "values")},
}
#: They read and write other formats than NumPy's do.
OUR_OWN = {"load", "save"}


def mismatches(ours, theirs):
    """Name the parameters that `ours` lacks, moves, requires or presets otherwise."""
    mine = inspect.signature(ours).parameters
    kinds = {parameter.kind for parameter in mine.values()}
    in_order = [parameter for parameter in mine.values() if parameter.kind in POSITIONAL]
    wrong = set()
    for place, wanted in enumerate(inspect.signature(theirs).parameters.values()):
        own = mine.get(wanted.name)
        if wanted.kind in BY_NAME:
            if Parameter.VAR_KEYWORD not in kinds and (own is None or own.kind not in BY_NAME):
                wrong.add(wanted.name)
        if wanted.kind in POSITIONAL and place < len(in_order):
            # A name may also be a keyword of its own, for the same thing.
            is_alias = own is not None and own.kind is Parameter.KEYWORD_ONLY
            own = in_order[place]
            if wanted.kind in BY_NAME and own.name != wanted.name and not is_alias:
                wrong.add(wanted.name)
        elif wanted.kind in (*POSITIONAL, Parameter.VAR_POSITIONAL):
            if Parameter.VAR_POSITIONAL not in kinds and not is_open(theirs):
                wrong.add(wanted.name)
        if own is not None and own.kind in (*POSITIONAL, *BY_NAME):
            if own.default is Parameter.empty and wanted.default is not Parameter.empty:
                wrong.add(wanted.name)
            literals = [
                x.default for x in (own, wanted) if isinstance(x.default, (int, float, str))
            ]
            if len(set(literals)) > 1:
                wrong.add(wanted.name)
    return wrong


def is_open(function):
    """Tell whether NumPy says no more of a function than ``*args, **kwargs``."""
    return list(inspect.signature(function).parameters)[-2:] == ["args", "kwargs"]


def is_described(function):
    """Older releases of NumPy give no signature for what is written in C."""
    try:
        inspect.signature(function)
    except (TypeError, ValueError):
        return False
    return True


def namesakes(prefix, ours, theirs):
    for name in getattr(theirs, "__all__", dir(theirs)):
        if name[0] != "_" and prefix + name not in OUR_OWN and hasattr(ours, name):
            if getattr(ours, name) is not getattr(theirs, name):
                yield prefix + name, getattr(ours, name), getattr(theirs, name)


def registered():
    functions = {key: entry.function for key, entry in complete_table().items()}
    for table in functions, CREATORS:
        yield from ((key.__name__, function, key) for key, function in table.items())


def methods():
    yield from namesakes("ndarray.", dk.DuckArray, np.ndarray)
    for name in "__array__", "__array_namespace__", "__dlpack__":
        yield name, getattr(dk.DuckArray, name), getattr(np.ndarray, name)
    yield from namesakes("ufunc.", dk.add, np.add)
    yield from namesakes("Generator.", dk.random.default_rng(), np.random.default_rng())


def namespace():
    for name in MODULES:
        modules = map(operator.attrgetter(name), (dk, np)) if name else (dk, np)
        yield from namesakes(name and f"{name}.", *modules)


@pytest.mark.parametrize("listed", [registered, methods, namespace])
def test_signatures_follow_numpys(listed):
    found = {
        (name, ours): mismatches(ours, theirs) - DIFFERENT.get(name, set())
        for name, ours, theirs in listed()
        if is_described(theirs)
    }
    assert len(found) > 20
    assert {name: wrong for (name, _), wrong in found.items() if wrong} == {}


@pytest.mark.parametrize(
    "ours, wrong",
    [
        (lambda a, axis=0, *, keep=False, more=1: 0, set()),
        (lambda a, axis=0: 0, {"keep"}),
        (lambda a, *, axis=0, keep=False: 0, {"axis"}),
        (lambda a, keep=False, axis=0: 0, {"axis"}),
        (lambda a, axis, keep=False: 0, {"axis"}),
        (lambda a, axis=1, keep=False: 0, {"axis"}),
        (lambda a, /, axis=0, keep=False: 0, {"a"}),
    ],
)
def test_a_drift_is_noticed(ours, wrong):
    assert mismatches(ours, lambda a, axis=0, *, keep=False: 0) == wrong
