"""The array type. Every method is here, and the work is in functions."""

import operator
import pickle
from collections.abc import Iterator
from contextlib import AbstractContextManager
from copy import deepcopy
from types import GenericAlias, ModuleType
from typing import Any, Literal, Self, TypedDict, Unpack, final

import numpy as np

from duckdarray._array import (
    closing,
    conversion,
    fast,
    growth,
    interop,
    mutation,
    operators,
    pickling,
    residence,
)
from duckdarray._array.conversion import lone, to_array
from duckdarray._array.core import Core, from_ndarray, like_scalar
from duckdarray._array.dispatch import array_function, call, dispatch
from duckdarray._array.entries import count_entries, fill_value, listed_entries, to_csr, to_scipy
from duckdarray._array.flags import Flags, set_flags
from duckdarray._array.flat import Flat
from duckdarray._array.indexing import get_item, set_item
from duckdarray._array.lending import lend
from duckdarray._array.operators import (
    binary,
    defers,
    equality,
    in_place,
    matmul_in_place,
    numeric,
    power,
    ufunc_method,
    unary,
)
from duckdarray._array.printing import array2string, array_repr
from duckdarray._array.residence import birth_of, moved, workspace_called
from duckdarray._array.small_results import guard
from duckdarray._base import NO_VALUE, Array, DType, Shape
from duckdarray._base.hints import (
    ArrayLike,
    Axis,
    Casting,
    ClipMode,
    CodecParameters,
    DTypeLike,
    Fields,
    Order,
    ShapeLike,
    SortKind,
    StorageName,
    UfuncKeywords,
)
from duckdarray._codecs import Descriptor
from duckdarray._engine import decode
from duckdarray._memory import Workspace, current_workspace, parent_workspace

#: NumPy's own stubs take no array but an ndarray.
_np: Any = np


class Sorting(TypedDict, total=False):
    stable: bool | None
    descending: bool


class Storing(CodecParameters, total=False):
    fill_value: object


class Spread(TypedDict, total=False):
    where: ArrayLike
    mean: ArrayLike
    correction: float


def _one_or_many(values: tuple[Any, ...]) -> Any:
    return values[0] if len(values) == 1 else values


def _logical(a: Core, name: str, axis: Any, dtype: Any, out: Any, keepdims: Any, where: Any) -> Any:
    """The methods ``all`` and ``any``, unlike the functions, take a dtype."""
    if dtype is None:
        return getattr(np, name)(a, axis, out, keepdims, where=where)
    ufunc = _np.logical_and if name == "all" else _np.logical_or
    return ufunc.reduce(a, axis, dtype, out, keepdims is not NO_VALUE and keepdims, where=where)


def _array(key: Any, *args: Any, **kwargs: Any) -> "DuckArray":
    return dispatch(key, key, args, kwargs)


