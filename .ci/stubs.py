"""Write the stubs of the compiled module and of the names that mirror NumPy's.

With ``--check`` it writes nothing, and fails if one is out of date.
"""

import importlib
import inspect
import re
import sys
from inspect import Parameter
from pathlib import Path

import numpy as np
from nanobind.stubgen import StubGen

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

import duckdarray as dk  # noqa: E402
from duckdarray._api import extras, sampling  # noqa: E402
from duckdarray._api.ufuncs import Ufunc  # noqa: E402
from duckdarray._base import hints  # noqa: E402

MARK = "# Written by .ci/stubs.py"
HEAD = f"""{MARK} from NumPy {np.__version__.rsplit(".", 1)[0]}.
from typing import Any, Unpack, overload

import numpy as _np

from duckdarray._api.ufuncs import Binary, Ufunc, Unary
from duckdarray._array import DuckArray
from duckdarray._base.hints import ArrayLike, Casting, DTypeLike, ManyAxes, Placing, ShapeLike
from duckdarray._base.hints import StorageChoice
"""


def by_name(table):
    return {name: kind for kind, names in table.items() for name in names.split()}


#: Any other parameter takes anything.
PARAMETERS = by_name(
    {
        "ArrayLike": "a a1 a2 ar1 ar2 arr array ary",
        "ManyAxes": "axis",
        "DTypeLike": "dtype",
        "Casting": "casting",
        "ShapeLike | None": "size",
        "bool": "assume_unique equal_nan keepdims overwrite_input replace rowvar",
    }
)
#: Any other function gives a DuckArray.
RESULTS = by_name(
    {
        "bool": """allclose array_equal array_equiv iscomplexobj isrealobj may_share_memory
            shares_memory""",
        "int": "ndim size",
        "str": "array2string array_repr array_str",
        "tuple[int, ...]": "shape",
        "None": """copyto fill_diagonal place put put_along_axis putmask savetxt savez
            savez_compressed shuffle""",
        "list[DuckArray]": "array_split dsplit hsplit split vsplit",
        "tuple[DuckArray, ...]": """diag_indices diag_indices_from histogram histogram2d ix_ lstsq
            mask_indices tril_indices tril_indices_from triu_indices triu_indices_from
            unravel_index""",
        # It depends on the arguments.
        "Any": """atleast_1d atleast_2d atleast_3d average common_type datetime_as_string
            einsum_path genfromtxt gradient histogramdd intersect1d loadtxt min_scalar_type poly
            polyadd polyder polydiv polyfit polyint polymul polysub polyval trim_zeros unique""",
    }
)
UFUNCS = {(1, 1): "Unary", (2, 1): "Binary"}


def definition(name, function, result, *, placed=False, changed=None):
    """Return a ``def`` with NumPy's parameters. `changed` gives other types to some."""
    kinds = PARAMETERS | (changed or {})
    try:
        given = inspect.signature(function).parameters.values()
    except ValueError:
        return f"def {name}(*args: Any, **kwargs: Any) -> {result}: ..."
    parameters = [
        each.replace(
            annotation=each.empty if each.name == "self" else kinds.get(each.name, "Any"),
            default=each.empty if each.default is each.empty else ...,
        )
        for each in given
    ]
    if placed and not any(each.kind is each.VAR_KEYWORD for each in given):
        clash = {each.name for each in given} & hints.Placing.__annotations__.keys()
        more = {"storage": "StorageChoice | None", "codec": "str | None"} if clash else {}
        parameters += [
            Parameter(key, Parameter.KEYWORD_ONLY, default=..., annotation=kind)
            for key, kind in more.items()
        ]
        rest = "Any" if clash else "Unpack[Placing]"
        parameters.append(Parameter("place", Parameter.VAR_KEYWORD, annotation=rest))
    text = str(inspect.Signature(parameters)).replace("'", "").replace("Ellipsis", "...")
    return f"def {name}{text} -> {result}: ..."


def draws(base):
    """Yield a class with the methods of `base`. Without a size, a draw may be one number."""
    yield f"class _{base.__name__}(_np.random.{base.__name__}):"
    for name in sorted(sampling.METHODS & set(dir(base))):
        method, result = getattr(base, name), RESULTS.get(name, "DuckArray")
        forms = [("Any" if name in ("rand", "randn") else result, {})]
        if "size" in inspect.signature(method).parameters:
            forms = [("Any", {"size": "None"}), (result, {})]
        for result, changed in forms:
            yield from ["    @overload"] * (len(forms) - 1)
            yield "    " + definition(
                name, method, result, placed=result != "None", changed=changed
            )


def declaration(module, original, name):
    value = getattr(module, name)
    if value is getattr(original, name, None):
        return f"from {original.__name__} import {name} as {name}"
    if inspect.ismodule(value):
        return f"{name}: Any"
    if isinstance(value, Ufunc):
        return f"{name}: {UFUNCS.get((value.nin, value.nout), 'Ufunc')}"
    if module is dk.random:
        return f"{name} = _state.{name if name in sampling.METHODS else 'random_sample'}"
    if name == "ndarray":
        return "ndarray = DuckArray | _np.ndarray[Any, Any]"
    if not hasattr(value, "__wrapped__"):
        return f"from duckdarray._api.extras import {name} as {name}"
    return definition(name, value, RESULTS.get(name, "DuckArray"), placed=name in extras.__all__)


def mirrored(module, original):
    lines = [HEAD]
    if module is dk.random:
        lines += [
            *draws(np.random.Generator),
            *draws(np.random.RandomState),
            "_state: _RandomState",
        ]
    own = {*module.__all__, "fft", "lib", "linalg", "random"} if module is dk else module.__all__
    names = [name for name in dir(module) if name not in own and name[0] != "_"]
    return "\n".join([*lines, *[declaration(module, original, name) for name in names], ""])


def compiled():
    core = importlib.import_module("duckdarray._native._core")
    generator = StubGen(core, quiet=True)
    generator.put(core)
    return f"{MARK}.\n" + re.sub(r"^(\w+: \w+) = .*", r"\1", generator.get(), flags=re.MULTILINE)


def main():
    stale = []
    for name, text in {
        "_native/_core.pyi": compiled(),
        "_stubs/__init__.pyi": mirrored(dk, np),
        "_stubs/fft.pyi": mirrored(dk.fft, np.fft),
        "_stubs/linalg.pyi": mirrored(dk.linalg, np.linalg),
        "_stubs/random.pyi": mirrored(dk.random, np.random),
    }.items():
        path = ROOT / "duckdarray" / name
        if sys.argv[1:] != ["--check"]:
            path.write_text(text)
        elif (kept := path.read_text()).partition("\n")[0] != text.partition("\n")[0]:
            print(f"{name} was not checked, since it is from another release of NumPy")
        elif kept != text:
            stale.append(name)
    if stale:
        sys.exit(f"out of date: {', '.join(stale)}; run python .ci/stubs.py")


if __name__ == "__main__":
    main()
