"""A neural network with a factorised Gaussian belief about its weights (Blundell et al. 2015)."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Key

from rljax.config import Real, check_count, check_positive, check_switch
from rljax.keys import Seed, as_key
from rljax.networks.layers import uniform_init
from rljax.ops.arrays import floats

_TINY = 1e-20  # A variance of 0 would give its square root an infinite slope.


class Normal(NamedTuple):
    mean: Float[Array, "*shape"]
    variance: Float[Array, "*shape"]

    @property
    def std(self) -> Float[Array, "*shape"]:
        return jnp.sqrt(self.variance)

    def kl_from(self, other: "Normal") -> Float[Array, "*shape"]:
        """KL(self ‖ other), entry by entry."""
        excess = (self.variance - other.variance) / other.variance
        log_ratio = jnp.where(
            abs(excess) < 0.5, jnp.log1p(jnp.maximum(excess, -0.5)), jnp.log(self.variance / other.variance)
        )
        return (excess - log_ratio + (self.mean - other.mean) ** 2 / other.variance) / 2


class BayesianMLP(nn.Module):
    """Dense ReLU layers whose weights are independent Normal(μ, σ²), with σ = softplus(ρ).

    Call a method through `apply(variables, ..., method="predict")`. Inputs are [*batch, inputs], and
    targets [*batch, outputs]. Inside, the batch is the last axis, along which XLA vectorises.
    """

    outputs: int
    hidden: Sequence[int] = (32,)
    prior_std: Real = 0.5
    """Every weight's prior is Normal(0, prior_std²)."""
    noise_std: Real = 1.0
    """A target is the output plus Gaussian noise of this size."""
    initial_std: Real = 0.05
    use_bias: bool = True

    def __post_init__(self) -> None:
        self.outputs = check_count("outputs", self.outputs)
        self.use_bias = check_switch("use_bias", self.use_bias)
        self.hidden = tuple(check_count("hidden", width) for width in np.atleast_1d(self.hidden))
        for name in ("prior_std", "noise_std", "initial_std"):
            setattr(self, name, check_positive(name, getattr(self, name)))
        super().__post_init__()

    @nn.compact
    def weights(self, inputs: int | None = None) -> list[Normal]:
        """Return the belief about each layer's matrix [outputs, inputs], whose last column is the bias."""
        if self.has_variable("params", "mu_0"):
            known = self.get_variable("params", "mu_0").shape[1] - self.use_bias
            if inputs not in (None, known):
                raise ValueError(f"This network takes {known} inputs, but got {inputs}.")
            inputs = known
        elif inputs is None:
            raise ValueError("The network has no weights before it has seen an input. Call it on one first.")
        widths: Any = (inputs, *self.hidden, self.outputs)
        start_mu, layers = uniform_init(in_axis=1, out_axis=0), []

        def start_rho(_: Array, shape: tuple[int, int]) -> Array:
            return jnp.full(shape, self.initial_std + jnp.log(-jnp.expm1(-self.initial_std)), jnp.float32)

        for i, width in enumerate(widths[1:]):
            shape = width, widths[i] + self.use_bias
            mu = self.param(f"mu_{i}", start_mu, shape, jnp.float32)
            rho = self.param(f"rho_{i}", start_rho, shape)
            layers.append(Normal(mu, jax.nn.softplus(rho) ** 2))
        return layers

    def __call__(
        self, x: Float[Array, "*batch inputs"], key: Seed | None = None
    ) -> Float[Array, "*batch outputs"]:
        """Draw outputs, under other weights for each input. Without a key, return their mean."""
        if key is None:
            return self.predict(x).mean
        return _as_rows(self._draw(_as_columns(x), as_key(key)), x)

    def predict(self, x: Float[Array, "*batch inputs"]) -> Normal:
        """Return the outputs' mean and variance over the weights. A target's variance is noise_std² more.

        They are exact with up to one hidden layer. Beyond that, a layer's units count as independent.
        """
        columns = _as_columns(x)
        output, _ = self._propagate(self.weights(len(columns)), columns)
        return Normal(_as_rows(output.mean, x), _as_rows(output.variance, x))

    def kl(self) -> Float[Array, ""]:
        """KL(belief ‖ prior)."""
        prior: Any = Normal(0.0, self.prior_std**2)  # type: ignore[arg-type]
        return sum((layer.kl_from(prior).sum() for layer in self.weights()), start=jnp.zeros(()))

    def log_likelihood(
        self, x: Float[Array, "*batch inputs"], y: Float[Array, "*batch outputs"], key: Seed | None = None
    ) -> Float[Array, "*batch"]:
        """E log p(y | x, weights) for each row: from one draw, or without a key from `predict`'s moments."""
        columns, targets = _as_columns(x), self._targets(x, y)
        if key is None:
            output = self._propagate(self.weights(len(columns)), columns)[0]
        else:
            output = Normal(self._draw(columns, as_key(key)), jnp.zeros(()))
        return -self._surprise(output, targets).reshape(np.shape(x)[:-1])

    def elbo(
        self,
        x: Float[Array, "*batch inputs"],
        y: Float[Array, "*batch outputs"],
        key: Seed | None = None,
        *,
        data_size: Real | None = None,
    ) -> Float[Array, ""]:
        """The lower bound on the log evidence, to maximise. A minibatch stands for `data_size` rows."""
        fits = self.log_likelihood(x, y, key)
        rows = fits.size if data_size is None else check_positive("data_size", data_size)
        return rows * fits.mean() - self.kl()

    def information_gain(
        self, x: Float[Array, "*batch inputs"], y: Float[Array, "*batch outputs"], step_size: Real = 1.0
    ) -> Float[Array, "*batch"]:
        """KL(updated ‖ current belief) for each row, to second order (Houthooft et al. 2016).

        The update is a step of -λ g / H, where g is the gradient of the row's expected negative
        log-likelihood and H the Hessian of the KL. The gain is ½ λ² Σ g² / H, where H is 1 / σ² for a mean
        and 1 / 2σ⁴ for a variance; the sum is the same in terms of ρ.
        """
        columns, targets = _as_columns(x), self._targets(x, y)
        layers = self.weights(len(columns))

        def surprise(nudges: list[Normal]) -> tuple[Array, list[Normal]]:
            output, inputs = self._propagate(layers, columns, nudges)
            return self._surprise(output, targets).sum(), inputs

        zeros = [jnp.zeros((len(mu), columns.shape[1]), jnp.result_type(mu, columns)) for mu, _ in layers]
        slopes, inputs = jax.grad(surprise, has_aux=True)([Normal(zero, zero) for zero in zeros])
        # A row's gradient is a sum of outer products, g_μ = a mᵀ + 2 μ ⊙ b vᵀ and g_σ² = b (m² + v)ᵀ.
        # So its weighted squares add up through matrix products, and it is never formed.
        total: Any = 0
        for i, ((mu, variance), (a, b), (m, v)) in enumerate(zip(layers, slopes, inputs, strict=True)):
            by_unit = a**2 * (variance @ m**2) + 2 * b**2 * (variance**2 @ (m**2 + v) ** 2)
            if i:  # The first layer's inputs are certain.
                by_unit += 4 * b * (a * ((variance * mu) @ (m * v)) + b * ((variance * mu**2) @ v**2))
            total += by_unit.sum(0)
        gain = check_positive("step_size", step_size) ** 2 / 2 * jnp.maximum(total, 0)
        return gain.reshape(np.shape(x)[:-1])

    def _draw(self, x: Float[Array, "inputs N"], key: Key[Array, ""]) -> Float[Array, "outputs N"]:
        """Draw each layer's sums and not its weights: local reparameterisation (Kingma et al. 2015)."""
        for i, (mu, variance) in enumerate(self.weights(len(x))):
            x = self._extended(jax.nn.relu(x) if i else x, 1)
            noise = jax.random.normal(jax.random.fold_in(key, i), (len(mu), x.shape[1]), x.dtype)
            x = mu @ x + jnp.sqrt(variance @ x**2 + _TINY) * noise
        return x

    @nn.nowrap
    def _propagate(
        self, layers: list[Normal], x: Float[Array, "inputs N"], nudges: list[Normal] | None = None
    ) -> tuple[Normal, list[Normal]]:
        """Return the moments of the outputs, and of each layer's inputs. `nudges` are added to its sums."""
        sums, inputs = Normal(x, jnp.zeros_like(x)), []
        for i, (mu, variance) in enumerate(layers):
            m, v = _rectified(sums) if i else sums
            inputs.append(Normal(m := self._extended(m, 1), v := self._extended(v, 0)))
            sums = Normal(mu @ m, variance @ m**2 + ((variance + mu**2) @ v if i else 0))
            sums = jax.tree.map(jnp.add, sums, nudges[i]) if nudges else sums
        return sums, inputs

    @nn.nowrap
    def _surprise(self, output: Normal, targets: Float[Array, "outputs N"]) -> Float[Array, " N"]:
        squares = ((output.mean - targets) ** 2 + output.variance).sum(0)
        log_scale = jnp.log(self.noise_std * math.sqrt(2 * math.pi))
        return squares / (2 * self.noise_std**2) + self.outputs * log_scale

    @nn.nowrap
    def _extended(self, x: Float[Array, "units N"], bias_input: float) -> Float[Array, "_ N"]:
        return jnp.pad(x, ((0, self.use_bias + 0), (0, 0)), constant_values=bias_input)

    @nn.nowrap
    def _targets(self, x: Any, y: Any) -> Float[Array, "outputs N"]:
        if np.shape(y) != (due := (*np.shape(x)[:-1], self.outputs)):
            raise ValueError(f"For x of shape {np.shape(x)}, y must have shape {due}, but has {np.shape(y)}.")
        return _as_columns(y)


def _rectified(sums: Normal) -> Normal:
    """Return the mean and variance of relu(z) for a Gaussian z."""
    std = jnp.sqrt(sums.variance + _TINY)
    z = jnp.clip(sums.mean / std, -10, 10)
    above, density = (1 + jax.lax.erf(z / math.sqrt(2))) / 2, norm.pdf(z)
    # E relu² - (E relu)², arranged so that nothing cancels where the unit is surely on.
    share = above + z**2 * above * (1 - above) + z * density * (1 - 2 * above) - density**2
    return Normal(sums.mean * above + std * density, sums.variance * jnp.maximum(share, 0))


def _as_columns(rows: Any) -> Float[Array, "entries N"]:
    rows = floats(rows)
    if not rows.ndim:
        raise ValueError(f"An input is a vector, or a batch [N, inputs] of them, but got the number {rows}.")
    return rows.reshape(-1, rows.shape[-1]).T


def _as_rows(columns: Float[Array, "outputs N"], like: Any) -> Float[Array, "*batch outputs"]:
    return columns.T.reshape(*np.shape(like)[:-1], len(columns))
