"""With only an environment and a budget, the median of 16 seeds reaches the task's usual threshold.

The defaults were tuned on seeds from 1000 up. IQN, SAC and TD3 take longer: benchmarks/scores.py has them.
"""

import numpy as np
import pytest

import rljax
from rljax.agents import A2C, DQN, PPO, PQN, REINFORCE


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    ("agent", "env", "steps", "threshold"),
    [
        (DQN, "CartPole-v1", 200_000, 475),
        (PPO, "CartPole-v1", 200_000, 475),
        (REINFORCE, "CartPole-v1", 1_000_000, 475),
        (A2C, "CartPole-v1", 300_000, 475),
        (PQN, "CartPole-v1", 300_000, 475),
        (DQN, "Acrobot-v1", 500_000, -100),
        (PPO, "Acrobot-v1", 500_000, -100),
        (PPO, "Pendulum-v1", 1_000_000, -200),
    ],
)
def test_defaults_learn(agent, env, steps, threshold):
    assert np.median(rljax.sweep(agent(), env, seeds=16, steps=steps, progress=False).scores) >= threshold
