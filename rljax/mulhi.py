"""Lets `jax.lax.mulhi`, and so Philox, compile for a mesh of devices.

In JAX 0.10 and 0.11 the partitioner does not know the operation, and fails with "Unable to convert MHLO to
StableHLO". On a mesh this writes it as a wider product, which is the same number. Elsewhere nothing changes.
"""

import functools
from typing import Any

import jax
import numpy as np
from jax.interpreters import mlir
from jaxtyping import Array, UInt32


def _by_widening(x: UInt32[Array, "..."], y: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    with jax.enable_x64(True):
        return ((x.astype(np.uint64) * y.astype(np.uint64)) >> np.uint64(32)).astype(np.uint32)


@functools.cache
def make_shardable() -> None:
    usual = mlir._lowerings[jax.lax.mulhi_p].rule

    def lower(context: Any, x: Any, y: Any, **params: Any) -> Any:
        on_one_device = getattr(context.module_context.axis_context, "num_devices", None) == 1
        if on_one_device or context.avals_out[0].dtype != np.uint32:
            return usual(context, x, y, **params)
        return mlir.lower_fun(_by_widening, multiple_results=False)(context, x, y)

    mlir.register_lowering(jax.lax.mulhi_p, lower)
