"""What ``dk.open`` takes: a path, another library's array, or many of either."""

import os
from contextlib import nullcontext
from typing import Any

from zlib_ng.zlib_ng import crc32

from duckdarray._array import unlabelled
from duckdarray._base import one_of
from duckdarray._io import opening
from duckdarray._io.disk import OpenFile, absolute, is_path
from duckdarray._io.libraries import attrs_of
from duckdarray._storage import View, joined_view, sliced_view


def _one(source: Any, name: Any, masked: Any, verify: bool) -> tuple[View, dict[str, Any]]:
    if is_path(source):
        return opening.described(opening.contents_of(source, verify=verify), name, masked)
    if isinstance(source, list | tuple):
        raise TypeError("to open several files as one, pass join='stack' or join='concatenate'")
    source = source if name is None else source[name]
    array = unlabelled(source)
    return sliced_view(lambda: nullcontext(array), masked), attrs_of(source)


def listed(sources: Any, join: str | None, axis: int) -> list[Any]:
    """Return what is to be opened, which is one thing unless it is joined."""
    if join is None:
        if axis != 0:
            raise ValueError("axis has no meaning without join")
        return [sources]
    one_of(join, "join", ("stack", "concatenate"))
    if is_path(sources) or isinstance(sources, set | frozenset):
        raise TypeError("join takes paths in their order, such as sorted(glob.glob(pattern))")
    if not (sources := list(sources)):
        raise ValueError(f"there are no files to {join}")
    return list(sources)


def opened(
    sources: list[Any], name: Any, masked: Any, join: str | None, axis: int, verify: bool
) -> tuple[View, dict[str, Any]]:
    """Return a read-only view, and the attrs on which the sources agree."""
    views, (attrs, *others) = zip(*[_one(x, name, masked, verify) for x in sources], strict=True)
    if join is None:
        return views[0], attrs
    attrs = {key: x for key, x in attrs.items() if all(own.get(key) == x for own in others)}
    names = [repr(os.fsdecode(x)) if is_path(x) else f"array {n}" for n, x in enumerate(sources)]
    return joined_view(views, names, join == "stack", axis), attrs


def _stamp(path: str) -> tuple[int, ...]:
    """Return numbers that change when a file does, or any file in a directory."""
    if not os.path.isdir(path):
        file, status = OpenFile(path), os.stat(path)
        # Two writes can fall in one tick of the clock.
        start = crc32(file.read(0, min(file.size, 1 << 16), "the header"))
        return status.st_ino, status.st_size, status.st_mtime_ns, start
    total = 0
    for folder, _, names in os.walk(path):
        for name in names:
            status = os.stat(os.path.join(folder, name))
            facts = folder[len(path) :], name, status.st_ino, status.st_size, status.st_mtime_ns
            total += crc32(ascii(facts).encode())
    return (total,)


def stamps_of(sources: list[Any]) -> list[tuple[str, tuple[int, ...]]]:
    """Return what a pickle keeps of each path."""
    if not all(map(is_path, sources)):
        raise TypeError("pickle='path' needs a path, and not another library's array")
    return [(path, _stamp(path)) for path in [absolute(os.fsdecode(x)) for x in sources]]
