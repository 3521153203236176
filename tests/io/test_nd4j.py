"""ND4J's stream and FlatArray, against records that are put together here from their layouts."""

import gzip
import io
import os
import struct
import zipfile
from pathlib import Path

import flatbuffers
import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from duckdarray import nd4j
from tests.helpers import assert_eq, pairs, peak_bytes, tile_sizes, tiny

pytestmark = pytest.mark.filterwarnings("ignore:current ND4J cannot read")
LATEST = "MIXED_DATA_TYPES"
MODES = ("DIRECT", "HEAP", "JAVACPP", "LONG_SHAPE", LATEST)
#: Each dtype's name in a stream, its number in a FlatArray, and its flags.
TYPES = {
    "f8": ("DOUBLE", 6, 16384),
    "f4": ("FLOAT", 5, 8192),
    "f2": ("HALF", 3, 4096),
    "i8": ("LONG", 10, 262144),
    "i4": ("INT", 9, 131072),
    "i2": ("SHORT", 8, 65536),
    "i1": ("BYTE", 7, 32768),
    "u1": ("UBYTE", 11, 32768 + 8388608),
    "u2": ("UINT16", 12, 65536 + 8388608),
    "u4": ("UINT32", 13, 131072 + 8388608),
    "u8": ("UINT64", 14, 262144 + 8388608),
    "?": ("BOOL", 1, 524288),
}
SIX = np.array([[1.5, -2, 0], [300, 0.25, -7.75]], "f4")


def utf(text):
    return struct.pack(">H", len(text)) + text.encode()


def record(mode, name, count, content):
    return utf(mode) + struct.pack(">i" if mode in MODES[:3] else ">q", count) + utf(name) + content


def words(shape, strides, flags=0, order="c"):
    return [len(shape), *shape, *strides, flags, 1, ord(order)]


def info(mode, *args, **keywords):
    name, dtype = ("INT", ">i4") if mode in MODES[:3] else ("LONG", ">i8")
    array = np.array(words(*args, **keywords), dtype)
    return record(mode, name, array.size, array.tobytes())


def elements(mode, values):
    name = next(TYPES[key][0] for key in TYPES if np.dtype(key) == values.dtype)
    return record(mode, name, values.size, values.astype(values.dtype.newbyteorder(">")).tobytes())


