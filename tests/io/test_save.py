"""Our own files: what goes in comes out, here and in plain blosc2."""

import contextlib
import copy
import pickle
from functools import partial

import blosc2
import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import xarray
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._io.b2nd import frame, writer
from duckdarray._io.disk import OpenFile
from tests.helpers import (
    EVERY_KIND,
    assert_eq,
    pairs,
    peak_bytes,
    run_python,
    sample,
    tile_sizes,
    tiny,
)

MIB = 1 << 20


def noise(shape, dtype="f8"):
    return np.random.default_rng(0).normal(size=shape).round(2).astype(dtype)


@given(st.data())
def test_any_view_comes_back_from_every_reader(shared_path, data):
    with tiny(data.draw(tile_sizes)):
        duck, want = data.draw(pairs(dtype=EVERY_KIND, special=True, writeable=False))
        dk.save(shared_path, duck)
        loaded, opened = dk.load(shared_path), dk.open(shared_path)
        assert_eq(loaded, want)
        assert_eq(opened, want)
    if loaded.storage != "sparse":
        assert (loaded.storage, opened.storage) == ("compressed", "file")
        assert_eq(dk.asarray(np.asarray(blosc2.open(shared_path)[()], want.dtype)), want)
        assert_eq(dk.load(shared_path, verify=False), want)


@pytest.mark.parametrize(
    "dtype",
    [
        np.dtype([("a", "u1"), ("b", "f8")], align=True),
        np.dtype({"names": ["b", "a"], "formats": ["<i2", ">f4"], "offsets": [8, 0]}),
        np.dtype([(("a title", "é'\n"), "i4"), ("inner", [("x", "f2", (2, 3)), ("t", "M8[D]")])]),
        np.dtype([("low", ml_dtypes.bfloat16), ("n", "u1")]),
        np.dtype((np.record, [("a", "i4")])),
        *(ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, "V16", "S300", "U100", ">U2", "m8[25s]", "G"),
    ],
    ids=str,
)
def test_the_dtype_is_exact_and_blosc2_has_the_bytes(path, dtype):
    dtype = np.dtype(dtype)
    raw = np.random.default_rng(0).integers(0, 9, (40, dtype.itemsize), np.uint8)
    raw[20:] = raw[20]
    with dk.options(tile_bytes=7 * dtype.itemsize):
        dk.save(path, raw.view(dtype)[:, 0])
    theirs = blosc2.open(path)
    assert (theirs.shape, theirs.dtype.itemsize) == ((40,), dtype.itemsize)
    for array in dk.load(path), dk.open(path), theirs[:].view(dtype):
        assert (array.dtype, array.dtype.isalignedstruct) == (dtype, dtype.isalignedstruct)
        got, want = np.asarray(array), raw.view(dtype)[:, 0]
        for name in dtype.names or [...]:
            assert got[name].tobytes() == want[name].tobytes()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0, 2), (1,), (1,) * 14 + (2, 3), (3, 50), (3, 49)])
def test_edge_shapes(path, shape):
    values = noise(shape)
    with dk.options(tile_bytes=160):
        dk.save(path, values)
    assert_eq(dk.load(path), np.asarray(values))
    np.testing.assert_array_equal(blosc2.open(path)[()], values)


@pytest.mark.parametrize(
    "codec", ["fast", "small", "lz4", "lz4hc", "zstd", "gzip", "noop", "pcodec"]
)
@pytest.mark.parametrize("dtype", ["f4", "i8", "u1"])
def test_every_lossless_codec_is_kept_and_blosc2_reads_slices(path, codec, dtype):
    values = np.concatenate(
        [sample((90, 70), dtype), np.arange(7000).reshape(-1, 70).astype(dtype)]
    )
    with dk.options(tile_bytes=4000):
        dk.save(path, dk.compressed(values, codec))
    assert dk.load(path).descriptor.codec == dk.open(path).descriptor.codec == codec
    assert_eq(dk.load(path), values)
    theirs = blosc2.open(path)
    for index in np.s_[:], np.s_[5:150, 3:9], np.s_[100, 3]:
        np.testing.assert_array_equal(theirs[index], values[index])


@pytest.mark.parametrize("codec", ["fast", "zstd"])
@pytest.mark.parametrize("value", [1.0, np.nan])
def test_blosc2_reads_a_part_of_a_constant_chunk(path, value, codec):
    values = np.full((1000, 1000), value)
    dk.save(path, values, codec)
    assert path.stat().st_size < 4000
    for index in np.s_[:], np.s_[:100], np.s_[900:950, :5]:
        np.testing.assert_array_equal(blosc2.open(path)[index], values[index])
        np.testing.assert_array_equal(dk.open(path)[index], values[index])


