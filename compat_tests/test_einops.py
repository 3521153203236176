"""einops, through its Array API functions, and opt_einsum."""

import opt_einsum
import pytest
from einops import array_api as einops

from compat_tests.helpers import compare
from tests.helpers import sample

VALUES = sample((12, 20, 10), "f8")


@pytest.mark.parametrize(
    "act",
    [
        lambda a: einops.rearrange(a, "b (h p) w -> b h (w p)", p=2),
        lambda a: einops.rearrange([a, a], "n b h w -> b (n h) w"),
        lambda a: einops.reduce(a, "b (h 2) (w 2) -> b h w", "max"),
        lambda a: einops.reduce(a, "b h w -> w", "mean"),
        lambda a: einops.repeat(a, "b h w -> b h (w 3)"),
        lambda a: einops.pack([a, a[..., 0]], "b h *")[0],
    ],
)
def test_einops(act, storage):
    compare(act, storage, VALUES)


@pytest.mark.parametrize("subscripts", ["bhw,bhv,vk->wk", "bhw,bhw,wk->bk"])
def test_opt_einsum(subscripts, storage):
    compare(lambda a, m: opt_einsum.contract(subscripts, a, a, m), storage, VALUES, VALUES[0, :10])
