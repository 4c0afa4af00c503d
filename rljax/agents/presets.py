"""Settings tuned for a family of environments, chosen by name.

Their learning rates fall to a twentieth over the budget and stay there, so a longer run still learns.
"""

from typing import Any, NamedTuple

from rljax.agents.policy.a2c import A2C
from rljax.agents.policy.ppo import PPO
from rljax.agents.policy.reinforce import REINFORCE
from rljax.agents.policy.sac import SAC
from rljax.agents.policy.td3 import TD3
from rljax.agents.value.dqn import DQN
from rljax.agents.value.iqn import IQN
from rljax.agents.value.pqn import PQN
from rljax.config import check_name
from rljax.networks import MLP, ConvNet
from rljax.schedules import Linear


class Preset(NamedTuple):
    settings: dict[str, Any]
    """What differs from the agent's defaults."""
    steps: int
    """The budget that the schedules are made for."""


def _tuned(steps: int, learning_rate: float, **settings: Any) -> Preset:
    return Preset({"learning_rate": Linear(learning_rate, learning_rate / 20, steps), **settings}, steps)


def _classic(steps: int, learning_rate: float, **settings: Any) -> Preset:
    return _tuned(steps, learning_rate, normalise_obs=True, **settings)


_MINATAR_REPLAY: dict[str, Any] = {
    "num_envs": 16,
    "train_every": 16,
    "learning_starts": 5000,
    "target_every": 2000,
    "n_step": 3,
    "epsilon": Linear(1, 0.05, 100_000),
}

PRESETS: dict[type, dict[str, Preset]] = {
    A2C: {"classic": _classic(500_000, 3e-3)},
    DQN: {
        "classic": _classic(150_000, 1e-3, double=True, dueling=True, n_step=3, normalise_rewards=True),
        "minatar": _tuned(500_000, 1e-3, batch_size=64, **_MINATAR_REPLAY),
        "atari": _tuned(
            10_000_000, 1e-4, num_envs=8, buffer_size=1_000_000, batch_size=32, learning_starts=20_000,
            train_every=4, target_every=8000, loss="huber", epsilon=Linear(1, 0.01, 250_000),
        ),
    },
    IQN: {
        "classic": _classic(150_000, 1e-3, n_step=3, acting_fractions=8),
        "minatar": _tuned(500_000, 1e-3, acting_fractions=8, **_MINATAR_REPLAY),
    },
    PPO: {
        "classic": _classic(400_000, 3e-3, gamma=0.98, lam=0.9),
        "minatar": _tuned(
            4_000_000, 3e-3, network=ConvNet(hidden=(64,), layer_norm=True), num_envs=64, unroll=32, epochs=2,
            lam=0.8, entropy_weight=0.06,
        ),
        "atari": _tuned(10_000_000, 2.5e-4, num_envs=8, minibatches=4, clip=0.1, entropy_weight=0.01),
        "box2d": _classic(600_000, 2e-3, gamma=0.995, lam=0.97, entropy_weight=0.005),
        "smax": _tuned(1_000_000, 3e-3, network=MLP(), num_envs=64, unroll=32, minibatches=4),
    },
    PQN: {
        "classic": _classic(300_000, 2e-3),
        "minatar": _tuned(
            4_000_000, 1e-3, num_envs=128, minibatches=32, lam=0.65, epsilon=Linear(1, 0.05, 400_000)
        ),
        "atari": _tuned(
            10_000_000, 2.5e-4, num_envs=128, minibatches=32, lam=0.65, epsilon=Linear(1, 0.001, 1_000_000)
        ),
    },
    REINFORCE: {"classic": _classic(1_000_000, 5e-3)},
    SAC: {"classic": _classic(20_000, 3e-3)},
    TD3: {"classic": _classic(30_000, 3e-3)},
}  # fmt: skip


def find(agent: type | str, name: str) -> tuple[type, Preset]:
    """Return the agent's class, and its preset of that name. A subclass has its parent's presets."""
    if isinstance(agent, str):
        by_name = {kind.__name__: kind for kind in PRESETS}
        agent = by_name[check_name("agent with presets", agent, by_name)]
    if not isinstance(agent, type):
        raise TypeError(f"agent must be a class such as rljax.agents.DQN, or its name, but got {agent!r}.")
    presets = next((PRESETS[kind] for kind in agent.__mro__ if kind in PRESETS), None)
    if presets is None:
        tuned = ", ".join(kind.__name__ for kind in PRESETS)
        raise ValueError(f"{agent.__name__} has no presets. These do: {tuned}.")
    return agent, presets[check_name(f"{agent.__name__} preset", name, presets)]


def preset(agent: type | str, name: str, **changes: Any) -> Any:
    """Make an agent with tuned settings, as in `preset(PQN, "minatar", gamma=0.95)`."""
    kind, chosen = find(agent, name)
    return kind(**chosen.settings | changes)
