"""The models that the planning benchmark solves, all with γ = 0.99 and in float64."""

import numpy as np

from benchmarks.planning import GAMMA
from rljax.dp import MDP, problems


def dense(states: int, actions: int, seed: int = 0) -> MDP:
    rng = np.random.default_rng(seed)
    chances = rng.dirichlet(np.ones(states), (states, actions))
    return MDP.from_dense(chances, rng.random((states, actions)), GAMMA)


def maze(size: int) -> MDP:
    """A slippery grid with walls and holes, which pays only at its goal."""
    cells = np.random.default_rng(0).choice(list(".#H"), (size, size), p=[0.84, 0.15, 0.01])
    cells[:3, :3], cells[-3:, -3:] = ".", "."
    cells[0, 0], cells[-1, -1] = "S", "G"
    return problems.gridworld(cells, gamma=GAMMA, slip=0.1, step_reward=0, goal_reward=1, fall_reward=0)


def hub(states: int) -> MDP:
    """A random model, in which one more action of state 0 can lead anywhere."""
    rows = problems.random_mdp(states, 4, 3).to_rows()
    extra = 0, 4, np.arange(states), 1 / states, 1.0
    columns = (np.append(old, np.broadcast_to(new, states)) for old, new in zip(rows, extra, strict=False))
    return MDP.from_rows(*columns, gamma=GAMMA)


def queue(length: int, rates: int, group: int = 1) -> MDP:
    """Choose how fast to serve a queue, paying for the effort and for those who wait, in groups."""
    waiting, rate = np.indices((length, rates))
    served = 0.2 + 0.4 * rate / (rates - 1)
    successors = np.clip(waiting[..., None] + [group, -1, 0], 0, length - 1)
    chances = np.stack([np.full_like(served, 0.35 / group), served, 1 - 0.35 / group - served], -1)
    return MDP.from_sparse(successors, chances, -waiting / 20 - 5 * served**2, GAMMA)


def build(kind: str, *sizes: int | str) -> MDP:
    own = {"dense": dense, "maze": maze, "hub": hub, "queue": queue}
    if kind in own:
        return own[kind](*sizes)
    if kind == "gymnasium":
        return MDP.from_gymnasium(*sizes, GAMMA)
    return getattr(problems, kind)(*sizes, gamma=GAMMA)


def batch(models: int, states: int, actions: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(states), (models, states, actions)), rng.random((models, states, actions))
