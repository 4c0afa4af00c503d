"""From command-line words to settings, through tyro."""

import ast
import contextlib
import dataclasses
import itertools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import jax
import numpy as np
import optax
import tyro
from flax import linen as nn
from tyro.constructors import ConstructorRegistry, PrimitiveConstructorSpec

from rljax import linear, schedules
from rljax.agents.descent import Optimizer
from rljax.config import Real, check_name, unknown
from rljax.dp.given import GivenPolicy
from rljax.linear.features import check_features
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


def _show_rate(rate: Any) -> str:
    numbers = " ".join(f"{value:g}" for value in jax.tree.leaves(rate))
    return f"{type(rate).__name__.lower()} {numbers}" if isinstance(rate, schedules.Schedule) else numbers


def _torso(words: list[str]) -> nn.Module | None:
    if [word.lower() for word in words] == ["auto"]:
        return None
    kind, settings = "mlp", Assignments()
    for word in map(_number, words):
        if isinstance(word, int | float):
            settings.setdefault("hidden", []).append(word)
            continue
        name = check_name("network or activation", word, (*_TORSOS, *_ACTIVATIONS, "norm"))
        if name in _TORSOS:
            kind = name
        elif name == "norm":
            settings["layer_norm"] = True
        else:
            settings["activation"] = getattr(jax.nn, name)
    return _TORSOS[kind](**settings)


def _features(words: list[str]) -> linear.Features | None:
    """Read a name and its settings, such as: tiles tilings=16 tiles=4,6."""
    if words[0].lower() == "auto":
        return None
    return check_features("features", words[0]).replace(**assignments(words[1:]))


def assignments(words: list[str]) -> Assignments:
    settings = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals:
            raise ValueError(f"Write a parameter as NAME=VALUE, not {word!r}.")
        settings[name] = _literal(text)
    return settings


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def grid(words: Sequence[str], agent: Any) -> dict[str, list[Any]]:
    """Read NAME=VALUE,VALUE as the agent's own flags would. Colons join the words of one value."""
    kinds, axes = {field.name: field.type for field in dataclasses.fields(agent)}, {}
    for word in words:
        name, equals, text = word.partition("=")
        name, values = name.replace("-", "_"), [value.strip() for value in text.split(",")]
        if not equals or not all(values):
            raise ValueError(f"Write an axis of the grid as NAME=VALUE,VALUE with no spaces, not {word!r}.")
        if name in axes:
            raise ValueError(f"The grid has {name} twice. Give it once, with all its values.")
        flag = _flag_for(kinds.get(name.lower()))
        try:
            axes[name] = [flag.instance_from_str(x.split(":")) if flag else _literal(x) for x in values]
        except _Refused as refusal:
            raise ValueError(str(refusal)) from None
    return axes


def split_leading(words: Sequence[str]) -> tuple[list[str], list[str]]:
    """Separate the words before the first option from the rest."""
    leading = list(itertools.takewhile(lambda word: not word.startswith("-"), words))
    return leading, list(words[len(leading) :])


def setting_value(text: str) -> Any:
    """Read the VALUE of NAME=VALUE: a number, true, false, none, or a schedule such as linear,1,0.1,500."""
    return text.lower() == "true" if text.lower() in ("true", "false") else _rate(text.split(","))


def _numbers(words: list[str]) -> list[Any]:
    return [_number(part) for word in words for part in word.replace(",", " ").split()]


def _optimizer(word: str) -> Optimizer:
    return getattr(optax, check_name("optimizer", word, _OPTIMIZERS))


def _one(read: Callable[[str], Any]) -> Callable[[list[str]], Any]:
    def read_one(words: list[str]) -> Any:
        if len(words) != 1:
            raise ValueError(f"Expected one value, but got {words}.")
        return read(words[0])

    return read_one


def _flag(metavar: str, read: Callable[[list[str]], Any], show: Callable[[Any], Any] = str) -> Any:
    def read_or_refuse(words: list[str]) -> Any:
        try:
            return read(words)
        except (ValueError, TypeError) as mistake:
            raise _Refused(mistake) from mistake

    return PrimitiveConstructorSpec("*", metavar, read_or_refuse, lambda _: True, lambda x: show(x).split())


def _one_of(names: Iterable[str]) -> str:
    return "{" + ",".join(names) + "}"


