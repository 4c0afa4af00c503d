"""Small Gymnasium environments, and every way of handing one to the host loop."""

import copy
import functools

import gymnasium
import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from gymnasium import spaces
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper
from gymnasium.wrappers import TimeLimit, TransformObservation

import rljax

WAYS = (
    "function",
    "NextStep",
    "SameStep",
    "Disabled",
    "wrapped NextStep",
    "async NextStep",
    "async piped NextStep",
    "async SameStep",
)


def given(way, makers):
    """Return what a user would pass, for one copy from each maker."""
    if way == "function":
        queue = iter([makers[0], *makers])  # The first is made only to be looked at.
        return lambda: next(queue)()
    mode = way.split()[-1]
    if mode == "SameStep":  # Gymnasium would let the reset overwrite the final observation.
        makers = [functools.partial(_copying, maker) for maker in makers]
    if way.startswith("async"):
        return AsyncVectorEnv(
            makers, autoreset_mode=mode, context="forkserver", shared_memory="piped" not in way
        )
    vector = SyncVectorEnv(makers, autoreset_mode=mode, copy=False)
    return NoPartialResets(vector) if way.startswith("wrapped") else vector


def _copying(maker):
    return TransformObservation(maker(), copy.copy, None)


class NoPartialResets(VectorWrapper):
    """Like most vector environments that are not made of single ones."""

    calls = 0

    def reset(self, *, seed=None, options=None):
        assert not options
        return super().reset(seed=seed)

    def step(self, actions):
        self.calls += 1
        return super().step(actions)


class Counter(gymnasium.Env):
    """It observes (episode, step) in an array that it reuses, pays the step, and bars one action."""

    observation_space, action_space = spaces.Box(0, 1e6, (2,), np.float64), spaces.Discrete(3)

    def __init__(self, length):
        self.length, self.obs, self.closed = length, np.zeros(2), False

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.obs[:] = 0 if seed is not None else self.obs[0] + 1, 0
        return self.obs, self.info()

    def step(self, action):
        self.obs[1] += 1
        return self.obs, self.obs[1], self.obs[1] == self.length, False, self.info()

    def info(self):
        return {"action_mask": np.int8(np.arange(3) != self.obs[1] % 3)}

    def close(self):
        self.closed = True


def _counter(length, limit):
    return TimeLimit(Counter(length), limit)


def counter(length, limit):
    return functools.partial(_counter, length, limit)


class Settle(gymnasium.Env):
    """A -> B pays 0, and then B -> B pays 1."""

    observation_space, action_space = spaces.Discrete(2), spaces.Discrete(1)

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, {}

    def step(self, action):
        reward, self.state = self.state, 1
        return 1, reward, False, False, {}


def settle():
    return TimeLimit(Settle(), 2)


class Breaking(Counter):
    """After `sound` steps, it returns what `fault` makes of a step's five values."""

    def __init__(self, fault, sound=5):
        super().__init__(4)
        self.fault, self.sound = fault, sound

    def step(self, action):
        self.sound -= 1
        values = super().step(action)
        return values if self.sound >= 0 else self.fault(*values)


def explode(*_):
    raise ZeroDivisionError("the engine seized")


class Recorder(struct.PyTreeNode):
    """Acts at random, counts each episode's steps in its memory, and keeps the first `rows` rows."""

    num_envs: int = struct.field(pytree_node=False, default=2)
    unroll: int = struct.field(pytree_node=False, default=3)
    rows: int = struct.field(pytree_node=False, default=12)
    actions: int = struct.field(pytree_node=False, default=3)

    def init(self, key, spec):
        streams = self.num_envs * spec.players
        return {
            "steps": rljax.Transition.blank(spec, self.rows, streams),
            "memory": jnp.zeros((self.rows, streams)),
        }

    def initial_memory(self, n):
        return jnp.zeros(n)

    def act(self, state, key, obs, clock, *, explore=True, allowed=None, memory=None):
        probs = rljax.ops.greedy(jnp.zeros((len(memory), self.actions)), allowed)
        return rljax.Decision(rljax.ops.sample(key, probs), memory, memory + 1)

    def learn(self, state, key, block, clock, *, memory=None):
        rows = clock.low.astype(jnp.int32) // self.num_envs + jnp.arange(self.unroll)
        steps = jax.tree.map(lambda kept, new: kept.at[rows].set(new), state["steps"], block)
        return {"steps": steps, "memory": state["memory"].at[rows[0]].set(memory)}, {}
