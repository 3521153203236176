"""Files: ``.b2nd``, ``.npy`` and ND4J's formats. The code for each loads on first use."""

from duckdarray._functions.conversion import IMPORTERS
from duckdarray._io import numpy_saving  # noqa: F401
from duckdarray._io.api import load, open, save
from duckdarray._io.sources import import_view

__all__ = ["load", "open", "save"]

IMPORTERS.append(import_view)
