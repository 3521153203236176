"""Where an array's elements are kept, and how much room they take."""

from typing import Any, Self

from duckdarray._array.core import Core
from duckdarray._codecs import Codec, Descriptor, describe, requested_codec
from duckdarray._options import STORAGES, one_of
from duckdarray._storage import is_streamable
from duckdarray._typing import DType


def storage_settings(
    storage: str, dtype: DType, codec: Any, parameters: Any, own: Codec | None = None
) -> dict[str, Any]:
    """Check a request for `storage`, and return the settings that its storer takes."""
    one_of(storage, "storage", STORAGES)
    if storage != "dense" and not is_streamable(dtype):
        reason = "holds references, not plain bytes" if dtype.hasobject else "has no bytes"
        raise TypeError(f"dtype {dtype} {reason}, so it cannot be {storage}: keep it dense")
    if storage == "compressed":
        return {"codec": asked} if (asked := requested_codec(codec, parameters, own)) else {}
    allowed = {"fill_value"} if storage == "sparse" else set()
    for name in [*(["codec"] if codec is not None else []), *(parameters.keys() - allowed)]:
        raise TypeError(f"{storage} storage takes no {name!r}")
    return dict(parameters)


class Residence(Core):
    def store_as(self, storage: str, codec: str | None = None, **parameters: Any) -> Self:
        """Change the storage in place, for this array and every view of it. Return the array.

        Leaving dense storage detaches ndarrays that shared its memory. They stay valid.

        Parameters
        ----------
        storage : {"dense", "compressed", "sparse"}
        codec : str, optional
            For compressed storage. Without it, an array that is already compressed stays as it is.
        **parameters
            The codec's parameters, or ``fill_value`` for sparse storage.
        """
        root = self._cell.root
        own = self._cell.buffer.facts.codec if root is None else None
        settings = storage_settings(storage, self.dtype, codec, parameters, own)
        if root is not None and not is_streamable(root.dtype):
            storage_settings(storage, root.dtype, codec, parameters)
        else:
            self._view()
            self._cell.store_as(storage, **settings)
        return self

    def evaluate(self) -> Self:
        """Finish deferred work and encode pending writes. Return the array."""
        if self._ndarray() is None:
            self._cell.settled().settle()
        return self

    @property
    def stored_nbytes(self) -> int:
        """The bytes that the storage occupies. A view reports all of the storage that it shares."""
        root = self._cell.root
        if root is not None and not is_streamable(root.dtype):
            return root.nbytes
        return self.evaluate()._cell.buffer.stored_nbytes()

    @property
    def compression_ratio(self) -> float:
        """The storage's decoded size over `stored_nbytes`."""
        if self.storage == "dense" or not (nbytes := self._cell.buffer.facts.nbytes):
            return 1.0
        return nbytes / max(1, self.stored_nbytes)

    @property
    def descriptor(self) -> Descriptor:
        """The codec, whether it is lossy and its bound, and the storage's sizes."""
        stored = self.stored_nbytes
        if self.storage == "dense":
            return describe(None, "dense", self.size, self.itemsize, self.nbytes)
        buffer = self._cell.buffer
        layout = self._cell.layout
        return describe(
            buffer.facts.codec, self.storage, layout.size, layout.dtype.itemsize, stored
        )
