"""The contract checks must catch what they claim to."""

import dataclasses
import itertools

import jax
import jax.numpy as jnp
import pytest
from flax import struct

import rljax
from rljax import ops
from rljax.testing import check_agent, check_env
from tests.toys import Loop, Script, Settle


class TD(struct.PyTreeNode):
    """A user's own agent: linear TD(0) under a random policy, with one fault of choice."""

    fault: str = struct.field(pytree_node=False, default="")
    num_envs = 2
    unroll = 4

    def init(self, key, spec):
        return jnp.zeros(spec.observation_space.shape)

    def act(self, state, key, obs, clock, *, explore=True, allowed=None, memory=None):
        ignored = self.fault == "ignores masks" or (self.fault == "ignores masks when greedy" and not explore)
        probs = ops.greedy(jnp.zeros((len(obs), 2)), None if ignored else allowed)
        action = ops.sample(key, probs)
        return rljax.Decision(
            action, jnp.log(probs if self.fault == "wrong shape" else ops.pick(probs, action))
        )

    def learn(self, state, key, block, clock, *, memory=None):
        stops = {
            "stops at time-outs": block.ended,
            "never stops": block.first & False,
            "time-out wins": block.terminated & ~block.truncated,
        }.get(self.fault, block.terminated)
        error = ops.td_target(block.reward, block.next_obs @ state, stops, gamma=0.9) - block.obs @ state
        step = 0.1 * (error[..., None] * block.obs).mean((0, 1))
        if self.fault == "impure":
            step += jax.pure_callback(
                lambda: jnp.float32(next(CALLS)), jnp.float32(0), vmap_method="sequential"
            )
        return (state + step).astype(jnp.float16 if self.fault == "changes dtype" else state.dtype), {}


CALLS = itertools.count()


def test_a_sound_agent_passes():
    check_agent(TD())


@pytest.mark.slow_except("stops*", "ignores masks-*", "wrong*", "changes*")
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("stops at time-outs", "at a time-out too"),
        ("never stops", "successor of a terminal state"),
        ("time-out wins", "termination wins"),
        ("ignores masks", "masked or out of range"),
        ("ignores masks when greedy", "masked or out of range"),
        ("wrong shape", "one log_prob for each action"),
        ("impure", "one key gives one run"),
        ("changes dtype", "shapes and dtypes"),
    ],
)
def test_a_faulty_agent_fails(fault, message):
    with pytest.raises((AssertionError, ValueError), match=message):
        check_agent(TD(fault))


@pytest.mark.slow
def test_a_run_too_short_to_learn_proves_nothing():
    with pytest.raises(AssertionError, match="raise steps"):
        check_agent(rljax.agents.DQN(network=rljax.networks.MLP(())), steps=20)


class LosesFinalObservation(Settle):
    def step(self, key, state, action):
        situation, outcome = super().step(key, state, action)
        return situation, outcome._replace(next_obs=situation.obs)


class StaleSuccessor(Script):
    def step(self, key, state, action):
        situation, outcome = super().step(key, state, action)
        return situation, outcome._replace(next_obs=state[0])


class IntegerReward(Loop):
    def step(self, key, state, action):
        situation, outcome = super().step(key, state, action)
        return situation, outcome._replace(reward=jnp.int32(1))


class Overstays(Loop):
    @property
    def spec(self):
        return dataclasses.replace(super().spec, time_limit=4)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (LosesFinalObservation(time_limit=3), "before the reset"),
        (StaleSuccessor(jnp.ones(3)), "next step's obs"),
        (IntegerReward(), "an outcome has the shapes and dtypes"),
        (Overstays(time_limit=5), "outlasts the time limit"),
        (rljax.envs.Masked(Settle(), lambda obs: [obs == 0]), "allowed no action"),
    ],
)
def test_a_faulty_environment_fails(env, message):
    with pytest.raises(AssertionError, match=message):
        check_env(env)
