"""Torsos: any flax module from a float batch [N, ...] to features [N, ...] is one."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from rljax.config import check_count
from rljax.spaces import Box, Spaces

Activation = Callable[[Array], Array]


def uniform_init(gain: float = 1.0, **axes: Any) -> Any:
    """Draw weights with variance gain² / fan-in. Uniform draws compile faster than truncated normals."""
    return nn.initializers.variance_scaling(gain**2, "fan_in", "uniform", **axes)


def _sizes(name: str, sizes: Any) -> tuple[int, ...]:
    return tuple(check_count(name, size) for size in np.atleast_1d(sizes))


def _check_activation(activation: Any) -> None:
    if not callable(activation):
        raise TypeError(f"activation must be a function such as jax.nn.relu, but got {activation!r}.")


class MLP(nn.Module):
    """Dense layers, each followed by `activation`. With `hidden=()` the whole network is linear."""

    hidden: Sequence[int] = (64, 64)
    activation: Activation = jax.nn.relu

    def __post_init__(self) -> None:
        self.hidden = _sizes("hidden", self.hidden)
        _check_activation(self.activation)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Float[Array, "N ..."]) -> Float[Array, "N features"]:
        x = x.reshape(len(x), -1)
        for width in self.hidden:
            x = self.activation(nn.Dense(width, kernel_init=uniform_init())(x))
        return x


class Conv(nn.Module):
    """`nn.Conv` with a square kernel and no padding: the same parameters and the same function.

    Inside a loop on CPU, XLA's convolution is several times slower than a matrix product on patches.
    """

    features: int
    kernel: int
    stride: int = 1

    @nn.compact
    def __call__(self, x: Float[Array, "N H W C"]) -> Float[Array, "N h w features"]:
        if x.ndim != 4 or min(x.shape[1:3]) < self.kernel:
            raise ValueError(
                f"A {self.kernel}x{self.kernel} kernel needs images [N, height, width, channels] at least "
                f"that large, but got shape {x.shape}. Use smaller kernels and strides, or an MLP."
            )
        shape = (self.kernel, self.kernel, x.shape[-1], self.features)
        weights = self.param("kernel", uniform_init(), shape, jnp.float32)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        return jax.lax.platform_dependent(x, weights, cpu=self._on_patches, default=self._native) + bias

    @nn.nowrap
    def _native(self, x: Array, weights: Array) -> Array:
        layouts = ("NHWC", "HWIO", "NHWC")
        return jax.lax.conv_general_dilated(
            x, weights, (self.stride,) * 2, "VALID", dimension_numbers=layouts
        )

    @nn.nowrap
    def _on_patches(self, x: Array, weights: Array) -> Array:
        for axis in (2, 1):  # Columns first, so that a patch is ordered as the kernel is.
            span = x.shape[axis] - self.kernel + 1
            shifts = [jax.lax.slice_in_dim(x, i, i + span, self.stride, axis) for i in range(self.kernel)]
            x = jnp.concatenate(shifts, axis=-1)
        product = x.reshape(-1, x.shape[-1]) @ weights.reshape(-1, self.features)
        return product.reshape(*x.shape[:-1], self.features)


class ConvNet(nn.Module):
    """Convolutions on images with channels last, then an MLP. By default MinAtar's (Young & Tian 2019)."""

    channels: Sequence[int] = (16,)
    kernels: Sequence[int] = (3,)
    strides: Sequence[int] = (1,)
    hidden: Sequence[int] = (128,)
    activation: Activation = jax.nn.relu

    def __post_init__(self) -> None:
        for name in ("channels", "kernels", "strides", "hidden"):
            setattr(self, name, _sizes(name, getattr(self, name)))
        _check_activation(self.activation)
        if not len(self.channels) == len(self.kernels) == len(self.strides):
            raise ValueError(
                "channels, kernels and strides need one entry for each layer, "
                f"but got {self.channels}, {self.kernels} and {self.strides}."
            )
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Float[Array, "N H W *C"]) -> Float[Array, "N features"]:
        x = x[..., None] if x.ndim == 3 else x
        for layer in zip(self.channels, self.kernels, self.strides, strict=True):
            x = self.activation(Conv(*layer)(x))
        return MLP(self.hidden, self.activation)(x)


def default_torso(space: Spaces, activation: Activation = jax.nn.relu) -> nn.Module:
    """Choose a torso from the observation space: a `ConvNet` that fits an image, or else an MLP.

    An image is a box [height, width, channels] with sides of 5 or more, or [height, width] with sides
    over 16. `activation` is the MLP's; images get ReLU.
    """
    shape = space.shape if isinstance(space, Box) else ()
    side = min(shape[:2]) if len(shape) in (2, 3) else 0
    if side >= 64:
        return ConvNet((32, 64, 64), (8, 4, 3), (4, 2, 1), (512,))  # Mnih et al. (2015).
    if side > 16:
        return ConvNet((16, 32), (4, 3), (2, 2))
    return ConvNet() if side >= 5 and len(shape) == 3 else MLP(activation=activation)


def check_torso(name: str, value: Any) -> nn.Module:
    if not isinstance(value, nn.Module):
        raise TypeError(
            f"{name} must be a flax linen module such as rljax.networks.MLP(), but got {value!r}."
        )
    return value
