import pytest

import rljax
from rljax.agents import A2C, DQN, IQN, PPO, PQN, REINFORCE, SAC, TD3
from rljax.networks import MLP

SMALL = {"network": MLP((8,)), "num_envs": 4}
NORMALISING = SMALL | {"normalise_obs": True, "normalise_rewards": True}
BRIEF = {"learning_starts": 20, "batch_size": 8, "buffer_size": 100}


@pytest.mark.slow_except("DQN-CartPole-v1_1")
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (DQN(), "CartPole-v1"),
        (
            DQN(tau=0.1, target_every=7, train_every=3, loss="huber", learning_starts=20, unroll=2),
            "FrozenLake-misc",
        ),
        (DQN(learning_starts=50, batch_size=8, buffer_size=64), "Breakout-MinAtar"),
        (PPO(), "CartPole-v1"),
        (PPO(num_envs=4, unroll=16), "Pendulum-v1"),
        (REINFORCE(), "CartPole-v1"),
        (REINFORCE(estimator="plain"), "Reacher-misc"),
        (REINFORCE(estimator="reward_to_go"), "Catch-bsuite"),
        (DQN(**NORMALISING, **BRIEF, double=True, dueling=True, n_step=3, prioritised=True), "CartPole-v1"),
        (IQN(**SMALL, **BRIEF), "CartPole-v1"),
        (PQN(**NORMALISING, unroll=4, minibatches=2, memory_size=4), "CartPole-v1"),
        (A2C(**SMALL, unroll=4), "CartPole-v1"),
        (PPO(**NORMALISING, unroll=4, minibatches=2, memory_size=4), "CartPole-v1"),
        (SAC(**NORMALISING, **BRIEF), "Pendulum-v1"),
        (TD3(**SMALL, **BRIEF), "Reacher-misc"),
    ],
    ids=lambda x: x if isinstance(x, str) else type(x).__name__,
)
def test_the_contract(agent, env):
    rljax.testing.check_agent(agent, env)
