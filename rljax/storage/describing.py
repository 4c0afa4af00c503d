"""Agents and environments as JSON.

A number or a text stands for itself, and a list for a tuple. `{"is": name, "with": fields}` is a built-in
part. `{"own": name, "with": fields}` is the user's code, which can be recognised but not rebuilt.
"""

import dataclasses
import functools
import hashlib
import inspect
from typing import Any

import jax
import numpy as np

from rljax.envs.gymnax_adapter import GymnaxEnv, recipe_of
from rljax.envs.gymnax_simulator import Simulator
from rljax.storage import foreign, parts
from rljax.storage.folders import Arrays
from rljax.storage.trees import to_arrays

Description = Any

_PLAIN = (bool, int, float, str, type(None))
_DEEPEST = 16  # The user's objects may refer to anything, themselves included.


class Describer:
    """Describes values, and keeps what their descriptions refer to."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.own: list[tuple[Description, Any]] = []
        """The user's objects that were met, each with its description."""
        self._within: list[int] = []

    def __call__(self, value: Any) -> Description:
        if type(value) in _PLAIN:
            return value
        if id(value) in self._within or len(self._within) >= _DEEPEST:
            return {"own": type(value).__name__, "with": {}}
        self._within.append(id(value))
        description = self._describe(value)
        self._within.pop()
        if isinstance(description, dict) and "own" in description:
            self.own.append((description, value))
        return description

    def _describe(self, value: Any) -> Description:
        kind = type(value)
        if isinstance(value, np.ndarray | np.generic | jax.Array):
            return self._array(value)
        if kind is tuple:
            return [self(item) for item in value]
        if kind is list:
            return self._part("list", items=tuple(value))
        if kind is dict and all(isinstance(key, str) for key in value):
            return self._part("dict", **value)
        if isinstance(value, np.dtype):
            return self._part("dtype", name=value.name)
        if name := parts.name_of(value):
            return {"is": name}
        if kind in (functools.partial, jax.tree_util.Partial):
            return self._part(kind.__name__, function=value.func, args=value.args, keywords=value.keywords)
        if isinstance(value, GymnaxEnv):
            return self._gymnax(value)
        if isinstance(value, Simulator):
            recipe = recipe_of(value)
            return self._part("gymnax.make", **recipe) if recipe else self._foreign(value.original)
        if not parts.is_record(kind):
            return self._foreign(value)
        if name := parts.name_of(kind):
            return self._part(name, **fields_of(value))
        return {"own": kind.__name__, "with": self._each(fields_of(value)), "record": True}

    def _part(self, name: str, /, **fields: Any) -> Description:
        return {"is": name, "with": self._each(fields)}

    def _each(self, fields: dict[str, Any]) -> dict[str, Description]:
        return {name: self(value) for name, value in fields.items()}

    def _array(self, value: Any) -> Description:
        (array,) = to_arrays(value).values()
        if array.dtype.kind in "OSU":
            return self(array.tolist())
        if not array.ndim:
            return float(str(array)) if array.dtype.kind == "f" else array.item()  # 0.99, not 0.99000001.
        self.arrays[name := digest(array)] = array
        return self._part("array", name=name)

    def _gymnax(self, env: GymnaxEnv) -> Description:
        is_usual = type(env.params) is type(env.simulator.env.default_params)
        params = fields_of(env.params) if is_usual and dataclasses.is_dataclass(env.params) else env.params
        return self._part("gymnax", simulator=env.simulator, params=params, spec=env.spec)

    def _foreign(self, value: Any) -> Description:
        name = getattr(value, "__name__", type(value).__name__)
        return {"own": str(name), "with": self._each(foreign.facts_of(value))}


def digest(array: np.ndarray) -> str:
    """Name an array by what it holds. Compiled code narrows float64, and that must not make it another."""
    narrow = np.ascontiguousarray(array, jax.dtypes.canonicalize_dtype(array.dtype))
    contents = hashlib.sha256(narrow.ravel().view(np.uint8).data).hexdigest()[:16]
    return f"{narrow.dtype}{list(array.shape)} {contents}"


def fields_of(record: Any) -> dict[str, Any]:
    """Return the arguments that make a dataclass, a flax module or a named tuple."""
    if not dataclasses.is_dataclass(record):
        return record._asdict()
    names = [field.name for field in dataclasses.fields(record) if field.init]
    taken = inspect.signature(type(record).__init__).parameters
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    return {name: getattr(record, name) for name in names if name != "parent" and (is_open or name in taken)}


def differences(saved: Description, given: Description, path: str) -> list[str]:
    """Say where two descriptions differ. Numbers count as equal if compiled code cannot tell them apart."""
    if path.endswith(foreign.LOGIC) and saved and given:
        owner = path.removesuffix(f".{foreign.LOGIC}")
        return [] if foreign.same_logic(saved, given) else [f"{owner} has other code there than here"]
    if isinstance(saved, dict) and isinstance(given, dict) and title_of(saved) == title_of(given):
        old, new = saved.get("with", {}), given.get("with", {})
        if saved.get("is") != "array":
            names = {**old, **new}
            return [
                found
                for name in names
                for found in differences(old.get(name), new.get(name), f"{path}.{name}".lstrip("."))
            ]
    if isinstance(saved, list) and isinstance(given, list) and len(saved) == len(given):
        pairs = enumerate(zip(saved, given, strict=True))
        return [found for i, pair in pairs for found in differences(*pair, f"{path}[{i}]")]
    if isinstance(saved, float) and isinstance(given, float):
        with np.errstate(over="ignore"):
            same = np.array_equal(np.float32(saved), np.float32(given), equal_nan=True)
    else:
        same = saved == given
    return [] if same else [f"{path} is {_brief(saved)} there and {_brief(given)} here"]


def title_of(description: dict[str, Any]) -> str:
    return description.get("is") or description["own"]


def _brief(description: Description) -> str:
    if isinstance(description, list):
        return f"({', '.join(map(_brief, description[:6]))}{', ...' * (len(description) > 6)})"
    if not isinstance(description, dict):
        return repr(description)
    return description["with"]["name"] if description.get("is") == "array" else title_of(description)
