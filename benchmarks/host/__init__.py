"""`rljax.host.train` on Gymnasium's simulators beside Stable-Baselines3 and SBX, and on Atari."""

from dataclasses import dataclass

from benchmarks.harness import Contender, Environment, Row, Table

PEERS = Environment(
    "sb3",
    ("stable-baselines3==2.9.2", "sbx-rl==0.28.0", "torch==2.13.0"),
    same=("jax", "gymnasium", "box2d", "pygame-ce"),
)
PEER = "Faster peer"


@dataclass(frozen=True)
class Workload:
    """Networks are 64×64: two with tanh for PPO, and one with ReLU for DQN."""

    agent: str
    env: str
    steps: int
    num_envs: int
    batch_size: int
    unroll: int = 128
    epochs: int = 4
    train_every: int = 10
    buffer_size: int = 10_000
    learning_starts: int = 200
    target_every: int = 500
    learning_rate: float = 1e-3


def _row(name: str, work: Workload, short: bool = False) -> Row:
    contenders = [
        Contender("`host.train`", "host.ours:train", (work,)),
        Contender(PEER, "host.peers:train", (work, "sbx"), PEERS, variant="SBX"),
        Contender(PEER, "host.peers:train", (work, "stable_baselines3"), PEERS, variant="Stable-Baselines3"),
    ]
    return Row(name, contenders, short=short)


def _atari(name: str, function: str, *arguments: object) -> Row:
    return Row(name, [Contender("Breakout", f"host.ours:{function}", arguments)], repeats=1)


TABLES = [
    Table(
        "Gymnasium",
        "Steps",
        [
            _row("PPO, CartPole, 8 envs", Workload("PPO", "CartPole-v1", 10_240, 8, 256), short=True),
            _row("PPO, LunarLander, 16 envs", Workload("PPO", "LunarLander-v3", 8192, 16, 256)),
            _row("DQN, CartPole, 10 envs", Workload("DQN", "CartPole-v1", 6000, 10, 128)),
            _row("DQN, LunarLander, 1 env", Workload("DQN", "LunarLander-v3", 2000, 1, 32, train_every=4)),
        ],
        PEER,
        target=2,
    ),
    Table(
        "Atari",
        "Steps",
        [
            _atari("The emulator alone", "emulator", 8, 4000),
            _atari("DQN before it learns: a linear policy, and replay", "atari_without_learning", 8, 4000),
            _atari("DQN preset", "atari", "DQN", 400, {"learning_starts": 0, "buffer_size": 10_000}),
            _atari("PPO preset", "atari", "PPO", 256, {"unroll": 32}),
            _atari("PQN preset", "atari", "PQN", 1024, {"num_envs": 32, "minibatches": 8}),
        ],
    ),
]
