"""The models that the planning benchmark solves, all with γ = 0.99 and in float64."""

from pathlib import Path

import numpy as np

from rljax.dp import MDP, problems

GAMMA = 0.99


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


MODELS = {
    "Random sparse, 100,000 × 8 × 5": lambda: problems.random_mdp(100_000, 8, 5),
    "Slippery grid, 300 × 300": lambda: problems.slippery_grid(300),
    "Random dense, 1000 × 10": lambda: dense(1000, 10),
    "Car rental, 441 × 11": lambda: problems.car_rental(gamma=GAMMA),
    "Taxi, 500 × 6": lambda: MDP.from_gymnasium("Taxi-v4", GAMMA),
    "Maze, 150 × 150": lambda: maze(150),
    "Queue, 20,000 × 6 × 3": lambda: queue(20_000, 6),
    "Hub, 50,000 × 5, ragged": lambda: hub(50_000),
    "Forest, 1,000,000 × 2": lambda: problems.forest(1_000_000, gamma=GAMMA),
    "Growth, dense, 301 × 101": lambda: problems.simple_growth(200, 100, gamma=GAMMA),
    "Random sparse, 5000 × 8 × 50": lambda: problems.random_mdp(5000, 8, 50),
    "Queue in sixes, 20,000 × 6 × 3": lambda: queue(20_000, 6, 6),
    "FrozenLake, 64 × 4": lambda: MDP.from_gymnasium("FrozenLake8x8-v1", GAMMA),
}
VALUE_ITERATION = {"Random sparse, 10,000 × 8 × 5": lambda: problems.random_mdp(10_000, 8, 5)}
BATCHES = {"1000 dense models, 20 × 4": (1000, 20, 4), "1000 dense models, 50 × 5": (1000, 50, 5)}


def batch(models: int, states: int, actions: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    return rng.dirichlet(np.ones(states), (models, states, actions)), rng.random((models, states, actions))


def export(mdp: MDP, path: Path) -> None:
    """Save rows for the peers. They have no termination, so an end leads to one more state, worth 0."""
    state, action, next_state, probability, _, terminated = mdp.to_rows()
    rewards, end = mdp.rewards, mdp.num_states
    if terminated.any():
        rewards = np.vstack([rewards, np.where(np.arange(mdp.num_actions), -np.inf, 0)])
        state, action, probability = np.r_[state, end], np.r_[action, 0], np.r_[probability, 1]
        next_state = np.r_[np.where(terminated, end, next_state), end]
    pair = state * mdp.num_actions + action
    np.savez(path, pair=pair, next_state=next_state, probability=probability, rewards=rewards)
