"""The names of :mod:`numpy.lib`."""

from duckdarray._api.mirror import mirror
from duckdarray.lib import stride_tricks

__all__ = ["stride_tricks"]
__getattr__, __dir__ = mirror(__name__, "numpy.lib")
