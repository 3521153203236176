import json

import numpy as np

import duckdarray as dk
from duckdarray._memory import events


def test_the_allocation_log():
    with dk.profile() as p:
        a = dk.ones((100, 50), "f4")
        views = [a.T, a[1:]]
        (a + 1).sum()
    first, second = p.allocations
    assert first.pop("line").endswith(
        f"test_profile.py:{test_the_allocation_log.__code__.co_firstlineno + 2}"
    )
    assert 0 < first.pop("time") < second["time"]
    assert first == {
        "shape": (100, 50),
        "strides": (200, 4),
        "dtype": "float32",
        "storage": "dense",
        "nbytes": 20_000,
        "views": len(views),
        "alive": True,
    }
    assert not second["alive"]
    assert p.peak_bytes == 40_000
    del a, views
    assert not p.allocations[0]["alive"]
    assert not events.listeners


def test_work_spills_and_fallbacks():
    values = np.random.default_rng(0).random((64, 64))
    with dk.options(tile_bytes=4096), dk.profile() as p:
        a = dk.compressed(values)
        a.sum()
    data = p.to_dict()
    assert not data["fallbacks"]
    with dk.profile() as conversion:
        np.asarray(a)
    assert [entry["function"] for entry in conversion.fallbacks] == ["numpy.asarray"]
    assert data["encode"]["nbytes"] == data["decode"]["nbytes"] == values.nbytes
    assert data["decode"]["gb_per_s"] > 0
    assert data["peak_bytes"] == a.stored_nbytes
    with dk.profile() as p, dk.workspace(limit=values.nbytes):
        for _ in range(2):
            kept = dk.dense(a), dk.dense(a)
            del kept
        np.poly(a)
    data = json.loads(json.dumps(p.to_dict()))
    assert data["reuse"]["count"] >= 1
    assert data["spill"]["nbytes"] == 2 * values.nbytes
    assert data["copy"]["nbytes"] >= 4 * values.nbytes
    (fallback,) = data["fallbacks"]
    assert (fallback["function"], fallback["nbytes"]) == ("numpy.poly", values.nbytes)
    for text in "Peak storage", "decode", "(64, 64)", "numpy.poly", fallback["line"]:
        assert text in str(p)
