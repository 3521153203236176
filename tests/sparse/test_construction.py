"""Making sparse arrays, getting their entries back, and bad input."""

import pickle
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given

import duckdarray as dk
from tests.helpers import EVERY_KIND, RECORD, assert_eq, peak_bytes, run_python, tiny
from tests.sparse.cases import N, assert_same_matrix, huge, pair, random_shape, seeds

MATRIX = np.array([[0, 2.5, 0, 0], [0, 0, 0, 0], [-1, 0, 0, 4]])
FIXTURE = Path(__file__).with_name("version1.pickle")


@pytest.mark.parametrize("storage", ["dense", "compressed", "sparse"])
def test_from_any_storage(storage):
    with tiny():
        source = dk.asarray(MATRIX, copy=True, storage=storage)
        a = dk.sparse(source.T)
    source[0, 0] = 9
    assert (a.storage, a.nnz, a.fill_value) == ("sparse", 3, 0)
    assert_eq(a, MATRIX.T)


def test_a_compressed_array_is_streamed():
    source = dk.zeros((4000, 4000), storage="compressed")
    source[::97, 5] = 2
    source.evaluate()
    made = []
    assert peak_bytes(lambda: made.append(dk.sparse(source))) < source.nbytes // 8
    assert made[0].nnz == 42


def test_store_as_goes_between_all_storages_and_views_follow():
    a = dk.array(MATRIX)
    row, want = a[2], MATRIX.copy()
    for step, storage in enumerate(["sparse", "compressed", "sparse", "dense", "sparse"]):
        a.store_as(storage)
        row[1] = want[2, 1] = step
        assert row.storage == storage
        assert_eq(a, want)
    assert a.store_as("sparse", fill_value=4).nnz == 10
    assert_eq(a, want)


def test_creation_takes_its_value_as_the_fill():
    for a, fill in (dk.ones((N, N), storage="sparse"), 1), (dk.full(N, 7, storage="sparse"), 7):
        assert (a.nnz, a.fill_value) == (0, fill)
    assert dk.eye(1000, k=1, storage="sparse").nnz == 999
    assert dk.zeros_like(huge()[0]).nnz == 0
    assert dk.sparse(np.broadcast_to(5, (4, 4))).fill_value == 0


def test_nan_and_negative_zero_are_told_apart_by_their_bits():
    values = np.array([np.nan, 0.0, -0.0, np.nan, 1.0])
    for fill, count in (np.nan, 3), (0, 4), (-0.0, 4):
        a = dk.sparse(values, fill)
        assert a.nnz == count
        assert a.fill_value.tobytes() == np.float64(fill).tobytes()
        assert_eq(a, values)
        a[4] = fill
        assert a.nnz == count - 1
    assert_eq(np.flatnonzero(dk.sparse(values)), np.flatnonzero(values))
    assert np.isnan(dk.sparse(dk.sparse(values, np.nan)).fill_value)


@pytest.mark.parametrize("dtype", ["g", "G"])
def test_the_padding_of_long_doubles_makes_no_entries(dtype):
    a = dk.sparse(np.array([1, 0, 0, 2], dtype))
    assert (a.nnz, (a - a).nnz, (a * 3).nnz) == (2, 0, 2)


def test_parts_of_elements_have_their_own_fill_and_entries():
    a = dk.sparse(np.array([1j, 2 + 1j, 3j, 1j]), 1j)
    assert (a.real.fill_value, a.real.nnz, a.imag.fill_value, a.imag.nnz) == (0, 1, 1, 1)
    assert not hasattr(a.view("f8"), "fill_value")
    assert a.view("f8").nnz == 5
    records = dk.zeros((N, N), RECORD, storage="sparse")
    records["pair"][3, 4, 1] = 9
    assert (records.nnz, records["n"].nnz, records["pair"].sum()) == (1, 0, 9)
    assert not hasattr(dk.compressed(MATRIX), "fill_value")


@given(seeds)
def test_coo_and_pickles_round_trip_through_any_view(seed):
    rng = np.random.default_rng(seed)
    a, want = pair(rng, random_shape(rng, 0, 4), EVERY_KIND[rng.integers(len(EVERY_KIND))])
    coords, values = a.to_coo()
    assert coords.shape == (a.ndim, a.nnz)
    assert values.dtype == a.dtype
    for rebuilt in (
        dk.from_coo(coords[:, ::-1], values[::-1], a.shape, fill_value=a.fill_value),
        pickle.loads(pickle.dumps(a, int(rng.integers(2, 6)))),
    ):
        assert (rebuilt.storage, rebuilt.nnz) == ("sparse", a.nnz)
        assert_eq(rebuilt, want)


