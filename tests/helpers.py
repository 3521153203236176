"""What the tests share: operands on every storage and through views, and NumPy as the oracle."""

import subprocess
import sys
import tempfile
import textwrap
import tracemalloc
import warnings
from contextlib import contextmanager
from pathlib import Path

import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray import _native

ROOT = Path(__file__).parent.parent
STORAGES = "dense", "compressed", "sparse"
EVERY_STORAGE = (*STORAGES, "file")
KERNELS = tuple(dk.build_info()["available"]) if _native.core else ("python",)
NUMBERS = ("?", "i1", "u1", "i4", "i8", "f2", "f4", "f8", "c16", ">f8")
REALS = ("u1", "i4", "i8", "f4", "f8")
FLOATS = ("f4", "f8")
RECORD = np.dtype([("n", "i2"), ("x", ">f8"), ("pair", "u1", (2,))])
EVERY_KIND = (*NUMBERS, "g", "M8[s]", "m8[ms]", "S3", "U2", RECORD)
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="peak RSS is read from /proc")
compiled = pytest.mark.skipif(_native.core is None, reason="the compiled core is not in use")


@contextmanager
def kernels(name):
    """Use one set of kernels, or with "python" no compiled code, for arrays made meanwhile."""
    core, before = _native.core, dk.build_info()["kernels"]
    try:
        if name == "python":
            _native.core = None
        else:
            core.use_kernels(name)
        yield
    finally:
        _native.core = core
        if core is not None:
            core.use_kernels(before)


def numpy_since(version):
    is_older = np.lib.NumpyVersion(np.__version__) < version
    return pytest.mark.skipif(is_older, reason=f"needs NumPy {version}")


def tiny(tile_bytes=32, **more):
    """Options with tiles of a few elements and a budget of a few tiles, and no fallback."""
    more = {"fallback": "raise", "work_bytes": 256 * tile_bytes} | more
    return dk.options(tile_bytes=tile_bytes, **more)


tile_sizes = st.sampled_from([8, 24, 64, 200])


def budgets(data):
    """Draw `tiny` options whose work budget may be only a few tiles."""
    tile = data.draw(tile_sizes)
    return tiny(tile, work_bytes=tile * data.draw(st.sampled_from([4, 32, 256])))


