"""Keeping XLA from fusing across a value."""

from typing import TypeVar

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from rljax.config import is_traced
from rljax.placement import on_cpu

T = TypeVar("T")

_UNTESTED = (0, 12)  # The hints are XLA's internals. From this JAX on, loops compile in the ordinary way.


def takes_hints() -> bool:
    return on_cpu() and jax.__version_info__ < _UNTESTED


def hinted(results: T, **hints: str) -> T:
    """Keep the call that gave `results` from being inlined. A hint on a value goes to what made it."""
    return jax.tree.map(lambda result: set_xla_metadata(result, inlineable="false", **hints), results)


def stored(value: T) -> T:
    """Compute `value` once, in a kernel of its own, and likewise its derivatives.

    Left alone, XLA repeats cheap arithmetic for every element that uses it, and draws whatever surrounds a
    sum into one slow library call. `jax.lax.optimization_barrier` prevents both from JAX 0.11, but JAX 0.10
    drops it too early.
    """
    return jax.tree.map(lambda leaf: _stored_p.bind(leaf) if is_traced(leaf) else leaf, value)


def _fence(value: Array) -> Array:
    return hinted(jax.jit(lambda x: x)(value)) if takes_hints() else jax.lax.optimization_barrier(value)


# A primitive of its own, because differentiation would drop the hints.
_stored_p = Primitive("stored")
_stored_p.def_impl(lambda value: value)
_stored_p.def_abstract_eval(lambda kind: kind)
ad.deflinear2(_stored_p, lambda gradient, _: [stored(gradient)])
batching.defvectorized(_stored_p)
mlir.register_lowering(_stored_p, lambda _, value: [value])
mlir.register_lowering(_stored_p, mlir.lower_fun(_fence, multiple_results=False), platform="cpu")