@pytest.mark.parametrize("storage", ["dense", "compressed", "sparse"])
def test_csr_is_scipys(storage):
    a, peer = dk.asarray(MATRIX, storage=storage), scipy.sparse.csr_array(MATRIX)
    for got, want in zip(a.to_csr(), (peer.data, peer.indices, peer.indptr), strict=True):
        np.testing.assert_array_equal(got, want)
    assert a.nnz == 3
    assert_eq(dk.from_csr(*a.T.to_csr(), (4, 3)), MATRIX.T)


@pytest.mark.parametrize("dtype", ["?", "i1", "f4", "c16"])
def test_unsorted_duplicates_are_summed_as_scipy_does(dtype):
    data, indices, indptr = np.array([100, 2, 100, 3, -3]).astype(dtype), [2, 0, 2, 1, 1], [0, 3, 5]
    want = scipy.sparse.csr_array((data, indices, indptr), (2, 3)).toarray()
    coords = [[1, 0, 0, 1, 0], [1, 2, 0, 1, 2]]
    for a in (
        dk.from_csr(data, indices, indptr, (2, 3)),
        dk.from_coo(coords, data[[3, 0, 1, 4, 2]], (2, 3)),
    ):
        assert_eq(a, want)
        assert a.nnz == np.count_nonzero(want)


def test_other_forms_of_coordinates():
    assert_eq(dk.from_coo([3, 1], 7, 4), np.array([0, 7, 0, 7]))
    assert_eq(dk.from_coo([[], []], [], (2, 0)), np.zeros((2, 0)))
    a = dk.sparse(MATRIX)
    assert_eq(dk.from_coo(np.nonzero(a), a[a != 0], a.shape), MATRIX)
    assert dk.from_coo(np.array([[200], [200]], np.uint8), [1], (N, N))[200, 200] == 1


def test_nothing_is_shared_with_the_caller():
    coords, values = np.array([[0, 2]]), np.array([1.0, 2.0])
    a = dk.from_coo(coords, values, (3,))
    for array in coords, values, *a.to_coo(), *a[None].to_csr(), a[None].to_scipy("coo").data:
        array[...] = 1
    assert_eq(a, np.array([1.0, 0, 2]))


