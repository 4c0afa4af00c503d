"""The jobs that are timed, described once for every library."""

from dataclasses import dataclass, replace

EVAL_EPISODES = 32


@dataclass(frozen=True)
class Workload:
    """Train `seeds` runs for `steps` each, then score each final policy."""

    agent: str
    env: str
    seeds: int
    steps: int
    num_envs: int
    activation: str
    hidden: tuple[int, ...] = (64, 64)
    learning_rate: float = 1e-3
    # DQN makes one update for each step of all its environments, since that is rejax's unit.
    batch_size: int = 128
    buffer_size: int = 10_000
    learning_starts: int = 1000
    target_every: int = 500
    # PPO
    unroll: int = 128
    epochs: int = 4
    minibatches: int = 4

    @property
    def block(self) -> int:
        return self.num_envs * (1 if self.agent == "dqn" else self.unroll)

    @property
    def exploration_steps(self) -> int:
        return self.steps // 5


_DQN = Workload("dqn", "CartPole-v1", seeds=16, steps=50_000, num_envs=10, activation="relu")
_PPO = Workload("ppo", "CartPole-v1", seeds=16, steps=204_800, num_envs=4, activation="tanh")

WORKLOADS = {
    "DQN, CartPole, 16 seeds": _DQN,
    "DQN, CartPole, 1 seed": replace(_DQN, seeds=1, steps=200_000),
    "PPO, CartPole, 16 seeds": _PPO,
    "PPO, CartPole, 1 seed": replace(_PPO, seeds=1, steps=512_000),
    # Nothing was tuned on these.
    "DQN, Acrobot, batch 50, 6 seeds": replace(
        _DQN, env="Acrobot-v1", seeds=6, steps=70_000, num_envs=7, batch_size=50, buffer_size=50_000
    ),
    "PPO, Pendulum, 200×100, 6 seeds": replace(
        _PPO,
        env="Pendulum-v1",
        seeds=6,
        steps=120_000,
        num_envs=24,
        unroll=50,
        minibatches=6,
        hidden=(200, 100),
    ),
    "PPO, Acrobot, 32×32, 128 seeds": replace(
        _PPO, env="Acrobot-v1", seeds=128, steps=25_600, hidden=(32, 32)
    ),
    "REINFORCE, CartPole, 16 seeds": replace(_PPO, agent="reinforce", num_envs=8, unroll=32),
}
