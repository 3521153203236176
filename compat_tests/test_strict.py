"""Each function of the standard against array-api-strict, wherever that accepts the call."""

import functools
import inspect
import warnings

import array_api_strict as strict
import numpy as np
import pytest
from hypothesis import Phase, given, note, settings
from hypothesis import strategies as st

import duckdarray as dk
from compat_tests.helpers import assert_close
from tests.helpers import pairs

TILE_BYTES = 24
KINDS = ("?", "u1", "i4", "i8", "f4", "f8", "c16")

#: `a` and `b` are n x n matrices of one dtype, `v` is a row of `b`, and `axis` is an axis of `a`.
CALLS = {
    "elementwise": """
        {unary}(a)
        {binary}(a, b)
        {binary}(a, number)
        clip(a, 1, b)
        round(a), real(a), imag(a)
        astype(a, complex128)
    """,
    "statistics": """
        {reduction}(a, axis=axis, keepdims=flag)
        {reduction}(a)
        std(a, axis=axis, correction=1), var(a, correction=0.5)
        cumulative_sum(a, axis=axis, include_initial=flag), cumulative_prod(v)
        diff(a, axis=axis, n=2, prepend=b)
    """,
    "manipulation": """
        broadcast_arrays(a, v), broadcast_to(v, (2, *a.shape))
        concat([a, b], axis=axis), concat([a, v], axis=None), stack([a, b], axis=axis)
        unstack(a, axis=axis), unstack(v)
        squeeze(expand_dims(a, axis), axis), flip(a, axis=axis), moveaxis(a, 0, axis)
        permute_dims(a, (1, 0)), matrix_transpose(a), reshape(a, (-1, 1), copy=True)
        repeat(a, 2, axis=axis), roll(a, 3, axis=axis), tile(a, (2, 1, 2))
        tril(a, k=axis), triu(a, k=axis), meshgrid(v, v[:1], indexing="ij"), from_dlpack(a)
        take(a, asarray([1, 0, -1]), axis=axis), take_along_axis(a, argsort(b))
        zeros_like(a), ones_like(a, dtype=int8), full_like(a, True)
    """,
    "searching": """
        sort(a, axis=axis, descending=flag), argsort(a, axis=axis, descending=flag)
        nonzero(a), where(a == b, a, v), isin(a, v)
        searchsorted(sort(v), a, side="right")
        unique_all(a), unique_counts(a), unique_inverse(a), sort(unique_values(a))
    """,
    "linalg": """
        matmul(a, b), vecdot(a, b, axis=-2), tensordot(a, b, axes=1), linalg.outer(v, v)
        linalg.trace(a, offset=axis), linalg.diagonal(a, offset=axis), linalg.matrix_power(a, 2)
        linalg.cross(tile(a, (1, 2))[:, :3], tile(b, (1, 2))[:, :3])
        linalg.vector_norm(a, axis=axis, ord=1), linalg.matrix_norm(a, keepdims=flag)
        linalg.det(p), linalg.slogdet(p), linalg.inv(p), linalg.pinv(p), linalg.solve(p, b)
        linalg.cholesky(p, upper=flag), linalg.matrix_rank(p), linalg.svdvals(a)
        linalg.eigvalsh(p), linalg.eigh(p).eigenvalues, linalg.svd(a).S, abs(linalg.qr(p).R)
        sum(linalg.eigvals(p)), sum(linalg.eig(p).eigenvalues)
    """,
    "fft": """
        fft.fft(a, axis=axis), fft.ifft(a, n=3), fft.fftn(a), fft.ifftn(a, norm="ortho")
        fft.rfft(a, axis=axis), fft.rfftn(a), fft.ihfft(a)
        fft.irfft(a, n=5), fft.irfftn(a), fft.hfft(a)
        fft.fftshift(a), fft.ifftshift(a, axes=axis)
    """,
}
UFUNCS = {name: x.nin for name in dk.__all__ if hasattr(x := getattr(dk, name), "nin")}
CHOICES = {
    "{unary}": [name for name, count in UFUNCS.items() if count == 1],
    "{binary}": [name for name, count in UFUNCS.items() if count == 2 and name != "matmul"],
    "{reduction}": "all any argmax argmin count_nonzero max mean min prod std sum var".split(),  # noqa: SIM905
}


def expanded(text):
    for line in inspect.cleandoc(text).splitlines():
        blank = next((blank for blank in CHOICES if blank in line), None)
        yield from [line.replace(blank, name) for name in CHOICES[blank]] if blank else [line]


@functools.cache
def namespace(xp):
    return {**vars(xp), "linalg": xp.linalg, "fft": xp.fft}


def evaluate(xp, code, a, b, **more):
    names = {"a": a, "b": b, "v": b[0, :], "number": True if a.dtype == xp.bool else 2, **more}
    if "(p" in code:  # positive definite
        names["p"] = a @ xp.conj(a).T + 50 * xp.eye(a.shape[0], dtype=a.dtype)
    return eval(code, namespace(xp), names)


def from_strict(result):
    return (
        list(map(from_strict, result))
        if isinstance(result, (tuple, list))
        else np.from_dlpack(result)
    )


def leaves(result):
    return [x for part in result for x in leaves(part)] if isinstance(result, tuple) else [result]


@pytest.mark.parametrize("topic", CALLS)
def test_against_strict(topic, storage):
    codes, compared = list(expanded(CALLS[topic])), set()

    # An example makes every call of a topic, which is too slow to shrink.
    @settings(max_examples=settings().max_examples // 15, phases=[Phase.generate])
    @given(st.data(), st.integers(2, 5), st.integers(-2, 1), st.booleans())
    def compare(dtype, data, n, axis, flag):
        ours, plain = zip(*[data.draw(pairs((n, n), dtype, storage)) for _ in "ab"], strict=True)
        theirs = [strict.asarray(x) for x in plain]
        for code in codes:
            try:
                want = evaluate(strict, code, *theirs, axis=axis, flag=flag)
            except (TypeError, ValueError):  # the standard does not define this call
                continue
            note(code)
            got = evaluate(dk, code, *ours, axis=axis, flag=flag)
            assert all(isinstance(x, dk.DuckArray) for x in leaves(got)), code
            assert_close(got, from_strict(want), 1e-4 if dtype == "f4" else 1e-9)
            compared.add(code)

    with warnings.catch_warnings(action="ignore"):
        for dtype in KINDS:
            compare(dtype)
    assert compared == set(codes)


def test_every_name_is_typed():
    standard = {name for name in strict.__all__ if "strict" not in name.lower() and name[0] != "_"}
    assert standard - {"Device", "fft", "linalg"} <= set(dk.__all__)
    for extension in "fft", "linalg":
        assert set(getattr(strict, extension).__all__) <= set(getattr(dk, extension).__all__)
