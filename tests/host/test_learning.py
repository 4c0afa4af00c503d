"""Long runs on the real simulators."""

import pytest

import rljax
from rljax import agents, host

pytestmark = [pytest.mark.slow, pytest.mark.optimised]


@pytest.mark.parametrize(
    ("agent", "env", "steps", "episodes", "least"),
    [
        (agents.PPO(), "CartPole-v1", 100_000, 32, 475),
        (agents.preset("DQN", "classic"), "CartPole-v1", 150_000, 32, 475),
        # The best policies earn 7.93 on Taxi and -0.043 on Blackjack, where random play earns -0.39.
        (agents.QLearning(num_envs=16), "Taxi-v4", 400_000, 500, 7.5),
        (agents.QLearning(num_envs=16, gamma=1), "Blackjack-v1", 100_000, 10_000, -0.09),
        (agents.preset("PPO", "box2d"), "LunarLander-v3", 600_000, 64, 200),
    ],
    ids=["PPO", "DQN", "Taxi", "Blackjack", "LunarLander"],
)
def test_a_task_is_solved(agent, env, steps, episodes, least):
    run = host.train(0, agent, env, steps, progress=False)
    assert host.evaluate(1, run, episodes=episodes).returns.mean() >= least


def test_ppo_wins_four_battles_in_five():
    run = rljax.train(0, agents.preset("PPO", "smax"), "smax/3m", 1_000_000)
    assert run.env.won(rljax.evaluate(1, run, episodes=1000).returns).mean() >= 0.8
