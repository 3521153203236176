"""Plain data that goes with an array."""

import json
import pickle

import blosc2
import numpy as np
import pytest

import duckdarray as dk
from duckdarray._cli import main

ATTRS = {"units": "°C", "scale": 0.5, "axes": ["t", "x"], "more": {"n": -3, "ok": True, "no": None}}


@pytest.mark.parametrize("make", [np.asarray, dk.compressed, dk.sparse])
def test_attrs_go_from_file_to_file(path, tmp_path, make):
    dk.save(path, make(np.eye(3)), attrs=ATTRS)
    assert dk.load(path).attrs == dk.open(path).attrs == dk.open(path)[1:].attrs == ATTRS
    assert json.loads(json.dumps(dk.open(path).attrs)) == ATTRS
    dk.save(second := tmp_path / "b.b2nd", pickle.loads(pickle.dumps(dk.open(path))))
    assert main(["convert", str(second), str(path), "--codec", "zstd"]) == 0
    assert dk.load(path).attrs == ATTRS and (dk.load(path) + 1).attrs == {}
    dk.save(path, dk.open(path), attrs={})
    assert dk.load(path).attrs == {}


def test_numpy_values_become_plain(path):
    attrs = {"a": np.float32(1.5), "b": np.arange(2), "c": (np.str_("x"), b"\0"), "d": dk.ones(1)}
    dk.save(path, [1], attrs=attrs)
    assert repr(dk.load(path).attrs) == "{'a': 1.5, 'b': [0, 1], 'c': ['x', b'\\x00'], 'd': [1.0]}"


CYCLE = []
CYCLE.append(CYCLE)
BAD = {
    "must be a dict": [1],
    "must be strings": {"a": {1: 2}},
    r"attrs\['when'\] is of type datetime64": {"when": np.datetime64("2020")},
    "of type complex": {"a": [1j]},
    "64 bits": {"a": 1 << 64},
    "hold themselves": {"a": CYCLE},
    "alone has more": {"a": np.broadcast_to(0, 1 << 40)},
}


@pytest.mark.parametrize("message", BAD)
def test_other_values_are_refused(path, message):
    with pytest.raises((TypeError, ValueError), match=message):
        dk.save(path, [1], attrs=BAD[message])
    assert not path.exists()


def test_a_change_is_kept_or_refused(path, tmp_path):
    dk.save(path, [1], attrs={"a": [1]})
    with pytest.raises(TypeError, match="of type set"), dk.open(path, "r+") as array:
        array.attrs["a"].append(2)
        array.flush()
        array[0], array.attrs["b"] = 5, set()
    assert dk.open(path).attrs == {"a": [1, 2]} and dk.open(path)[0] == 5
    for array in dk.open(path), dk.open(tmp_path / "a.npy", "w", shape=1):
        with pytest.raises(ValueError, match="read-only"):
            array.attrs["a"] = 1
    with pytest.raises(ValueError, match="no attrs"):
        dk.save(tmp_path / "b.npy", [1], attrs={"a": 1})


def test_a_plain_files_vlmeta_does_not_become_attrs(path):
    theirs = blosc2.asarray(np.arange(3), urlpath=str(path))
    theirs.vlmeta["scale_factor"] = 0.5
    assert dk.open(path).attrs == dk.load(path).attrs == {}
