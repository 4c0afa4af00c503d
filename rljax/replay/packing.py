"""A record's fields packed, without loss, into few arrays: each costs a write and a gather per step."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PyTree, Shaped

Rows = dict[str, Shaped[Array, "rows width"]]


@dataclasses.dataclass(frozen=True)
class _Field:
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_bitmap(self) -> bool:
        return self.dtype == bool and self.size > 1

    @property
    def width(self) -> int:
        return math.ceil(self.size / 8) if self.is_bitmap else self.size

    @property
    def carrier(self) -> str:
        """The dtype of the array that holds this field. A lone flag rides with the 32-bit fields."""
        if self.dtype == bool:
            return "uint8" if self.is_bitmap else "uint32"
        return f"uint{8 * self.dtype.itemsize}"

    def encode(self, values: Shaped[Array, "rows ..."]) -> Shaped[Array, "rows width"]:
        flat = values.astype(self.dtype).reshape(len(values), self.size)
        return jnp.packbits(flat, axis=1) if self.is_bitmap else self._cast(flat, self.carrier)

    def decode(self, columns: Shaped[Array, "rows width"]) -> Shaped[Array, "rows ..."]:
        flat = jnp.unpackbits(columns, axis=1, count=self.size) if self.is_bitmap else columns
        return self._cast(flat, self.dtype).reshape(len(columns), *self.shape)

    def _cast(self, values: Array, dtype: Any) -> Array:
        return values.astype(dtype) if self.dtype == bool else jax.lax.bitcast_convert_type(values, dtype)


@dataclasses.dataclass(frozen=True)
class Layout:
    """Where each field of a record lies."""

    structure: Any
    fields: tuple[_Field, ...]

    @staticmethod
    def of(example: PyTree[Array]) -> "Layout":
        leaves, structure = jax.tree.flatten(example)
        return Layout(structure, tuple(_Field(jnp.shape(leaf), jnp.result_type(leaf)) for leaf in leaves))

    def blank(self, rows: int) -> Rows:
        widths: dict[str, int] = {}
        for field in self.fields:
            widths[field.carrier] = widths.get(field.carrier, 0) + field.width
        return {carrier: jnp.zeros((rows, width), carrier) for carrier, width in widths.items()}

    def pack(self, records: PyTree[Array]) -> Rows:
        columns: dict[str, list[Array]] = {}
        for field, leaf in zip(self.fields, self.structure.flatten_up_to(records), strict=True):
            values = jnp.asarray(leaf)
            if not values.ndim or values.shape[1:] != field.shape:
                raise ValueError(f"Expected a batch of shape {field.shape}, but got shape {values.shape}.")
            columns.setdefault(field.carrier, []).append(field.encode(values))
        return {carrier: jnp.concatenate(parts, axis=1) for carrier, parts in columns.items()}

    def gather(self, rows: Rows, chosen: Int[Array, " batch"]) -> PyTree[Array]:
        """Unpack the chosen rows."""
        return self.unpack(
            {
                carrier: x.at[chosen].get(mode="clip", wrap_negative_indices=False)
                for carrier, x in rows.items()
            }
        )

    def unpack(self, rows: Rows) -> PyTree[Array]:
        used, leaves = dict.fromkeys(rows, 0), []
        for field in self.fields:
            start = used[field.carrier]
            used[field.carrier] += field.width
            leaves.append(field.decode(rows[field.carrier][:, start : start + field.width]))
        return self.structure.unflatten(leaves)
