"""The exceptions and warnings that duckdarray raises beside NumPy's own."""

__all__ = [
    "CorruptDataError",
    "DensifyError",
    "DensifyWarning",
    "FormatVersionError",
    "ScopeError",
    "WorkspaceMemoryError",
]


class DensifyWarning(UserWarning):
    """A function with no streamed form decoded a large array whole.

    Examples
    --------
    >>> import warnings
    >>> with warnings.catch_warnings(action="error", category=dk.DensifyWarning):
    ...     total = dk.ones(1000, storage="compressed").sum()  # streamed, so it does not warn
    """


class DensifyError(MemoryError):
    """A whole-array decode was refused, by ``max_dense_bytes`` or ``fallback="raise"``.

    Examples
    --------
    >>> np.asarray(dk.zeros((10**6, 10**6), storage="sparse"))
    Traceback (most recent call last):
    duckdarray.errors.DensifyError: ...
    """


class CorruptDataError(ValueError):
    """Stored data is damaged, truncated or not in the format that it claims.

    Examples
    --------
    >>> dk.gradients.decode(b"no message at all...")
    Traceback (most recent call last):
    duckdarray.errors.CorruptDataError: ...
    """


class FormatVersionError(ValueError):
    """Stored data comes from a newer duckdarray.

    Examples
    --------
    >>> dk.save("a.b2nd", [1, 2])
    >>> try:
    ...     a = dk.load("a.b2nd")
    ... except dk.FormatVersionError:
    ...     print("upgrade duckdarray")
    """


class ScopeError(RuntimeError):
    """An array was used after its strict workspace closed or moved on.

    Examples
    --------
    >>> with dk.workspace(strict=True):
    ...     a = dk.ones(3)
    >>> a + 1
    Traceback (most recent call last):
    duckdarray.errors.ScopeError: ...
    """


class WorkspaceMemoryError(MemoryError):
    """A workspace cannot hold a new array within its limit.

    Parameters
    ----------
    workspace : str
        The workspace's name. Each parameter is an attribute too.
    asked, used, allowed : int
        The bytes requested, already in use, and permitted.

    Examples
    --------
    >>> with dk.workspace(limit=1000, spill="fail"):
    ...     a = dk.ones(1000)
    Traceback (most recent call last):
    duckdarray.errors.WorkspaceMemoryError: ...
    """

    def __init__(self, workspace: str, asked: int, used: int, allowed: int) -> None:
        super().__init__(workspace, asked, used, allowed)
        self.workspace, self.asked, self.used, self.allowed = workspace, asked, used, allowed

    def __str__(self) -> str:
        return (
            f"workspace {self.workspace!r} was asked for {self.asked:,} bytes, "
            f"with {self.used:,} used of {self.allowed:,} allowed"
        )
