"""Compiling a whole loop as one kernel, as XLA does with tiny ones, so that no step pays for dispatch."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import jax
from jax.custom_derivatives import SymbolicZero

from rljax.kernels import inlining
from rljax.kernels.fences import hinted, takes_hints
from rljax.placement import bytes_in

T = TypeVar("T")
Program = Callable[[list[Any]], list[Any]]

RUNS_IN_TURN = 16
"""More runs than this are quicker side by side, where they share the cost of each kernel."""

_SMALL_RUN = 2**18  # Bytes. Taking a run's turn copies it out of the batch, and back.


def in_one_kernel(loop: Callable[[], T]) -> T:
    """Compile `loop` as one kernel if it can be one, under `vmap` too."""

    def compiled(jaxpr: Any) -> Program:
        return _kernel(jaxpr) if inlining.fits_batched(jaxpr) else _ordinary(jaxpr)

    return _call(loop, compiled)


def run_by_run(loop: Callable[[], T]) -> T:
    """Compile the loop of one run as one kernel, if it can be one.

    `vmap` then takes a few small runs in turn, and others side by side. Either way, it batches every result.
    """

    def compiled(jaxpr: Any) -> Program:
        if not inlining.fits_alone(jaxpr):
            return _ordinary(jaxpr)
        kernel, ordinary = _kernel(inlining.without_scatters(jaxpr)), _ordinary(jaxpr)
        return _differentiated_as(ordinary, _in_turn(kernel, ordinary, RUNS_IN_TURN))

    return _call(loop, compiled)


def _call(loop: Callable[[], T], compiled: Callable[[Any], Program]) -> T:
    if not takes_hints() or jax.config.values["jax_disable_jit"]:
        return loop()
    program, shapes = jax.make_jaxpr(loop, return_shape=True)()
    return jax.tree.unflatten(jax.tree.structure(shapes), compiled(program.jaxpr)(program.consts))


def _ordinary(jaxpr: Any) -> Program:
    return partial(jax.core.eval_jaxpr, jaxpr)


def _kernel(jaxpr: Any) -> Program:
    # XLA aborts if it simplifies away every use of a kernel's argument. So the kernel hands them all to
    # an inner call, and the barrier keeps those that are constants from being replaced by their values.
    kernel = jax.jit(lambda arguments: hinted(jax.jit(_ordinary(jaxpr))(arguments)))
    return lambda arguments: hinted(
        kernel(jax.lax.optimization_barrier(arguments)), xla_cpu_small_call="true"
    )


def _differentiated_as(ordinary: Program, program: Program) -> Program:
    """A derivative may hold operations that fit no kernel."""
    whole = jax.custom_jvp(lambda arguments: program(arguments))

    def change(given: tuple[list[Any]], changes: tuple[list[Any]]) -> Any:
        moving = {place: x for place, x in enumerate(changes[0]) if not isinstance(x, SymbolicZero)}
        at = {place: given[0][place] for place in moving}
        return jax.jvp(partial(_with_some, ordinary, given[0]), (at,), (moving,))

    whole.defjvp(change, symbolic_zeros=True)
    return whole


def _in_turn(alone: Program, ordinary: Program, most: int) -> Program:
    whole = jax.custom_batching.custom_vmap(alone)

    @whole.def_vmap
    def batch(size: int, batched: list[list[bool]], arguments: list[Any]) -> tuple[list[Any], list[bool]]:
        own = {place: leaf for place, leaf in enumerate(arguments) if batched[0][place]}
        if _take_turns(own, size, most):
            each = _in_turn(alone, ordinary, most // size)
            results = jax.lax.map(partial(_with_some, each, arguments), own)
        else:
            results = jax.vmap(partial(_with_some, ordinary, arguments))(own)
        return results, [True] * len(results)

    return whole


def _take_turns(runs: dict[int, Any], size: int, most: int) -> bool:
    meshes = (jax.typeof(leaf).sharding.mesh for leaf in runs.values())
    # Runs that are sharded over devices would all be gathered to each.
    if jax.export.is_symbolic_dim(size) or not all(mesh.empty or mesh.are_all_axes_manual for mesh in meshes):
        return False
    return size == 1 or (0 < size <= most and bytes_in(runs) <= size * _SMALL_RUN)


def _with_some(program: Program, arguments: list[Any], replacements: dict[int, Any]) -> list[Any]:
    return program([replacements.get(*numbered) for numbered in enumerate(arguments)])
