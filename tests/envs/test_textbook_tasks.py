import gymnasium
import jax
import numpy as np
import pytest

import rljax
from rljax import envs
from rljax.spaces import Discrete


@pytest.mark.slow
def test_blackjack_plays_as_gymnasiums_does():
    theirs, returns = gymnasium.make("Blackjack-v1", sab=True).unwrapped, []
    theirs.reset(seed=0)
    for _ in range(30_000):
        (obs, _), ended = theirs.reset(), False
        while not ended:
            obs, reward, ended, _, _ = theirs.step(int(obs[0] < 17))
        returns.append(reward)
    ours = rljax.evaluate(0, lambda _, obs: (obs[0] < 17) * 1, "Blackjack", episodes=300_000).returns
    for outcome in (-1, 0, 1):
        share = float(np.mean(ours == outcome))
        assert np.mean(np.array(returns) == outcome) == pytest.approx(
            share, abs=4 * np.sqrt(share * (1 - share) / 27_000)
        )


@pytest.mark.slow_except("Taxi*")
@pytest.mark.parametrize(("name", "limit"), [("Taxi-v4", 200), ("CliffWalkingSlippery-v1", None)])
def test_toy_text_moves_as_its_table_says(name, limit):
    env, inner = envs.make(name), gymnasium.make(name).unwrapped
    assert env.spec == rljax.Spec(Discrete(len(inner.P)), Discrete(len(inner.P[0])), limit)
    uniform = np.full((len(inner.P), len(inner.P[0])), 1 / len(inner.P[0]))
    block = jax.tree.map(np.ravel, rljax.collect(0, uniform, env, steps=5000, num_envs=50))
    assert inner.initial_state_distrib[block.obs[block.first]].all()
    for state, action, *outcome in zip(
        block.obs, block.action, block.next_obs, block.reward, block.terminated, strict=True
    ):
        assert tuple(outcome) in [move[1:] for move in inner.P[state][action]]


def test_settings_reach_the_table():
    assert envs.make("FrozenLake-v1", map_name="8x8", time_limit=7).spec == rljax.Spec(
        Discrete(64), Discrete(4), 7
    )
    with pytest.raises(ValueError, match="Did you mean 'states'"):
        envs.make("RandomWalk", state=3)
    with pytest.raises(ValueError, match="setting of the agent"):
        envs.make("DynaMaze", gamma=0.5)


def test_an_observation_is_cut_into_cells():
    env = envs.Discretised("MountainCar-v0", [9, 7])  # Position from -1.2 to 0.6, and speed within 0.07.
    assert env.spec.observation_space == Discrete(63)
    points = [[-1.2, -0.07], [-0.9, 0.0], [0.6, 0.07], [5, -5], [np.nan, 0]]
    assert [int(env.cell(point)) for point in points] == [0, 10, 62, 56, -1]
    rljax.testing.check_env(env)


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (("CartPole-v1",), "Entry 1 .* Pass a finite low"),
        (("MountainCar-v0", [2, 3, 4]), "one number or 2"),
        (("MountainCar-v0", 2.5), "whole number"),
        (("CartPole-v1", 1000, -1, 1), "too many cells"),
        (("RandomWalk",), "Only a Box"),
    ],
)
def test_a_grid_that_cannot_be_made_is_refused(arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        envs.Discretised(*arguments)
