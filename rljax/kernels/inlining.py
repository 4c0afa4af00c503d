"""Which programs XLA can compile as one kernel. It hands other operations to libraries, and then fails."""

import functools
import math
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, JaxprEqn, jaxprs_in_params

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
_INLINE_UNBATCHED = _INLINE | {"dynamic_update_slice", "optimization_barrier", "rev", "stop_gradient"}
_REDUCTIONS = frozenset({"argmax", "argmin", "reduce_and", "reduce_max", "reduce_min", "reduce_sum"})
_LONGEST_REDUCTION = 1024  # From 4096 entries a library takes it.
_MOST_WRITES = 512  # A longer scatter is quicker as a kernel of its own.


def fits_batched(jaxpr: Any) -> bool:
    """Tell whether a program fits one kernel, and still will under `vmap`."""

    @functools.cache
    def operations(jaxpr: Any) -> set[str]:
        names = set()
        for equation in jaxpr.eqns:
            inside = set().union(*map(operations, jaxprs_in_params(equation.params)))
            if equation.primitive.name == "custom_vmap_call":  # Anywhere else, vmap may make this a scatter.
                inside.discard("dynamic_update_slice")
            names |= {equation.primitive.name, *inside}
        return names

    return _INLINE.issuperset(operations(jaxpr))


def fits_alone(jaxpr: Any) -> bool:
    """Tell whether a program fits one kernel as it is, once it is `without_scatters`."""
    fits_inside = functools.cache(lambda jaxpr: all(map(fits, jaxpr.eqns)))

    def fits(equation: JaxprEqn) -> bool:
        name = equation.primitive.name
        if name.startswith("scatter"):
            return _can_write_one_by_one(equation)
        if name in _REDUCTIONS:
            return math.prod(_shape(equation, 0)) <= _LONGEST_REDUCTION
        return name in _INLINE_UNBATCHED and all(map(fits_inside, jaxprs_in_params(equation.params)))

    return fits_inside(jaxpr)


def without_scatters(part: Any) -> Any:
    """Turn each scatter of many writes into a loop. XLA makes a single write in place."""
    if isinstance(part, Jaxpr):
        return part.replace(eqns=[_rewritten(equation) for equation in part.eqns])
    if isinstance(part, ClosedJaxpr):
        return part.replace(jaxpr=without_scatters(part.jaxpr))
    return tuple(map(without_scatters, part)) if type(part) is tuple else part


def _shape(equation: JaxprEqn, operand: int) -> tuple[int, ...]:
    return equation.invars[operand].aval.shape  # type: ignore[attr-defined]


def _can_write_one_by_one(scatter: JaxprEqn) -> bool:
    lengths = [_shape(scatter, 1)[axis] for axis in _lists_of_writes(scatter)]
    is_batched = scatter.params["dimension_numbers"].operand_batching_dims
    is_narrow = scatter.invars[1].aval.dtype.itemsize < 4  # type: ignore[attr-defined]
    # XLA checks a single write's bounds in the index's own type, which a narrow one may overflow.
    return not lengths or (
        len(lengths) == 1 and 0 < lengths[0] <= _MOST_WRITES and not (is_batched or is_narrow)
    )


def _lists_of_writes(scatter: JaxprEqn) -> list[int]:
    """Return the axes along which a scatter's indices list more than one place."""
    return [axis for axis, size in enumerate(_shape(scatter, 1)[:-1]) if size != 1]


def _rewritten(equation: JaxprEqn) -> JaxprEqn:
    if not (equation.primitive.name.startswith("scatter") and _lists_of_writes(equation)):
        return equation.replace(params={name: without_scatters(x) for name, x in equation.params.items()})
    (axis,), window = _lists_of_writes(equation), equation.params["dimension_numbers"].update_window_dims

    @jax.jit
    def one_by_one(array: Any, indices: Any, updates: Any) -> Any:
        along = [other for other in range(updates.ndim) if other not in window][axis]

        def write(number: Any, array: Any) -> Any:
            index = jax.lax.dynamic_slice_in_dim(indices, number, 1, axis)
            update = jax.lax.dynamic_slice_in_dim(updates, number, 1, along)
            return equation.primitive.bind(array, index, update, **equation.params)

        return jax.lax.fori_loop(0, indices.shape[axis], write, array)

    (call,) = jax.make_jaxpr(one_by_one)(*(given.aval for given in equation.invars)).eqns
    return call.replace(invars=equation.invars, outvars=equation.outvars)
