import array_api_strict
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import (
    EVERY_KIND,
    STORAGES,
    assert_eq,
    check,
    on_linux,
    pairs,
    peak_bytes,
    run_python,
    sample,
    shapes,
    stored,
    tile_sizes,
    tiny,
)

storages = st.sampled_from(STORAGES)


@given(shapes(), st.sampled_from(EVERY_KIND), st.sampled_from("CF"), storages, tile_sizes)
def test_filled_arrays(shape, dtype, order, storage, tile_bytes):
    with tiny(tile_bytes):
        for name, args in (
            ("zeros", ()),
            ("ones", ()),
            ("full", (3,)),
            ("full", (np.ones(shape[-1:], int),)),
        ):
            got = getattr(dk, name)(shape, *args, dtype, order, storage=storage)
            want = getattr(np, name)(shape, *args, dtype, order)
            assert_eq(got, want)
            assert got.storage == storage
            assert (got.flags.c_contiguous, got.flags.f_contiguous) == (
                want.flags.c_contiguous,
                want.flags.f_contiguous,
            )
        made = dk.empty(shape, dtype, order, storage=storage)
        assert (made.shape, made.dtype, made.storage) == (shape, np.dtype(dtype), storage)


@given(st.data())
def test_like(data):
    options = {"dtype": st.just("i2"), "shape": st.just((4, 5)), "order": st.sampled_from("CFAK")}
    keywords = data.draw(st.fixed_dictionaries({}, optional=options))
    with tiny(data.draw(tile_sizes)):
        pair = data.draw(pairs(shapes(min_side=2)))
        storage = pair[0].storage.replace("file", "compressed")
        for function in np.zeros_like, np.ones_like, lambda a, **k: np.full_like(a, 2.5, **k):
            got = check(lambda a, f=function: f(a, **keywords), pair)
            assert (got.storage, got.strides) == (storage, function(pair[1], **keywords).strides)
        assert np.empty_like(pair[0], **keywords).strides == got.strides
        assert np.zeros(30, like=pair[0]).storage == storage
        assert_eq(np.arange(30, like=pair[0]), np.arange(30))
        assert_eq(np.fromiter(range(3), int, like=pair[0]), np.arange(3))


numbers = st.integers(-50, 50) | st.floats(-50, 50)


@given(
    numbers,
    numbers,
    st.sampled_from([1, -2, 0.3, -0.7]),
    st.sampled_from([None, "f4", "f2", "i4"]),
    storages,
)
def test_arange_has_numpys_bits(start, stop, step, dtype, storage):
    with tiny():
        assert_eq(
            dk.arange(start, stop, step, dtype, storage=storage),
            np.arange(start, stop, step, dtype),
        )
        assert_eq(dk.arange(stop, storage=storage), np.arange(stop))


@given(
    numbers | st.just([1, 2.5]), numbers | st.just(2j), st.integers(0, 40), st.booleans(), storages
)
def test_linspace_has_numpys_bits(start, stop, num, endpoint, storage):
    with tiny():
        for keywords in {}, {"axis": -1}, {"dtype": "c8" if stop == 2j else "i4"}:
            want = np.linspace(start, stop, num, endpoint, **keywords)
            assert_eq(dk.linspace(start, stop, num, endpoint, storage=storage, **keywords), want)
        if num > 1:
            ends = np.ones(7), np.arange(7.0)
            check(lambda a, b: np.linspace(a, b, num), *[(dk.compressed(x), x) for x in ends])


@given(st.integers(0, 7), st.integers(0, 7), st.integers(-8, 8), storages)
def test_eye_and_tri(rows, columns, k, storage):
    with tiny(storage=storage):
        assert_eq(dk.eye(rows, columns, k), np.eye(rows, columns, k))
        assert_eq(dk.tri(rows, columns, k, int), np.tri(rows, columns, k, int))
        assert_eq(dk.identity(rows), np.identity(rows))
        assert dk.eye(rows).storage == storage


@given(st.data())
def test_every_dtype_and_layout_converts(data):
    with tiny(data.draw(tile_sizes)):
        duck, values = data.draw(pairs(dtype=EVERY_KIND, special=True))
        storage = data.draw(storages)
        for source in values, duck:
            made = dk.asarray(source, storage=storage)
            assert made.storage == storage
            assert_eq(made, values)
        assert_eq(dk.dense(duck), values)
        assert_eq(dk.compressed(duck), values)


