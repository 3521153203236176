"""pandas holds ndarrays, so it decodes what it is given."""

import numpy as np
import pandas as pd
import pytest

import duckdarray as dk
from compat_tests.helpers import assert_close
from tests.helpers import sample, stored

VALUES = sample((50, 3), "f8") + 5


@pytest.mark.parametrize(
    "act",
    [
        lambda a: pd.DataFrame(a, columns=list("xyz")),
        lambda a: pd.DataFrame({"x": a[:, 0], "y": a[:, 1]}),
        lambda a: pd.Series(a[:, 0]),
        lambda a: pd.Series(VALUES[:, 1]) + a[:, 0],
        lambda a: a[:, 0] * pd.Series(VALUES[:, 1]),
        lambda a: np.arctan2(pd.Series(VALUES[:, 1]), a[:, 0]),
        lambda a: np.arctan2(a, pd.DataFrame(VALUES)),
        lambda a: pd.DataFrame(VALUES).assign(w=a[:, 0]),
        lambda a: pd.DataFrame(VALUES)[np.asarray(a[:, 0] > 6)],
    ],
)
def test_frames_and_series(act, storage):
    got, want = act(stored(VALUES, storage)), act(VALUES)
    assert type(got) is type(want)
    assert got.equals(want)


def test_the_namespace_treats_pandas_as_numpy_does(storage):
    frame = pd.DataFrame(VALUES)
    assert dk.log(frame).equals(np.log(frame))
    assert dk.mean(frame, axis=0).equals(np.mean(frame, axis=0))
    assert dk.std(frame[0]) == np.std(frame[0])
    assert_close(dk.asarray(frame, storage=storage), VALUES)
    chosen = dk.where(frame[0] > 6, stored(VALUES[:, 1], storage), 0)
    assert_close(chosen, np.where(frame[0] > 6, VALUES[:, 1], 0))
