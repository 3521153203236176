"""pandas holds ndarrays, so it decodes what it is given."""

import operator

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris

import duckdarray as dk
from compat_tests.helpers import assert_close
from tests.helpers import check, sample, stored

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
        lambda a: pd.DataFrame(VALUES)[a[:, 0] > 6],
        lambda a: pd.DataFrame(VALUES).iloc[a[:, 0] > 6],
        lambda a: pd.DataFrame(VALUES).iloc[:, a[0] > a[0].min()],
        lambda a: pd.DataFrame(VALUES).loc[a[:, 0] > 6, 1],
        lambda a: pd.Series(VALUES[:, 1]).iloc[a[:, 0] > 6],
        lambda a: pd.Series(VALUES[:, 1], VALUES[:, 2] > 6)[a[:, 0] > 6],
        lambda a: pd.RangeIndex(50)[a[:, 0] > 6],
        lambda a: pd.Series(pd.date_range("1970", periods=50) == a[:, 0].astype("M8[D]")),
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


def test_assignment_through_a_mask(storage):
    frames = pd.DataFrame(VALUES), pd.DataFrame(VALUES)
    for frame, a in zip(frames, (stored(VALUES, storage), VALUES), strict=True):
        frame.loc[:, a[0] > a[0].min()] = 0
        frame.iloc[a[:, 0] > 6] = -1
    assert frames[0].equals(frames[1])


DAY, SPAN = pd.Timestamp("1970-01-03"), pd.Timedelta(days=2)


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "ge", "add", "sub", "mul", "floordiv"])
@pytest.mark.parametrize(
    "other", [DAY, SPAN, pd.NaT, DAY.to_period("D"), pd.Interval(1, 3), pd.offsets.Hour()], ids=str
)
def test_scalars_as_operands(name, other, storage):
    operate = getattr(operator, name)
    for dtype in "M8[D]", "m8[h]", "i8":
        if other is pd.NaT and dtype == "i8" and name in ("mul", "floordiv"):
            continue  # objects that do not equal themselves
        values = np.arange(1, 51).astype(dtype)
        if dtype != "i8":
            values[-1] = "NaT"
        with dk.options(fallback="allow"):
            check(lambda a: operate(a, other), (stored(values, storage), values))
            check(lambda a: operate(other, a), (stored(values, storage), values))


def test_dates_are_compared_and_shifted_a_tile_at_a_time(storage):
    values = np.arange(200).astype("M8[D]").reshape(40, 5)
    pair = stored(values, storage), values
    results = check(lambda a: (a == DAY, a.T < DAY, a + SPAN, a != pd.NaT), pair)
    assert results[2].storage == storage
    assert (pair[0] + pd.NA)[0, 0] is pd.NA


@pytest.mark.parametrize(
    "act",
    [
        lambda frame, keys: frame.groupby(keys).mean(),
        lambda frame, keys: frame.set_index(keys),
        lambda frame, keys: pd.Series(pd.factorize(keys)[0]),
        lambda frame, keys: pd.Series(pd.unique(keys)),
        lambda frame, keys: pd.crosstab(keys, frame[0] > 5),
        lambda frame, keys: pd.Series(pd.cut(keys, 3)),
    ],
)
def test_small_results_serve_as_keys(act, storage):
    flowers = load_iris().data
    with dk.options(small_results="ndarray", tile_bytes=2048):
        keys = stored(flowers, storage)[:, 2].round()
    frame = pd.DataFrame(flowers)
    assert act(frame, keys).equals(act(frame, flowers[:, 2].round()))
