import asyncio
import errno
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import duckdarray as dk
from duckdarray._memory import postponed
from tests.helpers import assert_eq, on_linux, run_python

N = 1 << 14  # 128 KiB of float64


@pytest.fixture(autouse=True)
def forget_earlier_workspaces():
    for workspace in dk.workspaces():
        workspace.release()


def address(array):
    return np.asarray(array).ctypes.data


def noise(count=N, seed=0):
    return np.random.default_rng(seed).random(count)


def test_dense_results_and_creation_draw_from_the_arena():
    outside = dk.ones(N)
    with dk.workspace("w") as w:
        made = [outside + 1, dk.zeros(3), dk.arange(N), dk.array([1, 2]), np.sort(outside)]
        made += [outside.copy(), outside.astype("f4"), np.linalg.inv(dk.eye(2)), dk.ones(2) * 2]
        assert all(a.workspace is w and a.is_attached and a[1:].is_attached for a in made)
        assert w.stats.used >= sum(a.nbytes for a in made)
        assert not outside[1:].is_attached
        assert not dk.asarray(np.ones(3)).is_attached
        with dk.no_workspace():
            assert dk.current_workspace() is None
            assert not (outside + 1).is_attached
        assert dk.current_workspace() is w
    assert dk.workspaces() == [w]
    assert "'w', closed, cycle 1" in repr(w)


def test_a_dead_temporary_is_reused_within_the_cycle_and_zeros_are_zero():
    with dk.workspace("w") as w:
        first = address(dk.ones(N))
        again = dk.zeros(N)
        assert address(again) == first
        assert not again.any()
    assert w.stats.reuses >= 1


@pytest.mark.parametrize(
    "export",
    [
        lambda a: a[5:],
        np.asarray,
        lambda a: np.asarray(a)[5:].reshape(-1, 1).T,
        lambda a: memoryview(np.asarray(a)),
        np.from_dlpack,
    ],
)
def test_an_export_keeps_its_block(export):
    for value in range(4):
        with dk.workspace("w"):
            if value == 1:
                kept = export(dk.full(N, 7.0))
            dk.full(N, float(value))
    dk.workspace("w").release()
    assert (np.asarray(kept) == 7).all()


@pytest.mark.parametrize(
    ("learning", "grows"), [("none", []), ("first", [1]), (2, [1, 2]), ("peak", [1, 2, 3])]
)
def test_learning(learning, grows):
    w = dk.workspace("w", size=1024, learning=learning, overallocation=0.5)
    grown = []
    for cycle in 1, 2, 3:
        before = w.stats.capacity
        with w:
            dk.empty(N * 2**cycle)
        if w.stats.capacity != before:
            grown.append(cycle)
            assert w.stats.capacity == 1.5 * 8 * N * 2**cycle
    assert grown == grows


def test_varying_shapes_reach_a_plateau():
    rng = np.random.default_rng(0)
    mapped = []
    for _ in range(300):
        with dk.workspace("w") as w:
            a = dk.ones(rng.integers(1, N))
            (a * 2 + a).sum()
        mapped.append(w.stats.mapped)
    assert mapped[100] == mapped[-1]
    assert w.stats.capacity < 12 * 8 * N


def test_an_update_loop_maps_nothing_after_warm_up():
    weights, moment, slope = (dk.ones(N) for _ in range(3))
    mapped = []
    for _ in range(12):
        with dk.workspace("step") as w:
            moment = 0.9 * moment + 0.1 * slope
            weights = weights - 0.01 * moment / (np.sqrt(moment) + 1e-8)
        mapped.append(w.stats.mapped)
    assert mapped[4] == mapped[-1]


def test_spill_fail_names_the_bytes_and_recovers():
    with dk.workspace("w", limit=12 * N, spill="fail") as w:
        a = dk.ones(N)
        with pytest.raises(MemoryError, match="'w' was asked for 131,072 bytes") as caught:
            a + 1
        error = caught.value
        assert (error.asked, error.used, error.allowed) == (8 * N, 8 * N, 12 * N)
        with pytest.raises(dk.WorkspaceMemoryError):
            dk.compressed(noise())
        assert a.sum() == N
        garbage = [a]
        garbage.append(garbage)
        del a, error, caught, garbage
        assert dk.ones(N).workspace is w


def test_spill_heap():
    with dk.workspace("w", limit=12 * N) as w:
        a = dk.ones(N)
        b = a + 1
    assert (b.storage, b.workspace, w.stats.spills, w.stats.used) == ("dense", w, 1, 8 * N)