@final
class DuckArray(Core):
    """An array that behaves as an ndarray does, over dense, compressed, sparse or file storage.

    Make one with :func:`asarray`, :func:`compressed`, :func:`zeros` and their relatives.

    Examples
    --------
    >>> a = dk.compressed(np.zeros((1000, 1000)))
    >>> a.T[5, :3] += 1
    >>> float(a.sum()), a.storage, a.compression_ratio > 100
    (3.0, 'compressed', True)
    """

    __module__ = "duckdarray"
    __class_getitem__ = classmethod(GenericAlias)  # type: ignore[var-annotated]

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise TypeError("make a DuckArray with duckdarray.asarray, compressed, zeros or the like")

    # Storage

    def store_as(
        self, storage: StorageName, codec: str | None = None, **parameters: Unpack[Storing]
    ) -> Self:
        """Change the storage in place, for this array and every view of it. Return the array.

        Leaving dense storage detaches ndarrays that shared its memory. They stay valid.

        Parameters
        ----------
        storage : {"dense", "compressed", "sparse"}
            The new storage.
        codec : str, optional
            For compressed storage. Without it, an array that is already compressed stays as it is.
        **parameters
            The codec's parameters, or ``fill_value`` for sparse storage.

        Raises
        ------
        TypeError
            If the storage cannot hold the dtype, or does not take a parameter.
        DensifyError
            If dense storage would take more than ``max_dense_bytes``.

        Examples
        --------
        >>> a = dk.ones(100)
        >>> view = a[::2]
        >>> a.store_as("compressed").storage, view.storage
        ('compressed', 'compressed')
        """
        residence.store_as(self, storage, codec, dict(parameters))
        return self

    def evaluate(self) -> Self:
        """Finish deferred work and encode pending writes. Return the array.

        Examples
        --------
        >>> b = (dk.ones(10**6, storage="compressed") + 1).evaluate()
        """
        residence.evaluated(self)
        return self

    @property
    def stored_nbytes(self) -> int:
        """The bytes that the storage occupies. A view reports all of the storage that it shares."""
        return residence.stored_nbytes(self)

    @property
    def compression_ratio(self) -> float:
        """The storage's decoded size over `stored_nbytes`."""
        nbytes = storage.facts.nbytes if (storage := residence.evaluated(self)) else 0
        return nbytes / max(1, self.stored_nbytes) if nbytes else 1.0

    @property
    def descriptor(self) -> Descriptor:
        """The codec, whether it is lossy and its bound, and the storage's sizes."""
        return residence.descriptor(self)

    def to_numpy(self) -> Array:
        """Return ``np.asarray(a)``: a view of dense storage, and a read-only copy of any other.

        Raises
        ------
        DensifyError
            If it would decode more than ``max_dense_bytes``.

        Examples
        --------
        >>> dk.compressed([1, 2]).to_numpy()
        array([1, 2])
        """
        return conversion.decoded(self)

    def as_ndarray(self) -> AbstractContextManager[Array]:
        """Lend a writeable copy to a ``with`` block, and then store the elements changed in it.

        Past ``max_dense_bytes`` the copy is mapped from a temporary file. If the block raises, the
        array stays as it was. A copy that is kept stays valid, but later writes reach only it.

        Raises
        ------
        ValueError
            At the end of the block, if the array is read-only and the copy was changed.

        Examples
        --------
        >>> import duckdarray as dk
        >>> a = dk.compressed([3, 1, 2, 0])
        >>> with a[:3].as_ndarray() as x:
        ...     x.sort()
        >>> a.tolist()
        [1, 2, 3, 0]
        """
        return lend(self)

    # Growing, and files

    def append(self, rows: Any) -> None:
        """Add to the first axis, in place. Views stay views, and keep their shapes.

        Parameters
        ----------
        rows : array_like
            One row, or any number of rows. They are cast as in an assignment.

        Raises
        ------
        ValueError
            If the rows have another shape, or this is a view or is read-only. Nothing changes.

        Examples
        --------
        >>> import duckdarray as dk
        >>> a = dk.zeros((0, 2), storage="compressed")
        >>> a.append([1, 2])
        >>> a.append([[3, 4], [5, 6]])
        >>> a.shape
        (3, 2)
        """
        growth.append(self, rows)

    def flush(self) -> None:
        """Sync every write so far to the array's file, if it is open for writing.

        Raises
        ------
        OSError
            If the disk fails or is full. A ``.b2nd`` then holds the last flush, and the array
            keeps its changes, so this can be tried again.

        Examples
        --------
        >>> with dk.open("a.b2nd", "w", shape=3) as a:
        ...     a[0] = 5
        ...     a.flush()
        ...     dk.load("a.b2nd").tolist()
        [5.0, 0.0, 0.0]
        """
        closing.flush(self)

    def close(self) -> None:
        """Flush, and let go of the file, as the end of a ``with`` block does.

        Using the array then raises ValueError. Its views and deferred results can still be read.
        An array in memory stays as it is.

        Examples
        --------
        >>> a = dk.open("a.b2nd", "w", shape=3)
        >>> a.close()
        """
        closing.close(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        closing.close(self)

    @property
    def attrs(self) -> dict[str, Any]:
        """Plain data, such as units, that a ``.b2nd`` keeps. Views share it; results have none."""
        return self._holder.attrs

    @attrs.setter
    def attrs(self, attrs: dict[str, Any]) -> None:
        attrs = dict(attrs)
        self._holder.attrs.clear()
        self._holder.attrs.update(attrs)

    # Sparse entries

    @property
    def fill_value(self) -> Any:
        """The value of the elements that sparse storage leaves out."""
        return fill_value(self)

    @property
    def nnz(self) -> int:
        """How many elements differ, by their bits, from the fill value, or else from zero."""
        return count_entries(self)

    def to_coo(self) -> tuple[Array, Array]:
        """Return new ndarrays (coords, values) of the elements that `nnz` counts, in C order.

        `coords` has a row for each axis. See :func:`from_coo`.

        Examples
        --------
        >>> [x.tolist() for x in dk.sparse([[0, 5], [7, 0]]).to_coo()]
        [[[0, 1], [1, 0]], [5, 7]]
        """
        listed = listed_entries(self)
        return listed.coordinates(), listed.values.copy()

    def to_csr(self) -> tuple[Array, Array, Array]:
        """Return a matrix as new ndarrays (data, indices, indptr). See :func:`from_csr`.

        Raises
        ------
        ValueError
            Unless there are two axes.

        Examples
        --------
        >>> [x.tolist() for x in dk.sparse([[0, 5], [7, 0]]).to_csr()]
        [[5, 7], [1, 0], [0, 1, 2]]
        """
        return to_csr(self)

    def to_scipy(
        self, format: Literal["csr", "csc", "coo", "bsr", "dia", "dok", "lil"] = "csr"
    ) -> Any:
        """Return a copy as a ``scipy.sparse`` array. The fill value must be zero.

        Parameters
        ----------
        format : {"csr", "csc", "coo", "bsr", "dia", "dok", "lil"}
            Only "coo" takes more than two axes.

        Raises
        ------
        ValueError
            If the fill value is not zero.
        ImportError
            Without SciPy.

        Examples
        --------
        >>> dk.sparse([[0, 5], [7, 0]]).to_scipy("csc").format
        'csc'
        """
        return to_scipy(self, format)

    # Workspaces

    @property
    def workspace(self) -> Workspace | None:
        """The workspace in which the array's storage was made, if any."""
        return birth.workspace if (birth := birth_of(self)) else None

    @property
    def is_attached(self) -> bool:
        """Whether the array belongs to a workspace."""
        return birth_of(self) is not None

    @property
    def is_in_scope(self) -> bool:
        """False once the array's workspace has closed, or moved on past its ``cycles``."""
        return birth.in_scope if (birth := birth_of(self)) else True

    def detach(self) -> Self:
        """Return a copy that belongs to no workspace. An array in none returns itself.

        Examples
        --------
        >>> with dk.workspace():
        ...     dk.ones(3).detach().is_attached
        False
        """
        return moved(self, None)

    def leverage(self) -> Self:
        """Return a copy in the workspace around the current one, or else a detached one.

        Examples
        --------
        >>> with dk.workspace() as outer, dk.workspace():
        ...     dk.ones(3).leverage().workspace is outer
        True
        """
        return moved(self, parent_workspace()) if self.is_attached else self

    def leverage_to(self, name: str) -> Self:
        """Return a copy in the workspace called `name`. An array in none returns itself.

        Parameters
        ----------
        name : str
            A workspace of this thread or asyncio task.

        Raises
        ------
        ValueError
            If there is none of that name.

        Examples
        --------
        >>> with dk.workspace("epoch") as outer, dk.workspace():
        ...     dk.ones(3).leverage_to("epoch").workspace is outer
        True
        >>> outer.release()
        """
        target = workspace_called(name)
        return moved(self, target) if self.is_attached else self

    def migrate(self) -> Self:
        """Return a copy in the current workspace. Outside any, return the array itself.

        Examples
        --------
        >>> a = dk.ones(3)
        >>> with dk.workspace():
        ...     a.migrate().is_attached
        True
        """
        return self if (target := current_workspace()) is None else moved(self, target)

    # ndarray's attributes

    @property
    def shape(self) -> Shape:
        """The length of each axis. It can be set wherever a reshape would give a view."""
        return self._described().shape

    @shape.setter
    def shape(self, shape: Any) -> None:
        mutation.set_shape(self, shape)

    @property
    def dtype(self) -> DType:
        """The type of the elements. Setting it reads the same bytes anew, as ``view`` does."""
        return self._described().dtype

    @dtype.setter
    def dtype(self, dtype: DTypeLike) -> None:
        mutation.become(self, self.view(np.dtype(dtype)))

    @property
    def base(self) -> "DuckArray | None":
        """The array that this one is a view of, or None."""
        return self._base

    @property
    def flags(self) -> Flags:
        """See :attr:`numpy.ndarray.flags`. Only ``writeable`` can be set."""
        return Flags(self)

    @property
    def flat(self) -> Flat:
        """An iterator over the elements in C order, which can be indexed and assigned to."""
        return Flat(self)

    @flat.setter
    def flat(self, value: Any) -> None:
        self.flat[:] = value

    @property
    def data(self) -> Array:
        """The memory of a dense array, as an ndarray, which serves wherever a buffer is wanted.

        It is no memoryview, since netCDF4 takes anything that has one for an ndarray.
        """
        return conversion.memory_of(self, "data")

    @property
    def ctypes(self) -> Any:
        """For a dense array, see :attr:`numpy.ndarray.ctypes`."""
        return conversion.memory_of(self, "ctypes").ctypes

    @property
    def device(self) -> Literal["cpu"]:
        """Where the array is: always ``"cpu"``."""
        return "cpu"

    @property
    def T(self) -> "DuckArray":
        """A view with the axes reversed."""
        return self.transpose()

    @property
    def mT(self) -> "DuckArray":
        """A view with the last two axes swapped."""
        return _array(np.matrix_transpose, self)

    @property
    def real(self) -> "DuckArray":
        """A view of the real part."""
        return _array(np.real, self)

    @real.setter
    def real(self, value: Any) -> None:
        self.real[...] = value

    @property
    def imag(self) -> "DuckArray":
        """A view of the imaginary part."""
        return _array(np.imag, self)

    @imag.setter
    def imag(self, value: Any) -> None:
        if self.dtype.kind != "c":
            raise TypeError("array does not have imaginary part to set")
        self.imag[...] = value

    # ndarray's methods

    def all(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
        keepdims: bool = NO_VALUE,
        *,
        where: ArrayLike = True,
    ) -> Any:
        """See :func:`numpy.all`."""
        return _logical(self, "all", axis, dtype, out, keepdims, where)

    def any(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
        keepdims: bool = NO_VALUE,
        *,
        where: ArrayLike = True,
    ) -> Any:
        """See :func:`numpy.any`."""
        return _logical(self, "any", axis, dtype, out, keepdims, where)

    def argmax(
        self, axis: int | None = None, out: ArrayLike | None = None, *, keepdims: bool = NO_VALUE
    ) -> Any:
        """See :func:`numpy.argmax`."""
        return _np.argmax(self, axis, out, keepdims=keepdims)

    def argmin(
        self, axis: int | None = None, out: ArrayLike | None = None, *, keepdims: bool = NO_VALUE
    ) -> Any:
        """See :func:`numpy.argmin`."""
        return _np.argmin(self, axis, out, keepdims=keepdims)

    def argpartition(
        self,
        kth: ArrayLike,
        axis: int | None = -1,
        kind: Literal["introselect"] = "introselect",
        order: Fields = None,
    ) -> "DuckArray":
        """See :func:`numpy.argpartition`."""
        return _np.argpartition(self, kth, axis, kind, order)

    def argsort(
        self,
        axis: int | None = -1,
        kind: SortKind = None,
        order: Fields = None,
        **how: Unpack[Sorting],
    ) -> "DuckArray":
        """See :func:`numpy.argsort`."""
        return _np.argsort(self, axis, kind, order, **how)

    def cumprod(
        self, axis: int | None = None, dtype: DTypeLike = None, out: ArrayLike | None = None
    ) -> "DuckArray":
        """See :func:`numpy.cumprod`."""
        return _np.cumprod(self, axis, dtype, out)

    def cumsum(
        self, axis: int | None = None, dtype: DTypeLike = None, out: ArrayLike | None = None
    ) -> "DuckArray":
        """See :func:`numpy.cumsum`."""
        return _np.cumsum(self, axis, dtype, out)

    def diagonal(self, offset: int = 0, axis1: int = 0, axis2: int = 1) -> "DuckArray":
        """See :func:`numpy.diagonal`."""
        return _np.diagonal(self, offset, axis1, axis2)

    def dot(self, b: ArrayLike, out: ArrayLike | None = None) -> Any:
        """See :func:`numpy.dot`."""
        return _np.dot(self, b, out)

    def max(
        self,
        axis: Axis = None,
        out: ArrayLike | None = None,
        keepdims: bool = NO_VALUE,
        initial: Any = NO_VALUE,
        where: ArrayLike = NO_VALUE,
    ) -> Any:
        """See :func:`numpy.max`."""
        return _np.max(self, axis, out, keepdims, initial, where)

    def min(
        self,
        axis: Axis = None,
        out: ArrayLike | None = None,
        keepdims: bool = NO_VALUE,
        initial: Any = NO_VALUE,
        where: ArrayLike = NO_VALUE,
    ) -> Any:
        """See :func:`numpy.min`."""
        return _np.min(self, axis, out, keepdims, initial, where)

    def mean(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
        keepdims: bool = NO_VALUE,
        *,
        where: ArrayLike = NO_VALUE,
    ) -> Any:
        """See :func:`numpy.mean`."""
        return _np.mean(self, axis, dtype, out, keepdims, where=where)

    def nonzero(self) -> "tuple[DuckArray, ...]":
        """See :func:`numpy.nonzero`."""
        return _np.nonzero(self)

    def prod(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
        keepdims: bool = NO_VALUE,
        initial: Any = NO_VALUE,
        where: ArrayLike = NO_VALUE,
    ) -> Any:
        """See :func:`numpy.prod`."""
        return _np.prod(self, axis, dtype, out, keepdims, initial, where)

    def sum(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
        keepdims: bool = NO_VALUE,
        initial: Any = NO_VALUE,
        where: ArrayLike = NO_VALUE,
    ) -> Any:
        """See :func:`numpy.sum`."""
        return _np.sum(self, axis, dtype, out, keepdims, initial, where)

    def ravel(self, order: Order = "C") -> "DuckArray":
        """See :func:`numpy.ravel`."""
        return _np.ravel(self, order)

    def repeat(self, repeats: ArrayLike, axis: int | None = None) -> "DuckArray":
        """See :func:`numpy.repeat`."""
        return _np.repeat(self, repeats, axis)

    def round(self, decimals: int = 0, out: ArrayLike | None = None) -> Any:
        """See :func:`numpy.round`."""
        return _np.round(self, decimals, out)

    def searchsorted(
        self, v: ArrayLike, side: Literal["left", "right"] = "left", sorter: Any = None
    ) -> Any:
        """See :func:`numpy.searchsorted`."""
        return _np.searchsorted(self, v, side, sorter)

    def squeeze(self, axis: Axis = None) -> "DuckArray":
        """See :func:`numpy.squeeze`."""
        return _np.squeeze(self, axis)

    def std(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
        ddof: float = 0,
        keepdims: bool = NO_VALUE,
        **more: Unpack[Spread],
    ) -> Any:
        """See :func:`numpy.std`."""
        return _np.std(self, axis, dtype, out, ddof, keepdims, **more)

    def var(
        self,
        axis: Axis = None,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
        ddof: float = 0,
        keepdims: bool = NO_VALUE,
        **more: Unpack[Spread],
    ) -> Any:
        """See :func:`numpy.var`."""
        return _np.var(self, axis, dtype, out, ddof, keepdims, **more)

    def swapaxes(self, axis1: int, axis2: int) -> "DuckArray":
        """See :func:`numpy.swapaxes`."""
        return _np.swapaxes(self, axis1, axis2)

    def take(
        self,
        indices: ArrayLike,
        axis: int | None = None,
        out: ArrayLike | None = None,
        mode: ClipMode = "raise",
    ) -> Any:
        """See :func:`numpy.take`."""
        return _np.take(self, indices, axis, out, mode)

    def trace(
        self,
        offset: int = 0,
        axis1: int = 0,
        axis2: int = 1,
        dtype: DTypeLike = None,
        out: ArrayLike | None = None,
    ) -> Any:
        """See :func:`numpy.trace`."""
        return _np.trace(self, offset, axis1, axis2, dtype, out)

    def astype(
        self,
        dtype: DTypeLike,
        order: Order = "K",
        casting: Casting = "unsafe",
        subok: bool = True,
        copy: bool = True,
    ) -> "DuckArray":
        """See :meth:`numpy.ndarray.astype`."""
        return like_scalar(
            self, _array(np.ndarray.astype, self, dtype, order, casting, subok, copy)
        )

    def byteswap(self, inplace: bool = False) -> "DuckArray":
        """See :meth:`numpy.ndarray.byteswap`."""
        return mutation.byteswap(self, inplace)

    def choose(self, *choices: Any, out: ArrayLike | None = None, mode: ClipMode = "raise") -> Any:
        """See :func:`numpy.choose`."""
        return call(np.choose, self, _one_or_many(choices), out, mode)

    def clip(
        self,
        min: Any = None,
        max: Any = None,
        out: ArrayLike | None = None,
        **kwargs: Unpack[UfuncKeywords],
    ) -> Any:
        """See :func:`numpy.clip`."""
        return call(np.clip, self, min, max, out, **kwargs)

    def compress(
        self, condition: ArrayLike, axis: int | None = None, out: ArrayLike | None = None
    ) -> "DuckArray":
        """See :func:`numpy.compress`. To compress the storage, see :meth:`store_as`."""
        return call(np.compress, condition, self, axis, out)

    def conjugate(self, out: ArrayLike | None = None, /) -> Any:
        """Return the complex conjugate. As in NumPy, that of a real array is the array itself."""
        return operators.conjugate(self, out)

    conj = conjugate

    def copy(self, order: Order = "C") -> "DuckArray":
        """Return a copy. That of a whole compressed array shares its tiles, and decodes nothing."""
        if (view := interop.view_for_dask(self)) is not None:
            return view
        return like_scalar(self, _array(np.copy, self, order))

    def dump(self, file: Any) -> None:
        """Write a pickle of the array, which keeps its storage, to a path or an open file."""
        call(np.ndarray.dump, self, file)

    def dumps(self) -> bytes:
        """Return a pickle of the array, which keeps its storage."""
        return pickle.dumps(self)

    def fill(self, value: Any) -> None:
        """Set every element to a scalar. Compressed tiles that it covers are not decoded."""
        mutation.fill(self, value)

    def flatten(self, order: Order = "C") -> "DuckArray":
        """See :meth:`numpy.ndarray.flatten`."""
        return _array(np.ndarray.flatten, self, order)

    def getfield(self, dtype: DTypeLike, offset: int = 0) -> "DuckArray":
        """See :meth:`numpy.ndarray.getfield`."""
        return _array(np.ndarray.getfield, self, dtype, offset)

    def item(self, *args: Any) -> Any:
        """Return one element as a Python scalar. See :meth:`numpy.ndarray.item`."""
        return conversion.item(self, args)

    def partition(
        self,
        kth: ArrayLike,
        axis: int = -1,
        kind: Literal["introselect"] = "introselect",
        order: Fields = None,
    ) -> None:
        """Partition in place. See :func:`numpy.partition`."""
        mutation.rearrange(self, "partition", kth, axis=axis, kind=kind, order=order)

    def put(self, indices: ArrayLike, values: Any, mode: ClipMode = "raise") -> None:
        """See :func:`numpy.put`."""
        call(np.put, self, indices, values, mode)

    def reshape(
        self, *shape: ShapeLike, order: Order = "C", copy: bool | None = None
    ) -> "DuckArray":
        """See :meth:`numpy.ndarray.reshape`."""
        if not shape:
            raise TypeError("reshape() takes exactly 1 argument (0 given)")
        return _array(np.reshape, self, _one_or_many(shape), order=order, copy=copy)

    def resize(self, *new_shape: ShapeLike, refcheck: bool = True) -> None:
        """Change the shape and size in place. See :meth:`numpy.ndarray.resize`.

        With ``refcheck=False`` it goes ahead although views exist. They keep the old elements.
        """
        mutation.resize(self, new_shape, refcheck)

    def setfield(self, val: Any, /, dtype: DTypeLike, offset: int = 0) -> None:
        """See :meth:`numpy.ndarray.setfield`."""
        self.getfield(dtype, offset)[...] = val

    def setflags(self, write: Any = None, align: Any = None, uic: Any = None) -> None:
        """See :meth:`numpy.ndarray.setflags`. Only `write` can change anything."""
        set_flags(self, write, align, uic)

    def sort(
        self, axis: int = -1, kind: SortKind = None, order: Fields = None, **how: Unpack[Sorting]
    ) -> None:
        """Sort in place. See :func:`numpy.sort`."""
        mutation.rearrange(self, "sort", axis=axis, kind=kind, order=order, **how)

    def to_device(self, device: Literal["cpu"], /, *, stream: Any = None) -> Self:
        """Return the array itself, since ``"cpu"`` is the only device."""
        interop.check_move(device, stream)
        return self

    def tobytes(self, order: Order = "C") -> bytes:
        """Return the decoded bytes. See :meth:`numpy.ndarray.tobytes`."""
        return conversion.to_bytes(self, order)

    def tofile(self, fid: Any, /, sep: str = "", format: str = "%s") -> None:
        """Write the elements in C order, a tile at a time. See :meth:`numpy.ndarray.tofile`."""
        call(np.ndarray.tofile, self, fid, sep, format)

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python scalars."""
        values = self._ndarray()
        return (decode(self._view(), action="tolist") if values is None else values).tolist()

    def transpose(self, *axes: ShapeLike | None) -> "DuckArray":
        """See :meth:`numpy.ndarray.transpose`."""
        return _array(np.transpose, self, _one_or_many(axes) if axes else None)

    def view(self, *args: Any, **kwargs: Any) -> "DuckArray":
        """See :meth:`numpy.ndarray.view`."""
        return _array(np.ndarray.view, self, *args, **kwargs)

    # Python's protocols

    __getitem__, __setitem__ = get_item, set_item
    __hash__ = None  # type: ignore[assignment]
    __add__, __radd__, __iadd__ = numeric(operator.add, np.add)
    __sub__, __rsub__, __isub__ = numeric(operator.sub, np.subtract)
    __mul__, __rmul__, __imul__ = numeric(operator.mul, np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = numeric(operator.truediv, np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = numeric(operator.floordiv, np.floor_divide)
    __mod__, __rmod__, __imod__ = numeric(operator.mod, np.remainder)
    __pow__, __rpow__, __ipow__ = numeric(operator.pow, power)
    __lshift__, __rlshift__, __ilshift__ = numeric(operator.lshift, np.left_shift)
    __rshift__, __rrshift__, __irshift__ = numeric(operator.rshift, np.right_shift)
    __and__, __rand__, __iand__ = numeric(operator.and_, np.bitwise_and)
    __or__, __ror__, __ior__ = numeric(operator.or_, np.bitwise_or)
    __xor__, __rxor__, __ixor__ = numeric(operator.xor, np.bitwise_xor)
    __divmod__, __rdivmod__ = binary(divmod, np.divmod), binary(divmod, np.divmod, swap=True)
    __imatmul__ = in_place(matmul_in_place)

    __lt__, __le__ = binary(operator.lt, np.less), binary(operator.le, np.less_equal)
    __gt__, __ge__ = binary(operator.gt, np.greater), binary(operator.ge, np.greater_equal)
    __eq__ = equality(np.equal, operator.eq)  # type: ignore[assignment]
    __ne__ = equality(np.not_equal, operator.ne)  # type: ignore[assignment]

    def __matmul__(self, other: Any) -> Any:
        return NotImplemented if defers(other) else _np.matmul(self, other)

    def __rmatmul__(self, other: Any) -> Any:
        return NotImplemented if defers(other) else _np.matmul(other, self)

    __neg__, __pos__ = unary(np.negative), unary(np.positive)
    __abs__, __invert__ = unary(np.absolute), unary(np.invert)

    def __delitem__(self, index: Any) -> None:
        raise ValueError("cannot delete array elements")

    def __len__(self) -> int:
        if not (shape := self._described().shape):
            raise TypeError("len() of unsized object")
        return shape[0]

    def __iter__(self) -> Iterator[Any]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __bytes__(self) -> bytes:
        return self.tobytes() if self.ndim else bytes(lone(self))

    def __bool__(self) -> bool:
        return bool(lone(self))

    def __int__(self) -> int:
        return int(lone(self))

    def __float__(self) -> float:
        return float(lone(self))

    def __complex__(self) -> complex:
        return complex(lone(self))

    def __index__(self) -> int:
        return operator.index(lone(self))

    def __round__(self, ndigits: int | None = None) -> Any:
        # Where NumPy gives a scalar, operators here give a 0-d array, which must round alike.
        if self.ndim:
            raise TypeError("only a 0-d DuckArray can be given to round(); use numpy.round")
        return round(lone(self)[()], ndigits)

    def __format__(self, specification: str) -> str:
        return super().__format__(specification) if self.ndim else format(lone(self), specification)

    def __str__(self) -> str:
        return array2string(self) if self.ndim else str(lone(self))

    def __repr__(self) -> str:
        return (
            f"DuckArray(shape={self.shape}, closed)"
            if closing.is_closed(self)
            else array_repr(self)
        )

    def __sizeof__(self) -> int:
        return object.__sizeof__(self) + interop.share_of_storage(self)

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        call = pickling.reduced(self, protocol)
        has_attrs = self.attrs and call[0] is pickling._restore  # or else the file has them
        return (*call, (None, {"attrs": dict(self.attrs)})) if has_attrs else call

    def __copy__(self) -> "DuckArray":
        return self.copy("K")

    def __deepcopy__(self, memo: dict[int, Any]) -> "DuckArray":
        if self.dtype.hasobject:
            return from_ndarray(deepcopy(np.asarray(self), memo))
        return self.copy("K")

    # Other libraries' protocols

    __array__, __array_ufunc__, __array_function__ = to_array, ufunc_method, array_function
    __array_priority__ = 10.0
    __dask_tokenize__ = interop.dask_token
    #: pandas knows arrays by this tag. With it, it takes one for a mask, and calls `to_numpy`.
    _typ = "npy_extension"

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        return interop.namespace(api_version)

    def __dlpack_device__(self) -> tuple[int, int]:
        return interop.DLPACK_CPU

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        return interop.to_dlpack(self, dl_device, copy, stream=stream, max_version=max_version)

    def _repr_html_(self) -> str:
        from duckdarray._array.html import render_html

        return repr(self) if closing.is_closed(self) else render_html(self)

    def _repr_inline_(self, max_width: int) -> str:
        """One line for xarray's summary of a Dataset. It reads no element."""
        texts = f"DuckArray({self.storage})", self.storage
        return next((text for text in texts if len(text) <= max_width), "...")


Core._public = DuckArray
guard(DuckArray, Flat)

fast.install(DuckArray)
