"""An array's entries, in the forms that other libraries take."""

from typing import Any

import numpy as np

from duckdarray._array.core import Core
from duckdarray._engine.convert import check_dense_size
from duckdarray._engine.reduce import fold
from duckdarray._engine.sparse_store import gather_entries
from duckdarray._options import one_of
from duckdarray._storage import View, is_streamable
from duckdarray._storage.sparse.entries import entries, fill_of
from duckdarray._storage.sparse.runs import differs, differs_beyond_sign
from duckdarray._typing import Array

_FORMATS = ("csr", "csc", "coo", "bsr", "dia", "dok", "lil")


def scipy_sparse(purpose: str) -> Any:
    """Import ``scipy.sparse``, or raise an error that names the extra which installs it."""
    try:
        import scipy.sparse
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs SciPy: pip install 'duckdarray[sparse]'", name="scipy"
        ) from error
    return scipy.sparse


class SparseMethods(Core):
    def _plain_view(self) -> View:
        if not is_streamable(self.dtype):
            raise TypeError(f"an array of dtype {self.dtype} has no sparse form")
        return self._view()

    @property
    def fill_value(self) -> Any:
        """The value of the elements that sparse storage leaves out."""
        fill = fill_of(self._view()) if self.storage == "sparse" else None
        if fill is None:
            kind = "cuts unlike parts from one" if self.storage == "sparse" else "is not sparse"
            raise AttributeError(f"this array has no fill_value, since it {kind}")
        return fill.copy()[()]

    @property
    def nnz(self) -> int:
        """How many elements differ, by their bits, from the fill value, or else from zero."""
        view = self._plain_view()
        own = view.with_layout(view.layout.unbroadcast().ascending()[0])
        if view.size == 0:
            return 0
        if (listed := entries(own)) is not None:
            return listed.nnz * (view.size // own.size)
        known = fill_of(view)
        fill = np.zeros((), view.dtype) if known is None else known
        return fold([view], lambda block: int(np.count_nonzero(differs(block, fill))), int.__add__)

    def to_coo(self) -> tuple[Array, Array]:
        """Return new ndarrays (coords, values) of the elements that `nnz` counts, in C order.

        `coords` has a row for each axis. See :func:`from_coo`.
        """
        listed = gather_entries(self._plain_view())
        return listed.coordinates(), listed.values.copy()

    def to_csr(self) -> tuple[Array, Array, Array]:
        """Return a matrix as new ndarrays (data, indices, indptr). See :func:`from_csr`."""
        if self.ndim != 2:
            raise ValueError(f"CSR needs 2 axes, and this array has {self.ndim}; use to_coo()")
        check_dense_size(8 * self.shape[0], "the indptr of so many rows")
        listed = gather_entries(self._plain_view())
        return listed.values.copy(), listed.indices % max(1, self.shape[1]), listed.row_starts()

    def to_scipy(self, format: str = "csr") -> Any:
        """Return a copy as a ``scipy.sparse`` array. The fill value must be zero.

        Parameters
        ----------
        format : {"csr", "csc", "coo", "bsr", "dia", "dok", "lil"}
            Only "coo" takes more than two axes.
        """
        one_of(format, "format", _FORMATS)
        sparse, view = scipy_sparse("to_scipy"), self._plain_view()
        dtype = view.dtype.newbyteorder("=")
        if dtype.kind not in "biufc" or dtype == np.float16:
            raise TypeError(f"scipy.sparse has no dtype {view.dtype}; cast the array first")
        fill = fill_of(view)
        if fill is not None and differs_beyond_sign(fill, np.zeros((), view.dtype)):
            raise ValueError(
                f"scipy.sparse leaves out only zeros, and this array's fill value is {fill}; use "
                "to_coo(), or duckdarray.sparse(a, fill_value=0) first"
            )
        listed = gather_entries(view)
        # Some of SciPy's and scikit-learn's routines take only 32-bit indices.
        index = np.int32 if max((*view.shape, listed.nnz)) < 1 << 31 else np.int64
        coordinates = tuple(listed.coordinates().astype(index, copy=False))
        result = sparse.coo_array((listed.values.astype(dtype), coordinates), shape=view.shape)
        result.has_canonical_format = True
        return result.asformat(format)