def test_spill_compress_counts_tiles_and_refuses_at_last():
    with dk.options(tile_bytes=4096), dk.workspace("w", limit=12 * N, spill="compress") as w:
        a = dk.arange(N, dtype="f8")
        b = a // 100
        assert (a.storage, b.storage) == ("dense", "compressed")
        assert w.stats.used == a.nbytes + b.stored_nbytes
        with pytest.raises(dk.WorkspaceMemoryError):
            np.sin(a)
        target = dk.zeros((N // 8, 64))
        with pytest.raises(dk.WorkspaceMemoryError), dk.options(work_bytes=1 << 16):
            for seed, row in enumerate(target):  # partial writes count too
                row[:] = noise(64, seed)
    assert_eq(b, np.arange(N, dtype="f8") // 100)


def test_spill_disk_leaves_no_file(tmp_path):
    values = noise(8 * N)
    settings = {"limit": N, "spill": "disk", "directory": tmp_path}
    with dk.options(tile_bytes=4096), dk.workspace(**settings) as w:
        a = dk.asarray(values) * 2
        assert w.stats.peak <= N < w.stats.spilled_bytes
        assert_eq(dk.dense(a), values * 2)
    assert_eq(pickle.loads(pickle.dumps(a)), values * 2)
    assert not list(tmp_path.iterdir())


def test_a_full_disk_raises_and_harms_nothing(monkeypatch):
    def no_space(*args):
        raise OSError(errno.ENOSPC, "No space left on device")

    values = noise()
    with dk.options(tile_bytes=4096), dk.workspace(limit=1, spill="disk"):
        a = dk.asarray(values) + 0
        with monkeypatch.context() as patch:
            patch.setattr(os, "pwrite", no_space)
            with pytest.raises(OSError, match="No space"):
                (a * 3).evaluate()
        assert_eq(a, values)
        assert_eq((a * 3).evaluate(), values * 3)


def test_a_deferred_result_is_stored_in_the_workspace_of_its_call():
    with dk.options(tile_bytes=4096):
        a = dk.compressed(noise())
        with dk.workspace("w") as w:
            b = a + 1
    assert w.stats.used == 0
    assert b.stored_nbytes == w.stats.used > 0


def test_an_arena_in_a_file(tmp_path):
    path = tmp_path / "arena"
    path.write_text("mine")
    with pytest.raises(FileExistsError, match="overwrite=True"):
        dk.workspace("w", file=path, size="1MB")
    assert path.read_text() == "mine"
    with dk.workspace("w", file=path, size="1MB", overwrite=True) as w:
        a = dk.full(4, 7.0)
        assert np.fromfile(path, count=4).tolist() == [7] * 4
        b = dk.ones(20 * N)
    assert path.stat().st_size > b.nbytes
    w.release()
    assert not list(tmp_path.iterdir())
    assert (a.sum(), b.sum()) == (28, 20 * N)


def test_a_forked_child_cannot_overwrite_a_mapped_arena():
    run_python(
        """
        import os, duckdarray as dk
        with dk.workspace("w", file=True, size="1MB"):
            ready, go = os.pipe()
            if (child := os.fork()) == 0:
                os.read(ready, 1)
                theirs = dk.full(1000, 2.0)
                os._exit(0)
            mine = dk.full(1000, 1.0)
            os.write(go, b"x")
            assert os.waitpid(child, 0)[1] == 0
            assert mine.sum() == 1000
        """
    )


@pytest.mark.parametrize("storage", ["dense", "compressed"])
def test_strict_names_the_fault_the_workspace_and_the_line(storage):
    with dk.workspace("w", strict=True):
        a = dk.ones(N, storage=storage)
        view, kept = a[1:], a.detach()
    uses = np.sum, np.asarray, repr, pickle.dumps, dk.DuckArray.detach, dk.DuckArray.evaluate
    for use in *uses, lambda a: a + 1, lambda a: a[0], lambda a: a.__setitem__(0, 1):
        for array in a, view:
            with pytest.raises(
                dk.ScopeError, match=r"leaked from workspace 'w'.*test_workspace.py:\d"
            ):
                use(array)
    with dk.workspace("w"), pytest.raises(dk.ScopeError, match="earlier cycle of workspace 'w'"):
        kept + a
    assert (kept.sum(), kept.storage, a.is_in_scope, a.shape) == (N, storage, False, (N,))


def test_a_ring_keeps_arrays_for_its_cycles():
    made = []
    for cycle in range(5):
        with dk.workspace("ring", cycles=3, strict=True):
            made.append(dk.full(9, cycle))
    assert [a.is_in_scope for a in made] == [False, False, True, True, True]
    assert made[2][0] == 2
    with pytest.raises(dk.ScopeError, match="earlier cycle"):
        made[1][0]


@pytest.mark.parametrize("storage", ["dense", "compressed"])
def test_moves(storage):
    values = noise()
    free = dk.asarray(values, storage=storage)
    assert free.detach() is free.leverage() is free.migrate() is free
    with dk.workspace("top") as top, dk.workspace("middle") as middle:
        with dk.workspace("low", strict=True) as low, dk.workspace("low"):
            a = free.migrate()
            assert a.migrate() is a
            moved = {low: a, middle: a.leverage(), top: a.leverage_to("top"), None: a.detach()}
            for home, array in moved.items():
                assert (array.workspace, array.storage) == (home, storage)
                assert home is None or home.stats.used == array.stored_nbytes
                assert_eq(array, values)
            with pytest.raises(ValueError, match="no workspace 'lost'"):
                a.leverage_to("lost")
        assert low.stats.cycles == 1
    with top:
        assert not dk.ones(3).leverage().is_attached


def test_an_exception_restores_the_outer_workspace():
    with dk.workspace("outer") as outer:
        with pytest.raises(KeyError), dk.workspace("inner"):
            raise KeyError
        assert dk.ones(3).workspace is outer
        with pytest.raises(RuntimeError, match="is open"):
            outer.release()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"limit": "lots"}, "limit"),
        ({"limit": -1}, "limit"),
        ({"spill": "cloud"}, "spill must be one of"),
        ({"cycles": 0}, "cycles"),
        ({"overallocation": -1}, "overallocation"),
        ({"size": "2MB", "limit": "1MB"}, "past the limit"),
    ],
)
def test_nonsense_settings(settings, message):
    with pytest.raises(ValueError, match=message):
        dk.workspace("w", **settings)
    assert dk.workspaces() == []


