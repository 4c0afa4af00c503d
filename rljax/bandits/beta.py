"""Beta draws for a whole array at once. `jax.random.beta` loops over the elements, many times slower."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from rljax.bandits import axis
from rljax.bandits.dice import Dice, to_normals, to_uniform
from rljax.kernels import stored

Rows = Float[Array, "rows *runs"]

_MOST_TRIES = 63  # A try fails less than one time in ten, so only NaN gets this far.


def beta_logit(dice: Dice, a: Rows, b: Rows) -> Rows:
    """Draw log(x / (1 - x)) for x ~ Beta(a, b). Unlike x, it keeps its precision near both ends.

    x / (1 - x) is Gamma(a) / Gamma(b). Below 1, Gamma(s) = Gamma(s + 1) u^(1/s), which may underflow.
    """
    a, b = stored((a, b))
    odds = _gamma_ratio(dice.fork(0), jnp.where(a < 1, a + 1, a), jnp.where(b < 1, b + 1, b))

    def with_powers() -> Rows:
        u, v = map(to_uniform, dice.fork(1).words(len(a))[:2])
        return jnp.log(odds) + jnp.where(a < 1, jnp.log(u) / a, 0) - jnp.where(b < 1, jnp.log(v) / b, 0)

    return jax.lax.cond(((a < 1) | (b < 1)).any(), with_powers, lambda: jnp.log(odds))


def _gamma_ratio(dice: Dice, a: Rows, b: Rows) -> Rows:
    """Try every element once. Few fail, so each further try takes only the first failure of several rows."""
    shapes = stored((axis.in_piles(a, 1), axis.in_piles(b, 1)))

    def first_failure(ratios: Array) -> Int[Array, "height *runs"]:
        return axis.first(ratios == 0)

    def retry(loop: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        tries, ratios, failed = loop
        ratios = axis.write(ratios, failed, _attempt(dice.fork(tries), *axis.read(shapes, failed)))
        return tries + 1, ratios, first_failure(ratios)

    ratios = stored(axis.in_piles(_attempt(dice.fork(0), a, b), 1))
    _, ratios, _ = jax.lax.while_loop(
        lambda loop: (loop[2] < len(ratios)).any() & (loop[0] < _MOST_TRIES),
        retry,
        (jnp.int32(1), ratios, first_failure(ratios)),
    )
    return ratios.reshape(-1, *a.shape[1:])[: len(a)]


def _attempt(dice: Dice, a: Rows, b: Rows) -> Rows:
    """Return Gamma(a) / Gamma(b), or 0 if either draw is rejected."""
    *for_normals, u, v = dice.words(len(a))
    x, y = to_normals(*for_normals)
    above, below = _gamma(a, x, to_uniform(u)), _gamma(b, y, to_uniform(v))
    return jnp.where(below > 0, above / below, 0)


def _gamma(shape: Rows, normal: Rows, uniform: Rows) -> Rows:
    """Return Gamma(shape ≥ 1) by the method of Marsaglia and Tsang (2000), or 0 for a rejection.

    With d = shape - 1/3 and y ~ N(0, 1 / 9d), accept d (1 + y)³ if log u < 3d (log(1 + y) - y + y²/2 - y³/3).
    Near y = 0 those terms cancel, so the rest of the logarithm's series stands in for them.
    """
    d = shape - 1 / 3
    y = normal * jnp.sqrt(1 / (9 * d))
    series = y**4 * (-1 / 4 + y * (1 / 5 + y * (-1 / 6 + y * (1 / 7))))
    direct = jnp.log(1 + y) - y * (1 - y * (1 / 2 - y * (1 / 3)))
    accepted = jnp.log(uniform) < 3 * d * jnp.where(jnp.abs(y) < 0.05, series, direct)
    return jnp.where(accepted, d * (1 + y) ** 3, 0)
