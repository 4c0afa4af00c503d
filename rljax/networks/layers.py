"""Single layers, laid out as XLA runs them fastest."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import linen as nn
from jaxtyping import Array, Bool, Float

from rljax.networks import products


def uniform_init(gain: float = 1.0, **axes: Any) -> Any:
    """Draw weights with variance gain² / fan-in. Uniform draws compile faster than truncated normals."""
    return nn.initializers.variance_scaling(gain**2, "fan_in", "uniform", **axes)


def cos_pi(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """Compute cos(πx) to float32's precision by a Taylor series. XLA's CPU cosine does not vectorise."""
    angle = jnp.pi * (0.5 - abs(x - 2 * jnp.round(x / 2)))  # Within ±π/2, and its sine is the answer.
    series: Any = 1.0
    for power in (11, 9, 7, 5, 3):
        series = 1 - angle**2 / (power * (power - 1)) * series
    return angle * series


def _promoted(x: Array, weights: Array) -> Array:
    return jnp.asarray(x, jnp.result_type(x, weights))


class Dense(nn.Module):
    """`nn.Dense` on a batch of rows: the same parameters and the same function."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "N inputs"]) -> Float[Array, "N features"]:
        weights = self.param("kernel", uniform_init(), (x.shape[-1], self.features), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return products.dense(_promoted(x, weights), weights) + bias[None]


class Head(nn.Module):
    """A linear layer with a row of weights for each output, in which layout XLA's gradient is the faster."""

    outputs: int
    gain: float

    @nn.compact
    def __call__(self, features: Float[Array, "N features"]) -> Float[Array, "N outputs"]:
        shape = (self.outputs, features.shape[-1])
        weights = self.param("weights", uniform_init(self.gain, in_axis=1, out_axis=0), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.outputs,), jnp.float32)
        return products.head(_promoted(features, weights), weights) + bias[None]


class LayerNorm(nn.Module):
    """`nn.LayerNorm` over the first or last axis."""

    axis: int = -1
    centred: bool = False
    """Whether the input has mean 0 already."""

    @nn.compact
    def __call__(self, x: Float[Array, "..."]) -> Float[Array, "..."]:
        size = x.shape[self.axis]
        scale = self.param("scale", nn.initializers.ones, (size,), jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (size,), jnp.float32)
        flat, along = ((size, -1), (size, 1)) if self.axis == 0 else ((-1, size), (1, size))
        scale, bias = scale.reshape(along), bias.reshape(along)
        return products.layer_norm(x.reshape(flat), scale, bias, self.axis, self.centred).reshape(x.shape)


class Conv(nn.Module):
    """`nn.Conv` with a square kernel and no padding: the same parameters and the same function.

    Inside a loop on CPU, XLA's convolution is several times slower than a matrix product on patches.
    """

    features: int
    kernel: int
    stride: int = 1
    batch_last: bool = False
    """Whether images are [channels, height, width, N] and not [N, height, width, channels]."""
    centred: bool = False
    """Whether to subtract each pixel's mean over the channels, which is cheapest to do in the weights."""

    @nn.compact
    def __call__(self, x: Float[Array, "_ H W _"]) -> Float[Array, "_ h w _"]:
        if x.ndim != 4 or min(x.shape[1:3]) < self.kernel:
            raise ValueError(
                f"A {self.kernel}x{self.kernel} kernel needs images at least that large, but got shape "
                f"{x.shape}. Use smaller kernels and strides, or an MLP."
            )
        shape = (self.kernel, self.kernel, x.shape[0 if self.batch_last else -1], self.features)
        weights = self.param("kernel", uniform_init(), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        if self.centred:
            weights, bias = weights - weights.mean(-1, keepdims=True), bias - bias.mean()
        x = jax.lax.platform_dependent(x, weights, cpu=self._on_patches, default=self._native)
        return x + (bias[:, None, None, None] if self.batch_last else bias)

    @nn.nowrap
    def _native(self, x: Array, weights: Array) -> Array:
        layout = "CHWN" if self.batch_last else "NHWC"
        return jax.lax.conv_general_dilated(
            x, weights, (self.stride,) * 2, "VALID", dimension_numbers=(layout, "HWIO", layout)
        )

    @nn.nowrap
    def _on_patches(self, x: Array, weights: Array) -> Array:
        for axis in (2, 1):  # Columns first, so that a patch is ordered as the kernel is.
            span = x.shape[axis] - self.kernel + 1
            shifts = [jax.lax.slice_in_dim(x, i, i + span, self.stride, axis) for i in range(self.kernel)]
            x = jnp.concatenate(shifts, axis=0 if self.batch_last else -1)
        weights = weights.reshape(-1, self.features)
        if self.batch_last:
            return products.batch_last(weights.T, x.reshape(len(x), -1)).reshape(self.features, *x.shape[1:])
        return (x.reshape(-1, x.shape[-1]) @ weights).reshape(*x.shape[:-1], self.features)


class Flatten(nn.Module):
    """A dense layer from images with the batch last to features with the batch first."""

    features: int

    @nn.compact
    def __call__(self, x: Float[Array, "C H W N"]) -> Float[Array, "N features"]:
        x = x.reshape(-1, x.shape[-1])
        shape = self.features, len(x)
        weights = self.param("weights", uniform_init(in_axis=1, out_axis=0), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return products.turned(products.batch_last(weights, x)) + bias


class GRU(nn.Module):
    """A gated recurrent unit (Cho et al. 2014), with the equations of `nn.GRUCell`."""

    width: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "*batch features"],
        memory: Float[Array, "... width"],
        first: Bool[Array, "T N"] | None = None,
    ) -> Float[Array, "*batch width"]:
        """Take one step from `memory`. Given `first`, run along time, from zeros where that is set."""
        # The inputs' share of the gates is one large product, outside the loop.
        from_inputs = nn.Dense(3 * self.width, kernel_init=uniform_init(), name="inputs")(x)
        weights = self.param("weights", uniform_init(), (self.width, 3 * self.width), jnp.float32)

        def cell(memory: Array, from_input: Array) -> Array:
            new, old = jnp.split(from_input, 3, axis=-1), jnp.split(memory @ weights, 3, axis=-1)
            reset, keep = jax.nn.sigmoid(new[0] + old[0]), jax.nn.sigmoid(new[1] + old[1])
            return keep * memory + (1 - keep) * jnp.tanh(new[2] + reset * old[2])

        def step(memory: Array, now: tuple[Array, Array]) -> tuple[Array, Array]:
            from_input, is_first = now
            memory = cell(jnp.where(is_first[:, None], 0, memory), from_input)
            return memory, memory

        if first is None:
            return cell(memory, from_inputs)
        return jax.lax.scan(step, memory, (from_inputs, first))[1]
