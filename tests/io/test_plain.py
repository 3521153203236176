"""Files that blosc2 wrote, and other libraries' chunked arrays."""

import collections
import io
import math
import threading
import time

import blosc2
import h5py
import hypothesis.extra.numpy as hnp
import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray._io.b2nd import chunks
from tests.helpers import EVERY_KIND, assert_eq, peak_bytes, sample, shapes, tile_sizes, tiny

Codec, Filter = blosc2.Codec, blosc2.Filter
SMOOTH = np.add.outer(np.arange(100.0), np.sin(np.arange(120) / 9)).round(2)


@given(st.data())
def test_any_chunks_and_blocks(shared_path, data):
    shape = data.draw(shapes(min_dims=1, min_side=1, max_side=12))
    chunks = [data.draw(st.integers(1, n + 2)) for n in shape]
    blocks = [data.draw(st.integers(1, n)) for n in chunks]
    values = sample(shape, data.draw(st.sampled_from(EVERY_KIND)), data.draw(st.integers(0, 99)))
    blosc2.asarray(values, chunks=chunks, blocks=blocks, urlpath=str(shared_path), mode="w")
    index = data.draw(hnp.basic_indices(shape))
    with tiny(data.draw(tile_sizes)):
        assert_eq(dk.load(shared_path), values)
        assert_eq(dk.open(shared_path)[index], values[index])
        assert_eq(dk.open(shared_path).reshape(-1)[1::3], values.reshape(-1)[1::3])


def _filters(*filters, settings=None):
    return {"filters": list(filters), "filters_meta": settings or [0] * len(filters)}


CPARAMS = {
    **{codec.name: {"codec": codec} for codec in list(Codec)[:5]},
    "uncompressed": {"clevel": 0},
    "threads": {"nthreads": 4, "splitmode": blosc2.SplitMode.ALWAYS_SPLIT},
    "dictionary": {"codec": Codec.ZSTD, "use_dict": True},
    "bitshuffle": _filters(Filter.BITSHUFFLE),
    "delta": _filters(Filter.DELTA, Filter.SHUFFLE) | {"nthreads": 1},
    "bytedelta": _filters(Filter.SHUFFLE, Filter.BYTEDELTA),
    "truncated": _filters(Filter.TRUNC_PREC, Filter.SHUFFLE, settings=[10, 0]),
    "ndcell": _filters(Filter.NDCELL, settings=[4]),
    "ndmean": _filters(Filter.NDMEAN, settings=[4]),
    "ndlz": {"codec": Codec.NDLZ, "codec_meta": 4},
    "zfp_acc": {"codec": Codec.ZFP_ACC, "codec_meta": 0, **_filters()},
    "zfp_prec": {"codec": Codec.ZFP_PREC, "codec_meta": 20, **_filters()},
    "zfp_rate": {"codec": Codec.ZFP_RATE, "codec_meta": 40, **_filters()},
}


