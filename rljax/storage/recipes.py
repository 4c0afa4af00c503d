"""Making a value again from its description, with the user's own code supplied from outside."""

import dataclasses
import functools
import json
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from rljax.envs.gymnax_adapter import GymnaxEnv, from_id
from rljax.storage import parts
from rljax.storage.describing import Describer, Description, differences
from rljax.storage.folders import Arrays, CheckpointError


class OwnCodeError(CheckpointError):
    """A save names a class or function of the user's, and the call did not supply it."""


def _gymnax_env(simulator: Any, params: Any, spec: Any) -> GymnaxEnv:
    if isinstance(params, dict) and dataclasses.is_dataclass(defaults := simulator.env.default_params):
        params = dataclasses.replace(defaults, **params)  # type: ignore[type-var]
    env = GymnaxEnv(simulator, params)
    vars(env)["spec"] = spec  # It differs if the parameters were traced, and the agent's state follows it.
    return env


_MAKERS: dict[str, Callable[..., Any]] = {
    "dict": dict,
    "list": lambda items: list(items),
    "dtype": lambda name: jnp.dtype(name),
    "partial": lambda function, args, keywords: functools.partial(function, *args, **keywords),
    "Partial": lambda function, args, keywords: jax.tree_util.Partial(function, *args, **keywords),
    "gymnax": _gymnax_env,
    "gymnax.make": lambda id, **arguments: from_id(id, arguments).simulator,
}


@dataclasses.dataclass(frozen=True)
class Pantry:
    """What descriptions refer to: the saved arrays, and the code that the caller has supplied."""

    arrays: Arrays
    own: list[tuple[Description, Any]]

    def rebuild(self, description: Description, role: str) -> Any:
        if isinstance(description, list):
            return tuple(self.rebuild(item, role) for item in description)
        if not isinstance(description, dict):
            return description
        if description.get("is") == "array":
            return self.arrays[description["with"]["name"]]
        if "own" in description:
            namesakes = [pair for pair in self.own if pair[0]["own"] == description["own"]]
            fitting = [pair for pair in namesakes if not differences(description, pair[0], role)]
            if len({(json.dumps(facts), type(value)) for facts, value in fitting}) == 1:
                return fitting[0][1]
            # A record of the user's class, with the saved values.
            makers = {type(value) for _, value in namesakes if description.get("record")}
            if len(makers) != 1:
                raise OwnCodeError(
                    f"The saved {role} holds your own code, {description['own']}. "
                    f"Pass it as rljax.load(path, {role}=...), or as grid= if it was a value of the grid."
                )
            return self._made(makers.pop(), description, role)
        name = description["is"]
        part = _MAKERS.get(name) or parts.built_in().get(name)
        if part is None or ("with" in description and name not in _MAKERS and not parts.is_record(part)):
            raise CheckpointError(f"The saved {role} holds {name}, which this rljax lacks.")
        return self._made(part, description, role) if "with" in description else part

    def differences(self, saved: Description, given: Description, role: str) -> list[str]:
        """Compare, with any setting that is newer than the save at its default."""
        if found := differences(saved, given, role):
            try:
                return differences(Describer()(self.rebuild(saved, role)), given, role)
            except CheckpointError:
                return found
        return []

    def _made(self, make: Callable[..., Any], description: Description, role: str) -> Any:
        return make(**{name: self.rebuild(part, role) for name, part in description["with"].items()})


class Recipe:
    """A value that is at hand, or is rebuilt when it is first needed."""

    def __init__(self, make: Callable[[], Any], saved: tuple[Description, Pantry] | None = None) -> None:
        self._make, self._saved = make, saved

    @staticmethod
    def of(value: Any) -> "Recipe":
        return Recipe(lambda: value)

    @staticmethod
    def saved(description: Description, pantry: Pantry, role: str) -> "Recipe":
        return Recipe(lambda: pantry.rebuild(description, role), (description, pantry))

    @functools.cached_property
    def value(self) -> Any:
        return self._make()

    def described(self, describer: Describer) -> Description:
        if self._saved is None:
            return describer(self.value)
        describer.arrays.update(self._saved[1].arrays)
        return self._saved[0]
