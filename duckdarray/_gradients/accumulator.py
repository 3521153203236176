"""One worker's residual, and the choice of each message's layout and threshold."""

from typing import Any

import numpy as np

from duckdarray._array import DuckArray
from duckdarray._base import Array
from duckdarray._base.hints import StorageChoice
from duckdarray._codecs import real_number
from duckdarray._functions.creation import zeros
from duckdarray._gradients import messages
from duckdarray._gradients.blocks import AnyArray, blocks

#: The most that one message moves the threshold, as a factor.
_STEP = 1.25


class Accumulator:
    """Turns one worker's gradients into messages, and keeps what has not been sent.

    Each message takes whichever layout is smaller. Use one accumulator from one thread at a time.

    Parameters
    ----------
    shape : int or tuple of int
        The shape of the gradients.
    threshold : float
        The first message's threshold.
    density : float or None
        The fraction of the elements that a message should send. The threshold moves towards it,
        by at most a quarter for each message. None keeps the threshold fixed.
    min_threshold : float, optional
        A floor for the threshold. By default it is a millionth of the first one.
    max_entries : int, optional
        A cap: no message is longer than ``4 + max_entries`` words. The largest entries go first.
    dtype : dtype
        The residual's float type.
    storage : {"dense", "compressed", "sparse", "auto"}, optional
        Makes the residual a DuckArray with this storage. By default it is an ndarray.

    Attributes
    ----------
    residual : ndarray or DuckArray
        The sum of the gradients, less everything that has been sent.
    threshold : float
        The next message's threshold.
    encoding : {"threshold", "bitmap", None}
        The last message's layout.
    bytes_sent, dense_bytes : int
        The total size of the messages, and of the gradients that they stand for.

    Examples
    --------
    >>> worker = dk.gradients.Accumulator(3, threshold=0.5)
    >>> message = worker.encode([0.75, 0.25, 0.0])
    >>> dk.gradients.decode(message).tolist(), worker.residual.tolist()
    ([0.5, 0.0, 0.0], [0.25, 0.25, 0.0])
    """

    __module__ = "duckdarray.gradients"

    def __init__(
        self,
        shape: int | tuple[int, ...],
        threshold: float = 1e-3,
        *,
        density: float | None = 0.02,
        min_threshold: float | None = None,
        max_entries: int | None = None,
        dtype: Any = np.float64,
        storage: StorageChoice | None = None,
    ) -> None:
        self.threshold = messages.checked_threshold(threshold)
        self._density = None if density is None else real_number(density, "density")
        if self._density is not None and self._density >= 1:
            raise ValueError(f"density must be a fraction below 1, not {density!r}")
        if min_threshold is None:
            min_threshold = max(self.threshold * 1e-6, messages.SMALLEST)
        elif density is None:
            raise ValueError("min_threshold has no use with density=None, which never adapts")
        self._floor = messages.checked_threshold(min_threshold, "min_threshold")
        if self._floor > self.threshold:
            raise ValueError(f"min_threshold {min_threshold!r} is above threshold {threshold!r}")
        self._cap = messages.checked_cap(max_entries)
        if np.dtype(dtype).kind != "f":
            raise TypeError(f"dtype must be a real float type, not {np.dtype(dtype)}")
        messages.check_size(np.broadcast_to(0, shape).size)
        self.residual: AnyArray = (
            np.zeros(shape, dtype) if storage is None else zeros(shape, dtype, storage=storage)
        )
        self.encoding: str | None = None
        self.bytes_sent = self.dense_bytes = 0

    @property
    def bytes_saved(self) -> int:
        """How much smaller the messages have been than the gradients."""
        return self.dense_bytes - self.bytes_sent

    def encode(self, gradient: Any) -> Array:
        """Add `gradient` to the residual, and return the message to send to every worker.

        Parameters
        ----------
        gradient : array_like
            It is left as it is.

        Raises
        ------
        ValueError
            If its shape differs, or it holds NaN or an infinity, which would stay for ever.
        """
        threshold = messages.checked_threshold(self.threshold)
        gradient = self._checked(gradient)
        residual: Any = self.residual
        for block in blocks(residual):
            with np.errstate(all="ignore"):
                residual[block.key] = np.asarray(residual[block.key]) + np.asarray(
                    gradient[block.key]
                )
        hits = messages.count_hits(residual, threshold)
        entries = hits if self._cap is None else min(hits, self._cap)
        if messages.HEADER + entries < messages.bitmap_words(residual.size):
            message = messages.threshold_message(residual, threshold, self._cap)
        else:
            message = messages.bitmap_message(residual, threshold)
        words = messages.take(message, residual)
        self.encoding = "bitmap" if message.layout == messages.BITMAP else "threshold"
        self.bytes_sent += words.nbytes
        self.dense_bytes += gradient.nbytes
        self._adapt(hits)
        return words

    def _checked(self, gradient: Any) -> Any:
        if not isinstance(gradient, DuckArray):
            gradient = np.asarray(gradient)
        if gradient.dtype.kind not in "iuf":
            raise TypeError(f"a gradient must hold real numbers, not {gradient.dtype}")
        if gradient.shape != self.residual.shape:
            raise ValueError(
                f"the gradient has shape {gradient.shape}, and the accumulator "
                f"{self.residual.shape}"
            )
        largest = np.finfo(self.residual.dtype).max
        if not all(np.abs(block.read()).max() <= largest for block in blocks(gradient)):
            raise ValueError(
                f"the gradient holds NaN, an infinity or a value too large for "
                f"{self.residual.dtype}; the residual is unchanged"
            )
        return gradient

    def _adapt(self, hits: int) -> None:
        if self._density is None:
            return
        wanted = self._density * self.residual.size
        wanted = max(1.0, wanted if self._cap is None else min(wanted, self._cap))
        # Hits fall steeply as the threshold rises, so a full correction would overshoot.
        factor = min(max((hits / wanted) ** 0.125, 1 / _STEP), _STEP)
        moved = min(max(self.threshold * factor, self._floor), messages.LARGEST)
        self.threshold = messages.checked_threshold(moved)

    def __repr__(self) -> str:
        return (
            f"Accumulator(shape={self.residual.shape}, threshold={self.threshold:.3g}, "
            f"bytes_sent={self.bytes_sent})"
        )