def test_asarray_copies_only_when_it_must():
    values = np.arange(6.0)
    a = dk.asarray(values)
    a[0] = 7
    assert values[0] == 7
    assert dk.asarray(a) is dk.dense(a) is a
    assert not np.shares_memory(np.asarray(dk.array(values)), values)
    packed = dk.compressed(values)
    assert dk.asarray(packed, copy=False) is packed
    assert dk.asarray(packed, "f4").storage == dk.array(packed).storage == "compressed"
    for source, keywords in (
        (values, {"storage": "compressed"}),
        (packed, {"dtype": "f4"}),
        ([1], {}),
    ):
        with pytest.raises(ValueError, match="copy"):
            dk.asarray(source, copy=False, **keywords)


def test_other_sources():
    assert_eq(dk.asarray(array_api_strict.arange(4)), np.arange(4))
    memory = bytearray(8)
    dk.frombuffer(memory, "u1")[2] = 5
    assert memory[2] == 5
    values = sample((5, 9), "f8")
    with tiny():
        stacked = dk.asarray([dk.compressed(values), values])
    assert stacked.storage == "compressed"
    assert_eq(stacked, np.array([values, values]))


def test_a_mask_is_never_dropped_silently():
    with pytest.raises(TypeError, match="mask"):
        dk.asarray(np.ma.masked_equal([1, 2], 1))


@pytest.mark.parametrize("dtype", [object, np.dtypes.StringDType()])
def test_references_stay_dense(dtype):
    values = np.array(["a", "bc", "d"], dtype)
    with dk.options(storage="compressed"):
        a = dk.asarray(values)
        assert a.storage == dk.zeros(3, dtype).storage == "dense"
    a[1:][0] = "x"
    assert_eq(a + a, values + values)
    assert values[1] == "x"
    for attempt in dk.compressed, lambda a: a.store_as("compressed"):
        with pytest.raises(TypeError, match="references"):
            attempt(a)


def test_nonsense_is_named():
    for mistake in "frames.npy", {"a": 1}, iter([1]):
        with pytest.raises(TypeError, match="takes an array"):
            dk.compressed(mistake)
    with pytest.raises(ValueError, match="negative"):
        dk.zeros(-1, storage="compressed")
    with pytest.raises(MemoryError, match="tiles"):
        dk.zeros((10**8, 10**8), storage="compressed")
    with pytest.raises(ValueError, match="storage must be one of"):
        dk.zeros(3, storage="packed")
    with pytest.raises(TypeError, match="dense storage takes no 'codec'"):
        stored(np.ones(3), "compressed").store_as("dense", "fast")


def test_creation_never_holds_the_dense_array():
    source = np.broadcast_to(np.arange(1000, dtype="u1"), (20_000, 1000))

    def work():
        assert dk.zeros((125_000, 100_000), storage="compressed")[-1, -1] == 0  # 100 GB
        assert dk.arange(20_000_000, storage="compressed")[-1] == 19_999_999
        assert dk.compressed(source, dtype="f8").dtype == "f8"

    dk.compressed(np.arange(1000))  # imports blosc2
    assert peak_bytes(work) < 48 << 20


@on_linux
def test_a_memory_map_leaves_no_pages_behind(tmp_path):
    path = tmp_path / "big.npy"
    np.lib.format.open_memmap(path, "w+", "f8", (40_000, 1000))[::100] = 1
    grown = run_python(
        """
        import sys, numpy as np, duckdarray as dk
        from benchmarks.measure import measure, rss
        dk.compressed(np.arange(1e6))
        before = rss()
        a, cost = measure(dk.compressed, np.load(sys.argv[1], mmap_mode="r"))
        assert a.sum() == 400_000
        print(cost.peak - before)
        """,
        path,
    )
    assert int(grown) < 64 << 20


@pytest.mark.parametrize("dtype", ["(2,)f4", ("f8", (2, 3)), np.dtype("(1,)f8")], ids=str)
def test_a_subarray_dtype_adds_axes(dtype):
    values = np.arange(24.0).reshape(8, 3)
    with tiny():
        array = dk.compressed(values)
        check(lambda a: a.astype(dtype, copy=False), (array, values))
        for result in dk.asarray(array, dtype), dk.compressed(values, dtype=dtype):
            assert_eq(result, np.asarray(values, dtype))


def test_order_a_follows_a_prototype_of_another_rank():
    x = np.zeros((2, 2, 2), order="F")
    assert np.ones_like(dk.compressed(x), order="A", shape=(4, 5)).strides == (8, 32)
