"""Torsos: any flax module from a float batch [N, ...] to features [N, ...] is one."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import linen as nn
from jaxtyping import Array, Float

from rljax.config import check_count, check_switch
from rljax.networks.layers import Conv, Dense, Flatten, LayerNorm
from rljax.networks.products import turned
from rljax.spaces import Spaces

Activation = Callable[[Array], Array]


def _sizes(name: str, sizes: Any) -> tuple[int, ...]:
    return tuple(check_count(name, size) for size in np.atleast_1d(sizes))


def _check_activation(activation: Any) -> None:
    if not callable(activation):
        raise TypeError(f"activation must be a function such as jax.nn.relu, but got {activation!r}.")


class MLP(nn.Module):
    """Dense layers, each followed by `activation`. With `hidden=()` the whole network is linear."""

    hidden: Sequence[int] = (64, 64)
    activation: Activation = jax.nn.relu
    layer_norm: bool = False
    """Whether each layer is normalised before its activation."""

    def __post_init__(self) -> None:
        self.hidden = _sizes("hidden", self.hidden)
        self.layer_norm = check_switch("layer_norm", self.layer_norm)
        _check_activation(self.activation)
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Float[Array, "N ..."]) -> Float[Array, "N features"]:
        x = x.reshape(len(x), -1)
        for width in self.hidden:
            x = Dense(width)(x)
            x = self.activation(LayerNorm()(x) if self.layer_norm else x)
        return x


class ConvNet(nn.Module):
    """Convolutions on images with channels last, then an MLP. By default MinAtar's (Young & Tian 2019)."""

    channels: Sequence[int] = (16,)
    kernels: Sequence[int] = (3,)
    strides: Sequence[int] = (1,)
    hidden: Sequence[int] = (128,)
    activation: Activation = jax.nn.relu
    layer_norm: bool = False
    """Whether each layer is normalised before its activation: a convolution, over each pixel's channels."""

    def __post_init__(self) -> None:
        for name in ("channels", "kernels", "strides", "hidden"):
            setattr(self, name, _sizes(name, getattr(self, name)))
        self.layer_norm = check_switch("layer_norm", self.layer_norm)
        _check_activation(self.activation)
        if not len(self.channels) == len(self.kernels) == len(self.strides):
            raise ValueError(
                "channels, kernels and strides need one entry for each layer, "
                f"but got {self.channels}, {self.kernels} and {self.strides}."
            )
        super().__post_init__()

    @nn.compact
    def __call__(self, x: Float[Array, "N H W *C"]) -> Float[Array, "N features"]:
        if x.ndim not in (3, 4):
            raise ValueError(
                f"A ConvNet needs images [N, height, width, channels], but got shape {x.shape}. "
                "For an image among other parts, use rljax.networks.Branches(image=ConvNet())."
            )

        def activate(x: Array, axis: int) -> Array:
            return self.activation(LayerNorm(axis, centred=axis == 0)(x) if self.layer_norm else x)

        # With the batch last, XLA's CPU kernels run along long rows and not along a few channels.
        x = turned(x.reshape(*x.shape[:3], -1))
        for layer in zip(self.channels, self.kernels, self.strides, strict=True):
            x = activate(Conv(*layer, batch_last=True, centred=self.layer_norm)(x), axis=0)
        if not self.hidden:
            return x.reshape(-1, x.shape[-1]).T
        x = activate(Flatten(self.hidden[0])(x), axis=-1)
        return MLP(self.hidden[1:], self.activation, self.layer_norm)(x)


class Branches(nn.Module):
    """For tuples and dictionaries: each image has a torso of its own, and `trunk` takes all the parts joined.

    `image` is the design of those torsos; by default it follows from each image's size.
    """

    trunk: nn.Module = MLP()
    image: nn.Module | None = None
    layer_norm: bool = False
    """Whether the torsos that follow from an image's size have it."""

    @nn.compact
    def __call__(self, parts: Sequence[Float[Array, "N ..."]]) -> Float[Array, "N features"]:
        shapes = [part.shape[1:] for part in parts]
        if self.image is not None and not any(map(takes_as_image, shapes)):
            raise ValueError(f"Branches has a torso for images, but the parts have shapes {shapes}.")

        def features(index: int, part: Array) -> Array:
            name = f"image_{index}"
            if self.image is not None and takes_as_image(part.shape[1:]):
                return self.image.copy(name=name)(part)
            if not is_image(part.shape[1:]):
                return part
            return ConvNet(**_layers_for(part.shape[1:]), layer_norm=self.layer_norm, name=name)(part)

        return self.trunk(join([features(*numbered) for numbered in enumerate(parts)]))


def join(parts: Sequence[Float[Array, "N ..."]]) -> Float[Array, "N entries"]:
    return jnp.hstack([part.reshape(len(part), -1) for part in parts])


def channels_last(shape: tuple[int, ...]) -> tuple[int, ...]:
    """A torso gets channels last. Up to 16 layers of at least 32 × 32, as in Atari, are channels first."""
    return (*shape[1:], shape[0]) if len(shape) == 3 and shape[0] <= 16 and min(shape[1:]) >= 32 else shape


def is_image(shape: tuple[int, ...]) -> bool:
    """An image is [height, width, channels] with sides from 5, or [height, width] with sides from 17."""
    return len(shape) in (2, 3) and min(shape[:2]) >= (5 if len(shape) == 3 else 17)


def takes_as_image(shape: tuple[int, ...]) -> bool:
    """A torso that was chosen for images also gets those too small for a default one."""
    return len(shape) == 3 or is_image(shape)


def _layers_for(image: tuple[int, ...]) -> dict[str, Any]:
    side = min(image[:2])
    if side >= 64:  # Mnih et al. (2015).
        return {"channels": (32, 64, 64), "kernels": (8, 4, 3), "strides": (4, 2, 1), "hidden": (512,)}
    return {"channels": (16, 32), "kernels": (4, 3), "strides": (2, 2)} if side > 16 else {}


def default_torso(space: Spaces, activation: Activation = jax.nn.relu) -> nn.Module:
    """Choose a `ConvNet` that fits an image, `Branches` for an image among other parts, or else an MLP.

    `activation` is the MLP's; images get ReLU.
    """
    shapes = [channels_last(part.shape) for part in jax.tree.leaves(space)]
    if not any(map(is_image, shapes)):
        return MLP(activation=activation)
    return ConvNet(**_layers_for(shapes[0])) if len(shapes) == 1 else Branches(MLP(activation=activation))


def with_layer_norm(torso: nn.Module) -> nn.Module:
    """Switch on layer norm in a built-in torso. Any other is as its author made it."""
    if isinstance(torso, Branches):
        image = torso.image and with_layer_norm(torso.image)
        return Branches(with_layer_norm(torso.trunk), image, layer_norm=True)
    return torso.clone(layer_norm=True) if isinstance(torso, MLP | ConvNet) else torso


def check_torso(name: str, value: Any) -> nn.Module:
    if not isinstance(value, nn.Module):
        raise TypeError(
            f"{name} must be a flax linen module such as rljax.networks.MLP(), but got {value!r}."
        )
    return value
