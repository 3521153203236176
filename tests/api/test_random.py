"""dk.random gives NumPy's values for a seed, and leaves the stream where NumPy leaves it."""

import copy
import pickle

import numpy as np
import pytest

import duckdarray as dk
from tests.helpers import STORAGES, assert_eq, peak_bytes, sample, stored, tiny

SIZE = (7, 11)
SHARED = {
    "beta": (2, 3), "binomial": (40, 0.3), "chisquare": (3,), "exponential": (2.0,), "f": (3, 4),
    "gamma": (0.5, 2), "geometric": (0.2,), "gumbel": (1, 2), "hypergeometric": (20, 30, 15),
    "laplace": (1, 2), "logistic": (1, 2), "lognormal": (0, 1), "logseries": (0.6,),
    "negative_binomial": (5, 0.4), "noncentral_chisquare": (3, 2), "noncentral_f": (3, 4, 2),
    "normal": (np.arange(11), np.arange(1, 8)[:, None]), "pareto": (2,), "poisson": (30,),
    "power": (2,), "random": (), "rayleigh": (2,), "standard_cauchy": (),
    "standard_exponential": (), "standard_gamma": (2,), "standard_normal": (), "standard_t": (4,),
    "triangular": (0, 1, 3), "uniform": (-1, 1), "vonmises": (0, 2), "wald": (1, 2),
    "weibull": (2,), "zipf": (3,), "dirichlet": ([1, 2, 3],), "multinomial": (9, [0.2, 0.3, 0.5]),
    "multivariate_normal": ([0, 1], [[1, 0], [0, 4]]), "choice": (np.arange(5.0),),
}  # fmt: skip
KINDS = {"default_rng": np.random.default_rng, "RandomState": np.random.RandomState}


def compare(kind, name, *args, storage="compressed", **kwargs):
    ours, theirs = getattr(dk.random, kind)(5), KINDS[kind](5)
    with tiny(40):
        got = getattr(ours, name)(*args, **kwargs, storage=storage)
    assert_eq(got, getattr(theirs, name)(*args, **kwargs))
    assert not isinstance(got, dk.DuckArray) or got.storage == storage
    assert ours.standard_normal() == theirs.standard_normal()
    assert_eq(ours.choice(1000, 3), theirs.choice(1000, 3))


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize("kind", KINDS)
def test_distributions(kind, storage):
    for name, args in SHARED.items():
        for size in SIZE, (0, 3), (), 1:
            if name != "normal" or size == SIZE:
                compare(kind, name, *args, size, storage=storage)
    compare(kind, "normal", *SHARED["normal"], storage=storage)
    compare(kind, "uniform", storage=storage)


