"""Tiny environments and agents whose right answers can be worked out by hand."""

import jax
import jax.numpy as jnp
import numpy as np
import optax
from flax import struct
from gymnax.environments import environment
from gymnax.environments import spaces as gymnax_spaces

import rljax
from rljax.envs import Task
from rljax.spaces import Box, Discrete
from rljax.testing.compare import differences

LINEAR = rljax.networks.MLP(hidden=())


def weights(params):
    """The head's weights as a table [feature, output]."""
    return params["head"]["weights"].swapaxes(-1, -2)


def head(params):
    """The table [state, output] that a linear head on one-hot states stands for."""
    return weights(params) + params["head"]["bias"]


def params_of(table):
    """The parameters of a linear head that stands for a table [state, output]."""
    table = jnp.array(table, float)
    return {"head": {"weights": table.T, "bias": jnp.zeros(table.shape[1])}}


def scrambled(params, seed):
    """Parameters of the same shapes with no zeros or ties among them."""
    rng = np.random.default_rng(seed)
    return jax.tree.map(lambda leaf: jnp.asarray(rng.normal(0, 0.5, leaf.shape), jnp.float32), params)


def in_numpy(tree):
    return jax.tree.map(lambda leaf: np.array(leaf, float), tree)


def linear(params, x):
    """What a linear head makes of `x`, in NumPy."""
    return x @ params["head"]["weights"].T + params["head"]["bias"]


def assert_descends(before, after, loss, learning_rate):
    """Check for one step of SGD on a NumPy loss, whose gradient is taken by finite differences."""
    params = in_numpy(before)
    for leaf, moved in zip(jax.tree.leaves(params), jax.tree.leaves(after), strict=True):
        gradient = np.zeros_like(leaf)
        for index in np.ndindex(leaf.shape):
            middle, sides = leaf[index].copy(), []
            for nudge in (1e-6, -1e-6):
                leaf[index] = middle + nudge
                sides.append(loss(params))
            leaf[index], gradient[index] = middle, (sides[0] - sides[1]) / 2e-6
        np.testing.assert_allclose(moved, leaf - learning_rate * gradient, atol=2e-5)


def leaves_equal(left, right):
    return not differences(left, right)


def block_of(**fields):
    """A block from lists [unroll][num_envs]; what is left out is zero."""
    shape = jnp.shape(jnp.asarray(fields["reward"]))
    dtypes = {"log_prob": float, "reward": float, "first": bool, "terminated": bool, "truncated": bool}
    blank = {name: jnp.zeros(shape, dtypes.get(name, int)) for name in rljax.Transition._fields[:8]}
    return rljax.Transition(**blank | {name: jnp.asarray(x, dtypes.get(name)) for name, x in fields.items()})


class Loop(Task):
    """One state that pays `reward` for ever."""

    reward: float = 1.0
    observation_space = Discrete(1)
    action_space = Discrete(1)

    def start(self, key):
        return 0

    def advance(self, key, state, action):
        return 0, self.reward, False


class Settle(Loop):
    """A -> B pays 0, and then B -> B pays `reward`."""

    observation_space = Discrete(2)

    def advance(self, key, state, action):
        return 1, state * self.reward, False


class Script(Task):
    """Pays the given rewards in turn and terminates. It observes the time."""

    rewards: jax.Array
    observation_space = Box(shape=(1,))
    action_space = Discrete(2)

    def start(self, key):
        return jnp.zeros(1)

    def advance(self, key, state, action):
        return state + 1, self.rewards[state[0].astype(int)], state[0] + 1 == len(self.rewards)


class ShortOrLong(Task):
    """Lasts 1 or 100 steps with equal chance, at 1 a step."""

    observation_space = Discrete(101)
    action_space = Discrete(1)

    def start(self, key):
        return jnp.where(jax.random.bernoulli(key), 1, 100)

    def advance(self, key, state, action):
        return state - 1, 1, state == 1


class Arms(Task):
    """One pull of an arm that pays a fixed amount."""

    pays: jax.Array
    observation_space = Discrete(1)

    @property
    def action_space(self):
        return Discrete(len(self.pays))

    def start(self, key):
        return 0

    def advance(self, key, state, action):
        return 0, self.pays[action], True


class Echo(Task):
    """Pays the continuous action that it was given."""

    observation_space = Discrete(1)
    action_space = Box(-1, 1, (1,))

    def start(self, key):
        return 0

    def advance(self, key, state, action):
        return 0, action[0], True


