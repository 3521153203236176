"""Private places that pickles name, though what was there has moved.

A pickle of a public function, method or object names the module that defined it. So an old name
stays here for ever, and `tests/array/pickles` has one of each.
"""

import sys
from types import ModuleType
from typing import Any

from duckdarray._array import DuckArray
from duckdarray._base.options import Options, get_options
from duckdarray._functions.conversion import sparse
from duckdarray._functions.files import api
from duckdarray._functions.settings import options, set_options
from duckdarray._functions.sparse import from_coo, from_csr

_FUNCTIONS: dict[str, list[Any]] = {
    "_options": [Options, get_options, options, set_options],
    "_io.api": [api.load, api.open, api.save],
    "_sparse": [],
    "_sparse.construction": [from_coo, from_csr, sparse],
}
#: Each had a class with some of the array's methods, such as ``SparseMethods``.
_METHODS = "attachment attributes export interop methods mutation residence sparse_methods"


def _module(name: str) -> dict[str, Any]:
    name = f"duckdarray.{name}"
    return vars(sys.modules.setdefault(name, ModuleType(name)))


for _name, _found in _FUNCTIONS.items():
    _module(_name).update({each.__name__: each for each in _found})
for _name in _METHODS.split():
    _module(f"_array.{_name}")[_name.title().replace("_", "")] = DuckArray
