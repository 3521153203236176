"""A file and a pickle are as docs/formats.md says, when read without duckdarray."""

import pickle
import zlib

import blosc2
import msgpack
import numpy as np

import duckdarray as dk

x = np.arange(300_000.0).reshape(300, 1000)


def crc(data):
    return zlib.crc32(data).to_bytes(4, "little")


def test_a_file(path):
    dk.save(path, x)
    array = blosc2.open(str(path))
    checksum, body = array.vlmeta["duckdarray"]
    assert crc(body) == checksum
    record = msgpack.unpackb(body)
    assert record["version"] == 2 and record["dtype"] == "<f8"

    data = path.read_bytes()
    header = data[: int.from_bytes(data[11:15], "big")]
    index = data[len(header) + array.schunk.cbytes : -int.from_bytes(data[-22:-18], "big")]
    assert crc(header[:16] + header[24:63] + header[68:] + index) == record["frame"]

    chunks = map(array.schunk.get_chunk, range(array.schunk.nchunks))  # none is left out here
    assert b"".join(map(crc, chunks)) == record["chunks"]
    assert np.array_equal(array[:], x)


def test_a_pickle():
    a = dk.compressed(x)
    restore, (version, state) = a.__reduce_ex__(4)
    assert (restore.__module__, restore.__name__, version) == ("duckdarray", "_restore", 2)
    assert state.keys() == {
        *("storage", "shape", "dtype", "order"),
        *("codec", "parameters", "tile_bytes", "encodings", "sizes", "payloads", "checksums"),
    }
    assert len(pickle.dumps(a)) < a.stored_nbytes + 1000