def test_conflicting_settings():
    w = dk.workspace("w", limit="1 KiB")
    assert dk.workspace("w", limit=1024, spill="heap") is dk.workspace("w") is w
    with pytest.raises(ValueError, match="already has limit=1024, not 2000"):
        dk.workspace("w", limit="2KB")
    w.release()
    assert dk.workspace("w", limit="2KB").limit == 2000


@pytest.mark.parametrize("name", ["w", None])
def test_threads_have_their_own_and_see_no_array_change(name):
    together = threading.Barrier(4)

    @dk.workspace(name)
    def step(value):
        return (dk.full(N, value) + 1) * 2

    def loop(number):
        together.wait()
        kept = [(value, step(value)) for value in range(100 * number, 100 * number + 40)][::7]
        together.wait()
        assert all((array == (value + 1) * 2).all() for value, array in kept)
        return {array.workspace for _, array in kept}

    with ThreadPoolExecutor(4) as pool:
        homes = list(pool.map(loop, range(4)))
    assert len(set.union(*homes)) == sum(map(len, homes)) == 4


def test_tasks_have_their_own():
    @dk.workspace("w", strict=True)
    async def job():
        a = dk.ones(3)
        await asyncio.sleep(0)
        return (a + 1).workspace

    async def inherits():
        return dk.ones(3).workspace

    async def main():
        with dk.workspace("w", strict=True) as mine:
            return mine, *await asyncio.gather(job(), job(), inherits())

    mine, one, other, inherited = asyncio.run(main())
    assert len({mine, one, other}) == 3
    assert inherited is None


@on_linux
@pytest.mark.parametrize("spill", ["compress", "disk"])
def test_the_process_stays_near_the_limit(spill):
    grown = run_python(
        """
        import sys, numpy as np, duckdarray as dk
        from benchmarks.measure import measure, rss
        dk.set_options(work_bytes="32MB", threads=2)
        dk.compressed(np.arange(1e6))
        before = rss()

        @dk.workspace(limit="32MB", spill=sys.argv[1])
        def job():
            x = dk.arange(2_000_000, dtype="f8")
            x = np.sqrt(x) if sys.argv[1] == "disk" else x // 50_000
            kept = [(x * k).evaluate() for k in range(20)]  # 320 MB
            assert np.isclose(sum(a.sum() for a in kept), 190 * x.sum())

        print(measure(job)[1].peak - before)
        """,
        spill,
    )
    assert int(grown) < 80 << 20


def test_ufuncs_on_large_arrays_are_fused_and_keep_their_meaning():
    x = np.linspace(1, 2, 4000)
    with dk.options(tile_bytes=1000), dk.workspace():
        a = dk.asarray(x) * 1
        b = np.sqrt(a * 2 + 1) / a
        c = b - a
        assert len(postponed.waiting) == 5
        assert (b.storage, b.shape, b.dtype) == ("dense", x.shape, x.dtype)
        a[:] = 0
        want = np.sqrt(x * 2 + 1) / x
        assert_eq([b, c], [want, want - x])
        shared = np.asarray(b)
        d = b + 1  # at once, since an ndarray can change b
        shared[:] = 0
        assert_eq(d, want + 1)
        with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
            1 / a
        with np.errstate(divide="ignore"):
            e = (1 / a)[::2] + c[::2]
        for _ in range(100):
            c = c + c / 8
    assert not postponed.waiting
    assert np.isinf(e).all()
    np.testing.assert_allclose(c, (want - x) * 1.125**100)


def test_fused_steps_keep_no_more_than_the_work_budget():
    x = np.ones(4000)
    with dk.options(tile_bytes=1000, work_bytes=4 * x.nbytes), dk.workspace() as workspace:
        total = dk.asarray(x) * 0
        for _ in range(30):
            total = total + dk.asarray(x) * 2
        assert workspace.stats.peak <= 8 * x.nbytes
    assert_eq(total, x * 60)
