"""gymnax environments behind the rljax protocol. gymnax is imported only when one is made."""

import dataclasses
import functools
import inspect
import math
import operator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Key

from rljax import spaces
from rljax.config import Settings, check_count, check_real, check_switch, is_traced, setting, static, unknown
from rljax.envs.gymnax_simulator import Simulator
from rljax.envs.protocol import Outcome, Situation, strongly_typed
from rljax.spaces import Box, Discrete, Spaces
from rljax.types import Action, Spec

# gymnax stores these beside their sources. Left as they were, a heavier cart would change nothing.
_DERIVED: dict[str, dict[str, tuple[tuple[str, str], Any]]] = {
    "gymnax.environments.classic_control.cartpole": {
        "total_mass": (("masscart", "masspole"), operator.add),
        "polemass_length": (("masspole", "length"), operator.mul),
    }
}
_WRONG_BOUNDS = ("MemoryChain-bsuite", "MetaMaze-misc", "GaussianBandit-misc")
"""Their observations leave the bounds that they declare."""


class GymnaxEnv(Settings):
    """A gymnax environment whose `params` are pytree leaves."""

    simulator: Simulator = static()
    params: Any = setting(dataclasses.MISSING, static=False)
    spec: Spec = dataclasses.field(init=False, repr=False, metadata={"static": True})

    def __post_init__(self) -> None:
        vars(self)["spec"] = _read_spec(self.simulator, self.params)

    def with_params(self, changes: dict[str, Any]) -> "GymnaxEnv":
        return self.replace(params=_change(self.params, changes))

    def reset(self, key: Key[Array, ""]) -> Situation:
        obs, state = self.simulator.env.reset(key, self.params)
        return Situation(strongly_typed(state), spaces.conform(self.spec.observation_space, obs))

    def step(self, key: Key[Array, ""], state: Any, action: Action) -> tuple[Situation, Outcome]:
        if isinstance(self.spec.action_space, Box):
            bounds = self.simulator.env.action_space(self.params)  # Unlike the spec's, these may be traced.
            action = jnp.clip(action, bounds.low, bounds.high).astype(self.spec.action_space.dtype)
        next_state, obs, outcome = self.simulator.step(key, state, action, self.params)
        next_state = jax.tree.map(lambda new, old: jnp.asarray(new).astype(old.dtype), next_state, state)
        return Situation(next_state, spaces.conform(self.spec.observation_space, obs)), Outcome(
            reward=jnp.asarray(outcome.reward).astype(jnp.float32).reshape(()),
            next_obs=spaces.conform(self.spec.observation_space, outcome.next_obs),
            terminated=outcome.terminated,
            truncated=outcome.truncated,
        )


def registered_ids() -> list[str]:
    import gymnax

    return list(gymnax.registered_envs)


def from_id(name: str, settings: dict[str, Any]) -> GymnaxEnv:
    simulator = _construct(name)
    arguments = inspect.signature(type(simulator.env)).parameters
    params = _param_names(simulator.env.default_params)
    for key in settings:
        if key not in (*params, *arguments, "params"):
            raise TypeError(unknown(f"{name} setting", key, [*params, *arguments]))
    given = {
        key: _like(arguments[key].default, key, value) for key, value in settings.items() if key in arguments
    }
    changes = {key: value for key, value in settings.items() if key not in given}
    if not given:
        return _assemble(simulator, changes)
    try:
        return _assemble(_construct.__wrapped__(name, **given), changes)
    except (LookupError, ArithmeticError, AssertionError) as failure:
        raise ValueError(f"gymnax cannot make {name} with {given}: {failure}") from failure


def from_instance(env: Any, settings: dict[str, Any]) -> GymnaxEnv:
    return _assemble(Simulator(env), settings)


def recipe_of(simulator: Simulator) -> dict[str, Any] | None:
    """Return the id and arguments that make this simulator, unless only the user's code can."""
    if simulator.recipe or (name := repr(simulator)) not in registered_ids():
        return simulator.recipe
    return _construct(name).recipe if _construct(name) == simulator else None


@functools.cache
def _construct(name: str, **arguments: Any) -> Simulator:
    import gymnax

    with jax.ensure_compile_time_eval():  # Its arrays must outlive any trace that is running.
        return Simulator(gymnax.make(name, **arguments)[0], {"id": name, **arguments})


