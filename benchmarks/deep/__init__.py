"""The deep agents beside rejax. Each job is described once, for both libraries."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

from benchmarks.harness import Contender, Environment, Row, Table

REJAX = Environment("rejax", ("rejax==0.1.3", "gymnax==0.0.9"), same=("jax", "jaxlib", "flax", "optax"))
EVAL_EPISODES = 32

_INPUTS_AND_OUTPUTS = {"CartPole-v1": (4, 2), "Acrobot-v1": (6, 3), "Pendulum-v1": (3, 1)}
_MINATAR_PRODUCTS = 8 * 8 * 36 * 16 + 1024 * 128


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
    learning_starts: int = 200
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
    def exploration_steps(self) -> int:
        return self.steps // 5

    @property
    def total_steps(self) -> int:
        return self.seeds * self.steps

    @property
    def flops(self) -> float:
        """Count passes of one network: one to act, one for a target, and three for a gradient."""
        products = _MINATAR_PRODUCTS
        if self.torso == "mlp":
            inputs, outputs = _INPUTS_AND_OUTPUTS[self.env]
            products = sum(a * b for a, b in pairwise([inputs, *self.hidden, outputs]))
        if self.agent == "iqn":
            products += self.fractions * self.hidden[-1] ** 2
        if self.has_replay:
            for_a_sample = {"sac": 16, "td3": 11.5}.get(self.agent, 4 + self.double_dueling)
            samples = self.batch_size / self.num_envs * (1 - self.learning_starts / self.steps)
            passes = 1 + for_a_sample * samples
        else:
            networks = 2 if self.agent in ("a2c", "ppo") else 1
            passes = networks * (1 + 3 * (self.epochs if self.agent in ("ppo", "pqn") else 1))
        return 2 * products * passes * self.total_steps


def _row(name: str, work: Workload, *ways: str, **options: Any) -> Row:
    contenders = {
        "sweep": Contender("`sweep`", "deep.ours:sweep", (work,)),
        "train": Contender("`train`", "deep.ours:train", (work,)),
        "rejax": Contender("rejax", "deep.with_rejax:train", (work,), REJAX),
        "split": Contender("rejax, split", "deep.with_rejax:split", (work,), REJAX),
    }
    return Row(name, [contenders[way] for way in ways], **options)


DQN = Workload("dqn", "CartPole-v1", seeds=16, steps=16_000, num_envs=10, activation="relu")
PPO = Workload("ppo", "CartPole-v1", seeds=16, steps=40_960, num_envs=4, activation="tanh")
_IQN = replace(DQN, agent="iqn", activation="silu", batch_size=32, steps=1500)
_PQN = replace(PPO, agent="pqn", activation="relu", num_envs=32, unroll=32, epochs=2, minibatches=8)
_SAC = replace(DQN, agent="sac", env="Pendulum-v1", steps=1200, num_envs=4, learning_rate=3e-3)
_ODD_DQN = replace(DQN, env="Acrobot-v1", seeds=6, steps=7000, num_envs=7, batch_size=50, buffer_size=50_000)
_WIDE_PPO = replace(
    PPO, env="Pendulum-v1", seeds=6, steps=18_000, num_envs=24, unroll=50, minibatches=6, hidden=(200, 100)
)
_MANY_PPO = replace(PPO, env="Acrobot-v1", seeds=128, steps=5120, hidden=(32, 32))
MINATAR = replace(
    _PQN,
    env="Breakout-MinAtar",
    seeds=2,
    steps=40_960,
    num_envs=128,
    hidden=(128,),
    torso="conv",
    minibatches=32,
)

_TUNED = [
    _row("DQN, 16 seeds", DQN, "sweep", "train", "rejax", "split", target=4),
    _row("DQN, 1 seed", replace(DQN, seeds=1, steps=50_000), "train", "rejax", target=2.5, short=True),
    _row("PPO, 16 seeds", replace(PPO, steps=102_400), "sweep", "train", "rejax", "split", target=1.5),
    _row("PPO, 1 seed", replace(PPO, seeds=1, steps=153_600), "train", "rejax"),
]
_OTHERS = [
    _row("IQN, CartPole", _IQN, "sweep", "rejax"),
    _row("PQN, CartPole", _PQN, "sweep", "rejax"),
    _row("SAC, Pendulum", _SAC, "sweep", "rejax"),
    _row("TD3, Pendulum", replace(_SAC, agent="td3"), "sweep", "rejax"),
    _row("A2C, CartPole", replace(PPO, agent="a2c", num_envs=8, unroll=64), "sweep", short=True),
    _row("REINFORCE, CartPole", replace(PPO, agent="reinforce", num_envs=8, unroll=32), "sweep"),
]
_UNTUNED = [
    _row("DQN, Acrobot, 7 environments, batch 50, 6 seeds", _ODD_DQN, "sweep", "rejax"),
    _row("PPO, Pendulum, 200 × 100, 6 seeds", _WIDE_PPO, "sweep", "rejax"),
    _row("PPO, Acrobot, 32 × 32, 128 seeds", _MANY_PPO, "sweep", "train", "rejax"),
    _row("Double dueling DQN, 16 seeds", replace(DQN, double_dueling=True), "sweep", "rejax", long=True),
]
_CONVOLUTIONS = Row(
    "PQN, Breakout-MinAtar, 2 seeds",
    [
        Contender("`ConvNet`", "deep.ours:sweep", (MINATAR,)),
        Contender("`nn.Conv`", "deep.ours:sweep", (replace(MINATAR, torso="nn.Conv", steps=8192),)),
    ],
    target=6,
    share_target=0.4,
)
TABLES = [
    Table("CartPole", "Steps", _TUNED, "rejax", target=1, compiles_as_fast=True),
    Table("Other deep agents", "Steps", _OTHERS, "rejax", target=1.25, mean_target=2, compiles_as_fast=True),
    Table("Untuned sizes", "Steps", _UNTUNED, "rejax", target=1, compiles_as_fast=True),
    Table("Convolutions", "Steps", [_CONVOLUTIONS], "`nn.Conv`"),
]