@pytest.mark.parametrize("filters", ["none", "shuffle", "bitshuffle", "delta"])
def test_a_codec_with_parameters(path, filters):
    values = np.arange(5000.0)
    dk.save(path, values, "zstd", level=7, filters=filters)
    assert dk.load(path).descriptor.parameters == {"level": 7, "filters": filters}
    assert (blosc2.open(path).cparams.codec, blosc2.open(path).cparams.clevel) == (
        blosc2.Codec.ZSTD,
        7,
    )
    np.testing.assert_array_equal(blosc2.open(path)[:], values)
    assert_eq(dk.load(path), values)
    assert dk.load(path, "lz4hc", level=2).descriptor.parameters == {"level": 2}


@pytest.mark.parametrize("settings", [{"codec": "float16"}, {"codec": "int8"}, {"keepbits": 3}])
def test_a_lossy_codec_rounds_once(path, settings):
    values = noise((50, 40))
    with dk.options(tile_bytes=2000):
        rounded = dk.compressed(values, **settings)
        dk.save(path, values, **settings)
        assert_eq(dk.load(path), np.asarray(rounded))
        rounded[3, 3] = np.pi  # later writes are exact, and saving must not round them
        dk.save(path, rounded)
    assert_eq(dk.load(path), np.asarray(rounded))
    assert dk.load(path).descriptor.bound == rounded.descriptor.bound


def test_a_codec_that_the_reader_lacks_does_not_matter(path):
    run_python(
        """
        import sys, types, numpy as np, duckdarray as dk
        dk.register_codec("mine", types.SimpleNamespace(encode=bytes, decode=bytes))
        dk.save(sys.argv[1], dk.compressed(np.arange(999), "mine"))
        """,
        path,
    )
    assert_eq(dk.load(path), np.arange(999))


@pytest.mark.parametrize("shape", [(64, 128), (61, 128), (3, 13, 128)])
def test_chunks_move_between_files_and_memory_without_being_encoded(path, monkeypatch, shape):
    values = noise(shape)
    with dk.options(tile_bytes=8192):
        dk.save(path, values)
    first = path.read_bytes()
    monkeypatch.setattr(writer.Encoder, "chunk", None)
    monkeypatch.setattr(writer.Tile, "encode", None)
    for reader in dk.load, dk.open:
        dk.save(path, reader(path))
        assert path.read_bytes() == first


@pytest.mark.parametrize("codec", ["fast", "zstd", "noop"])
def test_a_padded_chunk_is_an_ordinary_tile_and_stays_out_of_pickles(path, codec):
    values = noise((3, 13, 128))
    with dk.options(tile_bytes=8192):
        dk.save(path, values, codec)
    loaded = dk.load(path)
    assert loaded.stored_nbytes <= values.nbytes + 6 * 32
    assert set(loaded.__reduce_ex__(4)[1][1]["encodings"]) <= {"blosc2", "raw"}
    for array in pickle.loads(pickle.dumps(loaded)), loaded.copy():
        assert_eq(array, values)
    loaded[:, -1, ::2] = values[:, -1, ::2] = 7
    assert_eq(loaded, values)
    dk.save(path, loaded.reshape(-1))
    np.testing.assert_array_equal(blosc2.open(path)[:], values.reshape(-1))


@pytest.mark.parametrize("rows", [3, 900])  # blosc2 compresses a long index
def test_a_copy_that_blosc2_made_still_verifies(path, tmp_path, rows):
    values = noise((rows, 20))
    values[1] = 0
    with dk.options(tile_bytes=160):
        dk.save(tmp_path / "first", values, "zstd")
    blosc2.open(tmp_path / "first").save(str(path))
    assert_eq(dk.load(path), values)
    assert dk.load(path).descriptor.codec == "zstd"
    data = path.read_bytes()
    start = frame.Frame(OpenFile(path)).index_start
    for place in range(start, start + 56):
        path.write_bytes(data[:place] + bytes([data[place] ^ 8]) + data[place + 1 :])
        with contextlib.suppress(dk.CorruptDataError):
            assert_eq(dk.load(path), values)


@pytest.mark.parametrize(
    ("own", "parameters", "want"),
    [
        ({"codec": "zstd", "filters": "none"}, {"level": 9}, "zstd"),
        ({"codec": "small"}, {"keepbits": 50}, "small"),
        ({"codec": "float16"}, {"level": 1}, "fast"),
        ({"codec": "noop"}, {"level": 1}, "fast"),
    ],
)
def test_parameters_alone_adjust_the_arrays_own_codec(path, own, parameters, want):
    array = dk.compressed(np.arange(99.0), **own)
    dk.save(path, array)
    results = [dk.load(path, **parameters), dk.compressed(array, **parameters)]
    dk.save(path, array, **parameters)
    results += [dk.load(path), array.store_as("compressed", **parameters)]
    kept = {name: value for name, value in own.items() if name != "codec"}
    for result in results:
        assert (result.descriptor.codec, result.descriptor.parameters) == (want, kept | parameters)