class Dial(Task):
    """`Settle` with a continuous action that makes no difference."""

    observation_space = Discrete(2)
    action_space = Box(-1, 1, (1,))

    def start(self, key):
        return 0

    def advance(self, key, state, action):
        return 1, state, False


class Signpost(Task):
    """A dictionary observation. It pays 1 for the action that is lit in the image, or for 2 at a `stop`."""

    action_space = Discrete(3)

    @property
    def observation_space(self):
        return {"image": Box(0, 1, (5, 5, 2), binary=True), "stop": Discrete(2), "offset": Box(shape=())}

    def start(self, key):
        lit, stop = jax.random.randint(key, (2,), 0, 2)
        return {"image": jnp.zeros((5, 5, 2)).at[2, 2, lit].set(1), "stop": stop, "offset": 500.0}

    def advance(self, key, state, action):
        return state, action == jnp.where(state["stop"], 2, state["image"][2, 2, 1]), True


class Cards(Task):
    """A tuple observation. It pays 1 for naming the second part."""

    observation_space = (Discrete(5), Discrete(2), Box(shape=(2,)))
    action_space = Discrete(2)

    def start(self, key):
        first, second = jax.random.split(key)
        return jax.random.randint(first, (), 0, 5), jax.random.randint(second, (), 0, 2), jnp.zeros(2)

    def advance(self, key, state, action):
        return state, action == state[1], True


class Spy(struct.PyTreeNode):
    """Always takes action 0, counts steps in its memory, and keeps its latest block."""

    num_envs: int = struct.field(pytree_node=False, default=2)
    unroll: int = struct.field(pytree_node=False, default=4)

    def init(self, key, spec):
        grid = jnp.zeros((self.unroll, self.num_envs))
        return {"steps": 0, "clock": 0.0, "log_prob": grid, "first": grid, "memory": grid[0], "draw": 0.0}

    def initial_memory(self, n):
        return jnp.zeros(n)

    def act(self, state, key, obs, clock, *, explore=True, allowed=None, memory=None):
        return rljax.Decision(jnp.zeros(len(memory), jnp.int32), memory, memory + 1)

    def learn(self, state, key, block, clock, *, memory=None):
        return {
            "steps": state["steps"] + block.reward.size,
            "clock": clock.as_float(),
            "log_prob": block.log_prob,
            "first": block.first.astype(float),
            "memory": memory,
            "draw": jax.random.uniform(key),
        }, {}


def recording(learning_rate):
    """An optimiser that leaves the parameters alone, and sums and counts the gradients that it is given."""

    def update(grads, state, params):
        total, count = state
        return jax.tree.map(jnp.zeros_like, grads), (jax.tree.map(jnp.add, total, grads), count + 1)

    return optax.GradientTransformation(lambda params: (jax.tree.map(jnp.zeros_like, params), 0), update)


@struct.dataclass
class GymnaxState:
    cell: int
    time: int


class GymnaxSettle(environment.Environment):
    """`Settle` for gymnax 1.x."""

    @property
    def default_params(self):
        return environment.EnvParams(max_steps_in_episode=2)

    def reset_env(self, key, params):
        return jnp.int32(0), GymnaxState(0, 0)

    def step_env(self, key, state, action, params):
        return jnp.int32(1), GymnaxState(1, state.time + 1), state.cell, jnp.bool(False), {}

    def action_space(self, params=None):
        return gymnax_spaces.Discrete(1)

    def observation_space(self, params):
        return gymnax_spaces.Discrete(2)


class OldInheritedStep(GymnaxSettle):
    """For gymnax 0.x: `step_env` returns one flag, which includes the time limit."""

    def step_env(self, key, state, action, params):
        obs, state, reward, _, _ = super().step_env(key, state, action, params)
        return obs, state, reward, self.is_terminal(state, params), {"discount": self.discount(state, params)}

    def is_terminal(self, state, params):
        return state.time >= params.max_steps_in_episode


class OldOwnStep(GymnaxSettle):
    """For gymnax 0.x, with its own `step` of five values and no final observation."""

    def step(self, key, state, action, params):
        obs, state, reward, terminated, truncated, _ = super().step(key, state, action, params)
        return obs, state, reward, terminated | truncated, {}


class OldInlineLimit(GymnaxSettle):
    """For gymnax 0.x, with the time limit written into `step_env`."""

    def step_env(self, key, state, action, params):
        obs, state, reward, _, info = super().step_env(key, state, action, params)
        return obs, state, reward, state.time >= params.max_steps_in_episode, info
