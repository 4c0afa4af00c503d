"""What can be said of code that is not built in, so that it is known again in another process."""

import dis
import enum
import hashlib
import inspect
import os
import site
import sys
import sysconfig
import types
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

LOGIC = "<logic>"
"""The fact that holds Python's version and a digest of a function's code."""

_LIBRARIES = (
    *site.getsitepackages(),
    site.getusersitepackages(),
    sysconfig.get_path("stdlib"),
    str(Path(__file__).parents[1]),
)


def facts_of(value: Any) -> dict[str, Any]:
    """A library's insides change with its version, and are left out."""
    if isinstance(value, types.MethodType):
        return {"function": value.__func__, "object": value.__self__}
    if callable(value) and isinstance(function := inspect.unwrap(value), types.FunctionType):
        return _facts_of_function(function)
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if isinstance(value, set | frozenset):
        return {"items": tuple(sorted(value, key=repr))}
    if isinstance(value, bytes | complex | range | enum.Enum | os.PathLike):
        return {"text": str(value)}
    if isinstance(value, type | types.ModuleType):
        return {}
    home = getattr(sys.modules.get(type(value).__module__), "__file__", None) or ""
    is_opaque = _in_library(home) and not hasattr(value, "default_params")
    return {} if is_opaque else dict(getattr(value, "__dict__", {}))


def same_logic(saved: str, given: str) -> bool:
    """Another version of Python compiles the same source to other code, so that proves nothing."""
    return saved == given or saved.split()[0] != given.split()[0]


def _facts_of_function(function: types.FunctionType) -> dict[str, Any]:
    defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
    facts = {**inspect.getclosurevars(function).nonlocals, "<defaults>": defaults}
    if _in_library(function.__code__.co_filename):
        return facts
    steps = list(_instructions(function.__code__))
    keywords = [x for x in function.__code__.co_consts if isinstance(x, tuple)]  # Python 3.11 shows none.
    text = repr([keywords, *((step.opname, _argument(step)) for step in steps)])
    read = [step.argval for step in steps if step.opname == "LOAD_GLOBAL"]
    values = {name: function.__globals__[name] for name in sorted(read) if name in function.__globals__}
    logic = (
        f"{sys.version_info.major}.{sys.version_info.minor} {hashlib.sha256(text.encode()).hexdigest()[:12]}"
    )
    return {**values, **facts, LOGIC: logic}


def _instructions(code: types.CodeType) -> Iterator[dis.Instruction]:
    for step in dis.get_instructions(code):
        yield from _instructions(step.argval) if isinstance(step.argval, types.CodeType) else [step]


def _argument(step: dis.Instruction) -> Any:
    if step.opcode in dis.haslocal:
        return step.arg  # A local variable's name does not matter.
    return sorted(step.argval, key=repr) if isinstance(step.argval, frozenset) else repr(step.argval)


def _in_library(file: str) -> bool:
    return file.startswith(tuple(library + os.sep for library in _LIBRARIES))
