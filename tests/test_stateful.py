"""Random programs of views, writes, deferred results and changes of storage, beside NumPy."""

import copy
import operator
import pickle
from contextlib import ExitStack

import hypothesis.extra.numpy as hnp
import numpy as np
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import Bundle, RuleBasedStateMachine, initialize, multiple, rule

from tests.helpers import STORAGES, assert_eq, check, sample, shapes, stored, tile_sizes, tiny

ELEMENTWISE = [operator.add, operator.mul, operator.sub, np.maximum, operator.gt]
IN_PLACE = [operator.iadd, operator.isub, operator.imul]


class Programs(RuleBasedStateMachine):
    arrays = Bundle("arrays")

    def __init__(self):
        super().__init__()
        self.pairs = []
        self.scope = ExitStack()

    def keep(self, duck, array):
        self.pairs.append((duck, array))
        return duck, array

    def derive(self, function, *operands):
        """Keep ``function(*operands)`` without reading it, so that deferred work stays deferred."""
        ducks, arrays = zip(*operands, strict=True)
        try:
            want = function(*arrays)
        except (ValueError, TypeError):
            check(function, *operands)
            return multiple()
        if not isinstance(want, np.ndarray):
            return multiple()
        got = function(*ducks)
        assert got.flags.writeable == want.flags.writeable
        return self.keep(got, want)

    @initialize(target=arrays, tile_bytes=tile_sizes, threads=st.integers(1, 3), data=st.data())
    def start(self, tile_bytes, threads, data):
        self.scope.enter_context(tiny(tile_bytes, threads=threads))
        self.scope.enter_context(np.errstate(all="ignore"))
        self.shape = data.draw(shapes(min_dims=1, min_side=2, max_side=5))
        return self.make("f8", data.draw(st.sampled_from(STORAGES[1:])), "C", 0)

    @rule(
        target=arrays,
        dtype=st.sampled_from(["f8", "f4", "i4"]),
        storage=st.sampled_from(STORAGES),
        order=st.sampled_from("CF"),
        seed=st.integers(0, 99),
    )
    def make(self, dtype, storage, order, seed):
        values = np.array(sample(self.shape, dtype, seed, special=True), order=order)
        return self.keep(stored(values, storage), values)

    @rule(target=arrays, pair=arrays, data=st.data())
    def index(self, pair, data):
        index = data.draw(hnp.basic_indices(pair[1].shape, allow_newaxis=True, max_dims=4))
        return self.derive(lambda a: a[index], pair)

    @rule(
        target=arrays,
        pair=arrays,
        function=st.sampled_from(
            [
                np.transpose,
                np.flip,
                np.ravel,
                np.diagonal,
                np.copy,
                copy.deepcopy,
                lambda a: a.reshape(a.shape[::-1]),
                lambda a: a.reshape(-1, order="F"),
                lambda a: np.broadcast_to(a, (2, *a.shape)),
                lambda a: a.astype("f4"),
                lambda a: a + 1,
                lambda a: np.where(a > 0, a, -a),
            ]
        ),
    )
    def unary(self, pair, function):
        return self.derive(function, pair)

    @rule(target=arrays, one=arrays, other=arrays, function=st.sampled_from(ELEMENTWISE))
    def binary(self, one, other, function):
        if function is np.maximum:  # which zero it returns depends on the loop that NumPy picks
            return self.derive(lambda a, b: np.maximum(a, b) + 0, one, other)
        return self.derive(function, one, other)

    def change(self, function, *operands):
        ducks, arrays = zip(*operands, strict=True)
        try:
            function(arrays[0], *map(np.copy, arrays[1:]))
        except (ValueError, TypeError):
            check(function, *operands)
        else:
            function(*ducks)

    @rule(into=arrays, other=arrays, function=st.sampled_from(IN_PLACE))
    def in_place(self, into, other, function):
        self.change(function, into, other)

    @rule(into=arrays, other=arrays)
    def assign(self, into, other):
        if into[1].dtype.kind == "f" or other[1].dtype.kind != "f":  # NaN has no integer
            self.change(lambda a, b: operator.setitem(a, ..., b), into, other)

    @rule(into=arrays, value=st.sampled_from([0, -0.0, 5]), data=st.data())
    def fill(self, into, value, data):
        index = data.draw(hnp.basic_indices(into[1].shape))
        self.change(lambda a: operator.setitem(a, index, value), into)

    @rule(into=arrays)
    def fill_masked(self, into):
        self.change(lambda a: operator.setitem(a, a > 2, 1), into)

    @rule(pair=arrays, storage=st.sampled_from(STORAGES))
    def store_as(self, pair, storage):
        assert pair[0].store_as(storage).storage == storage

    @rule(pair=arrays)
    def evaluate(self, pair):
        pair[0].evaluate()

    @rule(pair=arrays)
    def read(self, pair):
        assert_eq(np.count_nonzero(pair[0]), np.count_nonzero(pair[1]))
        assert_eq(pickle.loads(pickle.dumps(pair[0])), pair[1])

    def teardown(self):
        with self.scope:
            for duck, array in self.pairs:
                assert_eq(duck, array)


TestPrograms = Programs.TestCase
TestPrograms.settings = settings(max_examples=3 * settings().max_examples, stateful_step_count=30)
