"""Agents and environments as JSON.

A number or a text stands for itself, and a list for a tuple. `{"is": name, "with": fields}` is a built-in
part. `{"own": name, "with": fields}` is the user's code, which can be recognised but not rebuilt.
"""

import dataclasses
import functools
import hashlib
import inspect
import json
import types
from typing import Any

import jax
import numpy as np

from rljax.envs.gymnax_adapter import GymnaxEnv, recipe_of
from rljax.envs.gymnax_simulator import Simulator
from rljax.storage import parts
from rljax.storage.folders import Arrays
from rljax.storage.trees import to_arrays

Description = Any

_PLAIN = (bool, int, float, str, type(None))
_DEEPEST = 16  # The user's objects may refer to anything, themselves included.


class Describer:
    """Describes values, and keeps what their descriptions refer to."""

    def __init__(self) -> None:
        self.arrays: Arrays = {}
        self.own: dict[str, Any] = {}
        """The user's objects by their descriptions, and the user's classes by name."""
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
            self.own[json.dumps(description)] = value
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
        self.own[kind.__name__] = kind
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
        # Compiled code narrows float64, and must not thereby make another environment of this one.
        narrow = np.ascontiguousarray(array, jax.dtypes.canonicalize_dtype(array.dtype))
        digest = hashlib.sha256(narrow.ravel().view(np.uint8).data).hexdigest()[:16]
        name = f"{narrow.dtype}{list(array.shape)} {digest}"
        self.arrays[name] = array
        return self._part("array", name=name)

    def _gymnax(self, env: GymnaxEnv) -> Description:
        is_usual = type(env.params) is type(env.simulator.env.default_params)
        params = fields_of(env.params) if is_usual and dataclasses.is_dataclass(env.params) else env.params
        return self._part("gymnax", simulator=env.simulator, params=params, spec=env.spec)

    def _foreign(self, value: Any) -> Description:
        """Describe a function by its constants and what it captured, and an object by its attributes."""
        value = inspect.unwrap(value) if inspect.isroutine(value) else value
        if isinstance(value, types.MethodType):
            facts = {"function": value.__func__, "object": value.__self__}
        elif isinstance(value, types.FunctionType):
            facts = _facts_of_function(value)
        elif isinstance(value, dict):
            facts = {str(key): item for key, item in value.items()}
        elif isinstance(value, type | types.ModuleType):
            facts = {}
        else:
            facts = getattr(value, "__dict__", None) or {"text": _text_without_address(value)}
        # A list, a dictionary or a set that the code holds is as likely a log as a setting.
        steady = {name: fact for name, fact in facts.items() if not isinstance(fact, list | dict | set)}
        return {"own": str(getattr(value, "__name__", type(value).__name__)), "with": self._each(steady)}


def fields_of(record: Any) -> dict[str, Any]:
    """Return the arguments that make a dataclass, a flax module or a named tuple."""
    if not dataclasses.is_dataclass(record):
        return record._asdict()
    names = [field.name for field in dataclasses.fields(record) if field.init]
    taken = inspect.signature(type(record).__init__).parameters
    is_open = any(parameter.kind is parameter.VAR_KEYWORD for parameter in taken.values())
    return {name: getattr(record, name) for name in names if name != "parent" and (is_open or name in taken)}


def _facts_of_function(function: types.FunctionType) -> dict[str, Any]:
    def contents(code: types.CodeType) -> tuple[Any, ...]:
        constants = [c for c in code.co_consts if type(c) in _PLAIN and c not in (None, function.__doc__)]
        inner = [contents(c) for c in code.co_consts if isinstance(c, types.CodeType)]
        return (*code.co_names, *constants, *inner)

    variables = inspect.getclosurevars(function)
    numbers = {name: value for name, value in variables.globals.items() if type(value) in _PLAIN}
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    return {**numbers, **variables.nonlocals, "code": contents(function.__code__), "defaults": defaults}


def _text_without_address(value: Any) -> str | None:
    return None if " at 0x" in (text := repr(value)) else text


def differences(saved: Description, given: Description, path: str) -> list[str]:
    """Say where two descriptions differ. Numbers count as equal if compiled code cannot tell them apart."""
    if isinstance(saved, dict) and isinstance(given, dict) and _title(saved) == _title(given):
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


def _title(description: dict[str, Any]) -> str:
    return description.get("is") or description["own"]


def _brief(description: Description) -> str:
    if isinstance(description, list):
        return f"({', '.join(map(_brief, description[:6]))}{', ...' * (len(description) > 6)})"
    if not isinstance(description, dict):
        return repr(description)
    return description["with"]["name"] if description.get("is") == "array" else _title(description)
