"""einops, through its backends and its Array API functions, and opt_einsum."""

import einops
import opt_einsum
import pytest
from einops import array_api

from compat_tests.helpers import compare
from tests.helpers import sample

VALUES = sample((12, 20, 10), "f8")


@pytest.mark.parametrize(
    "act",
    [
        lambda ops, a: ops.rearrange(a, "b (h p) w -> b h (w p)", p=2),
        lambda ops, a: ops.rearrange([a, a], "n b h w -> b (n h) w"),
        lambda ops, a: ops.reduce(a, "b (h 2) (w 2) -> b h w", "max"),
        lambda ops, a: ops.reduce(a, "b h w -> w", "mean"),
        lambda ops, a: ops.repeat(a, "b h w -> b h (w 3)"),
        lambda ops, a: ops.pack([a, a[..., 0]], "b h *")[0],
    ],
)
@pytest.mark.parametrize("ops", [einops, array_api], ids=["backend", "standard"])
def test_einops(act, ops, storage):
    compare(lambda a: act(ops, a), storage, VALUES)


@pytest.mark.parametrize("subscripts", ["bhw,bhv,vk->wk", "bhw,bhw,wk->bk"])
def test_opt_einsum(subscripts, storage):
    compare(lambda a, m: opt_einsum.contract(subscripts, a, a, m), storage, VALUES, VALUES[0, :10])
