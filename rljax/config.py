"""Settings: frozen pytrees of hyperparameters, checked and tidied when they are made."""

import dataclasses
import difflib
import inspect
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, Self, TypeVar, dataclass_transform

import jax
import numpy as np
from jaxtyping import Array, Float

T = TypeVar("T")

Real = float | Float[Array, ""]
Check = Callable[[str, Any], Any]
"""Takes a setting's name and value; returns the value in tidy form, or raises."""

INT32_MAX = 2**31 - 1

_STATIC_TYPES = (int, bool, str, "int", "bool", "str")


def is_traced(tree: Any) -> bool:
    """Tell whether any leaf is unknown because a JAX transformation is running."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(tree))


def in_float32(settings: T) -> T:
    """Give real leaves one type, so that a Python float, a float64 and a float32 share a program."""

    def cast(leaf: Any) -> Any:
        if isinstance(leaf, float):
            return np.float32(leaf)
        return leaf.astype(np.float32) if is_traced(leaf) and leaf.dtype.kind == "f" else leaf

    return jax.tree.map(cast, settings)


def as_pytree(function: Callable[..., T]) -> Callable[..., T]:
    """Let a function be an argument of `jit`. One that is a pytree already keeps its leaves."""
    return jax.tree_util.Partial(function) if jax.tree_util.all_leaves([function]) else function


def unknown(kind: str, name: object, known: Iterable[str]) -> str:
    """Word the complaint about an unknown name, with the nearest known one."""
    by_lower_case = {option.lower(): option for option in known}
    typed = str(name).lower()
    shuffled = [option for option in by_lower_case if sorted(option) == sorted(typed)]
    nearest = shuffled or difflib.get_close_matches(typed, by_lower_case, n=1, cutoff=0.5)
    if nearest:
        return f"Unknown {kind} {name!r}. Did you mean {by_lower_case[nearest[0]]!r}?"
    return f"Unknown {kind} {name!r}. Choose from: {', '.join(by_lower_case.values())}."


def check_name(kind: str, name: object, known: Iterable[str]) -> str:
    """Return the known spelling of `name`, whatever its letter case."""
    known = list(known)
    matches = [option for option in known if option.lower() == str(name).lower()]
    if not matches:
        raise ValueError(unknown(kind, name, known))
    return str(name) if name in matches else matches[0]


def check_settings(owner: str, function: Callable[..., Any], given: Iterable[str]) -> None:
    """Check that `function` has a parameter of each name."""
    parameters = inspect.signature(function).parameters
    for name in given:
        if name not in parameters:
            raise ValueError(unknown(f"{owner} parameter", name, parameters))


def _check_number(name: str, value: Any) -> None:
    array = value if isinstance(value, jax.Array) else np.asarray(value)
    if array.dtype.kind not in "iuf":
        raise TypeError(f"{name} must be a number, but got {value!r}.")
    if array.ndim:
        raise ValueError(
            f"{name} must be one number, but got shape {array.shape}. "
            "To try several values, jax.vmap a function that takes one."
        )


def check_real(name: str, value: Any, low: float = 0, high: float = math.inf, *, above: bool = False) -> Real:
    """Check for a finite number from `low` (or `above` it) to `high`. A traced one passes unseen."""
    _check_number(name, value)
    if is_traced(value):
        return value
    number = float(value)
    if not (math.isfinite(number) and low <= number <= high) or (above and number == low):
        interval = f"{'(' if above or low == -math.inf else '['}{low:g}, {high:g}"
        raise ValueError(f"{name} must be in {interval}{')' if high == math.inf else ']'}, but got {value}.")
    return number


check_finite = partial(check_real, low=-math.inf)
check_fraction = partial(check_real, high=1)
check_positive = partial(check_real, above=True)


def check_count(name: str, value: Any, low: int = 1, high: int = INT32_MAX) -> int:
    """Check for a whole number from `low` to `high`; `1e5` is one."""
    if is_traced(value):
        raise TypeError(f"{name} shapes the compiled program, so it cannot be traced. Pass a Python integer.")
    _check_number(name, value)
    value = np.asarray(value).item()  # Inside `jit`, comparing even a concrete JAX array gives a tracer.
    if not (math.isfinite(value) and value == int(value) and int(value) >= low):
        raise ValueError(f"{name} must be a whole number of at least {low}, but got {value}.")
    if int(value) > high:
        raise ValueError(f"{name} must be at most {high:,}, but got {value}.")
    return int(value)


def check_switch(name: str, value: Any) -> bool:
    if np.ndim(value) or np.asarray(value).item() not in (True, False):
        raise TypeError(f"{name} must be True or False, but got {value!r}.")
    return bool(value)


def check_function(name: str, value: Any) -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(f"{name} must be a function, but got {value!r:.60}.")
    return value


def or_none(check: Check) -> Check:
    return lambda name, value: None if value is None else check(name, value)


def setting(default: Any, check: Check | None = None, *, static: bool) -> Any:
    """Declare a field. A static one selects the compiled program; the others are pytree leaves."""
    if check and default is None:
        check = or_none(check)
    return dataclasses.field(default=default, metadata={"check": check, "static": static})


def static(default: Any = dataclasses.MISSING, check: Check | None = None) -> Any:
    return setting(default, check, static=True)


def real(default: Any = dataclasses.MISSING, check: Check = check_real) -> Any:
    return setting(default, check, static=False)


def fraction(default: float) -> Any:
    return real(default, check_fraction)


def count(default: int | None, low: int = 1, high: int = INT32_MAX) -> Any:
    return static(default, partial(check_count, low=low, high=high))


def choice(default: str, *others: str) -> Any:
    return static(default, partial(check_name, known=(default, *others)))


@dataclass_transform(frozen_default=True)
class Settings:
    """A frozen dataclass and pytree whose fields are checked when it is made or `replace`d.

    Fields are leaves, except for those declared `static` or annotated `int`, `bool` or `str`.
    JAX rebuilds pytrees around tracers, axis numbers and placeholders, so unflattening checks nothing.
    """

    def __init_subclass__(cls, kw_only: bool = False) -> None:
        # A subclass that assigns to an inherited setting changes its default, and nothing else about it.
        for name, field in getattr(cls, "__dataclass_fields__", {}).items():
            if name in vars(cls) and not isinstance(vars(cls)[name], dataclasses.Field):
                cls.__annotations__ = {name: field.type, **inspect.get_annotations(cls)}
                inherited = {"metadata": field.metadata, "kw_only": field.kw_only}
                setattr(cls, name, dataclasses.field(default=vars(cls)[name], **inherited))
        dataclasses.dataclass(frozen=True, kw_only=kw_only)(cls)
        fixed = [
            field.name for field in _fields(cls) if field.metadata.get("static", field.type in _STATIC_TYPES)
        ]
        leaves = [field.name for field in _fields(cls) if field.name not in fixed]

        def flatten(settings: Settings) -> tuple[list[tuple[Any, Any]], tuple[Any, ...]]:
            children = [(jax.tree_util.GetAttrKey(name), getattr(settings, name)) for name in leaves]
            return children, tuple(getattr(settings, name) for name in fixed)

        def unflatten(fixed_values: tuple[Any, ...], children: Iterable[Any]) -> Settings:
            settings = object.__new__(cls)
            vars(settings).update(zip(fixed + leaves, (*fixed_values, *children), strict=True))
            return settings

        jax.tree_util.register_pytree_with_keys(cls, flatten, unflatten)

    def __new__(cls, *args: Any, **given: Any) -> Self:
        names = [field.name for field in _fields(cls)]
        for name in given:
            if name not in names:
                raise TypeError(unknown(f"{cls.__name__} setting", name, names))
        return super().__new__(cls)

    def __post_init__(self) -> None:
        for field in _fields(type(self)):
            if check := field.metadata.get("check"):
                vars(self)[field.name] = check(field.name, vars(self)[field.name])

    def replace(self, **changes: Any) -> Self:
        """Return a checked copy with some settings changed."""
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]


def _fields(cls: Any) -> tuple[dataclasses.Field[Any], ...]:
    return dataclasses.fields(cls)
