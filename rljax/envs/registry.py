"""Environments by name."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rljax.config import check_name, check_settings
from rljax.dp import MDP, problems
from rljax.dp.tables import TOY_TEXT
from rljax.envs import gymnax_adapter, smax
from rljax.envs.blackjack import Blackjack
from rljax.envs.corridor import ShortCorridor
from rljax.envs.finite import from_mdp
from rljax.envs.hosted import Hosted
from rljax.envs.maximisation_bias import MaximisationBias
from rljax.envs.pendulum import InvertedPendulum, PixelPendulum
from rljax.envs.protocol import Env
from rljax.envs.sparse import SparseSwingUp, long_chain, sparse_mountain_car
from rljax.types import Spec


def _from_problem(problem: Callable[..., MDP], usual_limit: int | None = None) -> Callable[..., Env]:
    def task(time_limit: int | None = usual_limit, **settings: Any) -> Env:
        if "gamma" in settings:
            raise ValueError("gamma is a setting of the agent, not of the environment.")
        check_settings(problem.__name__, problem, settings)
        return from_mdp(problem(**settings), time_limit)

    return task


def _from_toy_text(name: str, **settings: Any) -> Env:
    import gymnasium

    limit = settings.pop(
        "time_limit", settings.pop("max_episode_steps", gymnasium.spec(name).max_episode_steps)
    )
    return from_mdp(MDP.from_gymnasium(gymnasium.make(name, **settings), 1), limit)


_TASKS: dict[str, Callable[..., Env]] = {
    "Baird": _from_problem(problems.baird, usual_limit=1000),
    "Blackjack": Blackjack,
    "BoyanChain": _from_problem(problems.boyan_chain),
    "ChainWalk": _from_problem(problems.chain_walk, usual_limit=1000),
    "CliffWalking": _from_problem(problems.cliff_walking),
    "DynaMaze": _from_problem(problems.dyna_maze),
    "InvertedPendulum": InvertedPendulum,
    "LongChain": long_chain,
    "MaximisationBias": MaximisationBias,
    "PixelPendulum": PixelPendulum,
    "RandomWalk": _from_problem(problems.random_walk, usual_limit=10_000),
    "ShortCorridor": ShortCorridor,
    "SparseMountainCar": sparse_mountain_car,
    "SparseSwingUp": SparseSwingUp,
    "WindyGridworld": _from_problem(problems.windy_gridworld),
    **{name: partial(_from_toy_text, name) for name in TOY_TEXT},
}


def names() -> list[str]:
    """List the built-in tasks, toy text, and all that gymnax has registered."""
    return [*_TASKS, *gymnax_adapter.registered_ids()]


def check_id(name: str) -> str:
    """Return an id's known spelling. Importing gymnax takes seconds, so look at the built-in tasks first."""
    if name.lower() in map(str.lower, _TASKS):
        return check_name("environment", name, _TASKS)
    if name.lower().startswith(smax.PREFIX):
        return smax.PREFIX + smax.check_scenario("scenario", name[len(smax.PREFIX) :])
    if name in names():  # Looking among Gymnasium's ids may load the Atari emulator.
        return name
    from rljax.simulators import sources

    if ":" in name:
        return f"{name.rpartition(':')[0]}:{sources.check_id(name)}"
    return check_name("environment", name, [*names(), *sources.registered_ids(name)])


def make(env: Any, /, **settings: Any) -> Env:
    """Make an environment from an id, an MDP, a gymnax environment or (env, params) pair, or an rljax one.

    Keywords set its parameters, and may be traced: `jax.vmap(lambda x: make("CartPole-v1", gravity=x))`.
    With a gymnax id they may also be arguments of its constructor.

    An id that only Gymnasium knows, or a function that makes a Gymnasium environment, gives a simulator
    outside JAX, for `rljax.sweep` and `rljax.host`.
    """
    if isinstance(env, str):
        return _from_id(check_id(env), settings)
    if isinstance(env, Hosted) or _is_simulator(env):
        return Hosted.of(env, **settings)
    if isinstance(env, MDP):
        return from_mdp(env, **settings)
    if isinstance(env, type):
        raise TypeError(f"env is the class {env.__name__}. Pass an instance: {env.__name__}().")
    if isinstance(env, gymnax_adapter.GymnaxEnv):
        return env.with_params(settings) if settings else env
    if isinstance(env, tuple) and len(env) == 2 and hasattr(env[0], "default_params"):
        return gymnax_adapter.from_instance(env[0], {"params": env[1], **settings})
    if hasattr(env, "default_params"):
        return gymnax_adapter.from_instance(env, settings)
    if not isinstance(getattr(env, "spec", None), Spec):
        raise TypeError(
            f"env must be an id, an MDP, a gymnax environment or an rljax.envs.Task, but got {env!r}."
        )
    return env.replace(**settings) if settings else env


def _from_id(name: str, settings: dict[str, Any]) -> Env:
    if name in _TASKS:
        return _TASKS[name](**settings)
    if name.startswith(smax.PREFIX):
        return smax.Smax(scenario=name.removeprefix(smax.PREFIX), **settings)
    if name in gymnax_adapter.registered_ids():
        return gymnax_adapter.from_id(name, settings)
    return Hosted.of(name, **settings)


def _is_simulator(env: Any) -> bool:
    """Tell a Gymnasium environment, its class or a function that makes one, without importing Gymnasium."""
    is_function = callable(env) and not isinstance(env, type) and not hasattr(env, "reset")
    return is_function or hasattr(env, "unwrapped")
