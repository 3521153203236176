import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import assert_eq, check, pairs, sample, tile_sizes, tiny

few = settings(max_examples=settings().max_examples // 3)
DTYPES = ("?", "i1", "i8", "f4", "f8", "c16", ">f8")


@st.composite
def expressions(draw):
    """Draw subscripts and shapes, with repeated labels, ellipses and axes that broadcast."""
    lengths = {label: draw(st.sampled_from([2, 3, 4, 6, 6, 1, 0])) for label in "ijkA"}
    terms, shapes = [], []
    for _ in range(draw(st.integers(1, 4))):
        labels = draw(st.lists(st.sampled_from("ijkA"), max_size=3))
        own = {x: 1 if draw(st.integers(0, 9)) == 9 else n for x, n in lengths.items()}
        shape = [own[label] for label in labels]
        if draw(st.integers(0, 3)) == 3:
            place = draw(st.integers(0, len(labels)))
            labels.insert(place, "...")
            shape[place:place] = draw(st.sampled_from([[], [3], [2, 1], [2, 3]]))
        terms.append("".join(labels))
        shapes.append(tuple(shape))
    text = ",".join(terms)
    if draw(st.integers(0, 3)):
        used = sorted(set(text) - set(".,"))
        kept = [x for x in draw(st.permutations(used)) if draw(st.booleans())]
        text += "->" + "".join(draw(st.permutations(kept + ["..."] * ("." in text))))
    return text, shapes


@pytest.mark.parametrize("optimize", [False, True, "optimal"])
@given(data=st.data())
def test_any_expression(optimize, data):
    text, shapes = data.draw(expressions())
    dtype = data.draw(st.sampled_from(DTYPES)) if optimize else DTYPES
    with tiny(data.draw(tile_sizes)):
        operands = [data.draw(pairs(shape, dtype, writeable=False)) for shape in shapes]
        ducks, arrays = zip(*operands, strict=True)
        got = np.einsum(text, *ducks, optimize=optimize)
        want = np.einsum(text, *arrays)
        if optimize and np.ndim(want) == 0:  # NumPy's own path may give a 0-d array
            got = np.asarray(got)[()]
        assert_eq(got, want, close=1e-4 if np.float32 in [x.dtype for x in arrays] else True)


CALLS = [
    lambda a, b: np.einsum(a, [0, 1], b, [1, 2]),
    lambda a, b: np.einsum(a, [30, ...], b, [..., 2], [2, ..., 30]),
    lambda a, b: np.einsum(a, [30, 1], b, [1, 2]),
    lambda a, b: np.einsum(b"ij, jk -> ki", a, b),
    lambda a, b: np.einsum("ij,,jk", a, 2, b),
    lambda a, b: np.einsum("ij,j", a, [1, 2, 3, 4, 5]),
    lambda a, b: np.einsum("ij,jk", a, b, dtype="c16"),
    lambda a, b: np.einsum("ij,jk", a, b, dtype="i2"),
    lambda a, b: np.einsum("ij,jk", a, b, dtype="i2", casting="unsafe"),
    lambda a, b: np.einsum("ij,jk->", a, b, dtype="i2", casting="unsafe"),
    lambda a, b: np.einsum("ij,jk->ijk", a, b, dtype="i2", casting="unsafe"),
    lambda a, b: np.einsum("ij->j", a, dtype="i2", casting="unsafe"),
    lambda a, b: np.einsum("ij,jk,lk", a, b, b, optimize=["einsum_path", (1, 2), (0, 1)]),
    lambda a, b: np.einsum("ij,jk", a, b, optimize="sideways"),
    lambda a, b: np.einsum("ij,jk", a, b, colour="red"),
    lambda a, b: np.einsum("ij,ik", a, b),
    lambda a, b: np.einsum("ii,jk", a, b),
    lambda a, b: np.einsum("ij,jk->iz", a, b),
    lambda a, b: np.einsum("i,jk", a, b),
    lambda a, b: np.einsum("ij", a, b),
    lambda a, b: np.einsum_path("ij,jk,lk->il", a, b, b),
    lambda a, b: [np.einsum("ij,jk", a, b, order=order).strides for order in "CF"],
    lambda a, b: [np.einsum("ij,jk->ijk", a, b, order=order).strides for order in "CF"],
    lambda a, b: [np.einsum("ij,jk->ij", a, b, order=order).strides for order in "CF"],
]


@pytest.mark.parametrize("call", CALLS)
def test_forms_keywords_and_errors(call):
    x, y = sample((6, 5), "f8", 1) * 1.5, sample((5, 7), "i4", 2)
    with tiny(24):
        check(call, (dk.compressed(x), x), (dk.compressed(y), y), close=True)


@given(data=st.data())
def test_out(data):
    text = data.draw(st.sampled_from(["ij,jk->ik", "ij,jk->ki", "ij,ij->ij", "ij,jk->k"]))
    with tiny(data.draw(tile_sizes)):
        a, b = (data.draw(pairs((5, 5), ("i1", "f8"))) for _ in range(2))
        shape = data.draw(st.sampled_from([(5, 5), (5,), (5, 4)]))
        out = data.draw(pairs(shape, "f8" if shape == (5, 4) else ("i8", "f8")))
        check(lambda a, b, c: np.einsum(text, a, b, out=c) is c, a, b, out, close=True)
        check(lambda a, c: np.einsum("ij->ji", a, out=c) is c, a, out, close=True)


@pytest.mark.parametrize("text", ["iij->ij", "ijk->kij", "iii->i", "i...i->...i", "jiA"])
@few
@given(data=st.data())
def test_rearrangements_write_through(text, data):
    def write(a):
        view = np.einsum(text, a)
        view[1:] += 3
        return view

    with tiny(data.draw(tile_sizes)):
        check(write, data.draw(pairs((3, 3, 3), "i4")))


def test_a_sum_over_one_element_is_not_a_view():
    with tiny():
        a = dk.compressed(np.arange(40.0).reshape(40, 1))
        np.einsum("ij->i", a)[:] = 0
        assert a[39, 0] == 39
