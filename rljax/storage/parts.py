"""The classes and functions that a save may name. Nothing else is ever looked up, let alone imported."""

import dataclasses
import functools
import importlib
import sys
from typing import Any

import jax
import jax.numpy as jnp
import optax

_PACKAGES = ("agents", "envs", "linear", "networks", "schedules", "spaces", "types")
_FROM_NUMPY = ("abs", "cos", "exp", "sin", "square", "bfloat16", "float16", "float32")


def is_record(kind: Any) -> bool:
    """Tell whether a class is made from named fields."""
    return isinstance(kind, type) and (dataclasses.is_dataclass(kind) or hasattr(kind, "_fields"))


@functools.cache
def built_in() -> dict[str, Any]:
    """Name each class by its package and not by its file, so that files may move."""
    parts = {
        f"jax.nn.{name}": part for name, part in vars(jax.nn).items() if callable(part) and name[0] != "_"
    }
    parts |= {f"jax.numpy.{name}": getattr(jnp, name) for name in _FROM_NUMPY}
    for name, part in vars(optax).items():
        if getattr(part, "__module__", None) == optax.adam.__module__:
            parts[f"optax.{name}"] = part
    for package in _PACKAGES:
        importlib.import_module(f"rljax.{package}")
        for home in sorted(name for name in sys.modules if f"{name}.".startswith(f"rljax.{package}.")):
            for part in vars(sys.modules[home]).values():
                if is_record(part) and part.__module__ == home:
                    parts.setdefault(f"{package}.{part.__name__}", part)
    return parts


def name_of(part: Any) -> str | None:
    return _names().get(id(part))


@functools.cache
def _names() -> dict[int, str]:
    return {id(part): name for name, part in built_in().items()}