def sample(shape, dtype, seed=0, special=False):
    """Return small values with ties and runs. `special` adds NaN, infinities, -0.0 and NaT."""
    rng, dtype = np.random.default_rng(seed), np.dtype(dtype)
    if dtype.names:
        values = np.zeros(shape, dtype)
        for number, name in enumerate(dtype.names):
            field = values[name]
            field[...] = sample(field.shape, field.dtype, seed + number, special)
        return values
    whole = rng.integers(0 if dtype.kind in "bu" else -4, 2 if dtype.kind == "b" else 9, shape)
    flat = np.array(whole).reshape(-1)
    start = rng.integers(flat.size + 1)
    flat[start : start + rng.integers(flat.size // 2 + 1)] = rng.integers(2)
    values = flat.astype(dtype)
    if dtype.kind in "fc" and rng.integers(2):
        values *= 0.3 + (0.7j if dtype.kind == "c" else 0)
    if special and dtype.kind in "fcmM":
        odd = ["NaT"] if dtype.kind in "mM" else [np.nan, np.nan, np.inf, -np.inf, -0.0]
        chosen = rng.random(values.size) < rng.choice([0, 0.1, 0.6])
        values[chosen] = rng.choice(odd, chosen.sum())
    return values.reshape(shape)


def stored(values, storage, suffix=".npy", mode="c"):
    """Return a copy. A file is read as a source if it is ``.npy``, and else as our own tiles."""
    if storage != "file":
        return dk.asarray(values, copy=True, storage=storage)
    with tempfile.NamedTemporaryFile(suffix=suffix) as file:
        (np.save if suffix == ".npy" else dk.save)(file.name, values)
        return dk.open(file.name, mode)


def shapes(min_dims=0, max_dims=3, min_side=0, max_side=7):
    """Shapes that mostly span several tiny tiles, and are sometimes empty."""
    usual = st.integers(max(min_side, 1), max_side)
    sides = st.one_of(usual, usual, usual, st.integers(min(3, max_side), max_side))
    sides = st.one_of(sides, st.integers(min_side, max_side))
    return st.lists(sides, min_size=min_dims, max_size=max_dims).map(tuple)


@st.composite
def pairs(draw, shape=None, dtype=NUMBERS, storage=EVERY_STORAGE, special=False, writeable=True):
    """Draw equal arrays, a DuckArray and an ndarray, both seen through the same kind of view.

    Draw inside ``tiny()``. `shape` is a shape or a strategy; `dtype` and `storage` are one value
    or a tuple to choose from. Unless `writeable`, the DuckArray may be a deferred result.
    """
    if shape is None:
        shape = shapes()
    if isinstance(shape, st.SearchStrategy):
        shape = draw(shape)
    dtype = draw(st.sampled_from(dtype)) if isinstance(dtype, tuple) else dtype
    if isinstance(storage, tuple):
        storage = draw(
            st.sampled_from(("compressed", *storage) if "compressed" in storage else storage)
        )
    order, steps = list(range(len(shape))), [1] * len(shape)
    if draw(st.booleans()):
        order = draw(st.permutations(order))
        steps = [draw(st.sampled_from([1, 1, 1, -1, 2])) for _ in shape]
    margin = draw(st.integers(0, 1))
    whole = [shape[axis] * abs(steps[axis]) + margin for axis in order]
    values = sample(whole, dtype, draw(st.integers(0, 999)), special)
    suffix = ".b2nd" if margin and values.ndim <= 16 else ".npy"
    duck = stored(values, storage, suffix, "c" if writeable else "r")
    if not writeable and values.ndim and draw(st.integers(0, 3)) == 0:
        duck = (
            np.where(True, duck, duck) if values.dtype.isnative and not values.dtype.names else duck
        )
    crop = (*[slice(margin, None)] * len(shape), ...)
    index = (*[slice(None, None, step) for step in steps], ...)
    back = np.argsort(order)
    return duck[crop].transpose(back)[index], values[crop].transpose(back)[index]


def axes_of(ndim, several=True):
    """The `axis` arguments for `ndim` axes, None included."""
    if ndim == 0:
        return st.none()
    choices = [st.none(), st.integers(-ndim, ndim - 1)]
    return st.one_of(*choices, *[hnp.valid_tuple_axes(ndim)] * several)


def tolerance(dtype):
    return min(0.01, 200 * float(np.finfo(dtype).eps)) if np.dtype(dtype).kind in "fc" else 0


def assert_eq(got, want, *, close=False):
    """Assert NumPy's type, shape, dtype and values: the same bits, or else `close` to rounding."""
    if isinstance(want, (tuple, list)):
        assert isinstance(got, tuple if isinstance(want, tuple) else list)
        for one, other in zip(got, want, strict=True):
            assert_eq(one, other, close=close)
        return
    if not isinstance(want, (np.ndarray, np.generic)):
        assert type(got) is type(want)
        assert got == want or (got != got and want != want)
        return
    if isinstance(want, np.ndarray):
        assert isinstance(got, dk.DuckArray), f"expected a DuckArray, got {type(got)}"
    else:
        assert type(got) is type(want), f"expected {type(want)}, got {type(got)}"
    with dk.options(fallback="allow"):
        got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if close and want.dtype.kind in "fc":
        # Each element has its own tolerance. Where terms cancel, a little of the largest is left.
        scale = np.abs(want[np.isfinite(want)]).max(initial=1)
        rtol = tolerance(want.dtype) if close is True else close
        np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol / 4 * float(scale))
    elif want.dtype.names:
        for name in want.dtype.names:
            np.testing.assert_array_equal(got[name], want[name])
    else:
        np.testing.assert_array_equal(got, want)
        if want.dtype.kind == "f":
            np.testing.assert_array_equal(
                np.signbit(got) | np.isnan(got), np.signbit(want) | np.isnan(want)
            )


def check(function, *operands, close=False):
    """Assert that `function` does to the DuckArrays what it does to the ndarrays.

    Each operand is a (DuckArray, ndarray) pair. The result or the type of exception must match,
    and so must the operands afterwards. Return the DuckArray side's result.
    """
    ducks, arrays = zip(*operands, strict=True)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        before = [np.copy(array) for array in arrays]
        try:
            want = function(*arrays)
        except (ValueError, TypeError, LookupError, ArithmeticError, RuntimeError) as error:
            public = next(kind for kind in type(error).__mro__ if kind.__name__[0] != "_")
            try:
                function(*ducks)
            except public:
                for duck, array, original in zip(ducks, arrays, before, strict=True):
                    # NumPy may stop half way. We may not, unless just as it does on dense storage.
                    if isinstance(array, np.ndarray) and array.flags.writeable:
                        is_dense = getattr(duck, "storage", "dense") == "dense"
                        if not (is_dense and duck.tobytes() == array.tobytes()):
                            array[...] = original
                got = None
            else:
                raise AssertionError(f"NumPy raised {error!r}, and we did not") from None
        else:
            got = function(*ducks)
            assert_eq(got, want, close=close)
        for duck, array in operands:
            if isinstance(duck, dk.DuckArray):
                assert_eq(duck, array, close=close)
    return got


def peak_bytes(work):
    """Return the most memory that `work` holds at once, beyond what was held before it."""
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_python(code, *args, **keywords):
    """Run `code` in a fresh process, and return what it printed."""
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True, **{"cwd": ROOT} | keywords)
    assert done.returncode == 0, done.stderr
    return done.stdout
