"""SciPy with ``SCIPY_ARRAY_API=1``."""

import operator
import os
import pickle

import numpy as np
import pytest
from scipy import fft, integrate, ndimage, sparse, special, stats
from scipy.cluster import vq

import duckdarray as dk
from compat_tests.helpers import assert_close, compare
from tests.helpers import run_python, stored

VALUES = np.random.default_rng(0).gamma(2, size=(240, 12)).round(2) + 0.5
MODULES = {"np": np, "fft": fft, "integrate": integrate, "ndimage": ndimage}
MODULES |= {"special": special, "stats": stats, "vq": vq}

STREAMED = """
stats.zscore(a)
stats.skew(a), stats.kurtosis(a), stats.moment(a, 3), stats.sem(a), stats.variation(a)
stats.gmean(a), stats.hmean(a), stats.entropy(a), stats.tmean(a, (1, 3))
stats.describe(a)[2:]
tuple(stats.ttest_ind(a[:100], a[100:])), tuple(stats.ttest_1samp(a, 2.0))
tuple(stats.pearsonr(a[:, 0], a[:, 1]))
stats.quantile(a, 0.3)
fft.fft(a), fft.irfft(fft.rfft(a, axis=0), axis=0), fft.fftn(a), fft.fftshift(a)
special.logsumexp(a, axis=0), special.softmax(a, axis=1), special.log_softmax(a)
special.erf(a), special.gammaln(a), special.xlogy(a, a), special.expit(a), special.jv(2, a)
integrate.trapezoid(a, axis=0), integrate.cumulative_trapezoid(a)
vq.whiten(a)
""".strip().splitlines()

#: SciPy hands these to compiled code, as ndarrays, and gives the results back to the namespace.
CONVERTED = """
vq.vq(a, a[:3])
vq.kmeans2(a, a[:3], minit="matrix")
fft.dct(a)
special.polygamma(1, a)
ndimage.gaussian_filter(a, 1)
""".strip().splitlines()


@pytest.mark.parametrize("code", STREAMED)
def test_streamed(code, storage):
    compare(lambda a: eval(code, MODULES, {"a": a}), storage, VALUES)


@pytest.mark.parametrize("code", CONVERTED)
def test_converted(code, storage):
    got = eval(code, MODULES, {"a": stored(VALUES, storage)})
    assert_close(got, eval(code, MODULES, {"a": VALUES}))


def test_ufuncs_stream_without_dispatch():
    code = """
        import scipy.special, duckdarray as dk

        dk.set_options(tile_bytes=64, fallback="raise", max_dense_bytes=64)
        a = dk.compressed([1.0] * 99)
        print(*[x.storage for x in scipy.special.sici(scipy.special.erf(a))])
    """
    assert run_python(code, env=os.environ | {"SCIPY_ARRAY_API": ""}) == "compressed compressed\n"


@pytest.mark.parametrize(
    "fill, dtype",
    [
        (lambda image, out: ndimage.label(image, output=out), "i4"),
        (lambda image, out: ndimage.label(image, None, out), "i8"),
        (lambda image, out: ndimage.binary_erosion(image, output=out), "?"),
        (lambda image, out: ndimage.binary_fill_holes(image, output=out), "?"),
        (lambda image, out: ndimage.morphological_gradient(image * 1.0, 3, output=out), "f8"),
        (lambda image, out: ndimage.zoom(image * 1.0, 1, out), "f8"),
        (lambda image, out: ndimage.distance_transform_edt(image, distances=out), "f8"),
    ],
)
def test_ndimage_fills_an_output(fill, dtype, storage):
    image, want = VALUES > 1.5, np.zeros(VALUES.shape, dtype)
    out = stored(want, storage)
    fill(image, want)
    fill(stored(image, storage), out)
    assert want.any()
    assert_close(out, want)


def test_the_functions_of_ndimage_can_still_be_pickled():
    assert pickle.loads(pickle.dumps(ndimage.label)) is ndimage.label


@pytest.mark.parametrize("operate", [operator.eq, operator.lt, operator.add, operator.mul])
@pytest.mark.filterwarnings("ignore::scipy.sparse.SparseEfficiencyWarning")
def test_a_sparse_array_as_an_operand_and_under_a_mask(operate, storage):
    def dense(x):
        return x.toarray() if sparse.issparse(x) else np.asarray(x)

    a, other = stored(VALUES, storage), sparse.csr_array(np.triu(VALUES))
    with dk.options(fallback="allow"):
        assert np.array_equal(dense(operate(a, other)), dense(operate(VALUES, other)))
        assert np.array_equal(dense(operate(other, a)), dense(operate(other, VALUES)))
    assert np.array_equal(dense(other[a[:, 0] > 2]), dense(other[VALUES[:, 0] > 2]))
