"""scikit-learn with Array API dispatch, on its own digits and diabetes data."""

import inspect

import numpy as np
import pytest
import sklearn
from sklearn import datasets, metrics
from sklearn.decomposition import PCA
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.linear_model import OrthogonalMatchingPursuitCV, Ridge
from sklearn.model_selection import cross_val_score, train_test_split
from sklearn.neighbors import NeighborhoodComponentsAnalysis
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, Normalizer, StandardScaler
from sklearn.utils import all_estimators, estimator_checks
from threadpoolctl import threadpool_limits

import duckdarray as dk
from compat_tests.helpers import assert_close, compare, undecoded
from tests.helpers import peak_bytes, stored

TILE_BYTES = 1024
DIGITS, LABELS = datasets.load_digits(return_X_y=True)
DIGITS, LABELS = DIGITS[:600, 18:30].copy(), LABELS[:600]
PATIENTS, PROGRESS = datasets.load_diabetes(return_X_y=True)


@pytest.fixture(autouse=True)
def dispatch():
    with sklearn.config_context(array_api_dispatch=True):
        yield


@pytest.mark.parametrize("solver", ["covariance_eigh", "full", "randomized"])
def test_pca(solver, storage):
    def fit(X):
        model = PCA(3, svd_solver=solver, power_iteration_normalizer="QR", random_state=0).fit(X)
        scores = model.transform(X)
        return model.components_, model.explained_variance_, scores, model.inverse_transform(scores)

    compare(fit, storage, DIGITS, rtol=1e-6)


@pytest.mark.parametrize("weighted", [False, True])
def test_ridge(weighted, storage):
    def fit(X, y):
        model = Ridge(0.1, solver="svd").fit(X, y, sample_weight=y / 100 if weighted else None)
        return model.coef_, model.intercept_, model.predict(X)

    compare(fit, storage, PATIENTS, PROGRESS)


@pytest.mark.parametrize("model", [PCA(3), Ridge(solver="svd")], ids=["PCA", "Ridge"])
def test_a_fit_holds_a_fraction_of_the_matrix(model):
    with dk.options(tile_bytes="32KiB", work_bytes="2MiB", threads=2, fallback="raise"):
        X = dk.random.default_rng(0).poisson(0.05, (65536, 48), storage="compressed") / 2
        y = X.evaluate().sum(axis=1).evaluate()
        assert peak_bytes(lambda: model.fit(X, y)) < X.nbytes / 4


def test_linear_discriminant_analysis(storage):
    def fit(X, y):
        model = LinearDiscriminantAnalysis().fit(X, y)
        return model.coef_, model.predict(X), model.predict_proba(X), abs(model.transform(X))

    compare(fit, storage, DIGITS, LABELS, rtol=1e-6)


@pytest.mark.parametrize("scaler", [StandardScaler, MinMaxScaler, Normalizer])
def test_scalers(scaler, storage):
    assert compare(lambda X: scaler().fit_transform(X), storage, DIGITS).storage == storage


def test_splits_and_pipelines(storage):
    compare(lambda *x: train_test_split(*x, random_state=0), storage, PATIENTS, PROGRESS)
    model = make_pipeline(StandardScaler(), PCA(4), Ridge(solver="svd"))
    X, y = stored(PATIENTS, storage), stored(PROGRESS, storage)
    with undecoded(X):
        got = cross_val_score(model, X, y, cv=2, error_score="raise")
    np.testing.assert_allclose(got, cross_val_score(model, PATIENTS, PROGRESS, cv=2))


@pytest.mark.parametrize(
    ("metric", "truth"),
    [
        (metrics.mean_squared_error, PROGRESS),
        (metrics.mean_absolute_error, PROGRESS),
        (metrics.r2_score, PROGRESS),
        (metrics.explained_variance_score, PROGRESS),
        (metrics.accuracy_score, LABELS),
        (metrics.f1_score, LABELS % 2),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_metrics(metric, truth, storage):
    guess = np.roll(truth, 10)
    assert metric(stored(truth, storage), stored(guess, storage)) == pytest.approx(
        metric(truth, guess)
    )


@pytest.mark.parametrize(
    "metric", [metrics.pairwise.cosine_similarity, metrics.pairwise.rbf_kernel]
)
def test_pairwise_metrics(metric, storage):
    compare(metric, storage, PATIENTS, PATIENTS[:9])


@pytest.mark.parametrize(
    ("estimator", "values"),
    [
        (PCA(2, svd_solver="covariance_eigh"), True),
        (PCA(2, svd_solver="full"), True),
        (Ridge(solver="svd"), True),
        (LinearDiscriminantAnalysis(), False),
        (StandardScaler(), True),
    ],
    ids=str,
)
def test_its_own_estimator_checks(estimator, values, storage):
    where = ["duckdarray"]
    if "X_ns_and_device" in inspect.signature(estimator_checks.check_array_api_input).parameters:
        where = [estimator_checks.NamespaceAndDevice("duckdarray", None)] * 2  # from version 1.10
    with dk.options(storage=storage, tile_bytes=256):
        estimator_checks.check_array_api_input(
            type(estimator).__name__, estimator, *where, check_values=values
        )


def test_estimators_without_dispatch_decode(storage):
    with sklearn.config_context(array_api_dispatch=False):
        got = Ridge().fit(stored(PATIENTS, storage), stored(PROGRESS, storage)).coef_
        assert_close(dk.asarray(got), Ridge().fit(PATIENTS, PROGRESS).coef_)


FLOWERS, SPECIES = (x[::3] for x in datasets.load_iris(return_X_y=True))


def fitted(kind, convert):
    """Return the arrays that a fit with the default settings learns."""
    model = kind()
    seeded = {"random_state": 0, "n_estimators": 2, "max_iter": 4, "cv": 2}
    model.set_params(**{key: x for key, x in seeded.items() if key in model.get_params()})
    model.fit(convert(FLOWERS.copy()), convert(SPECIES.copy()))
    learnt = {key: x for key, x in vars(model).items() if key[0] != "_" and key[-1] == "_"}
    return {key: x for key, x in learnt.items() if isinstance(x, (np.ndarray, dk.DuckArray))}


def assert_same_fit(kind, want):
    got = fitted(kind, dk.compressed)
    assert got.keys() == want.keys()
    for key, values in want.items():
        if values.dtype.kind in "biuf":
            np.testing.assert_allclose(got[key], values, 1e-6, 1e-9, err_msg=f"{kind}.{key}")


@pytest.mark.filterwarnings("ignore")
def test_every_estimator_that_fits_an_ndarray_fits_a_compressed_array():
    count = 0
    with sklearn.config_context(array_api_dispatch=False), threadpool_limits(1):
        for _, kind in all_estimators():
            try:
                want = fitted(kind, np.asarray)
            except (TypeError, ValueError, AttributeError):  # it needs arguments, or other data
                continue
            assert_same_fit(kind, want)
            count += 1
    assert count > 150


@pytest.mark.parametrize(
    "kind", [GaussianProcessRegressor, NeighborhoodComponentsAnalysis, OrthogonalMatchingPursuitCV]
)
def test_estimators_that_need_ndarrays_under_dispatch(kind):
    assert_same_fit(kind, fitted(kind, np.asarray))


def test_isdtype_takes_what_check_array_gives_it():
    assert dk.isdtype(int, "integral") and not dk.isdtype("float32", "integral")
