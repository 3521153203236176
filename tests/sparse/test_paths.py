"""Each path that follows the entries gives what NumPy and the general path give."""

import operator

import numpy as np
import pytest
from hypothesis import given, settings

from tests.helpers import EVERY_KIND, NUMBERS
from tests.sparse.cases import compare, pair, random_shape, seeds

few = settings(max_examples=settings().max_examples // 5)


def chosen(rng, choices):
    return choices[rng.integers(len(choices))]


def broadcastable(rng, shape):
    if rng.random() < 0.5:
        return shape
    return tuple([n if rng.random() < 0.5 else 1 for n in shape])[rng.integers(len(shape) + 1) :]


def any_storage(rng):
    return chosen(rng, ["sparse", "sparse", "dense", "compressed"])


def masked_add(a, b):
    return np.add(a, 3, out=a, where=b > 0)


def assign(a, b):
    a[...] = b


ELEMENTWISE = {
    "add": operator.add,
    "multiply": operator.mul,
    "reversed": lambda a, b: b - a,
    "divide": operator.truediv,
    "power": lambda a, b: np.float_power(a, 2) + (a.astype("i4") ** (b > 0).astype("i1")),
    "compare": operator.lt,
    "chain": lambda a, b: np.exp(-a) * 2 + a,
    "two outputs": np.divmod,
    "where": lambda a, b: np.where(a > 1, a, b),
    "clip": lambda a, b: np.clip(a, b, 3) + 0,  # NumPy's loops break a tie of zeros differently
    "astype": lambda a, b: (a.astype("c8"), a.astype(bool), a.astype("U4")),
    "broadcast": lambda a, b: np.broadcast_to(a, (3, *a.shape)) + b,
    "in place": operator.iadd,
    "scale in place": operator.imul,
    "masked": masked_add,
    "assign": assign,
    "copyto": lambda a, b: np.copyto(a, b, where=a != 1),
}


@pytest.mark.parametrize("name", ELEMENTWISE)
@settings(max_examples=settings().max_examples // 3)
@given(seeds)
def test_elementwise(name, seed):
    def operands(rng):
        shape, dtype = random_shape(rng), chosen(rng, ("f8", "f4", "i4", "u1", ">f8"))
        special = name != "power"  # what an integer makes of NaN depends on the loop
        return (
            pair(rng, shape, dtype, None if special else 0, special),
            pair(rng, broadcastable(rng, shape), dtype, storage=any_storage(rng)),
        )

    compare(ELEMENTWISE[name], operands, seed)


def random_axes(rng, ndim):
    kind = rng.integers(3)
    several = tuple(rng.permutation(ndim)[: rng.integers(ndim + 1)].tolist())
    return None if kind == 0 else int(rng.integers(-ndim, ndim)) if kind == 1 else several


def unsigned_zero(function):
    """Which of 0.0 and -0.0 is the extreme depends on the order."""
    return lambda *args, **keywords: function(*args, **keywords) + False


def summed_into(a, **keywords):
    total = np.sum(a, **keywords)
    out = np.zeros_like(a, total.dtype, shape=total.shape)
    assert np.sum(a, out=out, **keywords) is out
    return out


REDUCTIONS = {
    **{f.__name__: f for f in (np.sum, np.prod, np.any, np.all, np.count_nonzero)},
    **{f.__name__: f for f in (np.mean, np.var, np.std, np.argmax, np.argmin)},
    **{f.__name__: f for f in (np.nansum, np.nanmean, np.nanvar, np.nanstd)},
    **{f.__name__: unsigned_zero(f) for f in (np.max, np.min, np.nanmax, np.ptp)},
    **{f.__name__: f.reduce for f in (np.logical_xor, np.bitwise_and, np.bitwise_xor, np.gcd)},
    **{f.__name__: f.reduce for f in (np.hypot, np.logaddexp)},
    "initial": lambda a, **k: np.sum(a, initial=5, **k),
    "dtype": lambda a, **k: (np.sum(a > 1, dtype="i1", **k), np.mean(a, dtype="c16", **k)),
    "where": lambda a, **k: np.sum(a, where=a != 2, **k),
    "extreme where": lambda a, **k: np.min(a, where=a > 0, initial=1, **k),
    "ddof": lambda a, **k: (np.var(a, ddof=1, **k), np.nanstd(a, correction=2, **k)),
    "out": summed_into,
}


@pytest.mark.parametrize("name", REDUCTIONS)
@few
@given(seeds)
def test_reductions(name, seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    integers = name.startswith(("bitwise", "gcd"))
    dtype = chosen(rng, ("?", "i1", "u1", "i8") if integers else ("?", "i4", "f4", "f8", ">f8"))
    if name in ("sum", "mean", "var", "nanmean", "any") and rng.random() < 0.3:
        dtype = "c16"
    if name == "prod" and dtype == "f4":  # where it overflows depends on the order
        dtype = "f8"
    if name in ("hypot", "logaddexp") and dtype == "?":  # NumPy's float16 total stalls
        dtype = "f4"
    keywords = {"axis": random_axes(rng, len(shape)), "keepdims": bool(rng.integers(2))}
    compare(
        lambda a: REDUCTIONS[name](a, **keywords),
        lambda rng: [pair(rng, shape, dtype, special=dtype != "c16")],
        seed,
        close=1e-4 if dtype == "f4" else True,
    )


@few
@given(seeds)
def test_reductions_of_times(seed):
    def function(a):
        return [f(a, axis) for f in (np.max, np.sum, np.argmin) for axis in (None, 0, 1)]

    compare(function, lambda rng: [pair(rng, (5, 6), "m8[s]")], seed)


def random_index(rng, shape):
    """Return an index with at least one array: of integers, outer or not, or a mask."""
    common, kind = random_shape(rng, 1, 2), rng.integers(3)
    picked = rng.permutation(len(shape))[: rng.integers(1, len(shape) + 1)].tolist()
    items = []
    for axis, length in enumerate(shape):
        if axis not in picked:
            items.append(chosen(rng, [slice(None), slice(None), slice(None, None, -2), length - 1]))
        elif kind == 0 and len(picked) == 1:
            items.append(rng.random(length) < 0.5)
        elif kind == 1:
            own = (rng.integers(1, length + 1), *[1] * picked.index(axis))
            items.append(rng.permutation(length)[: own[0]].reshape(own))
        else:
            items.append(rng.integers(-length, length, broadcastable(rng, common) or 1))
    return tuple(items)


@settings(max_examples=2 * settings().max_examples)
@given(seeds)
def test_advanced_indexing(seed):
    rng = np.random.default_rng(seed)
    shape, dtype = random_shape(rng, 1, 4), chosen(rng, EVERY_KIND)
    index = random_index(rng, shape)
    compare(lambda a: a[index], lambda rng: [pair(rng, shape, dtype)], seed)


@settings(max_examples=2 * settings().max_examples)
@given(seeds)
def test_advanced_assignment(seed):
    rng = np.random.default_rng(seed)
    shape, dtype = random_shape(rng, 1, 4), chosen(rng, ("f8", "i2", "c16"))
    index, kind = random_index(rng, shape), rng.integers(5)
    selected = np.empty(shape, bool)[index].shape

    def function(a, values):
        if kind == 0:
            a[index] = 0
        elif kind == 1:
            np.add.at(a, index, values)
        elif kind == 2:
            a.real[index] = values.real
        else:
            a[index] = values

    def operands(rng):
        own = broadcastable(rng, selected)
        return pair(rng, shape, dtype, 0), pair(rng, own, dtype, 0, storage=any_storage(rng))

    compare(function, operands, seed)


def set_masked(a):
    mask = a > 1
    a[mask] = np.arange(int(mask.sum()))
    a[a == 3] = 0


def along_axis(a):
    indices = np.arange(a.size).reshape(a.shape)[..., ::2] % a.shape[-1]
    taken = np.take_along_axis(a, indices, -1)
    np.put_along_axis(a, indices[..., :1], 7, -1)
    return taken


ONE_OPERAND = {
    "nonzero": lambda a: (np.nonzero(a), np.argwhere(a), np.flatnonzero(a)),
    "mask": lambda a: a[a > 1],
    "imag": lambda a: (a.imag, a.imag.flags.writeable),
    "set mask": set_masked,
    "take": lambda a: (a.take([0, -1, 0], -1), a.take([[7, -9]], mode="wrap")),
    "along axis": along_axis,
    "copy": lambda a: (a.copy(), a.T.copy(), a.flatten("F"), a.T.reshape(-1, a.shape[0])),
    "triangles": lambda a: (np.triu(a), np.tril(a, -1), np.triu(a, 2)),
    "diag": lambda a: (np.diag(a.ravel()[:7], -2), np.diag(a.ravel()[:5], 1)),
    "roll": lambda a: (np.roll(a, 2, -1), np.roll(a, -3)),
    "stack": lambda a: (np.stack([a, a[::-1]], -1), np.block([a, a])),
    "pad": lambda a: np.pad(a, (1, 2)),
}


@pytest.mark.parametrize("name", ONE_OPERAND)
@few
@given(seeds)
def test_one_operand(name, seed):
    def operands(rng):
        return [pair(rng, random_shape(rng), chosen(rng, ("i4", "f4", "f8", ">f8")))]

    compare(ONE_OPERAND[name], operands, seed)


@given(seeds)
def test_concatenate(seed):
    rng = np.random.default_rng(seed)
    shape = random_shape(rng)
    axis = int(rng.integers(len(shape)))
    dtypes = chosen(rng, [NUMBERS, ("f8",), EVERY_KIND[-1:], ("S3", "U2")])

    def operands(rng):
        return [
            pair(
                rng,
                (*shape[:axis], rng.integers(5), *shape[axis + 1 :]),
                chosen(rng, dtypes),
                storage=storage,
            )
            for storage in ("sparse", any_storage(rng), any_storage(rng))
        ]

    compare(lambda *pieces: np.concatenate(pieces, axis), operands, seed)


PRODUCTS = {
    "matrix, vector": (np.matmul, "ij", "j"),
    "vector, matrix": (np.matmul, "i", "ij"),
    "matrices": (np.matmul, "ij", "jk"),
    "vectors": (np.dot, "i", "i"),
    "vdot": (np.vdot, "ij", "ij"),
    "vecdot": (np.vecdot, "ij", "ij"),
    "stack, matrix": (np.matmul, "bij", "jk"),
    "matrix, stack": (np.matmul, "ij", "bjk"),
    "stacks": (np.matmul, "b1ij", "bcjk"),
    "dot": (np.dot, "bij", "cjk"),
    "tensordot": (lambda a, b: np.tensordot(a, b, ([2, 0], [0, 1])), "bij", "jbk"),
    "einsum": (lambda a, b: np.einsum("bij,jbk->kbi", a, b), "bij", "jbk"),
}


@pytest.mark.parametrize("name", PRODUCTS)
@settings(max_examples=settings().max_examples // 4)
@given(seeds)
def test_products(name, seed):
    function, *subscripts = PRODUCTS[name]

    def operands(rng):
        lengths = {letter: chosen(rng, [1, 2, 3, 4]) for letter in "bc"} | {"1": 1}
        lengths |= {letter: chosen(rng, [1, 4, 6, 7]) for letter in "ijk"}
        dtype, storages = chosen(rng, NUMBERS), rng.permutation(["sparse", any_storage(rng)])
        return [
            pair(
                rng,
                [lengths[letter] for letter in letters],
                dtype,
                chosen(rng, [0, 0, 0, 0, -0.0, 1]) if dtype[0] in "fc" else 0,
                special=dtype == "f8",
                storage=str(storage),
            )
            for letters, storage in zip(subscripts, storages, strict=True)
        ]

    compare(function, operands, seed, close=True)
