"""array-api-compat and array-api-extra, on which libraries build their own support."""

import array_api_compat as compat
import array_api_extra as xpx
import pytest

import duckdarray as dk
from compat_tests.helpers import compare, undecoded
from tests.helpers import sample, stored

VALUES = sample((60, 40), "f8", 2)


def test_compat_recognises_the_array(storage):
    a = stored(VALUES, storage)
    with undecoded(a):
        assert compat.array_namespace(a, 1.0, None) is dk
        assert compat.is_array_api_obj(a)
        assert compat.is_writeable_array(a)
        assert not compat.is_lazy_array(a)
        assert not compat.is_numpy_array(a)
        assert compat.to_device(a, compat.device(a)) is a
        assert compat.size(a) == VALUES.size


@pytest.mark.parametrize(
    "act",
    [
        lambda a: xpx.at(a, a > 2).set(0, copy=True),
        lambda a: xpx.at(a)[3:, 0].add(1, copy=True),
        lambda a: xpx.apply_where(a > 0, a, lambda x: 1 / x, fill_value=0.0),
        lambda a: xpx.atleast_nd(a, ndim=4),
        lambda a: xpx.cov(a.T),
        lambda a: xpx.create_diagonal(a[0]),
        lambda a: xpx.isclose(a, a[::-1]),
        lambda a: xpx.kron(a, a[:2, :2]),
        lambda a: xpx.nan_to_num(a),
        lambda a: xpx.nunique(a),
        lambda a: xpx.one_hot(a[0].astype(int) % 3, 3),
        lambda a: xpx.pad(a, 2),
        lambda a: xpx.setdiff1d(a, a[0, :3]),
        lambda a: xpx.sinc(a),
    ],
)
def test_extra(act, storage):
    compare(act, storage, VALUES)