def _assemble(simulator: Simulator, settings: dict[str, Any]) -> GymnaxEnv:
    changes = dict(settings)
    with jax.ensure_compile_time_eval():
        defaults = simulator.env.default_params
    params = changes.pop("params", defaults)
    if dataclasses.is_dataclass(defaults) and not dataclasses.is_dataclass(params):
        raise TypeError(f"params must be like the environment's default_params, but got {params!r}.")
    return GymnaxEnv(simulator, _change(params, changes))


def _param_names(params: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(params)] if dataclasses.is_dataclass(params) else []


def _like(old: Any, name: str, value: Any) -> Any:
    """Give a setting the type of the value that it replaces, so that 5, 5.0 and 5e0 are one program."""
    if isinstance(old, np.ndarray | jax.Array):
        return jnp.asarray(value, old.dtype)
    if isinstance(old, bool):
        return value if is_traced(value) else check_switch(name, value)
    if not isinstance(old, int | float):
        return value
    number = check_real(name, value, low=-math.inf)
    is_whole = isinstance(old, int) and isinstance(number, float) and number.is_integer()
    return int(number) if is_whole else number


def _change(params: Any, changes: dict[str, Any]) -> Any:
    def tidy(name: str, value: Any) -> Any:
        if name not in _param_names(params):
            raise TypeError(unknown("environment parameter", name, _param_names(params)))
        if name == "max_steps_in_episode" and not is_traced(value):
            return check_count(name, value, high=2**31 - 2)
        return _like(getattr(params, name), name, value)

    changes = {name: tidy(name, value) for name, value in changes.items()}
    params = dataclasses.replace(params, **changes) if changes else params
    for name, (sources, derive) in _DERIVED.get(type(params).__module__, {}).items():
        if name not in changes and changes.keys() & sources:
            params = dataclasses.replace(params, **{name: derive(*(getattr(params, x) for x in sources))})
    return params


def _read_spec(simulator: Simulator, params: Any) -> Spec:
    env = simulator.env
    # gymnax's spaces misstate some dtypes, so shapes and dtypes come from a real observation.
    example = jax.eval_shape(lambda: env.reset(jax.random.key(0), params)[0])
    with jax.ensure_compile_time_eval():
        observations, actions = env.observation_space(params), env.action_space(params)
        usual_actions = env.action_space(env.default_params)
    if hasattr(actions, "spaces"):
        raise ValueError(f"Actions must be Discrete or Box, but {simulator} has {actions}.")
    example_action = jax.ShapeDtypeStruct(actions.shape, actions.dtype)
    action_space = _convert(actions, example_action)
    if isinstance(action_space, Box) and is_traced((actions.low, actions.high)):
        usual = _convert(usual_actions, example_action)
        action_space = Box(shape=action_space.shape, dtype=action_space.dtype, usual=usual)
    limit = getattr(params, "max_steps_in_episode", None)
    is_unbounded = repr(simulator) in _WRONG_BOUNDS
    return Spec(
        observation_space=_convert(
            None if is_unbounded else observations, example, simulator.has_binary_frames
        ),
        action_space=action_space,
        time_limit=None if limit is None or is_traced(limit) or math.isinf(limit) else math.ceil(limit),
    )


def _convert(space: Any, example: Any, binary: bool = False) -> Spaces:
    """Translate a gymnax space. A bound that is traced is not known statically, so it becomes infinite."""
    if hasattr(space, "spaces"):

        def convert_part(path: Any, leaf: Any) -> Spaces:
            part = space
            for entry in path:  # An index, a dictionary key or an attribute's name.
                part = part.spaces[getattr(entry, entry.__match_args__[0])]
            return _convert(part, leaf)

        return jax.tree.map_with_path(convert_part, example)
    if hasattr(space, "n") and example.shape == ():
        return Discrete(space.n)
    low, high = getattr(space, "low", -math.inf), getattr(space, "high", math.inf)
    shape = getattr(space, "shape", None)
    if is_traced((low, high)) or np.shape(low) not in ((), shape) or shape != example.shape:
        low, high = -math.inf, math.inf
    return Box(low, high, example.shape, example.dtype, binary=binary)
