"""PyTorch, where it is installed. It is too large for the ``test`` extra."""

import numpy as np
import pytest

from tests.helpers import stored

torch = pytest.importorskip("torch")
TILE_BYTES = 1 << 12
IMAGES = np.random.default_rng(0).poisson(1, (200, 8, 8)).astype("f4")


@pytest.mark.parametrize("start", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_a_loader_with_two_workers(start, storage):
    def batches(images, **more):
        order = torch.Generator().manual_seed(0)
        return list(torch.utils.data.DataLoader(images, 32, True, generator=order, **more))

    got = batches(stored(IMAGES, storage), num_workers=2, multiprocessing_context=start)
    assert torch.equal(torch.cat(got), torch.cat(batches(IMAGES)))


@pytest.mark.parametrize("name", ["from_dlpack", "as_tensor", "tensor"])
def test_conversions(name, storage):
    assert np.array_equal(getattr(torch, name)(stored(IMAGES[:20], storage)), IMAGES[:20])
