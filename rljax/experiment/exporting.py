"""A trained policy as a function that needs nothing from rljax."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from rljax import spaces
from rljax.config import check_switch
from rljax.keys import as_key
from rljax.loop import Policy, Run
from rljax.loop.policy import check_single
from rljax.spaces import Discrete


def as_function(policy: Policy | Run, *, explore: bool = False) -> Callable[..., Any]:
    """Return a compiled function from observations, with any leading axes, to actions within their bounds.

    It holds the weights and any normaliser. It takes these keywords where they apply:
        allowed: The action mask, if the policy was trained with masks.
        memory: For a recurrent policy, which returns `(action, memory)`. It is a vector for each
            observation: leave it out, or pass zeros, at the start of an episode.
        seed: An integer or a key for the draw. Exploring requires one; a greedy policy uses it on ties.
    """
    policy, explore = _policy_of(policy), check_switch("explore", explore)
    space, for_rows = policy.spec.observation_space, _for_rows(policy, explore)

    @jax.jit
    def for_any_axes(key: Array, obs: Any, allowed: Any, memory: Any) -> Any:
        batch = spaces.batch_shape(space, obs)

        def rows(leaf: Any, shape: tuple[int, ...]) -> Array:
            return jnp.broadcast_to(leaf, (*batch, *shape)).reshape(math.prod(batch), *shape)

        obs = jax.tree.map(lambda part, leaf: rows(leaf, part.shape), space, obs)
        allowed, memory = jax.tree.map(lambda leaf: rows(leaf, leaf.shape[-1:]), (allowed, memory))
        outputs = for_rows(obs, allowed=allowed, memory=memory, seed=key)
        return jax.tree.map(lambda leaf: leaf.reshape(*batch, *leaf.shape[1:]), outputs)

    def act(obs: Any, *, allowed: Any = None, memory: Any = None, seed: Any = None) -> Any:
        if explore and seed is None:
            raise ValueError("An exploring policy draws its actions. Pass a new seed= at each step.")
        memory = None if memory is None else jnp.asarray(memory)
        return for_any_axes(as_key(0 if seed is None else seed), *policy.inputs(obs, allowed), memory)

    return act


def export(
    policy: Policy | Run, *, explore: bool = False, platforms: Sequence[str] | None = None
) -> jax.export.Exported:
    """Export `as_function(policy)` through `jax.export`, for batches of any size.

    Call it as `exported.call(obs)`, with all the keywords that apply: `allowed` [N, actions], `memory`
    [N, size] and, to explore, a uint32 `seed`. `exported.serialize()` gives bytes that JAX alone can run.
    """
    policy, (n,) = _policy_of(policy), jax.export.symbolic_shape("n")
    spec, start = policy.spec, ravel_pytree(policy.initial_memory(1))[0]
    obs = jax.tree.map(
        lambda space: jax.ShapeDtypeStruct((n, *space.shape), space.dtype), spec.observation_space
    )
    keywords = {}
    if spec.masked and isinstance(spec.action_space, Discrete):
        keywords["allowed"] = jax.ShapeDtypeStruct((n, spec.action_space.n), bool)
    if start.size:
        keywords["memory"] = jax.ShapeDtypeStruct((n, start.size), start.dtype)
    if explore := check_switch("explore", explore):
        keywords["seed"] = jax.ShapeDtypeStruct((), np.uint32)
    platforms = [platforms] if isinstance(platforms, str) else platforms
    return jax.export.export(jax.jit(_for_rows(policy, explore)), platforms=platforms)(obs, **keywords)


def _for_rows(policy: Policy, explore: bool) -> Callable[..., Any]:
    """The agent sees one observation at a time, so that their number may be symbolic."""
    start, unravel = ravel_pytree(policy.initial_memory(1))

    def one(key: Array, obs: Any, allowed: Any, memory: Array | None) -> Any:
        obs, allowed = jax.tree.map(lambda leaf: leaf[None], (obs, allowed))
        memory = unravel(start if memory is None else start + memory)
        decision = policy.act(key, obs, explore=explore, allowed=allowed, memory=memory)
        action = spaces.clip(policy.spec.action_space, decision.action[0])
        return (action, ravel_pytree(decision.memory)[0] - start) if start.size else action

    def for_rows(obs: Any, *, allowed: Any = None, memory: Any = None, seed: Any = 0) -> Any:
        rows = jnp.arange(jax.tree.leaves(obs)[0].shape[0])
        return jax.vmap(one)(
            jax.vmap(jax.random.fold_in, (None, 0))(as_key(seed), rows), obs, allowed, memory
        )

    return for_rows


def _policy_of(given: Any) -> Policy:
    policy = given.policy if isinstance(given, Run) else given
    if not isinstance(policy, Policy):
        raise TypeError(f"Expected a run or its policy, but got {type(given).__name__}.")
    check_single(policy.clock)
    return policy
