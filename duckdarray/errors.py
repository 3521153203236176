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
    """A function with no streamed form decoded a large array whole."""


class DensifyError(MemoryError):
    """A whole-array decode was refused, by ``max_dense_bytes`` or ``fallback="raise"``."""


class CorruptDataError(ValueError):
    """Stored data is damaged, truncated or not in the format that it claims."""


class FormatVersionError(ValueError):
    """Stored data comes from a newer duckdarray."""


class ScopeError(RuntimeError):
    """An array was used after its strict workspace closed or moved on."""


class WorkspaceMemoryError(MemoryError):
    """A workspace cannot hold a new array within its limit.

    Attributes
    ----------
    workspace : str
        The workspace's name.
    asked, used, allowed : int
        The bytes requested, already in use, and permitted.
    """

    def __init__(self, workspace: str, asked: int, used: int, allowed: int) -> None:
        super().__init__(workspace, asked, used, allowed)
        self.workspace, self.asked, self.used, self.allowed = workspace, asked, used, allowed

    def __str__(self) -> str:
        return (
            f"workspace {self.workspace!r} was asked for {self.asked:,} bytes, "
            f"with {self.used:,} used of {self.allowed:,} allowed"
        )
