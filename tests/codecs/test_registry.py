"""Names, parameters, the default codec, descriptors and users' own codecs."""

import bz2
import pickle
import sys

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._codecs import get_codec, registry

X = np.arange(3000.0).reshape(30, 100) / 8


class Bz2:
    def encode(self, values):
        return bz2.compress(values)

    def decode(self, payload):
        return bz2.decompress(payload)


class Rounder:
    def encode(self, values):
        return np.rint(values).astype("<i2")

    def decode(self, payload):
        return np.frombuffer(payload, "<i2").astype("f8")


@pytest.fixture(autouse=True)
def own_registry(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def test_every_codec_is_found_in_any_case_and_rebuilt_from_its_parameters():
    assert len(dk.list_codecs()) == 16
    for name in dk.list_codecs():
        assert dk.compressed(X / 100, name.upper()).descriptor.codec == name
    for codec in (
        get_codec("ZSTD", level=np.int8(2), filters=["delta"], keepbits=np.int64(3)),
        get_codec("int8", scale=np.float32(2), offset=0),
        get_codec(abs_error=1),
    ):
        assert {type(value) for value in codec.parameters.values()} <= {int, float, str}
        again = get_codec(codec.name, **codec.parameters)
        assert (again, hash(again), again.bound) == (codec, hash(codec), codec.bound)
        assert codec.exact != codec and not codec.exact.lossy


def test_the_default():
    assert dk.compressed(X).descriptor.codec == "fast"
    with dk.options(codec="GZIP"):
        assert dk.compressed(X).descriptor.codec == "gzip"
        assert dk.compressed(X, keepbits=3).descriptor.codec == "gzip"
        assert dk.ones(10**6, storage="compressed").descriptor.codec == "gzip"
    for name, error, text in (
        ("float16", ValueError, "must be lossless"),
        ("snappy", ValueError, "unknown codec"),
        (None, TypeError, "must be a name"),
    ):
        with pytest.raises(error, match=text):
            dk.set_options(codec=name)
    assert dk.get_options().codec == "fast"


def test_the_descriptor():
    a = dk.compressed(X, "zstd", level=2, abs_error=0.5)
    assert a.descriptor == dk.Descriptor(
        storage="compressed",
        codec="zstd",
        parameters={"level": 2, "abs_error": 0.5},
        lossy=True,
        bound=dk.Bound(absolute=0.5),
        size=3000,
        itemsize=8,
        nbytes=24_000,
        stored_nbytes=a.stored_nbytes,
    )
    assert a.descriptor.ratio == a.compression_ratio > 10
    assert pickle.loads(pickle.dumps(a)).descriptor == a.descriptor
    plain = dk.asarray(X).descriptor
    assert (plain.codec, plain.lossy, plain.bound, plain.ratio) == (None, False, None, 1)


@pytest.mark.parametrize(
    ("request_", "error", "text"),
    [
        ({"codec": "snappy"}, ValueError, "unknown codec 'snappy'.*'fast', 'small'.*'threshold'"),
        ({"codec": 5}, TypeError, "must be a name"),
        ({"codec": "zstd", "clevel": 3}, TypeError, "no parameter 'clevel'.*level, filters"),
        ({"codec": "noop", "level": 3}, TypeError, "no parameter 'level'"),
        ({"codec": "zstd", "level": 22}, ValueError, "from 0 to 9"),
        ({"level": 1.5}, TypeError, "whole number"),
        ({"filters": "zigzag"}, ValueError, "'bitshuffle'"),
        ({"filters": ["bitshuffle", "delta"]}, ValueError, "'bitshuffle'"),
        ({"keepbits": -1}, ValueError, "from 0 to 52"),
        ({"keepbits": True}, TypeError, "whole number"),
        ({"abs_error": 0}, ValueError, "above 0"),
        ({"abs_error": np.nan}, ValueError, "finite"),
        ({"abs_error": "1"}, TypeError, "finite number"),
        ({"keepbits": 3, "abs_error": 1}, ValueError, "already rounds"),
        ({"codec": "float16", "keepbits": 3}, ValueError, "already rounds"),
        ({"codec": "float8", "format": "e2m5"}, ValueError, "'e4m3'"),
        ({"codec": "int8", "offset": 1}, ValueError, "needs a scale"),
        ({"codec": "int8", "scale": 1, "saturate": True}, ValueError, "plain cast"),
        ({"codec": "int8", "saturate": "yes"}, TypeError, "True or False"),
        ({"codec": "threshold", "threshold": -1}, ValueError, "above 0"),
    ],
)
def test_bad_requests(request_, error, text):
    with pytest.raises(error, match=text):
        dk.compressed(X, **request_)


@pytest.mark.parametrize(
    ("name", "package", "extra"),
    [
        ("pcodec", "pcodec", "pcodec"),
        ("bfloat16", "ml_dtypes", "lossy"),
        ("float8", "ml_dtypes", "lossy"),
    ],
)
def test_a_missing_package_names_its_extra(name, package, extra, monkeypatch):
    stored = pickle.dumps(dk.compressed(X / 100, name))
    monkeypatch.setitem(sys.modules, package, None)
    for attempt in lambda: dk.compressed(X, name), lambda: np.asarray(pickle.loads(stored)):
        with pytest.raises(ImportError, match=rf"duckdarray\[{extra}\]"):
            attempt()
    assert f"duckdarray[{extra}]" in dk.compare_codecs(X, name)[0].problem
    assert dk.compressed(X, "float16")[0, 1] == 0.125


def test_a_users_codec():
    dk.register_codec("BZ2", Bz2())
    assert dk.list_codecs()[-1] == "bz2"
    with dk.options(codec="bz2", tile_bytes=4000):
        a = dk.compressed(X)
    a[3, 3] = -1
    result = (a + 1).evaluate()
    assert result.descriptor.codec == "bz2" and result.compression_ratio > 3
    assert result.sum() == X.sum() + X.size - X[3, 3] - 1
    assert dk.compressed(X, "bz2", keepbits=1).max() == 384
    stored = pickle.dumps(a)
    np.testing.assert_array_equal(pickle.loads(stored), a)
    registry._registered.clear()
    with pytest.raises(ValueError, match="register_codec"):
        np.asarray(pickle.loads(stored))
    with pytest.raises(ValueError, match=r"needs the codec 'bz2'.*register_codec"):
        np.asarray(result)


def test_a_users_codec_is_held_to_its_word():
    dk.register_codec("round", Rounder())
    with pytest.raises(ValueError, match="changed the data"):
        dk.compressed(X, "round")
    with pytest.raises(ValueError, match="decoded a tile of 12000 bytes to 24000"):
        dk.compressed(X.astype("f4"), "round")
    dk.register_codec("round", Rounder(), bound=0.1, replace=True)
    with pytest.raises(ValueError, match=r"cannot hold the value 0\.125"):
        dk.compressed(X, "round")
    dk.register_codec("round", Rounder(), bound=dk.Bound(absolute=0.5), replace=True)
    a = dk.compressed(X, "round")
    a[0, 0] = 0.25
    assert list(a.evaluate()[0, :6]) == [0.25, 0, 0, 0, 0, 1]
    assert a.descriptor.bound.absolute == 0.5
    with pytest.raises(TypeError, match="cannot serve"):
        dk.compressed(["a"], "round")


def test_a_users_codec_keeps_a_name_that_a_built_in_one_took_later():
    built_in = pickle.dumps(dk.compressed(X, "quantize", tolerance=0.01))
    dk.register_codec("quantize", Rounder(), bound=0.5)
    assert dk.list_codecs().count("quantize") == 1
    theirs = pickle.dumps(dk.compressed(X, "quantize"))
    np.testing.assert_array_equal(pickle.loads(theirs), np.rint(X))
    np.testing.assert_array_equal(pickle.loads(built_in), X)
    assert pickle.loads(built_in).descriptor.bound.absolute == 0.01


def test_bad_registrations():
    dk.register_codec("mine", Bz2())
    for arguments, error, text in (
        (("Mine", Bz2()), ValueError, "replace=True"),
        (("zstd", Bz2()), ValueError, "built-in"),
        (("<b>", Bz2()), ValueError, "letters"),
        (("other", Bz2), TypeError, "instance"),
        (("other", object()), TypeError, "encode and decode"),
    ):
        with pytest.raises(error, match=text):
            dk.register_codec(*arguments)
    with pytest.raises(ValueError, match="not negative"):
        dk.Bound(relative=-1)
    with dk.options(codec="mine"):
        dk.register_codec("mine", Rounder(), bound=1, replace=True)
        with pytest.raises(ValueError, match="lossy"):
            dk.compressed(X)