@pytest.mark.parametrize("dtype", ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"])
def test_integers(dtype):
    least, most = (0, 1) if dtype == "?" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    for low, high in (least, most + 1), (0, most), (least, most // 3 + 2), (1, 2):
        compare("default_rng", "integers", low, high, (13, 37), dtype)
        compare("default_rng", "integers", low, high - 1, 301, dtype, endpoint=True)
        compare("RandomState", "randint", low, high, (13, 37), dtype)
    compare("default_rng", "integers", [most] * 11, size=SIZE, dtype=dtype)
    for low, high in (0, most + 2), (least - 1, 1), (1, 1):
        with tiny(), pytest.raises(ValueError, match=r"bounds|low|high"):
            dk.random.default_rng(0).integers(low, high, 100, dtype, storage="compressed")


@pytest.mark.parametrize(
    ("kind", "name", "args", "kwargs"),
    [
        ("default_rng", "random", (SIZE, "f4"), {}),
        ("default_rng", "standard_normal", (SIZE,), {"dtype": "f4"}),
        ("default_rng", "standard_exponential", (SIZE,), {"method": "inv"}),
        ("default_rng", "multivariate_hypergeometric", ([5, 6, 7], 8, SIZE), {}),
        ("default_rng", "multivariate_hypergeometric", ([5, 6, 7], 8, SIZE, "count"), {}),
        ("default_rng", "multinomial", ([3, 30], [0.5, 0.5], (9, 2)), {}),
        ("default_rng", "choice", (sample((3, 5), "f8"), SIZE), {"axis": 1}),
        ("default_rng", "choice", (90, SIZE, False), {"shuffle": False}),
        ("default_rng", "choice", (["a", "bc"], 50), {"p": [0.1, 0.9]}),
        ("default_rng", "choice", ([4, 5, 6],), {}),
        ("default_rng", "choice", (6,), {}),
        ("default_rng", "permutation", (50,), {}),
        ("default_rng", "permuted", (sample(SIZE, "i8"),), {"axis": 1}),
        ("RandomState", "choice", (3, SIZE, True, [0.2, 0.3, 0.5]), {}),
        ("RandomState", "rand", SIZE, {}),
        ("RandomState", "randn", SIZE, {}),
        ("RandomState", "randn", (), {}),
    ],
)
def test_other_arguments(kind, name, args, kwargs):
    compare(kind, name, *args, **kwargs)


def test_legacy_functions_share_numpys_state():
    def script(random):
        random.seed(3)
        return random.rand(4, 9), random.randn(33), random.randint(9, size=40), random.ranf()

    with tiny(storage="compressed"):
        got = script(dk.random)
    assert got[0].storage == "compressed"
    after = np.random.get_state()[2]  # noqa: NPY002
    assert_eq(got, script(np.random))
    assert after == np.random.get_state()[2]  # noqa: NPY002


@pytest.mark.parametrize("storage", STORAGES)
@pytest.mark.parametrize(
    "act",
    [
        lambda rng, x: rng.shuffle(x),
        lambda rng, x: rng.shuffle(x, axis=1),
        lambda rng, x: rng.shuffle(x[1:, 2]),
        lambda rng, x: rng.permutation(x, 1),
        lambda rng, x: rng.permuted(x),
        lambda rng, x: rng.permuted(x.T),
        lambda rng, x: rng.permuted(x, axis=0),
        lambda rng, x: rng.permuted(x, axis=1, out=x),
        lambda rng, x: rng.choice(x, 4, replace=False),
        lambda rng, x: rng.normal(x, 2),
        lambda rng, x: rng.random(out=x),
        lambda rng, x: rng.standard_normal(out=x.T),
    ],
)
def test_array_operands(act, storage):
    values = np.arange(77.0).reshape(SIZE)
    with tiny():
        x = stored(values, storage)
        got = act(dk.random.default_rng(1), x)
    assert_eq(got, act(np.random.default_rng(1), values))
    assert_eq(x, values)
    assert x.storage == storage


def test_legacy_shuffle_and_lists():
    values, items, wanted = np.arange(77).reshape(SIZE), [*range(9)], [*range(9)]
    with tiny():
        x = dk.compressed(values)
        for rng, array, sequence in (
            (dk.random.RandomState(2), x, items),
            (np.random.RandomState(2), values, wanted),
        ):
            rng.shuffle(array)
            rng.shuffle(sequence)
    assert_eq(x, values)
    assert items == wanted


@pytest.mark.parametrize("kind", KINDS)
def test_generators_copy_and_pickle(kind):
    rng = getattr(dk.random, kind)(0)
    rng.standard_normal(3)
    twins = copy.deepcopy(rng), pickle.loads(pickle.dumps(rng))
    want = np.asarray(rng.standard_normal(4))
    for twin in twins:
        assert_eq(twin.standard_normal(4), want)


def test_spawned_generators_are_ours():
    ours, theirs = dk.random.default_rng(0).spawn(1), np.random.default_rng(0).spawn(1)
    assert_eq(ours[0].random(3), theirs[0].random(3))


@pytest.mark.parametrize(
    ("error", "act"),
    [
        (ValueError, lambda rng: rng.normal(0, -1, 100)),
        (ValueError, lambda rng: rng.normal(np.zeros(3), 1, 100)),
        (ValueError, lambda rng: rng.random(-1)),
        (ValueError, lambda rng: rng.random(100, storage="zipped")),
        (ValueError, lambda rng: rng.choice([], 100)),
        (TypeError, lambda rng: rng.random(100, colour=1)),
        (TypeError, lambda rng: rng.random(100, size=100)),
        (TypeError, lambda rng: rng.random(out=dk.zeros(100, "f4"))),
        (ValueError, lambda rng: rng.shuffle(dk.broadcast_to(dk.zeros(100), (2, 100)))),
    ],
)
def test_bad_arguments(error, act):
    with tiny(storage="compressed"), pytest.raises(error):
        act(dk.random.default_rng(0))


def test_a_compressed_draw_is_never_whole():
    rng = dk.random.default_rng(0)
    with dk.options(tile_bytes="64KiB"):
        rng.poisson(0.01, 1 << 16, storage="compressed")
        assert peak_bytes(lambda: rng.poisson(0.01, 1 << 21, storage="compressed")) < 4 << 20
