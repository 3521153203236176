"""Reading a few elements of an open file without reading their tiles."""

import blosc2
import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._io import flat
from duckdarray._io.b2nd import chunks, reader
from duckdarray._io.disk import OpenFile
from duckdarray._layout import Layout
from duckdarray._layout.slices import slicing
from duckdarray._storage import boxed
from tests.helpers import assert_eq, sample, shapes, tiny

VALUES = np.random.default_rng(0).random((600, 800))


@pytest.fixture(autouse=True, scope="module")
def cheap_calls():
    """As if these small files were large, so that going around their tiles pays."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(boxed, "_CALL_BYTES", 8)
        patch.setattr(reader, "_CALL_BYTES", 8)
        patch.setattr(flat, "_CALL_BYTES", 8)
        yield


@pytest.fixture
def read(monkeypatch):
    """The size of every decode from a .b2nd, and of every read from a .npy."""
    sizes, decompress, read_into = [], chunks.decompress, OpenFile.read_into
    monkeypatch.setattr(chunks, "decompress", lambda *a: (sizes.append(a[1].size), decompress(*a)))
    monkeypatch.setattr(OpenFile, "read_into", lambda *a: (sizes.append(a[2].size), read_into(*a)))
    return sizes


def write(path, values, geometry):
    if geometry is None:
        with open(path, "wb") as file:
            np.save(file, values)
    else:
        blosc2.asarray(values, chunks=geometry[0], blocks=geometry[1], urlpath=str(path), mode="w")


@given(st.data())
def test_slicing(data):
    values = sample(data.draw(hnp.array_shapes(max_dims=4, max_side=5)), "i2")
    values.flat = range(values.size)
    whole = Layout.packed(values.shape, values.dtype)
    reshaped = data.draw(st.booleans())
    layout = whole.reshaped(values.shape[::-1]) if reshaped else whole
    index = data.draw(hnp.basic_indices(layout.shape, allow_newaxis=True, allow_ellipsis=False))
    layout = layout.restrided(lambda p: p[(*np.index_exp[index], ...)].T)
    if layout.size:
        found = slicing(layout, whole)
        assert found is not None or reshaped
        if found is not None:
            box, place, _ = found
            np.testing.assert_array_equal(place.over(values[box].copy()), layout.over(values))


@given(st.data())
def test_any_index_gives_numpys_answer(shared_path, data):
    shape = data.draw(shapes(min_dims=1, min_side=2, max_side=16))
    values = sample(shape, data.draw(st.sampled_from(["u1", ">f8", "S3"])))
    chunk = [data.draw(st.integers(1, n)) for n in shape]
    geometry = chunk, [data.draw(st.integers(1, min(n, 3))) for n in chunk]
    write(shared_path, values, data.draw(st.sampled_from([geometry, None])))
    with tiny(data.draw(st.sampled_from([64, 200, 1000])), work_bytes=1024):
        array = dk.open(shared_path, "c")
        if data.draw(st.booleans()):
            array[-1, ...] = values[-1, ...] = values[0, ...]
        for _ in range(4):
            index = data.draw(hnp.basic_indices(shape, allow_newaxis=True))
            assert_eq(array[index], values[index])
            axis = data.draw(st.integers(0, len(shape) - 1))
            some = data.draw(st.lists(st.integers(0, shape[axis] - 1), min_size=1, max_size=4))
            assert_eq(array.take(some, axis), values.take(some, axis))
            points = [data.draw(hnp.arrays("i8", 3, elements=st.integers(0, n - 1))) for n in shape]
            assert_eq(array[tuple(points)], values[tuple(points)])


SQUARES, COLUMNS = ((100, 100), (5, 100)), ((600, 100), (600, 4))


@pytest.mark.parametrize(
    ("geometry", "index", "share"),
    [
        (SQUARES, np.s_[:, 5], 1 / 8),
        (SQUARES, np.s_[:100, :100], 1 / 48),
        (SQUARES, np.s_[[590, 7, 300]], 3 / 120),
        (SQUARES, np.s_[::150], 4 / 120),
        (COLUMNS, np.s_[:, [700, 5, 400]], 3 / 200),
        (COLUMNS, np.s_[:, ::200], 4 / 200),
        (None, np.s_[[590, 7, 300]], 3 / 600),
        (None, np.s_[[590, 7, 300], [1, 2, 3]], 3 / 480_000),
        (None, np.s_[::150, 3:9], 24 / 480_000),
    ],
)
def test_only_the_blocks_that_are_touched_are_read(path, read, geometry, index, share):
    write(path, VALUES, geometry)
    with dk.options(tile_bytes="256 KiB", work_bytes="16 MiB"):
        array = dk.open(path)
        read.clear()
        assert_eq(array[index], VALUES[index])
    assert sum(read) == round(share * VALUES.nbytes)


@pytest.mark.parametrize("geometry", [SQUARES, ((300, 800), (7, 800)), None])
def test_a_loop_over_rows_and_a_pass_read_little_more_than_the_file(path, read, geometry):
    write(path, VALUES, geometry)
    with dk.options(tile_bytes="256 KiB", work_bytes="16 MiB"):
        assert dk.open(path).max() == VALUES.max()
        assert sum(read) < 1.15 * VALUES.nbytes
        read.clear()
        assert [row.max() for row in dk.open(path)] == VALUES.max(axis=1).tolist()
        assert sum(read) < 1.7 * VALUES.nbytes


@pytest.mark.parametrize("index", [517, np.s_[130:132], np.s_[::400, 5], [900, 3], np.s_[7, 7]])
def test_a_small_read_of_our_own_file_decodes_only_its_blocks(path, index):
    values = np.random.default_rng(0).integers(0, 9, (1000, 1000)) / 4
    dk.save(path, values)
    with dk.options(work_bytes="16 MiB"), dk.profile() as profile:
        assert_eq(dk.open(path)[index], values[index])
    assert 0 < profile.to_dict()["decode"]["nbytes"] < 500_000
    assert np.array_equal(blosc2.open(str(path), mode="r")[500:600, 3:9], values[500:600, 3:9])


def test_shuffling_a_file_of_cubes_decodes_it_about_once(path, read):
    values = VALUES.reshape(300, 40, 40)
    write(path, values, ((32, 40, 40), (32, 8, 8)))
    order = np.random.default_rng(0).permutation(300)
    with dk.options(tile_bytes=12_800, work_bytes="2 MiB", threads=2):
        assert_eq(dk.open(path)[order], values[order])
    assert sum(read) < 3 * values.nbytes
