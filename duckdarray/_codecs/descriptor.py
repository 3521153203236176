"""What an array says about how it is stored."""

import dataclasses
from typing import Any

from duckdarray._codecs.base import Bound, Codec


@dataclasses.dataclass(frozen=True, slots=True)
class Descriptor:
    """How an array is stored.

    Attributes
    ----------
    storage : str
        The kind of storage.
    codec : str or None
        The codec's name, where there is one.
    parameters : dict
        The keywords that were given with the codec.
    lossy : bool
        Whether the values were rounded as they were stored.
    bound : Bound or None
        How far that rounding may have moved a value.
    size, itemsize : int
        The number of elements, and the bytes in each.
    nbytes, stored_nbytes : int
        The original and the stored size.

    Examples
    --------
    >>> dk.compressed([0.1, 0.2], "float16").descriptor.lossy
    True
    """

    storage: str
    codec: str | None
    parameters: dict[str, Any]
    lossy: bool
    bound: Bound | None
    size: int
    itemsize: int
    nbytes: int
    stored_nbytes: int

    @property
    def ratio(self) -> float:
        """The original size divided by the stored size."""
        return self.nbytes / self.stored_nbytes if self.stored_nbytes else 1.0


def describe(
    codec: Codec | None, storage: str, size: int, itemsize: int, stored_nbytes: int
) -> Descriptor:
    """Return the descriptor of `size` elements that `codec` stored."""
    bound = None if codec is None else codec.bound
    return Descriptor(
        storage=storage,
        codec=None if codec is None else codec.name,
        parameters={} if codec is None else codec.parameters,
        lossy=bound is not None,
        bound=bound,
        size=size,
        itemsize=itemsize,
        nbytes=size * itemsize,
        stored_nbytes=stored_nbytes,
    )
