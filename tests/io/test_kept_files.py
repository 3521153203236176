"""Files that earlier releases wrote. They are never rewritten: a new version adds its own."""

from pathlib import Path

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import assert_eq

KEPT = Path(__file__).parent / "kept"

RAMP = (np.arange(1100).reshape(55, 20) % 97 / 4).astype("<f4")
RAMP[10:20], RAMP[20:30] = 0, -1.5
RECORDS = np.zeros(70, np.dtype([("n", "u1"), ("x", ">f8", (2,)), ("t", "<M8[s]")], align=True))
RECORDS["n"], RECORDS["x"], RECORDS["t"] = range(70), [0.5, -2], np.arange(70) * 3600

#: For each file, its array, codec and parameters.
FILES = {
    "v1-fast.b2nd": (RAMP, "fast", {}),
    "v1-zstd-delta.b2nd": (RAMP, "zstd", {"level": 7, "filters": "delta"}),
    "v1-noop.b2nd": (RAMP[:7], "noop", {}),
    "v1-float16.b2nd": (RAMP, "float16", {}),
    "v1-records.b2nd": (RECORDS, "small", {}),
    "v1-scalar.b2nd": (np.array(2 + 3j, "<c16"), "fast", {}),
    "v1-empty.b2nd": (np.empty((0, 4), "<i2"), "fast", {}),
    "v1-sparse.b2nd": (np.where(RAMP == 3, RAMP, np.float32("nan")), None, {}),
    "v2-fast.b2nd": (RAMP, "fast", {}),
    "v2-blocks.b2nd": (np.tile(RAMP[:5].astype("<f8"), (1300, 1)), "lz4", {}),
    "v2-sparse.b2nd": (np.where(RAMP == 3, RAMP, np.float32("nan")), None, {}),
}


def test_every_file_is_listed():
    assert {path.name for path in KEPT.iterdir()} == FILES.keys()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("reader", [dk.load, dk.open])
def test_it_still_opens(name, reader):
    want, codec, parameters = FILES[name]
    array = reader(KEPT / name)
    assert_eq(array, want)
    assert (array.storage == "sparse") == (codec is None)
    assert (array.descriptor.codec, array.descriptor.parameters) == (codec, parameters)
