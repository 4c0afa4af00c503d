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
    torso: str = "mlp"
    """Or MinAtar's network: "conv" is rljax's own, and "nn.Conv" the same from flax's layers."""
    learning_rate: float = 1e-3
    # Agents with replay make one update for each step of all their environments, since that is rejax's unit.
    batch_size: int = 128
    buffer_size: int = 10_000
    learning_starts: int = 1000
    target_every: int = 500
    double_dueling: bool = False
    prioritised: bool = False
    fractions: int = 8
    # The others
    unroll: int = 128
    epochs: int = 4
    minibatches: int = 4

    @property
    def block(self) -> int:
        return self.num_envs * (1 if self.has_replay else self.unroll)

    @property
    def has_replay(self) -> bool:
        return self.agent in ("dqn", "iqn", "sac", "td3")

    @property
    def rejax_has_it(self) -> bool:
        return self.agent not in ("a2c", "reinforce")

    @property
    def exploration_steps(self) -> int:
        return self.steps // 5


_DQN = Workload("dqn", "CartPole-v1", seeds=16, steps=50_000, num_envs=10, activation="relu")
_PPO = Workload("ppo", "CartPole-v1", seeds=16, steps=204_800, num_envs=4, activation="tanh")
_SAC = replace(_DQN, agent="sac", env="Pendulum-v1", steps=8000, num_envs=4, learning_rate=3e-3)

WORKLOADS = {
    "DQN, CartPole, 16 seeds": _DQN,
    "DQN, CartPole, 1 seed": replace(_DQN, seeds=1, steps=200_000),
    "PPO, CartPole, 16 seeds": _PPO,
    "PPO, CartPole, 1 seed": replace(_PPO, seeds=1, steps=512_000),
    "Double dueling DQN, CartPole, 16 seeds": replace(_DQN, double_dueling=True, steps=30_000),
    "IQN, CartPole, 16 seeds": replace(_DQN, agent="iqn", activation="silu", batch_size=32, steps=5000),
    "PQN, CartPole, 16 seeds": replace(
        _PPO, agent="pqn", activation="relu", num_envs=32, unroll=32, epochs=2, minibatches=8
    ),
    "SAC, Pendulum, 16 seeds": _SAC,
    "TD3, Pendulum, 16 seeds": replace(_SAC, agent="td3"),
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
    "A2C, CartPole, 16 seeds": replace(_PPO, agent="a2c", num_envs=8, unroll=64),
}

MINATAR = Workload(
    "pqn", "Breakout-MinAtar", seeds=2, steps=204_800, num_envs=128, activation="relu", hidden=(128,),
    torso="conv", unroll=32, epochs=2, minibatches=32,
)  # fmt: skip
# The network runs once to act, and each epoch costs three times that. One run is two matrix products.
MINATAR_FLOPS_PER_STEP = (1 + 3 * MINATAR.epochs) * 2 * (8 * 8 * 36 * 16 + 1024 * 128)
