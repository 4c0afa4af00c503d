"""A pytree as few arrays. Each array that a compiled call returns costs more than a small layer does."""

import dataclasses
from functools import partial
from typing import Any, NamedTuple

import jax
from jaxtyping import Array

from rljax.replay.packing import Layout, Rows

_FEW_ENTRIES = 256


class Bundle(NamedTuple):
    small: Rows
    large: list[Array]


@dataclasses.dataclass(frozen=True)
class Bundler:
    """It is all static, so the functions that are compiled for one serve any that equals it."""

    structure: Any
    is_small: tuple[bool, ...]
    layout: Layout

    @staticmethod
    def of(tree: Any) -> "Bundler":
        leaves, structure = jax.tree.flatten(tree)
        is_small = tuple(0 < leaf.size <= _FEW_ENTRIES and _is_plain(leaf) for leaf in leaves)
        return Bundler(structure, is_small, Layout.of(_those(leaves, is_small, True)))

    def pack(self, tree: Any) -> Bundle:
        leaves = jax.tree.leaves(tree)
        return Bundle(
            _packed(self.layout, _those(leaves, self.is_small, True)), _those(leaves, self.is_small, False)
        )

    def unpack(self, bundle: Bundle) -> Any:
        small, large = iter(_unpacked(self.layout, bundle.small)), iter(bundle.large)
        return self.structure.unflatten(next(small if is_small else large) for is_small in self.is_small)


def _is_plain(leaf: Array) -> bool:
    return not jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.extended)


def _those(leaves: list[Array], marks: tuple[bool, ...], wanted: bool) -> list[Array]:
    return [leaf for leaf, mark in zip(leaves, marks, strict=True) if mark == wanted]


@partial(jax.jit, static_argnums=0)
def _packed(layout: Layout, leaves: list[Array]) -> Rows:
    return layout.pack([leaf[None] for leaf in leaves])


@partial(jax.jit, static_argnums=0)
def _unpacked(layout: Layout, rows: Rows) -> list[Array]:
    return [leaf[0] for leaf in layout.unpack(rows)]
