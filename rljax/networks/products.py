"""Products and normalisation, whose derivatives are arranged as XLA runs them fastest on CPU.

A gradient is the transpose of the rule for changes, so each rule is written with its transpose in mind.
"""

from functools import partial, reduce

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from rljax.kernels import stored

Pair = tuple[Array, Array]

_FEW = 8  # Up to this many terms, a sum that fuses with its neighbours beats a call to a library.


def turned(x: Array) -> Array:
    """Swap the first and last axes. XLA does that ten times faster alone than fused with anything."""
    return stored(stored(x).swapaxes(0, -1))


@jax.custom_jvp
def dense(x: Float[Array, "N inputs"], weights: Float[Array, "inputs outputs"]) -> Float[Array, "N outputs"]:
    """`x @ weights`."""
    if len(weights) > _FEW:
        return x @ weights
    x = stored(x)
    return reduce(jnp.add, (x[:, k, None] * row[None] for k, row in enumerate(weights)))


@dense.defjvp
def _dense_change(given: Pair, changes: Pair) -> Pair:
    (x, weights), (dx, dweights) = given, changes
    # XLA's faster library takes only a product that runs along its first operand's rows.
    by_weights = jnp.einsum("in,io->no", turned(x), dweights) if len(weights) > _FEW else x @ dweights
    return dense(x, weights), dx @ weights + by_weights


@jax.custom_jvp
def head(x: Float[Array, "N inputs"], weights: Float[Array, "outputs inputs"]) -> Float[Array, "N outputs"]:
    """`x @ weights.T`."""
    return jnp.einsum("ni,oi->no", x, weights)


@head.defjvp
def _head_change(given: Pair, changes: Pair) -> Pair:
    (x, weights), (dx, dweights) = given, changes
    by_x = (
        dx @ weights.T
        if len(weights) > _FEW
        else jnp.stack([(dx * row[None]).sum(-1) for row in weights], -1)
    )
    return head(x, weights), by_x + jnp.einsum("ni,oi->no", x, dweights)


@jax.custom_vjp
def batch_last(
    weights: Float[Array, "outputs inputs"], x: Float[Array, "inputs N"]
) -> Float[Array, "outputs N"]:
    """`weights @ x`. JAX would make x's gradient transposed, and turning it costs more than the product."""
    return weights @ x


def _batch_last_gradients(saved: Pair, gradient: Array) -> Pair:
    weights, x = saved
    # XLA repacks a product's second operand. Where the result is small, that had better be the smaller one.
    if 4 * weights.size < gradient.size < x.size:
        return turned(jnp.einsum("in,on->io", x, gradient)), turned(weights) @ gradient
    return jnp.einsum("on,in->oi", gradient, x), turned(weights) @ gradient


batch_last.defvjp(lambda weights, x: (weights @ x, (weights, x)), _batch_last_gradients)


def _standardised(x: Array, axis: int, centred: bool) -> Pair:
    """Return (x - mean) / deviation, and 1 / deviation."""
    x = stored(x)
    x = x if centred else stored(x - stored(x.mean(axis, keepdims=True)))
    sharpness = stored(jax.lax.rsqrt(stored((x**2).mean(axis, keepdims=True)) + 1e-6))
    return x * sharpness, sharpness


@partial(jax.custom_jvp, nondiff_argnums=(3, 4))
def layer_norm(x: Float[Array, "_ _"], scale: Array, bias: Array, axis: int, centred: bool) -> Array:
    """Normalise along `axis`, on which `scale` and `bias` lie. A `centred` input has mean 0 already."""
    return _standardised(x, axis, centred)[0] * scale + bias


@layer_norm.defjvp
def _layer_norm_change(
    axis: int, centred: bool, given: tuple[Array, ...], changes: tuple[Array, ...]
) -> Pair:
    (x, scale, bias), (dx, dscale, dbias) = given, changes
    normal, sharpness = _standardised(x, axis, centred)
    step = sharpness * stored(dx)

    def scaled_mean(values: Array) -> Array:
        mean = stored(values.mean(axis, keepdims=True))
        return scale @ mean if axis == 0 else mean @ scale

    # Moving the mean acts like a change of bias, and moving the deviation like a change of scale.
    dbias = stored(dbias) if centred else stored(dbias) - scaled_mean(step)
    dscale = stored(dscale) - scaled_mean(normal * step)
    return normal * scale + bias, stored(step * scale + normal * stored(dscale) + dbias)