def test_scipy_and_xarray_arrays_are_not_made_dense(path):
    matrix = scipy.sparse.eye_array(2000, format="csr")  # 32 MB
    labelled = xarray.DataArray(dk.compressed(matrix))
    for source in matrix, labelled, labelled.variable:
        assert peak_bytes(partial(dk.save, path, source)) < 16 * MIB
        np.testing.assert_array_equal(blosc2.open(path)[1990:], matrix[1990:].toarray())
    assert dk.asarray(labelled) is labelled.data


def test_an_xarray_variable_on_disk_is_read_once(path, tmp_path, monkeypatch):
    values, reads = noise((20, 30)), []
    xarray.DataArray(values).to_netcdf(tmp_path / "a.nc")
    wrapper = xarray.backends.netCDF4_.NetCDF4ArrayWrapper
    read = wrapper.__getitem__
    monkeypatch.setattr(wrapper, "__getitem__", lambda *a: (reads.append(1), read(*a))[1])
    with xarray.open_dataarray(tmp_path / "a.nc", cache=False) as lazy:
        dk.save(path, lazy)
    assert len(reads) == 1
    assert_eq(dk.load(path), values)


def test_a_join_of_files_is_bounded_by_a_workspace(path):
    values = np.random.default_rng(0).random((512, 1024))  # 4 MiB that hardly compress
    with dk.options(work_bytes=4 * MIB, tile_bytes=MIB // 8, threads=2):
        dk.save(path, values)

        def join():
            with dk.workspace(limit=MIB, spill="disk"):
                dk.save(path, np.concatenate([dk.open(path)] * 6))

        assert peak_bytes(join) < 8 * MIB
    assert_eq(dk.open(path)[-512:], values)


def test_the_bytes_do_not_depend_on_threads(path):
    files = set()
    for threads in 1, 4:
        with dk.options(threads=threads, tile_bytes=1000):
            dk.save(path, noise((200, 50)))
        files.add(path.read_bytes())
    assert len(files) == 1


def test_an_adaptive_codec_picks_a_filter_for_the_file(path):
    values = np.random.default_rng(0).random(9)[np.arange(50_000) // 7 * 5 % 9]
    values[::40] = noise(1250) / 3
    sizes = []
    for settings in {"filters": "shuffle"}, {}:
        dk.save(path, values, "fast", **settings)
        sizes.append(path.stat().st_size)
        np.testing.assert_array_equal(blosc2.open(path)[:], values)
    assert sizes[1] < 0.8 * sizes[0]


def test_a_sparse_array_is_saved_as_its_entries(path):
    shape, places = (10**7, 10**7), ([1, 5, 5], [9, 0, 10**7 - 1])
    array = dk.zeros(shape, "f4", storage="sparse")
    for row, column, value in zip(*places, [1.5, -0.0, 3], strict=True):
        array[row, column] = value
    with dk.options(tile_bytes=24):
        dk.save(path, array[1:].T, "zstd")
    records = blosc2.open(path)[:]
    assert records.tolist() == [
        (4, 0),
        (9 * (10**7 - 1), 1.5),
        (10**7 * (10**7 - 1) - 10**7 + 5, 3),
    ]
    for back in dk.load(path), dk.open(path), dk.open(path, "c"):
        assert (back.storage, back.shape, back.dtype) == ("sparse", (10**7, 10**7 - 1), "f4")
        assert_eq(back[:10, :5], np.asarray(array[1:6, :10]).T)
    back[0, 0] = 1
    with pytest.raises(ValueError, match="read-only"):
        dk.open(path)[0][0] = 1


def test_a_sparse_array_keeps_its_fill_value_or_takes_a_codec(path):
    values = np.where(np.eye(9) > 0, np.pi, np.nan)
    dk.save(path, dk.sparse(values, fill_value=np.nan))
    assert blosc2.open(path).shape == (9,)
    assert_eq(dk.load(path), values)
    assert dk.load(path, "fast").storage == "compressed"
    dk.save(path, dk.load(path), "float16")
    assert_eq(dk.load(path), values.astype("f2").astype("f8"))


def test_constants_take_no_room(path):
    array = dk.zeros((1000, 100_000), storage="compressed")
    array[500:] = -0.0
    dk.save(path, array)
    assert path.stat().st_size < 50_000
    assert np.signbit(blosc2.open(path)[499:501, 7]).tolist() == [False, True]
    assert dk.load(path).stored_nbytes < 10_000


@pytest.mark.parametrize("variable", ["BLOSC_BLOCKSIZE=256", "BLOSC_TYPESIZE=3", "BLOSC_CLEVEL=1"])
@pytest.mark.filterwarnings("ignore:chunks were saved uncompressed")
def test_blosc_variables_cannot_spoil_a_file(path, monkeypatch, variable):
    values = noise((100, 100))
    with monkeypatch.context() as patch:
        patch.setenv(*variable.split("="))
        dk.save(path, values)
    np.testing.assert_array_equal(blosc2.open(path)[40:60, 5], values[40:60, 5])
    assert_eq(dk.load(path), values)


@pytest.mark.parametrize(
    ("value", "settings", "error", "message"),
    [
        (np.array([None]), {}, TypeError, "references"),
        (np.array(["a"], np.dtypes.StringDType()), {}, TypeError, "references"),
        (np.ma.masked_equal([1, 2], 1), {}, TypeError, "mask"),
        (np.zeros((1,) * 17), {}, ValueError, "16 dimensions"),
        (np.broadcast_to(1.0, 1 << 50), {}, ValueError, "at most"),
        ({"t": [1]}, {}, TypeError, "not a dict"),
        (iter([1]), {}, TypeError, "not a list_iterator"),
        ([1], {"codec": np.zeros(999)}, TypeError, "must be a name.{,70}$"),
        ([1], {"codec": "zip"}, ValueError, "unknown codec"),
        ([1], {"codec": "float16"}, TypeError, "lossy"),
        ([1], {"levle": 3}, TypeError, "levle"),
    ],
)
def test_refusals_write_nothing(path, value, settings, error, message):
    with pytest.raises(error, match=message):
        dk.save(path, value, **settings)
    assert not list(path.parent.iterdir())


def test_swapped_arguments(path):
    with pytest.raises(TypeError, match="first argument of save is a path"):
        dk.save(dk.ones(3), path)


def test_copies_and_pickles_of_an_open_array_do_not_need_the_file(path):
    values = noise((30, 30))
    with dk.options(tile_bytes=800):
        dk.save(path, values)
        opened = dk.open(path)
        copies = [opened.copy(), copy.deepcopy(opened), pickle.loads(pickle.dumps(opened))]
        copies += [dk.compressed(opened), dk.load(path), opened.store_as("compressed")]
    path.write_bytes(b"gone")
    for array in copies:
        assert array.storage == "compressed"
        array[0] = values[0]
        assert_eq(array, values)


def test_memory_is_bounded(path):
    with dk.options(work_bytes=4 * MIB, tile_bytes=MIB // 8, threads=2):
        array = dk.compressed(np.broadcast_to(noise(1000), (2048, 1000)))  # 16 MiB
        dk.save(path, array[0])  # imports
        assert peak_bytes(lambda: dk.save(path, array.T)) < 8 * MIB
        assert peak_bytes(lambda: dk.save(path, array + 1)) < 8 * MIB
        assert peak_bytes(lambda: dk.open(path).mean(axis=0)) < 4 * MIB
        assert peak_bytes(lambda: dk.load(path)) < 4 * MIB


@pytest.mark.parametrize("name", ["a.tif", "a.H5", "a.nc", "a.zarr", "a.npz", "a.nii.gz", "a.NPY"])
def test_the_suffix_of_another_format_warns(tmp_path, name):
    with pytest.warns(UserWarning, match="gets the .b2nd format") as caught:
        dk.save(tmp_path / name, [1, 2])
    assert caught[0].filename == __file__
    assert_eq(dk.load(tmp_path / name), np.array([1, 2]))


@pytest.mark.filterwarnings("error")
def test_the_warning_comes_before_the_write_and_spares_other_names(tmp_path):
    (tmp_path / "a.tif").write_bytes(b"image")
    with pytest.raises(UserWarning):
        dk.save(tmp_path / "a.tif", [1])
    assert (tmp_path / "a.tif").read_bytes() == b"image"
    for name in "a", "a.tif.b2nd", "a.npy", "a.dat", "run.2":
        dk.save(tmp_path / name, [1])


@pytest.mark.parametrize("width", [127, 128, 160, 255, 256])
@pytest.mark.parametrize("codec", ["fast", "small", "zstd"])
@pytest.mark.parametrize("parameters", [{}, {"filters": "delta"}])
def test_wide_items(path, width, codec, parameters):
    values = np.arange(3000).astype(f"S{width}")
    array = dk.compressed(values, codec, **parameters)
    assert_eq(array, values)
    for source in values, array:
        dk.save(path, source, codec, **parameters)
        assert_eq(dk.load(path), values)
        assert_eq(dk.load(path, verify=False), values)
        np.testing.assert_array_equal(blosc2.open(str(path))[:], values)
