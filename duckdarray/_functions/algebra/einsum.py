"""``einsum``, as diagonals, sums and then products of two operands at a time."""

import itertools
import operator
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from duckdarray._array import (
    Core,
    as_duck,
    as_view,
    deliver,
    implements,
    probe,
    stand_ins,
    substitute,
)
from duckdarray._base import Axes, DType, Labels, Lengths
from duckdarray._engine import cast, contract, copy, elementwise
from duckdarray._functions.algebra.common import directly, is_small, numeric
from duckdarray._layout import Layout, c_or_f, iteration_order, named_order, tight, volume
from duckdarray._memory import allocator
from duckdarray._storage import View


class _Term(NamedTuple):
    """An operand, with a label for each axis. The axes of an ellipsis are -1, -2 and so on."""

    view: View
    labels: Labels

    def arranged(self, labels: Sequence[Hashable]) -> Layout:
        """Return the layout with these axes, of which those it lacks have length 1."""
        offset, shape, strides, dtype = self.view.layout
        lengths, steps = (dict(zip(self.labels, x, strict=True)) for x in (shape, strides))
        shape = tuple([lengths.get(label, 1) for label in labels])
        return Layout(offset, shape, tuple([steps.get(label, 0) for label in labels]), dtype)


def _places(arguments: Sequence[Any]) -> range:
    """Return where the arrays are, in either form of the call."""
    if isinstance(arguments[0], (str, bytes)):
        return range(1, len(arguments))
    return range(0, len(arguments) - 1, 2)


def _replaced(arguments: Sequence[Any], arrays: Sequence[Any]) -> list[Any]:
    new = dict(zip(_places(arguments), arrays, strict=True))
    return [
        new[i] if i in new else substitute(x, np.asarray, Core) for i, x in enumerate(arguments)
    ]


def _subscripts(arguments: Sequence[Any]) -> tuple[list[list[Any]], list[Any] | None]:
    """Return the labels of the operands and of the result, as written. NumPy has checked them."""
    text = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
    if isinstance(text, str):
        given, arrow, wanted = text.replace(" ", "").replace("...", ".").partition("->")
        parts = [*given.split(","), wanted]
        lists = [[... if letter == "." else ord(letter) for letter in part] for part in parts]
        return lists[:-1], lists[-1] if arrow else None
    written = [*arguments[1::2], arguments[-1] if len(arguments) % 2 else ()]
    lists = [[x if x is ... else operator.index(x) for x in part] for part in written]
    return lists[:-1], lists[-1] if len(arguments) % 2 else None


def _expanded(labels: list[Any], count: int) -> Labels:
    return tuple([x for label in labels for x in (range(-count, 0) if label is ... else [label])])


def _diagonal(view: View, labels: Labels, number: int) -> _Term:
    """Return the operand with one axis for each distinct label."""
    lengths: Lengths = {}
    steps: Counter[Hashable] = Counter()
    for label, length, stride in zip(labels, view.shape, view.layout.strides, strict=True):
        if lengths.setdefault(label, length) != length:
            raise ValueError(
                f"dimensions in operand {number} for a repeated subscript don't match "
                f"({lengths[label]} != {length})"
            )
        steps[label] += stride
    layout = view.layout._replace(shape=tuple(lengths.values()), strides=tuple(steps.values()))
    return _Term(view.with_layout(layout), tuple(lengths))


def _parse(arguments: Sequence[Any], views: list[View]) -> tuple[list[_Term], Labels, Lengths]:
    given, wanted = _subscripts(arguments)
    extras = [x.ndim + 1 - len(s) if ... in s else 0 for x, s in zip(views, given, strict=True)]
    if wanted is None:
        counts = Counter(label for labels in given for label in labels if label is not ...)
        wanted = [..., *sorted(label for label, count in counts.items() if count == 1)]
    terms = [_diagonal(x, _expanded(given[i], extras[i]), i) for i, x in enumerate(views)]
    lengths: Lengths = {}
    for term in terms:
        for label, length in zip(term.labels, term.view.shape, strict=True):
            if lengths.get(label, 1) == 1:
                lengths[label] = length
            elif length not in (1, lengths[label]):
                shapes = " ".join(tight(view.shape) for view in views)
                raise ValueError(f"operands could not be broadcast together with shapes {shapes}")
    return terms, _expanded(wanted, max(extras)), lengths


def _squeezed(term: _Term) -> _Term:
    axes = [axis for axis, length in enumerate(term.view.shape) if length != 1]
    return _Term(term.view.transpose(axes), tuple([term.labels[axis] for axis in axes]))


def _summed(term: _Term, needed: set[Hashable], dtype: DType) -> _Term:
    """Sum over the axes that nothing else has."""
    axes = tuple([axis for axis, label in enumerate(term.labels) if label not in needed])
    if not axes:
        return term
    total = np.add.reduce(as_duck(term.view), axes, dtype)
    return _Term(as_view(total), tuple([label for label in term.labels if label in needed]))


def _needed(terms: Sequence[_Term], labels: Labels) -> set[Hashable]:
    return {label for term in terms for label in term.labels} | set(labels)


def _natural(terms: Sequence[_Term], labels: Labels) -> Axes:
    return iteration_order([term.arranged(labels) for term in terms])


