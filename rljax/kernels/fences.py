"""Keeping XLA from fusing across a value."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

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
    drops it too early. Nothing uses a leaf until all are ready, which can put a read before a write.
    """
    leaves, structure = jax.tree.flatten(value)
    return jax.tree.unflatten(structure, _where(is_traced, leaves))


def _where(chosen: Callable[[Any], bool], values: Sequence[Any]) -> list[Any]:
    """Store the chosen values together, and pass the others by."""
    some = [value for value in values if chosen(value)]
    done = iter(_stored_p.bind(*some) if some else ())
    return [next(done) if chosen(value) else value for value in values]


def _unless_zero(changes: Sequence[Any]) -> list[Any]:
    return _where(lambda change: not isinstance(change, ad.Zero), changes)


def _fence(*values: Array) -> tuple[Array, ...]:
    return hinted(jax.jit(lambda x: x)(values)) if takes_hints() else jax.lax.optimization_barrier(values)


# A primitive of its own, because differentiation would drop the hints.
_stored_p = Primitive("stored")
_stored_p.multiple_results = True
_stored_p.def_impl(lambda *values: values)
_stored_p.def_abstract_eval(lambda *kinds: kinds)
ad.primitive_jvps[_stored_p] = lambda values, changes: (_stored_p.bind(*values), _unless_zero(changes))
ad.primitive_transposes[_stored_p] = lambda gradients, *_: _unless_zero(gradients)
batching.primitive_batchers[_stored_p] = lambda values, axes: (_stored_p.bind(*values), axes)
mlir.register_lowering(_stored_p, lambda _, *values: values)
mlir.register_lowering(_stored_p, mlir.lower_fun(_fence), platform="cpu")
