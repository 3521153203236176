import dataclasses
import pickle
import pkgutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import duckdarray as dk
from tests.helpers import EVERY_KIND, KERNELS, RECORD, assert_eq, kernels, pairs, tile_sizes, tiny

FIXTURES = Path(__file__).parent / "pickles"


def fixture_values():
    """What every file in pickles/ holds. A new format version adds a file and changes none."""
    ramp = np.arange(1200).reshape(40, 30)
    records = np.zeros(50, RECORD)
    records["x"] = np.arange(50) / 8
    return {
        "whole": (ramp % 7).astype("f8"),
        "fortran": np.asfortranarray(ramp / 7, "f4"),
        "constant": np.full(500, -0.0),
        "records": records,
        "dates": ramp.astype(">M8[s]"),
        "empty": np.zeros((0, 3), "i2"),
        "scalar": np.array(2.5),
    }


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("version", range(1, dk._array.pickling.VERSION + 1))
def test_every_released_version_loads(version, name):
    with kernels(name):
        assert_loads(pickle.loads((FIXTURES / f"version-{version}.pickle").read_bytes()))


def assert_loads(loaded):
    for storage in "dense", "compressed":
        for name, values in fixture_values().items():
            array = loaded[storage][name]
            assert array.storage == storage
            assert_eq(array, values)
            array[...] = array.copy()


@given(st.data())
def test_round_trip(data):
    with tiny(data.draw(tile_sizes)):
        duck, values = data.draw(pairs(dtype=EVERY_KIND, special=True, writeable=False))
        loaded = pickle.loads(pickle.dumps(duck, data.draw(st.integers(2, 5))))
    assert (loaded.storage, loaded.dtype) == (
        duck.storage.replace("file", "compressed"),
        duck.dtype,
    )
    assert_eq(loaded, values)


def test_a_pickle_is_compressed_and_holds_only_the_view():
    a = dk.compressed(np.random.default_rng(0).integers(0, 4, (1000, 1000)))
    assert len(pickle.dumps(a)) < a.stored_nbytes + 2000
    assert len(pickle.dumps(a[:10])) < a.stored_nbytes / 20
    buffers = []
    head = pickle.dumps(a + 1, 5, buffer_callback=buffers.append)
    assert len(head) < 2000
    assert_eq(pickle.loads(head, buffers=buffers), np.asarray(a) + 1)


def test_a_newer_or_damaged_pickle_says_so():
    restore, (version, state) = dk.compressed(np.arange(9)).__reduce_ex__(4)
    assert (restore.__module__, restore.__name__) == ("duckdarray", "_restore")
    with pytest.raises(dk.FormatVersionError, match="upgrade"):
        restore(version + 1, {})
    with pytest.raises(dk.CorruptDataError, match="shape needs 80"):
        restore(version, state | {"shape": (10,)})


@pytest.mark.parametrize("codec", ["fast", "zstd", "noop"])
def test_any_flipped_bit_of_a_tile_is_noticed(codec):
    restore, (version, state) = dk.compressed(np.arange(99) % 7, codec).__reduce_ex__(4)
    for bit in range(8 * len(state["payloads"][0])):
        damaged = bytearray(state["payloads"][0])
        damaged[bit // 8] ^= 1 << bit % 8
        with pytest.raises(dk.CorruptDataError, match="checksum"):
            restore(version, state | {"payloads": [damaged]})


@pytest.mark.parametrize("version", [1, 2])
def test_kept_pickles_of_public_functions_and_options_load(version):
    """Each file maps every public name to its pickle, which says where it was defined."""
    kept = pickle.loads((FIXTURES / f"names-{version}.pickle").read_bytes())
    options = dataclasses.asdict(pickle.loads(kept.pop("the options")))
    assert options.keys() == dataclasses.asdict(dk.get_options()).keys()
    assert (options["threads"], options["small_results"]) == (5, "duckarray")
    assert len(kept) > 200
    for name, data in kept.items():
        assert pickle.loads(data).__name__ == pkgutil.resolve_name(name).__name__