@pytest.mark.parametrize("name", CPARAMS)
def test_every_built_in_codec_and_filter(path, name):
    values = (SMOOTH // 9).astype("u1") if name == "ndlz" else SMOOTH
    geometry = {"chunks": (64, 100), "blocks": (16, 32)}
    theirs = blosc2.asarray(values, **geometry, cparams=CPARAMS[name], urlpath=str(path))
    want = values if name == "dictionary" else theirs[:]  # which blosc2 cannot read back
    assert np.abs(want - values).max() < 2
    assert_eq(dk.load(path), want)
    with dk.options(tile_bytes=500):
        assert_eq(dk.open(path)[40:70, 40:110], want[40:70, 40:110])
        assert_eq(dk.load(path), want)


@pytest.mark.parametrize(
    ("make", "value"),
    [
        (blosc2.zeros, 0),
        (blosc2.uninit, 0),
        (blosc2.nans, np.nan),
        (lambda shape, **more: blosc2.full(shape, 2.5, **more), 2.5),
    ],
)
@pytest.mark.parametrize("contiguous", [True, False])
def test_special_chunks_updates_and_directories(path, make, value, contiguous):
    theirs = make((30, 20), dtype="f4", chunks=(8, 8), urlpath=str(path), contiguous=contiguous)
    want = np.full((30, 20), value, "f4")
    with dk.options(tile_bytes=320):
        assert_eq(dk.load(path), want)
        for seed in range(2):
            theirs[8:24, :16] = want[8:24, :16] = sample((16, 16), "f4", seed)
        theirs.vlmeta["note"] = "anything"
        theirs.resize((24, 20))
        assert_eq(dk.open(path), want[:24])


@pytest.mark.parametrize("shape", [(), (0,), (4, 0), (1,) * 15 + (3,), (700, 900)])
def test_default_settings(path, shape):
    values = sample(shape, "i4")
    blosc2.asarray(values, urlpath=str(path))
    assert_eq(dk.load(path), values)


def test_a_directory_with_a_chunk_missing_or_linked(path, tmp_path):
    blosc2.asarray(SMOOTH, chunks=(50, 120), urlpath=str(path), contiguous=False)
    chunk = sorted(path.glob("*.chunk"))[-1]
    chunk.rename(tmp_path / "elsewhere")
    with pytest.raises(dk.CorruptDataError, match="chunk 1 is missing"):
        dk.load(path)
    chunk.symlink_to(tmp_path / "elsewhere")
    with pytest.raises(OSError, match="symbolic link"):
        dk.load(path)


@pytest.fixture
def decoded(monkeypatch):
    """The size of every decode from a .b2nd."""
    sizes, decompress = [], chunks.decompress
    monkeypatch.setattr(
        chunks, "decompress", lambda chunk, out: (sizes.append(out.size), decompress(chunk, out))
    )
    return sizes


@pytest.mark.parametrize("work_bytes", [1 << 17, 1 << 24])
@pytest.mark.parametrize(
    ("chunks", "blocks"), [((32, 32, 32), (16, 8, 8)), ((64, 2, 64), (64, 2, 32)), ((64,) * 3,) * 2]
)
def test_a_pass_decodes_little_more_than_the_array(path, decoded, chunks, blocks, work_bytes):
    values = sample((64, 64, 64), "i4")
    blosc2.asarray(values, chunks=chunks, blocks=blocks, urlpath=str(path))
    with dk.options(tile_bytes=4096, work_bytes=work_bytes, threads=2):
        assert_eq(dk.open(path).sum(axis=0), values.sum(axis=0))
    assert values.nbytes <= sum(decoded) < 3 * values.nbytes


def test_a_small_read_decodes_only_its_blocks(path, decoded):
    values = sample((64, 64, 64), "i4")
    blosc2.asarray(values, chunks=(64, 32, 32), blocks=(16, 8, 8), urlpath=str(path))
    with dk.options(tile_bytes=16384):
        array = dk.open(path)
        decoded.clear()
        assert_eq(array[16:30, 8:16, 40:48], values[16:30, 8:16, 40:48])
        assert sum(decoded) == 16 * 8 * 8 * 4
        assert_eq(array[::63, ::63, ::63], values[::63, ::63, ::63])
        assert sum(decoded) < values.nbytes // 4


def test_a_huge_chunk_is_not_decoded_whole(path):
    shape = (8192, 1024)  # 64 MiB
    blosc2.asarray(np.resize(SMOOTH, shape), chunks=shape, blocks=(256, 64), urlpath=str(path))
    with dk.options(work_bytes="32 MiB", threads=2):
        assert peak_bytes(lambda: dk.open(path).mean(axis=0)) < 24 << 20


@pytest.mark.parametrize("library", ["blosc2", "zarr", "h5py", "h5py contiguous"])
@pytest.mark.parametrize("dtype", ["f8", ">i2"])
def test_chunked_arrays_are_imported(tmp_path, library, dtype):
    values, chunks = sample((21, 10, 9), dtype), (8, 3, 5)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        if library == "blosc2":
            source = blosc2.asarray(values, chunks=chunks)
        elif library == "zarr":
            source = zarr.create_array({}, data=values, chunks=chunks)
        else:
            source = file.create_dataset(
                "a", data=values, chunks=chunks if library == "h5py" else None
            )
        with tiny(400):
            arrays = [dk.compressed(source), dk.asarray(source)]
            dk.save(tmp_path / "a.b2nd", source)
        want = np.asarray(source[...], source.dtype)
        source[...] = 0
    assert [array.storage for array in arrays] == ["compressed", "dense"]
    for array in *arrays, dk.load(tmp_path / "a.b2nd"):
        assert_eq(array, want)


@pytest.mark.parametrize(
    "use",
    [
        lambda source, path: dk.compressed(source),
        lambda source, path: dk.asarray(source, "f4"),
        lambda source, path: dk.save(path, source),
        lambda source, path: dk.nd4j.write(path, source),
        lambda source, path: dk.nd4j.to_flat(source),
    ],
)
def test_h5py_is_read_on_the_calling_thread(path, use):
    """A loop over a group holds h5py's lock, for which any other thread would wait for ever."""
    threads = set()

    class Watched(h5py.Dataset):
        def __getitem__(self, box):
            threads.add(threading.get_ident())
            time.sleep(0.002)
            return super().__getitem__(box)

    with h5py.File(io.BytesIO(), "w") as file, dk.options(tile_bytes=9600, threads=4):
        use(Watched(file.create_dataset("a", data=SMOOTH).id), path)
    assert threads == {threading.get_ident()}


class Counting:
    """An array in chunks, that counts how often each is read."""

    def __init__(self, shape, chunks):
        self.shape, self.chunks, self.dtype = shape, chunks, np.dtype("f8")
        self.reads = collections.Counter()

    def __getitem__(self, box):
        spans = [
            range(p.start // c, -(-p.stop // c)) for p, c in zip(box, self.chunks, strict=True)
        ]
        self.reads.update((i, j) for i in spans[0] for j in spans[1])
        return np.add.outer(np.ogrid[box[0]], np.ogrid[box[1]]).astype("f8")


@pytest.mark.parametrize("chunks", [(2048, 90), (300, 300), (700, 1024), (1, 1024)])
def test_an_import_reads_each_chunk_once_in_bounded_memory(chunks):
    source, results = Counting((2048, 1024), chunks), []  # 16 MiB
    with dk.options(work_bytes="8 MiB", tile_bytes="256 KiB", threads=2):
        peak = peak_bytes(lambda: results.append(dk.compressed(source)))
    assert set(source.reads.values()) == {1}
    assert peak < (8 << 20) + 2 * 8 * math.prod(chunks)
    assert_eq(results[0][::97, 5], np.arange(0, 2048, 97) + 5.0)


def test_a_file_that_was_resized_to_nothing(path):
    blosc2.asarray(np.ones((10, 3)), urlpath=str(path)).resize((0, 3))
    assert_eq(dk.load(path), np.ones((0, 3)))


def test_a_packed_tensor_says_what_reads_it(path):
    blosc2.save_tensor(SMOOTH, str(path))
    with pytest.raises(ValueError, match="load_tensor"):
        dk.load(path)


def test_an_expression_streams_unless_it_is_filtered():
    theirs = blosc2.asarray(np.arange(10.0))
    assert_eq(dk.compressed((theirs > 8).where(theirs, 0)), np.arange(10.0) * (np.arange(10) > 8))
    with pytest.raises(ValueError, match="filtered"):
        dk.compressed(theirs[theirs > 8])
    assert_eq(dk.compressed(theirs[theirs > 8].compute()), np.array([9.0]))


def test_a_source_whose_slices_belie_its_shape():
    class Short(Counting):
        def __getitem__(self, box):
            return super().__getitem__(box)[:1]

    with pytest.raises(ValueError, match=r"has shape \(1, 4\)"):
        dk.compressed(Short((4, 4), (4, 4)))