def packed(mode, codec, payload, count=6):
    head = utf(codec) + struct.pack(">qqq", len(payload), 4 * count, count)
    head += struct.pack(">i", 1) if mode == LATEST else b""
    shape = info(mode, (2, count // 2), (count // 2, 1), 8192 * (mode == LATEST))
    return shape + record(mode, "COMPRESSED", len(payload), head + payload)


def written(array, **settings):
    file = io.BytesIO()
    nd4j.write(file, array, **settings)
    return file.getvalue()


def read(data, **settings):
    return nd4j.read(io.BytesIO(data), **settings)


def flat(shape_words, buffer, dtype, big=False, word="<i8"):
    builder = flatbuffers.Builder()
    vectors = (
        builder.CreateNumpyVector(np.array(shape_words, word)),
        builder.CreateByteVector(buffer),
    )
    builder.StartObject(4)
    for slot, vector in enumerate(vectors):
        builder.PrependUOffsetTRelativeSlot(slot, vector, 0)
    builder.PrependInt8Slot(2, dtype, 0)
    builder.PrependInt8Slot(3, big, 0)
    builder.Finish(builder.EndObject())
    return bytes(builder.Output())


@pytest.mark.parametrize(
    ("mode", "dtype"), [(m, d) for m in MODES for d in list(TYPES)[: None if m == LATEST else 5]]
)
def test_the_bytes_of_every_era_and_dtype(mode, dtype):
    values, flags = np.arange(6).reshape(2, 3).astype(dtype), TYPES[dtype][2] * (mode == LATEST)
    for array, data in (
        (values, info(mode, (2, 3), (3, 1), flags) + elements(mode, values)),
        (values.T, info(mode, (3, 2), (1, 3), flags, "f") + elements(mode, values)),
    ):
        assert written(array, mode=mode) == data
        assert_eq(read(data), array)
        assert read(data).strides == array.strides


@given(st.data())
def test_any_view_comes_back(data):
    with tiny(data.draw(tile_sizes)):
        duck, want = data.draw(pairs(dtype=(*TYPES, ">f4"), special=True))
        want = want.astype(want.dtype.newbyteorder("="))
        order = data.draw(st.sampled_from("ACF"))
        storage = data.draw(st.sampled_from(["dense", "compressed"]))
        codecs = [None] + ["gzip"] * (want.dtype.kind != "u") + ["NOOP"] * (want.dtype.kind == "f")
        stream = written(duck, order=order, compression=data.draw(st.sampled_from(codecs)))
        table = nd4j.to_flat(duck, order=order)
        for array in read(stream, storage=storage), nd4j.from_flat(table, storage=storage):
            assert array.storage == storage
            assert_eq(array, want)
            array[...] = 0


def test_bfloat16():
    values = SIX.astype(ml_dtypes.bfloat16)
    bits = values.view("u2").astype(">u2").tobytes()
    data = info(LATEST, (2, 3), (3, 1), 2048) + record(LATEST, "BFLOAT16", 6, bits)
    assert written(values) == data
    for array in read(data), nd4j.from_flat(nd4j.to_flat(values)):
        assert array.dtype == values.dtype and np.asarray(array).tobytes() == values.tobytes()


@pytest.mark.parametrize("storage", ["dense", "compressed"])
@pytest.mark.parametrize("strides", [(4, 8, 1), (1, 8, 2), (24, 8, 2), (3, 1, 6)])
def test_any_strides(storage, strides):
    buffer = np.arange(24.0 if max(strides) < 24 else 50)
    want = np.lib.stride_tricks.as_strided(buffer, (2, 3, 4), [8 * s for s in strides])
    with tiny():
        data = info("HEAP", (2, 3, 4), strides) + elements("HEAP", buffer)
        assert_eq(read(data, storage=storage), want)


def test_scalars_and_empty_arrays():
    long_form = record(LATEST, "LONG", 6, np.array([0, 0, 0, 8192, 1, 99], ">i8").tobytes())
    assert_eq(read(long_form + elements(LATEST, SIX[0, :1])), np.array(1.5, "f4"))
    assert_eq(read(info(LATEST, (), (), 8192 + 8)), np.empty(0, "f4"))
    assert_eq(read(info(LATEST, (0, 3), (0, 0), 16384 + 8)), np.empty((0, 3)))


SMALL = np.array([[1.5, -2, 0], [15.5, 2**-6, -7.75]], "f4")
PAYLOADS = {
    "NOOP": (SIX, SIX.astype("<f4").tobytes(), SIX),
    "FLOAT16": (SIX, SIX.astype("<f2").tobytes(), SIX),
    "FLOAT8": (SMALL, bytes([0x38, 0xC0, 0, 0x6F, 1, 0xDF]), SMALL),
    "INT8": (SIX, struct.pack("6b", 1, -2, 0, 127, 0, -7), [[1, -2, 0], [127, 0, -7]]),
    "UINT8": (SIX, bytes([1, 0, 0, 255, 0, 0]), [[1, 0, 0], [255, 0, 0]]),
    "INT16": (SIX, struct.pack("<6h", 1, -2, 0, 300, 0, -7), [[1, -2, 0], [300, 0, -7]]),
}
THRESHOLD = struct.pack("<iifi3i", 2, 6, 0.5, 0, -5, 2, 0)


@pytest.mark.parametrize("mode", ["JAVACPP", LATEST])
def test_compressed_records(mode):
    for codec, (values, payload, rounded) in PAYLOADS.items():
        assert written(values, mode=mode, compression=codec) == packed(mode, codec, payload)
        assert_eq(read(packed(mode, codec, payload)), np.array(rounded, "f4"))
    assert_eq(read(packed(mode, "GZIP", gzip.compress(elements(mode, SIX)))), SIX)
    ours = written(SIX, mode=mode, compression="GZIP")
    payload = ours[len(packed(mode, "GZIP", b"")) :]
    assert gzip.decompress(payload) == elements(mode, SIX) and ours == packed(mode, "GZIP", payload)
    with tiny(8):
        want = np.array([[0, 0.5, 0], [0, -0.5, 0]], "f4")
        assert_eq(read(packed(mode, "THRESHOLD", THRESHOLD)), want)


def test_float8_is_e3m4():
    values = np.arange(1 << 16, dtype="u2").view("f2")
    with np.errstate(all="ignore"):
        want = values.astype("f4").astype(ml_dtypes.float8_e3m4).astype("f2")
    assert_eq(read(written(values, compression="FLOAT8")), want)


class Trickle(io.RawIOBase):
    """Like a pipe, it cannot seek and moves a few bytes at a time."""

    def __init__(self):
        self.data = bytearray()

    def write(self, data):
        self.data += data[:5]
        return len(data[:5])

    def readinto(self, out):
        size = min(3, len(out), len(self.data))
        out[:size] = self.data[:size]
        del self.data[:size]
        return size


def test_several_arrays_in_a_pipe_and_one_in_an_archive(tmp_path):
    pipe = Trickle()
    pipe.write = lambda data, write=pipe.write: write(bytes(data))
    for compression in "GZIP", None, "FLOAT16":
        nd4j.write(pipe, SIX, compression=compression)
    pipe.data += packed(LATEST, "THRESHOLD", THRESHOLD) + b"rest"
    for _ in range(3):
        assert_eq(nd4j.read(pipe), SIX)
    assert nd4j.read(pipe).max() == 0.5 and pipe.data == b"rest"
    with zipfile.ZipFile(tmp_path / "model.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("coefficients.bin", written(SIX))
    with zipfile.ZipFile(tmp_path / "model.zip") as archive:
        assert_eq(nd4j.read(archive.open("coefficients.bin")), SIX)


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_memory_is_bounded(path, compression):
    array = dk.compressed(np.broadcast_to(np.arange(1024.0) // 256, (2048, 1024)))  # 16 MiB
    with dk.options(threads=2, tile_bytes="128 KiB"):
        array = dk.compressed(array, "fast")
        assert peak_bytes(lambda: nd4j.write(path, array, compression=compression)) < 4 << 20
        assert peak_bytes(lambda: nd4j.read(path, storage="compressed")) < 4 << 20


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("word", ["<i4", "<i8"])
def test_flat_arrays(dtype, word):
    values, (_, number, flags) = np.arange(6).reshape(2, 3).astype(dtype), TYPES[dtype]
    for big, order in enumerate("<>"):
        buffer = values.astype(values.dtype.newbyteorder(order)).tobytes()
        assert_eq(nd4j.from_flat(flat(words((3, 2), (1, 3)), buffer, number, big, word)), values.T)
    data = nd4j.to_flat(values)
    table = flatbuffers.table.Table(data, struct.unpack_from("<I", data)[0])
    kinds = flatbuffers.number_types
    assert table.GetVectorAsNumpy(kinds.Int64Flags, table.Offset(4)).tolist() == words(
        (2, 3), (3, 1), flags
    )
    assert table.GetVectorAsNumpy(kinds.Int8Flags, table.Offset(6)).tobytes() == values.tobytes()
    assert [table.GetSlot(slot, 0, kinds.Int8Flags) for slot in (8, 10)] == [number, 0]
    assert_eq(nd4j.from_flat(table), values)


def test_an_early_flat_array_holds_floats_under_any_tag():
    data = flat(words((2, 3), (3, 1)), SIX.astype(">f4").tobytes(), 3, True, "<i4")
    assert_eq(nd4j.from_flat(data), SIX)


VALID = [
    *((read, written(SIX, mode=mode)) for mode in MODES[2:]),
    *((read, written(SIX, compression=codec)) for codec in ("GZIP", "NOOP")),
    (read, packed(LATEST, "FLOAT8", bytes([0x38, 0xC0, 0, 0x70, 0x10, 0xDF]))),
    (read, written(SIX, mode="HEAP", compression="INT16")),
    (read, packed(LATEST, "THRESHOLD", THRESHOLD)),
    (nd4j.from_flat, nd4j.to_flat(SIX.T)),
    (nd4j.from_flat, flat(words((2, 3), (3, 1)), SIX.tobytes(), 5, word="<i4")),
]


@pytest.mark.parametrize("case", range(len(VALID)))
@pytest.mark.filterwarnings("error")
def test_damage_gives_an_array_or_a_clear_error(case):
    (reader, data), rng, errors = VALID[case], np.random.default_rng(case), 0
    for size in range(len(data) - 8 * (reader is not read)):  # a FlatBuffer ends with padding
        with pytest.raises(dk.CorruptDataError):
            reader(data[:size])
    for _ in range(500):
        changed = np.frombuffer(data, np.uint8).copy()
        places = rng.integers(len(data), size=rng.integers(1, 4))
        changed[places] = rng.choice([0, 1, 127, 128, 255, rng.integers(256)], places.size)
        try:
            assert np.asarray(reader(changed.tobytes())).size <= len(data)
        except ValueError as error:
            assert isinstance(error, dk.CorruptDataError) or "does not read" in str(error)
            errors += 1
    assert errors > 100


@pytest.mark.parametrize("seekable", [True, False])
def test_a_false_length_allocates_nothing(path, seekable):
    path.write_bytes(info(LATEST, (1 << 40,), (1,)) + record(LATEST, "DOUBLE", 1 << 40, bytes(99)))
    pipe = Trickle()
    pipe.data += path.read_bytes()

    def refuse():
        with pytest.raises(dk.CorruptDataError, match=r"array\.b2nd.*needs|ends too soon"):
            nd4j.read(path if seekable else pipe)

    assert peak_bytes(refuse) < 4 << 20


def test_a_tiny_record_of_a_huge_array_obeys_the_dense_limit():
    data = packed(LATEST, "THRESHOLD", struct.pack("<iifi", 0, 1 << 30, 0.5, 0), 1 << 30)
    with dk.options(max_dense_bytes="1 GB"), pytest.raises(dk.DensifyError):
        read(data)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda f: nd4j.write(f, [1j]), TypeError, "no dtype like complex128"),
        (lambda f: nd4j.write(f, [True], mode="HEAP"), TypeError, "had no bool"),
        (lambda f: nd4j.write(f, [1], compression="INT8"), TypeError, "takes float16"),
        (lambda f: nd4j.write(f, [1], compression="zip"), ValueError, "compression must be"),
        (lambda f: nd4j.write(f, [1], order="K"), ValueError, "order must be"),
        (lambda f: nd4j.write(f, np.broadcast_to(1, 1 << 31), mode="HEAP"), ValueError, "HEAP"),
        (lambda f: nd4j.to_flat(np.broadcast_to(1, 1 << 29)), ValueError, "at most"),
        (lambda f: nd4j.read(io.StringIO("text")), TypeError, "binary mode"),
        (lambda f: nd4j.read(written(SIX)), TypeError, "BytesIO"),
        (lambda f: nd4j.read(f, storage="file"), ValueError, "storage must be"),
        (lambda f: nd4j.from_flat(flat(words((1,), (1,)), b"a", 50)), ValueError, "UTF8"),
        (
            lambda f: read(info(LATEST, (1,), (1,)) + record(LATEST, "UTF8", 1, b"")),
            ValueError,
            "UTF8",
        ),
    ],
)
def test_refusals(call, error, message):
    file = io.BytesIO()
    with pytest.raises(error, match=message):
        call(file)
    assert not file.getvalue()


#: The files named below are in KonduitAI/dl4j-test-resources and deeplearning4j/libnd4j.
SAMPLES = Path(os.environ.get("DUCKDARRAY_ND4J_SAMPLES", "no samples"))
needs_samples = pytest.mark.skipif(
    not SAMPLES.is_dir(), reason="DUCKDARRAY_ND4J_SAMPLES names no folder of files that ND4J wrote"
)


@needs_samples
@pytest.mark.parametrize(
    ("name", "shape", "dtype", "first", "total", "settings"),
    [
        ("NDArray_javacpp", (2, 3, 4, 5), "f8", 1, 7260, {"mode": "JAVACPP"}),
        ("NDArray_longshape_float", (1, 5), "f4", 1, 15, {"mode": "LONG_SHAPE"}),
        ("CustomLayerExample_Input_100b6_half", (3, 5), "f2", 0.67919921875, 7.2801513671875, {}),
        ("flattenedGradients", (1, 1306), "f4", 0.865242064, 100.0226704, {"order": "F"}),
    ],
)
def test_streams_that_nd4j_wrote(name, shape, dtype, first, total, settings):
    path = SAMPLES / f"{name}.bin"
    array = np.asarray(nd4j.read(path))
    assert (array.shape, array.dtype) == (shape, dtype)
    assert (array.flat[0], array.sum(dtype="f8")) == pytest.approx((first, total), rel=1e-8)
    assert written(array, **settings) == path.read_bytes()


@needs_samples
def test_a_graph_that_nd4j_wrote():
    data = (SAMPLES / "tensor_slice.fb").read_bytes()
    graph = flatbuffers.table.Table(data, struct.unpack_from("<I", data)[0])
    arrays = []
    for number in range(graph.VectorLen(graph.Offset(6))):
        place = graph.Indirect(graph.Vector(graph.Offset(6)) + 4 * number)
        variable = flatbuffers.table.Table(data, place)
        arrays.append(nd4j.from_flat(data, variable.Indirect(place + variable.Offset(10))))
    assert len(arrays) == 5 and arrays[0].shape == (3, 3, 3)
    assert_eq(arrays[0][0, 0], np.array([1.0, 1.2, 1.3], "f4"))


def test_ordinary_mistakes_are_named(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.zip", "w") as archive:
        archive.writestr("coefficients.bin", b"")
    with pytest.raises(dk.CorruptDataError, match=r"zip archive.*coefficients"):
        dk.nd4j.read(tmp_path / "model.zip")
    with open(tmp_path / "model.zip") as text, pytest.raises(TypeError, match="binary mode"):
        dk.nd4j.read(text)
    with pytest.raises(TypeError, match="not its path"):
        dk.nd4j.from_flat("a.fb")


@pytest.mark.parametrize("compression", ["FLOAT16", "FLOAT8", "INT8", "uint8", "INT16"])
def test_a_compression_that_nd4j_has_dropped_warns(compression):
    values = np.array([1, 2, 3], "f4")
    with pytest.warns(UserWarning, match=f"cannot read {compression.upper()}") as caught:
        assert_eq(read(written(values, compression=compression)), values)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("mode", "compression"), [(LATEST, "GZIP"), (LATEST, "NOOP"), ("JAVACPP", "FLOAT16")]
)
def test_a_compression_that_the_era_has_does_not_warn(mode, compression, recwarn):
    written(SIX, mode=mode, compression=compression)
    assert not recwarn
