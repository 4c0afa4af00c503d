"""Two hints to XLA's CPU compiler. Neither changes what is computed."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Primitive, jaxprs_in_params
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array

from rljax.config import is_traced
from rljax.placement import on_cpu

T = TypeVar("T")

_UNTESTED = (0, 12)  # The hints are XLA's internals. From this JAX on, loops compile in the ordinary way.

# XLA hands other operations, such as sorts, scatters and long sums, to libraries that a kernel cannot call.
_INLINE = frozenset(
    """
    abs add and bitcast_convert_type broadcast_in_dim ceil clamp complex concatenate cond
    convert_element_type copy cos custom_jvp_call custom_vmap_call div dynamic_slice eq erf erf_inv exp exp2
    expm1 floor gather ge gt imag integer_pow iota is_finite jit le log log1p logistic lt max min mul mulhi
    ne neg not or pad pow random_bits random_fold_in random_split random_unwrap random_wrap real reduce_or
    rem reshape round rsqrt scan select_n shift_left shift_right_arithmetic shift_right_logical sign sin
    slice split sqrt square squeeze stack stored sub tanh tile transpose unstack while xor
    """.split()  # noqa: SIM905
)


def _takes_hints() -> bool:
    return on_cpu() and jax.__version_info__ < _UNTESTED


def stored(value: T) -> T:
    """Compute `value` once, in a kernel of its own, and likewise its derivatives.

    Left alone, XLA repeats cheap arithmetic for every element that uses it, and draws whatever surrounds a
    sum into one slow library call. `jax.lax.optimization_barrier` prevents both from JAX 0.11, but JAX 0.10
    drops it too early.
    """
    return jax.tree.map(lambda leaf: _stored_p.bind(leaf) if is_traced(leaf) else leaf, value)


def _fence(value: Array) -> Array:
    return _hinted(jax.jit(lambda x: x)(value)) if _takes_hints() else jax.lax.optimization_barrier(value)


# A primitive of its own, because differentiation would drop the hints.
_stored_p = Primitive("stored")
_stored_p.def_impl(lambda value: value)
_stored_p.def_abstract_eval(lambda kind: kind)
ad.deflinear2(_stored_p, lambda gradient, _: [stored(gradient)])
batching.defvectorized(_stored_p)
mlir.register_lowering(_stored_p, lambda _, value: [value])
mlir.register_lowering(_stored_p, mlir.lower_fun(_fence, multiple_results=False), platform="cpu")


def in_one_kernel(loop: Callable[[], T]) -> T:
    """Compile a whole loop as one kernel, as XLA does with tiny ones, so that no step pays for dispatch."""
    if not _takes_hints():
        return loop()
    program, shapes = jax.make_jaxpr(loop, return_shape=True)()
    run = partial(jax.core.eval_jaxpr, program.jaxpr)
    if _INLINE.issuperset(_operations(program.jaxpr, {})):
        # XLA aborts if it simplifies away every use of a kernel's argument. So the kernel hands them all to
        # an inner call, and the barrier keeps those that are constants from being replaced by their values.
        kernel = jax.jit(lambda arguments: _hinted(jax.jit(run)(arguments)))
        results = _hinted(kernel(jax.lax.optimization_barrier(program.consts)), xla_cpu_small_call="true")
    else:
        results = run(program.consts)
    return jax.tree.unflatten(jax.tree.structure(shapes), results)


def _hinted(results: T, **hints: str) -> T:
    """Keep the call that gave `results` from being inlined. A hint on a value goes to what made it."""
    return jax.tree.map(lambda result: set_xla_metadata(result, inlineable="false", **hints), results)


def _operations(jaxpr: Any, seen: dict[int, set[str]]) -> set[str]:
    if id(jaxpr) not in seen:
        names = seen[id(jaxpr)] = set()
        for equation in jaxpr.eqns:
            inside = set().union(*(_operations(inner, seen) for inner in jaxprs_in_params(equation.params)))
            if equation.primitive.name == "custom_vmap_call":  # Anywhere else, vmap may make this a scatter.
                inside.discard("dynamic_update_slice")
            names |= {equation.primitive.name, *inside}
    return seen[id(jaxpr)]
