"""Send gradients as small messages, in the threshold and bitmap layouts of ND4J.

A message moves each element that it names by one threshold. Encoding subtracts what it sends from
the source, so the rest, the residual, goes in later messages and nothing is lost. Every function
takes ndarrays, and DuckArrays of any storage. Elements are numbered in C order.
"""

from typing import Any

import numpy as np

from duckdarray._base import Array
from duckdarray._gradients import messages
from duckdarray._gradients.accumulator import Accumulator
from duckdarray._gradients.blocks import AnyArray, check_changeable

__all__ = ["Accumulator", "bitmap_encode", "decode", "threshold_encode"]


def threshold_encode(
    source: AnyArray, threshold: float = 1e-3, *, max_entries: int | None = None
) -> Array:
    """Return a message that lists the elements which reach `threshold` in magnitude.

    Parameters
    ----------
    source : ndarray or DuckArray
        Floats. Each listed element is moved one threshold towards zero, in place.
    threshold : float
        The amount that an entry sends. It is rounded to float32.
    max_entries : int, optional
        List only this many, the largest in magnitude. Earlier elements win ties.

    Returns
    -------
    ndarray
        int32: a header of four words, and one word for each entry.

    Raises
    ------
    TypeError, ValueError
        If `source` is not a writable array of floats, or `threshold` is not a positive number.

    Examples
    --------
    >>> source = np.array([0.75, 0.25, -0.5])
    >>> dk.gradients.threshold_encode(source, 0.5)[4:].tolist(), source.tolist()
    ([1, -3], [0.25, 0.25, 0.0])
    """
    messages.check_source(source)
    level, cap = messages.checked_threshold(threshold), messages.checked_cap(max_entries)
    return messages.take(messages.threshold_message(source, level, cap), source)


def bitmap_encode(source: AnyArray, threshold: float = 1e-3) -> Array:
    """Return a message with two bits for every element.

    It is the smaller layout once more than one element in 16 reaches the threshold.

    Parameters
    ----------
    source : ndarray or DuckArray
        Floats. What is sent is subtracted in place: ``t`` from ``x >= t``, ``-t`` from
        ``x <= -t``, and ``-t/2`` from ``-t < x <= -t/2``.
    threshold : float
        The amount ``t``. It is rounded to float32.

    Returns
    -------
    ndarray
        ``source.size // 16 + 5`` words of int32.

    Raises
    ------
    TypeError, ValueError
        If `source` is not a writable array of floats, or `threshold` is not a positive number.

    Examples
    --------
    >>> dk.gradients.bitmap_encode(np.ones(160), 0.5).size
    15
    """
    messages.check_source(source)
    level = messages.checked_threshold(threshold)
    return messages.take(messages.bitmap_message(source, level), source)


def decode(message: Any, target: AnyArray | None = None) -> AnyArray:
    """Add a message of either layout into `target`, and return `target`.

    Parameters
    ----------
    message : array of int32, or its little-endian bytes
        What an encoder returned.
    target : ndarray or DuckArray, optional
        Floats, as many as the source had. By default it is a new 1-D float32 ndarray of zeros.

    Raises
    ------
    CorruptDataError
        If the message is malformed. `target` is then unchanged.

    Examples
    --------
    >>> message = dk.gradients.threshold_encode(np.array([0.75, 0.25, -0.5]), 0.5)
    >>> dk.gradients.decode(message).tolist()
    [0.5, 0.0, -0.5]
    """
    parsed = messages.parse(message)
    if target is None:
        target = np.zeros(parsed.size, np.float32)
    check_changeable(target, "the target")
    if target.size != parsed.size:
        raise ValueError(
            f"the message is for {parsed.size:,} elements, and the target has {target.size:,}"
        )
    parsed.add_to(target)
    return target
