"""However workspaces nest, cycle, spill and are released, no live array or export changes."""

from contextlib import ExitStack, suppress

import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

import duckdarray as dk
from tests.helpers import tiny

WORKSPACES = {
    "plain": {},
    "fixed": {"size": 2048, "learning": "none"},
    "ring": {"cycles": 2, "strict": True},
    "heap": {"limit": 2048},
    "compress": {"limit": 2048, "spill": "compress"},
    "disk": {"limit": 1024, "spill": "disk"},
    "fail": {"limit": 2048, "spill": "fail"},
    "mapped": {"file": True},
}
names = st.sampled_from(sorted(WORKSPACES))
picks = st.integers(0, 99)
has_arrays = precondition(lambda self: self.arrays)


class Workspaces(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.scope, self.open = ExitStack(), []
        self.scope.enter_context(tiny(256, threads=2))
        self.arrays, self.exports, self.serial = [], [], 0

    def derive(self, pick, ours, theirs=np.copy):
        duck, want = self.arrays[pick % len(self.arrays)]
        with suppress(dk.WorkspaceMemoryError, dk.ScopeError):
            if (result := ours(duck)) is not duck:
                self.arrays.append((result, theirs(want)))

    @rule(name=names)
    def enter(self, name):
        self.open.append(dk.workspace(name, **WORKSPACES[name]).__enter__())

    @precondition(lambda self: self.open)
    @rule(again=st.booleans())
    def leave(self, again):
        workspace = self.open.pop()
        workspace.__exit__()
        if again:
            self.enter(workspace.name)

    @rule(name=names)
    def release(self, name):
        workspace = dk.workspace(name, **WORKSPACES[name])
        if not workspace.is_open:
            workspace.release()

    @rule(size=st.sampled_from([3, 40, 100, 200]), storage=st.sampled_from(["dense", "compressed"]))
    def create(self, size, storage):
        self.serial += 1000
        with suppress(dk.WorkspaceMemoryError):
            duck = dk.arange(self.serial, self.serial + size, storage=storage)
            assert duck.workspace is (self.open[-1] if self.open else None)
            self.arrays.append((duck, np.arange(self.serial, self.serial + size)))

    @has_arrays
    @rule(pick=picks, function=st.sampled_from([lambda a: a * 3 + a, lambda a: a[::2], np.copy]))
    def compute(self, pick, function):
        self.derive(pick, function, function)

    @has_arrays
    @rule(pick=picks, move=st.sampled_from(["detach", "leverage", "migrate"]))
    def move(self, pick, move):
        self.derive(pick, lambda a: getattr(a, move)())

    @has_arrays
    @rule(pick=picks, name=names)
    def move_by_name(self, pick, name):
        dk.workspace(name, **WORKSPACES[name])
        self.derive(pick, lambda a: a.leverage_to(name))

    @has_arrays
    @rule(
        pick=picks,
        export=st.sampled_from([np.asarray, np.from_dlpack, lambda a: np.asarray(a).data]),
    )
    def export_and_drop(self, pick, export):
        duck, want = self.arrays.pop(pick % len(self.arrays))
        if duck.storage == "dense" and duck.is_in_scope:
            self.exports.append((export(duck), want))

    @has_arrays
    @rule(pick=picks)
    def drop(self, pick):
        del self.arrays[pick % len(self.arrays)]

    @invariant()
    def nothing_has_changed(self):
        for array, want in self.arrays + self.exports:
            if getattr(array, "is_in_scope", True) or array.workspace.name != "ring":
                assert np.array_equal(np.asarray(array), want)

    @invariant()
    def limits_hold(self):
        for workspace in dk.workspaces():
            assert workspace.limit is None or workspace.stats.peak <= workspace.limit

    def teardown(self):
        while self.open:
            self.leave(again=False)
        for workspace in dk.workspaces():
            workspace.release()
        self.scope.close()


TestWorkspaces = Workspaces.TestCase
TestWorkspaces.settings = settings(max_examples=2 * settings().max_examples, stateful_step_count=40)
