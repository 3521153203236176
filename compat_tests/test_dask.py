"""DuckArrays as dask's chunks, in one process and on a cluster of two."""

import pickle

import dask
import dask.array as da
import numpy as np
import pytest
from dask.base import tokenize
from dask.sizeof import sizeof
from distributed import Client, LocalCluster, wait
from distributed.protocol import deserialize, serialize

import duckdarray as dk
from compat_tests.helpers import assert_close
from tests.helpers import STORAGES, peak_bytes, run_python, sample, stored, tiny

VALUES = sample((40, 24), "f8", 3)

OPERATIONS = """
x * 2 + np.sqrt(abs(x))
x.sum(), x.mean(0), x.std(1), x.max(), x.argmin(0), (x > 1).any(1)
da.nanmean(x, 0), da.nanmax(x, 1)
x.T[3:, ::2], x[[5, 30, 1]], x.reshape(40, 4, 6), x.rechunk((40, 5))
x.cumsum(0), x.astype("f4"), da.where(x > 1, x, 0), da.clip(x, 0, 2)
da.concatenate([x, x]), da.stack([x, x])
x.T @ x, da.tensordot(x, x, (0, 0)), da.einsum("ij,ij->j", x, x)
x.map_overlap(lambda b: b + np.roll(b, 1, 0), depth=1, boundary="periodic")
da.percentile(x[:, 0], [10, 50]), da.median(x, 0), x[x > 1], x.vindex[[1, 30], [0, 7]]
x + a, a - x, np.maximum(a, x), np.concatenate([a, x])
""".strip().splitlines()


@pytest.mark.parametrize("code", OPERATIONS)
def test_operations(code, storage):
    def run(a):
        x = da.from_array(a, chunks=(16, 12))
        lazy = eval(f"{code},", {"x": x, "a": a, "da": da, "np": np})
        assert all(isinstance(array, da.Array) for array in lazy)
        return dask.compute(*lazy, scheduler="sync")  # whose tasks see this thread's options

    for got, want in zip(run(stored(VALUES, storage)), run(VALUES), strict=True):
        assert_close(got, want)
        assert got.size < VALUES.size or got.storage == storage


@pytest.mark.parametrize("imports", ["dask.array, duckdarray", "duckdarray, dask.array"])
def test_registered_in_either_order_of_import(imports):
    code = f"""
        import {imports}
        print(dask.array.chunk_types.is_valid_chunk_type(duckdarray.DuckArray))
    """
    assert run_python(code) == "True\n"


@pytest.mark.parametrize("storage", STORAGES)
def test_tokens_follow_the_contents(storage):
    with tiny():
        a = stored(VALUES, storage)
        first = tokenize(a, ensure_deterministic=True)
        assert first == tokenize(stored(VALUES, storage)) == tokenize(pickle.loads(pickle.dumps(a)))
        others = [a[1:], a[:-1], a[::-1], a.T, a.reshape(24, 40), a.view("i8"), a + 1, a[:0]]
        tokens = {first, *map(tokenize, others)}
        a[7, 7] = 99
        assert len({*tokens, tokenize(a)}) == len(others) + 2


def test_tokens_decode_nothing(tmp_path):
    with tiny():
        a = dk.compressed(VALUES)
        dk.save(tmp_path / "a.b2nd", a)
        opened = dk.open(tmp_path / "a.b2nd", mode="c")
        with dk.profile() as profile:
            tokenize(a, a[3:].T)
            before = tokenize(opened)
        assert profile.to_dict()["decode"]["count"] == 0
        assert tokenize(opened) == before
        opened[0, 0] = 99
        assert tokenize(opened) != before


@pytest.mark.parametrize("mode", ["r", "c"])
def test_an_open_file_stays_on_disk(tmp_path, mode):
    np.save(tmp_path / "a.npy", values := np.random.default_rng(0).random((512, 1024)))
    with tiny(1 << 14, work_bytes="1MiB"):
        opened, found = dk.open(tmp_path / "a.npy", mode), []
        for array in opened, opened * 2:
            assert (
                peak_bytes(lambda x=array: found.append(da.from_array(x, 128))) < values.nbytes / 4
            )
        if mode == "c":
            opened[0] = 0
        assert_close([x[0].compute(scheduler="sync") for x in found], [values[0], values[0] * 2], 0)


def test_a_graph_carries_only_the_path(tmp_path):
    np.save(tmp_path / "a.npy", values := np.random.default_rng(0).random((99, 999)))
    sent = pickle.dumps(da.from_array(dk.open(tmp_path / "a.npy", pickle="path"), 500))
    assert len(sent) < values.nbytes / 20
    assert_close(pickle.loads(sent).sum(0).compute(), values.sum(0))


def mostly_zeros(seed):
    rng = np.random.default_rng(seed)
    return np.where(rng.random((512, 1024)) < 0.01, rng.random((512, 1024)), 0)


def test_chunks_travel_compressed_and_out_of_band():
    values = mostly_zeros(0)
    deferred = dk.compressed(values) * 2
    header, frames = serialize(deferred, on_error="raise")
    assert len(frames) > 1
    assert sum(map(len, frames)) == pytest.approx(sizeof(deferred), rel=0.05)
    assert sizeof(deferred) < values.nbytes / 10
    arrived = deserialize(header, frames)
    assert arrived.storage == "compressed"
    assert_close(arrived, values * 2, 0)


def test_on_a_cluster():
    values = np.concatenate([mostly_zeros(seed) for seed in range(4)])
    settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with LocalCluster(n_workers=2, **settings) as cluster, Client(cluster) as client:
        client.run(dk.set_options, threads=1, fallback="raise")
        workers = list(client.nthreads())
        chunks = [
            client.scatter(dk.compressed(part), workers=[workers[number % 2]])
            for number, part in enumerate(np.split(values, 4))
        ]
        meta = dk.empty((0, 0))
        x = da.concatenate([da.from_delayed(chunk, (512, 1024), meta=meta) for chunk in chunks])
        y = (x + x[::-1]).persist()  # each sum has one operand on each worker
        wait(y)
        storages = y.map_blocks(lambda b: np.array([[b.storage]]), meta=np.empty((0, 0), "U10"))
        assert set(storages.compute().flat) == {"compressed"}
        assert sum(client.nbytes(summary=False).values()) < 2 * values.nbytes / 10
        moved = sum(
            client.run(lambda dask_worker: dask_worker.transfer_outgoing_bytes_total).values()
        )
        assert 0 < moved < values.nbytes / 5
        whole = y.compute()
        assert whole.storage == "compressed"
        assert_close(whole, values + values[::-1], 0)
        assert_close(y.mean(0).compute(), (values + values[::-1]).mean(0))