_FLAGS = {
    int: _flag("N", _one(_number)),
    int | None: _flag("N", _one(_number)),
    Real: _flag("X", _one(_number)),
    Real | None: _flag("X", _one(_number)),
    list[float] | None: _flag("X ...", _numbers),
    list[str]: _flag("WORD ...", list, lambda words: " ".join(words) or "None"),
    str: _flag("ID", _one(str)),
    str | None: _flag("NAME", _one(str)),
    Path | None: _flag("PATH", _one(lambda word: Path(word).expanduser())),
    Assignments: _flag("NAME=VALUE ...", assignments, lambda _: "None"),
    schedules.Rate: _flag(f"X | {_one_of(_SCHEDULES)} START END STEPS", _rate, _show_rate),
    schedules.Rate | None: _flag(f"X | {_one_of(_SCHEDULES)} START END STEPS", _rate),
    GivenPolicy | None: _flag("ACTION ...", lambda words: list(map(_number, words))),
    nn.Module | None: _flag("[mlp|conv] [WIDTH ...] [relu|tanh|...] [norm]", _torso, lambda _: "auto"),
    linear.Features | None: _flag("tiles|fourier|... [NAME=VALUE ...]", _features, lambda _: "auto"),
    Any: _flag("X ...", lambda words: np.squeeze(_numbers(words)).tolist()),
    Optimizer: _flag(_one_of(_OPTIMIZERS), _one(_optimizer), lambda factory: factory.__name__),
}


def _flag_for(kind: Any) -> Any:
    if get_origin(kind) is Literal:
        return _flag(_one_of(get_args(kind)), _one(lambda word: word.replace("-", "_")))
    return next((flag for known, flag in _FLAGS.items() if known == kind), None)  # Some do not hash.


def _check_flags(words: Sequence[str], fields: list[dataclasses.Field[Any]]) -> set[str]:
    """Find the mistakes that tyro would answer with a box of many lines. Return the fields that are set."""
    known = {f"--{field.name.replace('_', '-')}": field for field in fields}
    switches = [flag for flag, field in known.items() if field.type is bool]
    switches += [flag.replace("--", "--no-") for flag in switches]
    given = set()
    for word, following in itertools.pairwise([*words, "--"]):
        flag, _, value = word.replace("_", "-").partition("=")
        if not flag.startswith("--"):
            continue
        if flag not in (*known, *switches):
            raise ValueError(unknown("option", flag, [*known, *switches]))
        if bool(value or not following.startswith("--")) == (flag in switches):
            raise ValueError(f"{flag} takes no value." if flag in switches else f"{flag} needs a value.")
        if flag in given:
            raise ValueError(f"{flag} is given twice. Give it once, with all its values.")
        given.add(flag)
    for flag, field in known.items():
        if field.default is field.default_factory is dataclasses.MISSING and flag not in given:
            raise ValueError(f"{flag} is required.")
    return {field.name for flag, field in known.items() if given & {flag, flag.replace("--", "--no-")}}


def parse(groups: dict[str, Any], words: Sequence[str], program: str, description: str) -> dict[str, Any]:
    """Build an instance of each group's dataclass from flags, or show the help and exit."""
    return {
        name: groups[name](**values) for name, values in read(groups, words, program, description).items()
    }


def read(
    groups: dict[str, Any], words: Sequence[str], program: str, description: str
) -> dict[str, Assignments]:
    """Return the fields of each group's dataclass that the flags set, or show the help and exit."""
    fields = [field for kind in groups.values() for field in dataclasses.fields(kind)]
    given = set() if {"-h", "--help"} & set(words) else _check_flags(words, fields)
    registry = ConstructorRegistry()
    registry.primitive_rule(lambda info: _flag_for(info.type))
    # tyro fills in unchecked twins, so that a setting's own complaint reaches the user as it is.
    twins = [
        (name, type(kind.__name__, (kind,), {"__post_init__": lambda _: None, "__doc__": kind.__doc__}))
        for name, kind in groups.items()
    ]
    parsed: Any
    try:
        parsed, stray = tyro.cli(
            dataclasses.make_dataclass("Command", twins),
            args=words,
            prog=program,
            description=description,
            config=(tyro.conf.OmitArgPrefixes,),
            registry=registry,
            return_unknown_args=True,
        )
    except _Refused as refusal:
        raise ValueError(str(refusal)) from None
    if stray:
        raise ValueError(f"Unexpected {stray[0]!r}. Options start with --; see '{program} --help'.")
    return {name: {k: v for k, v in vars(getattr(parsed, name)).items() if k in given} for name in groups}
