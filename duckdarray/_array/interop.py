"""The protocols through which other libraries use an array."""

from duckdarray._array.core import Core


class Interop(Core):
    pass
