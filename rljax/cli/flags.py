"""From command-line words to settings, through tyro."""

import ast
import contextlib
import dataclasses
import io
import re
from collections.abc import Callable, Sequence
from typing import Any, get_args

import jax
import optax
import tyro
from flax import linen as nn
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec, PrimitiveTypeInfo

from rljax import schedules
from rljax.agents.descent import Optimizer
from rljax.config import Real, check_name, unknown
from rljax.networks import MLP, ConvNet

Assignments = dict[str, Any]

_SCHEDULES = {kind.__name__.lower(): kind for kind in schedules.Schedule.__subclasses__()}
_TORSOS = {"mlp": MLP, "conv": ConvNet}
_ACTIVATIONS = ("relu", "tanh", "elu", "gelu", "silu", "leaky_relu")
_OPTIMIZERS = ("adam", "adamw", "radam", "rmsprop", "sgd", "adagrad", "lion")


class _Refused(Exception):
    """Carries a message past tyro, which would wrap a `ValueError` in a box of its own."""


def _number(word: str) -> Any:
    """Read 1e5 and 100_000 alike. What is no number stays text, for the setting's own check to refuse."""
    for kind in (int, float):
        with contextlib.suppress(ValueError):
            return kind(word)
    return None if word.lower() == "none" else word


def _rate(words: list[str]) -> Any:
    if len(words) == 1:
        return _number(words[0])
    if len(words) != 4:
        raise ValueError(f"A rate is a number, or a schedule such as 'linear 1 0.1 5000', but got {words}.")
    return _SCHEDULES[check_name("schedule", words[0], _SCHEDULES)](*map(_number, words[1:]))


def _show_rate(rate: Any) -> list[str]:
    if not isinstance(rate, schedules.Schedule):
        return [f"{rate:g}"]
    return [type(rate).__name__.lower(), *(f"{value:g}" for value in jax.tree.leaves(rate))]


def _torso(words: list[str]) -> nn.Module | None:
    if [word.lower() for word in words] == ["auto"]:
        return None
    kind, settings = "mlp", Assignments()
    for word in map(_number, words):
        if isinstance(word, int | float):
            settings.setdefault("hidden", []).append(word)
        elif (name := check_name("network or activation", word, (*_TORSOS, *_ACTIVATIONS))) in _TORSOS:
            kind = name
        else:
            settings["activation"] = getattr(jax.nn, name)
    return _TORSOS[kind](**settings)


def _assignments(words: list[str]) -> Assignments:
    settings = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise ValueError(f"Write an environment parameter as NAME=VALUE, not {word!r}.")
        try:
            settings[name] = ast.literal_eval(
                text.capitalize() if text.lower() in ("true", "false") else text
            )
        except (ValueError, SyntaxError):
            settings[name] = text
    return settings


def _flag(nargs: Any, metavar: str, read: Callable[[list[str]], Any], show: Any = None) -> Any:
    def read_or_refuse(words: list[str]) -> Any:
        try:
            return read(words)
        except (ValueError, TypeError) as mistake:
            raise _Refused(mistake) from mistake

    return PrimitiveConstructorSpec(
        nargs, metavar, read_or_refuse, lambda _: True, show or (lambda x: [str(x)])
    )


def _rule(info: PrimitiveTypeInfo) -> Any:
    kind = info.type
    if kind in (int, int | None, Real, Real | None):
        return _flag(1, "N" if kind in (int, int | None) else "X", lambda words: _number(words[0]))
    if kind == schedules.Rate:
        return _flag("*", f"X | {{{','.join(_SCHEDULES)}}} START END STEPS", _rate, _show_rate)
    if kind == nn.Module | None:
        return _flag("*", "[mlp|conv] [WIDTH ...] [relu|tanh|...]", _torso, lambda _: ["auto"])
    if kind == Optimizer:

        def optimizer(words: list[str]) -> Any:
            return getattr(optax, check_name("optimizer", words[0], _OPTIMIZERS))

        return _flag(1, f"{{{','.join(_OPTIMIZERS)}}}", optimizer, lambda factory: [factory.__name__])
    if kind == Assignments:
        return _flag("*", "NAME=VALUE ...", _assignments, lambda _: ["none"])
    if (choices := get_args(kind)) and all(isinstance(choice, str) for choice in choices):
        return _flag(1, f"{{{','.join(choices)}}}", lambda words: words[0].replace("-", "_"))
    return None


def parse(groups: dict[str, Any], words: Sequence[str], program: str, description: str) -> dict[str, Any]:
    """Build one dataclass instance for each group from flags. `groups` holds the classes."""
    registry = ConstructorRegistry()
    registry.primitive_rule(_rule)
    flags = [
        f"--{field.name.replace('_', '-')}" for kind in groups.values() for field in dataclasses.fields(kind)
    ]
    for word in words:
        flag = word.partition("=")[0].replace("_", "-")
        if flag.startswith("--") and re.sub("^--no-", "--", flag) not in (*flags, "--help"):
            raise ValueError(unknown("option", flag, flags))

    complaints = io.StringIO()
    try:
        with contextlib.redirect_stderr(complaints):
            parsed: Any = tyro.cli(
                dataclasses.make_dataclass("Command", list(groups.items())),
                args=words,
                prog=program,
                description=description,
                config=(tyro.conf.OmitArgPrefixes,),
                registry=registry,
            )
    except _Refused as refusal:
        raise ValueError(str(refusal)) from None
    except SystemExit as stop:
        if not stop.code:
            raise
        raise ValueError(_unbox(complaints.getvalue())) from None
    return vars(parsed)


def _unbox(box: str) -> str:
    """Take the cause from tyro's box, where it stands between the title and a rule."""
    text = re.sub(r"\x1b\[[0-9;]*m", "", box).partition("╮")[2]
    return re.sub(r"│|Error parsing \w+:", " ", re.split("│ ─+ │|╰", text)[0])