@pytest.mark.parametrize("format", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
def test_scipy_both_ways(format):
    peer = (-dk.sparse(-MATRIX + 0)).to_scipy(format)  # its fill value is -0.0
    assert peer.format == format
    np.testing.assert_array_equal(peer.toarray(), MATRIX)
    for a in dk.sparse(peer), dk.asarray(peer), dk.sparse(scipy.sparse.csr_matrix(peer)):
        assert (a.storage, a.nnz) == ("sparse", 3)
        assert_eq(a, MATRIX)
    assert_eq(dk.compressed(peer), MATRIX)


def test_pydata_sparse_keeps_its_fill_value():
    import sparse

    a = dk.sparse(
        sparse.COO(np.array([[0], [1], [2]]), [5.0], (2, 3, 4), False, True, fill_value=1)
    )
    want = np.ones((2, 3, 4))
    want[0, 1, 2] = 5
    assert (a.nnz, a.fill_value) == (1, 1)
    assert_eq(a, want)


def test_huge_arrays_are_pickled_and_saved_as_entries(tmp_path):
    a, peer = huge()
    dk.save(tmp_path / "a.b2nd", a.T)
    for copy in pickle.loads(pickle.dumps(a.T)), dk.load(tmp_path / "a.b2nd"), dk.sparse(peer).T:
        assert_same_matrix(copy, peer.T)
    assert len(pickle.dumps(a[1:2])) < 1000


def test_a_pickle_of_the_first_version_loads():
    a = pickle.loads(FIXTURE.read_bytes())
    assert (a.storage, a.shape, a.dtype, a.nnz) == ("sparse", (N, 3), np.float32, 2)
    assert np.isnan(a.fill_value)
    assert (a[5, 0], a[N - 1, 2], a.flags.f_contiguous) == (1.5, -2, True)


@pytest.mark.parametrize("change", [{"indices": [11, 8, 1]}, {"size": 11}, {"fill": b"0"}])
def test_a_damaged_pickle_is_refused(change):
    restore, (version, state) = dk.sparse(MATRIX).__reduce_ex__(4)
    with pytest.raises(dk.CorruptDataError, match="sparse"):
        restore(version, state | change)


BAD = {
    "coordinate 3 of entry 1 is out of range for axis 0": lambda: dk.from_coo([[0, 3]], [1, 2], 3),
    "coordinate -1 .* axis 1": lambda: dk.from_coo([[0], [-1]], [1], (2, 2)),
    "coordinate 18446744073709551615": lambda: dk.from_coo(np.array([[2**64 - 1]], "u8"), 1, 3),
    "2 coordinates, but 3 values": lambda: dk.from_coo([[0, 1]], [1, 2, 3], 3),
    r"mismatched lengths: \[2, 1\]": lambda: dk.from_coo([[0, 1], [0]], [1, 2], (2, 2)),
    "coords has 3 rows": lambda: dk.from_coo(np.zeros((3, 2), int), [1, 2, 3], (2, 2)),
    "coords must have a row": lambda: dk.from_coo(1, [1], (2, 2)),
    "must be integers": lambda: dk.from_coo([[0.5]], [1], 3),
    "values must have one axis": lambda: dk.from_coo([[0]], [[1]], 3),
    "overflow int64": lambda: dk.from_coo([[0], [0]], [1], (2**40, 2**40)),
    "array is too big": lambda: dk.sparse(scipy.sparse.coo_array((2**40, 2**40))),
    "negative dimensions": lambda: dk.from_coo([[]], [], -1),
    "cannot be summed": lambda: dk.from_coo([[0, 0]], ["a", "b"], 3),
    "holds references": lambda: dk.from_coo([[0]], [None], 3),
    "decreasing at row 1": lambda: dk.from_csr([1, 2], [0, 1], np.uint8([0, 2, 1, 2]), (3, 2)),
    "indptr has 2 items": lambda: dk.from_csr([1], [0], [0, 1], (2, 2)),
    "from 0 to the length of data": lambda: dk.from_csr([1, 2], [0, 1], [0, 1], (1, 2)),
    "mismatched lengths: data": lambda: dk.from_csr([1, 2], [0], [0, 2], (1, 2)),
    "coordinate 2 .* axis 1": lambda: dk.from_csr([1], [2], [0, 1], (1, 2)),
    "use from_coo": lambda: dk.from_csr([], [], [0], (0, 1, 1)),
    "fill_value nan cannot be held": lambda: dk.sparse([1], np.nan),
    "fill_value 0.5 cannot be held": lambda: dk.sparse([1], 0.5),
    "fill_value 300 cannot be held": lambda: dk.sparse(np.uint8([1]), 300),
    "fill_value 1j cannot be held": lambda: dk.sparse([1.0], 1j),
    "fill_value 'long' cannot be held": lambda: dk.sparse(["ab"], "long"),
    "must be a scalar": lambda: dk.sparse([1], [0, 0]),
    "fill value is 1.0": lambda: (dk.sparse(MATRIX) + 1).to_scipy(),
    "no dtype float16": lambda: dk.sparse(MATRIX.astype("f2")).to_scipy(),
    "format must be one of": lambda: dk.sparse(MATRIX).to_scipy("dense"),
    "CSR needs 2 axes": lambda: dk.sparse([1]).to_csr(),
    "no sparse form": lambda: dk.asarray([None]).to_coo(),
}


@pytest.mark.parametrize("message", BAD)
def test_bad_input_names_its_cause(message):
    with pytest.raises((ValueError, TypeError), match=message):
        BAD[message]()


def test_too_many_entries_are_refused():
    source = dk.arange(100_000, storage="compressed")
    with tiny(1024, max_dense_bytes=0), pytest.raises(dk.DensifyError, match="another fill_value"):
        dk.sparse(source)
    with pytest.raises(dk.DensifyError, match="visit all"):
        dk.sparse(huge()[0], fill_value=1)


def test_without_scipy_only_large_products_and_to_scipy_need_it():
    printed = run_python("""
        import sys
        sys.modules["scipy"] = None
        import numpy as np, duckdarray as dk
        with dk.options(tile_bytes=64):
            print((dk.sparse(np.eye(9)) @ np.ones(9)).sum())
        a = dk.zeros((10**6, 10**6), storage="sparse")
        for work in a.to_scipy, lambda: a @ np.ones(10**6):
            try:
                work()
            except ImportError as error:
                print(error)
    """)
    assert printed.startswith("9.0")
    assert printed.count("duckdarray[sparse]") == 2
