"""An array's memory in other hands: ``as_ndarray``, the buffer protocol and decoded copies."""

import gc
import hashlib
import io

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests import helpers
from tests.helpers import EVERY_KIND, EVERY_STORAGE, assert_eq, pairs, sample, stored, tiny

VALUES = sample((30, 8), "f8")
in_memory_and_on_disk = pytest.mark.parametrize("limit", [1 << 30, 64])


@in_memory_and_on_disk
@given(st.data())
def test_changes_come_back_to_any_view(limit, data):
    with tiny():
        a, want = data.draw(pairs(dtype=EVERY_KIND, special=True))
        new, where = sample(a.shape, a.dtype, 1), sample(a.shape, bool, 2)
        with dk.options(max_dense_bytes=limit), a.as_ndarray() as x:
            assert type(x) is np.ndarray
            assert x.tobytes() == want.tobytes()
            x[where] = want[where] = new[where]
        assert_eq(a, want)


@in_memory_and_on_disk
@pytest.mark.parametrize("storage", EVERY_STORAGE)
def test_only_changes_come_back_and_only_on_success(storage, limit):
    with tiny():
        a, want = stored(VALUES, storage), VALUES.copy()
        with dk.options(max_dense_bytes=limit):
            with pytest.raises(KeyError), a.as_ndarray() as lost:
                lost[...] = 50
                raise KeyError
            with a.as_ndarray() as kept:
                kept[0, 0] = want[0, 0] = 60
                a[0, 1] = want[0, 1] = 70
        kept[1:] = 80
        assert_eq(a, want)
    del a
    gc.collect()
    assert (lost == 50).all() and kept[0, 0] == 60 and (kept[1:] == 80).all()


@pytest.mark.parametrize("dtype", ["i4", object, "T"])
def test_a_read_only_array_is_lent_but_takes_nothing_back(dtype):
    a = dk.asarray(np.arange(3).astype(dtype))
    with a.as_ndarray() as x:
        x[0] = x[2]
    a.flags.writeable = False
    with a.as_ndarray() as x:
        assert x.flags.writeable
    with pytest.raises(ValueError, match="read-only"), a.as_ndarray() as x:
        x[0] = x[1]
    assert_eq(a, np.array([2, 1, 2]).astype(dtype))


@helpers.on_linux
def test_a_loan_through_a_file_takes_little_memory():
    code = """
        import duckdarray as dk
        from benchmarks.measure import measure, rss

        dk.set_options(max_dense_bytes="8MiB", work_bytes="16MiB", threads=2)
        a = dk.ones((160, 1 << 17), storage="compressed")

        def borrow():
            with a.as_ndarray() as x:
                x[77] = 3

        before = rss()
        print((measure(borrow)[1].peak - before) >> 20, a.mean())
    """
    mib, mean = map(float, helpers.run_python(code).split())
    assert mib < 48 and mean == 162 / 160


@helpers.compiled
@given(pairs(dtype=EVERY_KIND, storage="dense"))
def test_a_dense_array_has_numpys_buffer(pair):
    a, x = pair
    assert np.asarray(a).dtype == x.dtype and bytes(a.reshape(-1)) == x.tobytes()
    if x.dtype.kind not in "mM":
        got, want = memoryview(a), memoryview(x)
        assert (got.format, got.shape, got.tobytes()) == (want.format, want.shape, want.tobytes())
        assert not x.size or np.shares_memory(np.asarray(got), a)


@helpers.compiled
def test_a_buffer_writes_through_and_outlives_the_storage():
    a = dk.zeros(4, "u1")
    io.BytesIO(b"\1\2").readinto(a[2:])
    held = memoryview(a)
    assert hashlib.sha256(a).digest() == hashlib.sha256(b"\0\0\1\2").digest()
    assert memoryview(np.broadcast_to(a, (2, 4))).readonly
    a.store_as("compressed")
    assert held.tolist() == a.tolist() == list(bytes(a)) == [0, 0, 1, 2]
    with pytest.raises(TypeError, match="as_ndarray"):
        memoryview(a)


@pytest.mark.parametrize(
    "dtype",
    [
        "V8",
        "q",
        np.dtype("f4", metadata={"unit": "K"}),
        np.dtype([(("title", "x"), "f4")]),
        np.dtype([("n", "u1"), ("x", "f8")], align=True),
        np.dtype({"names": ["x"], "formats": ["i2"], "offsets": [2], "itemsize": 8}),
    ],
    ids=str,
)
def test_asarray_keeps_a_dtype_that_a_buffer_would_not(dtype):
    want = np.zeros(3, dtype).dtype
    got = np.asarray(dk.asarray(np.zeros(3, dtype))).dtype
    assert (repr(got), got.char, got.metadata) == (repr(want), want.char, want.metadata)


@pytest.mark.parametrize("storage", EVERY_STORAGE)
def test_a_decoded_copy_may_share_memory_with_its_array(storage):
    with tiny():
        a = stored(VALUES, storage)
        for view in a, a.T, a[2]:
            assert np.may_share_memory(np.asarray(view), view)
            assert np.may_share_memory(view, np.asarray(view)[1:])
            assert not np.may_share_memory(np.array(view), view)
        assert np.shares_memory(np.asarray(a), a) == (storage == "dense")
        assert not np.may_share_memory(np.broadcast_to(1.0, a.shape), a)