class _Evaluation:
    """The terms that are left to multiply."""

    def __init__(self, terms: list[_Term], labels: Labels, lengths: Lengths) -> None:
        self.terms, self._labels, self._lengths = list(map(_squeezed, terms)), labels, lengths
        self._like = [term.view for term in terms]

    def _pair(
        self, a: _Term, b: _Term, needed: set[Hashable], dtype: DType, order: Labels | None
    ) -> _Term:
        with allocator.intermediate():
            a = _summed(a, needed | set(b.labels), dtype)
            b = _summed(b, needed | set(a.labels), dtype)
        both = tuple(dict.fromkeys(a.labels + b.labels))
        slowest_first = order or [both[axis] for axis in _natural([a, b], both)]
        labels = tuple([x for x in slowest_first if x in needed and x in both])
        if len(labels) < len(both):
            return _Term(contract(*a, *b, labels, dtype, like=self._like), labels)

        def multiply(x: Any, y: Any, out: Any) -> None:
            with np.errstate(all="ignore"):  # einsum reports no floating-point errors
                np.multiply(x, y, out=out, dtype=dtype, casting="unsafe")

        factors = [term.view.with_layout(term.arranged(labels)) for term in (a, b)]
        return _Term(elementwise(multiply, factors, dtype, takes_out=True, order="C"), labels)

    def _cost(self, group: list[_Term], pair: tuple[int, int]) -> tuple[int, int]:
        """Rank a product by how much it adds to what is held, and then by its arithmetic."""
        others = [term for i, term in enumerate(group) if i not in pair]
        both = _needed([group[i] for i in pair], ())
        size = volume(self._lengths, list(both & _needed(self.terms + others, self._labels)))
        return size - sum(group[i].view.size for i in pair), volume(self._lengths, list(both))

    def step(self, chosen: Sequence[int], dtype: DType, order: Labels) -> None:
        """Replace the `chosen` terms by their product. The last product is laid out in `order`."""
        group = [self.terms.pop(i) for i in sorted(chosen, reverse=True)][::-1]
        while len(group) > 1:
            pairs = itertools.combinations(range(len(group)), 2)
            i, j = min(pairs, key=lambda pair: self._cost(group, pair))
            b, a = group.pop(j), group.pop(i)
            others = self.terms + group
            with allocator.intermediate(bool(others)):
                needed = _needed(others, self._labels)
                group.append(self._pair(a, b, needed, dtype, None if others else order))
        with allocator.intermediate(bool(self.terms)):
            self.terms.append(_summed(group[0], _needed(self.terms, self._labels), dtype))


def _as_view_of(array: Any, layout: Layout) -> Any:
    """Return the result of a call that only rearranges its operand. It writes through."""
    owner = as_duck(array)
    return owner._derive(layout) if layout.shape else owner._derive(layout)[()]


@implements(np.einsum)
def einsum(*operands: Any, out: Any = None, optimize: Any = False, **kwargs: Any) -> Any:
    arrays = [operands[place] for place in _places(operands)]
    views = [as_view(array) for array in arrays]
    if out is not None and not hasattr(out, "dtype"):
        raise TypeError("keyword parameter out must be an array for einsum")
    probe_out = None if out is None else probe(as_view(out))
    sample = np.einsum(*_replaced(operands, list(map(probe, views))), out=probe_out, **kwargs)
    terms, labels, lengths = _parse(operands, views)
    if len(terms) == 1 and out is None and len(labels) == len(terms[0].labels):
        return _as_view_of(arrays[0], terms[0].arranged(labels))
    given = [x.dtype for x in (*views, sample)]
    dtype = numeric(np.result_type(*given if kwargs.get("dtype") is None else [kwargs["dtype"]]))
    if out is None and is_small(volume(lengths, list(lengths)) * dtype.itemsize, *views):
        return directly(np.einsum, *operands, optimize=optimize, **kwargs)
    steps: list[Any] = [range(len(terms))]
    if optimize is not False:
        shapes = _replaced(operands, [probe(view, view.shape) for view in views])
        steps = np.einsum_path(*shapes, optimize=optimize)[0][1:]
    order = _memory_order(terms, views, labels, kwargs.get("order"))
    work = _Evaluation(terms, labels, lengths)
    with allocator.intermediate(out is not None), np.errstate(all="ignore"):
        for chosen in steps:
            # NumPy finds the dtype of each step of a path from that step's operands.
            own = np.result_type(*[work.terms[i].view.dtype for i in chosen])
            is_promoted = kwargs.get("dtype") is None and len(chosen) < len(work.terms)
            work.step(chosen, own if is_promoted else dtype, tuple([labels[i] for i in order]))
        (term,) = work.terms
        result = term.view.with_layout(term.arranged(labels))
        if out is not None:
            return _into(result, out)
        if result.dtype != dtype:
            result = cast(result, dtype, order)
        elif not result.layout.is_packed(order) or any(result.buffer is x.buffer for x in views):
            result = copy(result, order)
    return deliver(result)


def _into(result: View, out: Any) -> Any:
    try:
        spread = result.broadcast_to(out.shape)
    except ValueError:
        raise ValueError(
            f"the output has shape {out.shape}, but the result has shape {result.shape}"
        ) from None
    return deliver(spread, out)


def _memory_order(terms: list[_Term], views: list[View], labels: Labels, order: Any) -> Axes:
    order = named_order(order)
    if order == "K":
        return _natural(terms, labels)
    if order == "A":
        order = "F" if all(x.layout.is_fortran() for x in views) else "C"
    return c_or_f(len(labels), order == "F")


@implements(np.einsum_path, kind="view")
def einsum_path(*operands: Any, optimize: Any = "greedy", einsum_call: bool = False) -> Any:
    shapes = stand_ins(operands)
    path: Any = np.einsum_path(*shapes, optimize=optimize, einsum_call=einsum_call)  # type: ignore[arg-type]
    return ([operands[place] for place in _places(operands)], path[1]) if einsum_call else path
