"""Dtypes as plain data, and as the text that other programs read."""

import ast
import re
from typing import Any

import numpy as np

from duckdarray._base import DType, require

#: What NumPy and ``literal_eval`` raise for text or data that describes nothing.
MALFORMED = (ArithmeticError, LookupError, RecursionError, SyntaxError, TypeError, ValueError)
#: The longest header or dtype text that is parsed.
MAX_TEXT = 1 << 20
_RECORD = "(numpy.record, "  # how a record array's dtype prints
_OLD_BYTES = re.compile(r"^[<>|=]?a(?=\d+$)")  # a name for "S" that NumPy warns of


def check_storable(dtype: DType) -> None:
    if dtype.hasobject:
        raise TypeError(
            f"dtype {dtype} holds references to objects, which a file cannot keep; "
            "convert to a fixed-width dtype, such as 'U20'"
        )
    if dtype.itemsize == 0:
        raise TypeError(f"dtype {dtype} has no bytes to store")


def _is_extension(dtype: DType) -> bool:
    return dtype.type.__module__ != "numpy" and dtype.names is None


def to_data(dtype: DType) -> Any:
    """Return lists, dictionaries and text from which `from_data` makes the same dtype."""
    if dtype.subdtype is not None:
        return [to_data(dtype.base), list(dtype.shape)]
    if _is_extension(dtype):
        if dtype.type.__module__ != "ml_dtypes":
            raise TypeError(f"dtype {dtype} belongs to neither NumPy nor ml_dtypes")
        return {"ml_dtypes": dtype.name, "byteorder": dtype.str[0]}
    if dtype.names is None or dtype.fields is None:
        return dtype.str
    fields = [dtype.fields[name] for name in dtype.names]
    titles = [field[2] if len(field) > 2 else None for field in fields]
    if not all(title is None or isinstance(title, str) for title in titles):
        raise TypeError(f"dtype {dtype} has a field title that is not text")
    return {
        "names": list(dtype.names),
        "formats": [to_data(field[0]) for field in fields],
        "offsets": [field[1] for field in fields],
        "titles": titles,
        "itemsize": dtype.itemsize,
        "aligned": dtype.isalignedstruct,
    }


def from_data(data: Any, *, extensions: bool = True) -> DType:
    """Undo `to_data`. Without `extensions`, the types of ml_dtypes become raw bytes."""
    if isinstance(data, str):
        return np.dtype(data)
    if isinstance(data, list):
        return np.dtype((from_data(data[0], extensions=extensions), tuple(data[1])))
    if "ml_dtypes" in data:
        dtype = extension(data["ml_dtypes"]).newbyteorder(data["byteorder"])
        return np.dtype(f"V{dtype.itemsize}") if not extensions else _native(dtype)
    formats = [from_data(item, extensions=extensions) for item in data["formats"]]
    fields: Any = {**data, "formats": formats}
    if not any(title is not None for title in fields["titles"]):
        del fields["titles"]
    result: DType = np.dtype(fields)
    return result


def _native(dtype: DType) -> DType:
    return np.dtype(dtype.type) if dtype.isnative else dtype


def extension(name: str) -> DType:
    """Return a dtype of ml_dtypes, the only package that a file's dtype can need."""
    dtype: DType = np.dtype(vars(require("ml_dtypes", f"dtype {name}"))[name])
    return dtype


def to_text(dtype: DType) -> str:
    """Return the dtype as blosc2 writes it."""
    plain = from_data(to_data(dtype), extensions=False)
    return plain.str if plain.names is None else str(plain)


def literal(text: str) -> Any:
    """Parse Python data, with nothing evaluated. Anything wrong raises one of `MALFORMED`."""
    if len(text) > MAX_TEXT:
        raise ValueError(f"it is longer than the limit of {MAX_TEXT:,} characters")
    try:
        return ast.literal_eval(text)
    except MemoryError:  # the parser's word for too much nesting
        raise ValueError("it is nested too deeply") from None


def from_text(text: str) -> DType:
    if text.startswith(_RECORD):
        text = text[len(_RECORD) : -1]
    description = literal(text) if text.startswith(("[", "{")) else _OLD_BYTES.sub("S", text)
    result: DType = np.dtype(description)
    return result
