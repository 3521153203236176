"""HDF5 datasets, read and written."""

import h5py
import numpy as np

import duckdarray as dk
from compat_tests.helpers import assert_close, undecoded
from tests.helpers import sample, stored

VALUES = sample((60, 40), "f4")


def test_round_trip(storage, tmp_path):
    a = stored(VALUES, storage)
    with h5py.File(tmp_path / "data.h5", "w") as file:
        file["whole"] = a
        parts = file.create_dataset("parts", a.shape, a.dtype, chunks=(16, 40))
        with undecoded(a):
            for box in parts.iter_chunks():
                parts[box] = a[box]
        for dataset in file.values():
            np.testing.assert_array_equal(dataset[:], VALUES)
            back = dk.asarray(dataset, storage=storage)
            assert back.storage == storage
            assert_close(back, VALUES, 0)
