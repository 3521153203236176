import os
import threading

import pytest

import duckdarray as dk
from tests.helpers import run_python


def test_blocks_nest_and_belong_to_their_thread():
    default, seen = dk.get_options(), []
    with dk.options(tile_bytes="2 KiB", fuse=False), dk.options(tile_bytes="1.5kB") as inner:
        thread = threading.Thread(target=lambda: seen.append(dk.get_options()))
        thread.start()
        thread.join()
    assert (inner.tile_bytes, inner.fuse) == (1500, False)
    assert seen == [default] == [dk.get_options()]


def test_set_options_shows_inside_a_block():
    before = dk.get_options().threads
    try:
        with dk.options(fuse=False):
            dk.set_options(threads=7)
            assert dk.get_options().threads == 7
    finally:
        dk.set_options(threads=before)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("tiles", 1),
        ("tile_bytes", 0),
        ("tile_bytes", "big"),
        ("tile_bytes", "3 GiB"),
        ("tile_bytes", float("nan")),
        ("max_dense_bytes", -1),
        ("memory_bytes", 0),
        ("memory_bytes", "half"),
        ("memory_bytes", "1e999"),
        ("work_bytes", float("inf")),
        ("threads", 0),
        ("storage", "zip"),
        ("fallback", "maybe"),
        ("fuse", "no"),
    ],
)
def test_nonsense_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        dk.set_options(**{name: value})


def test_the_environment_sets_the_defaults_and_import_stays_light():
    variables = {"STORAGE": "compressed", "TILE_BYTES": "16", "THREADS": "3", "MEMORY_BYTES": "2GB"}
    printed = run_python(
        """
        import sys, duckdarray as dk
        print(*{"blosc2", "scipy", "rich", "dask", "asyncio"} & sys.modules.keys())
        print(dk.ones(3).storage, dk.get_options().tile_bytes, dk.get_options().threads)
        print(dk.get_options().memory_bytes)
        """,
        env=os.environ | {f"DUCKDARRAY_{name}": value for name, value in variables.items()},
    )
    assert printed.split() == ["compressed", "16", "3", "2000000000"]


def test_large_arrays_get_large_tiles_unless_told():
    def tile_bytes(mib):
        return dk.zeros(mib << 20, "u1", storage="compressed")._view().tile_bytes

    assert (tile_bytes(63), tile_bytes(64)) == (1 << 20, 2 << 20)
    with dk.options(tile_bytes="1MiB"):
        assert tile_bytes(64) == 1 << 20
