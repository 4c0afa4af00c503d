"""Time one implementation of Q-learning or Sarsa, and print the figures as JSON.

All take ε = 0.1 with random ties, a step size of 0.5 and γ = 0.99, and keep the episodes' returns.
"""

import json
import random
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

EPSILON, ALPHA, GAMMA = 0.1, 0.5, 0.99


def timed(train: Callable[[], float], steps: int) -> dict[str, float]:
    """`train` gives the mean return of the episodes that it finished."""
    times = []
    for _ in range(3):
        began = time.perf_counter()
        score = float(train())
        times.append(time.perf_counter() - began)
    best = min(times[1:])
    return {"steps_per_second": steps / best, "compile_seconds": times[0] - best, "score": score}


def lists(*work: Any) -> dict[str, float]:
    """The quickest loop in plain Python."""

    def choose(row: list[float]) -> int:
        if random.random() < EPSILON:
            return random.randrange(len(row))
        best = max(row)
        return random.choice([action for action, value in enumerate(row) if value == best])

    return _loop(choose, np.ndarray.tolist, max, *work)


def arrays(*work: Any) -> dict[str, float]:
    """The loop as it is usually written, with the table in NumPy."""
    rng = np.random.default_rng(0)

    def choose(row: np.ndarray) -> int:
        options = range(len(row)) if rng.random() < EPSILON else np.flatnonzero(row == row.max())
        return int(options[rng.integers(len(options))])

    return _loop(choose, np.asarray, np.ndarray.max, *work)


def _loop(
    choose: Any, as_table: Any, largest: Any, agent: str, name: str, seeds: int, steps: int
) -> dict[str, float]:
    """Two seeds are enough to give the rate."""
    import gymnasium

    def train() -> float:
        env, returns = gymnasium.make(name), []
        for seed in range(2):
            q = as_table(np.zeros((env.observation_space.n, env.action_space.n)))
            state, total, action = env.reset(seed=seed)[0], 0.0, None
            for _ in range(steps):
                action = choose(q[state]) if action is None else action
                reached, reward, terminated, truncated, _ = env.step(action)
                following = choose(q[reached]) if agent == "Sarsa" else None
                later = (
                    0 if terminated else largest(q[reached]) if following is None else q[reached][following]
                )
                q[state][action] += ALPHA * (reward + GAMMA * later - q[state][action])
                state, total, action = reached, total + reward, following
                if terminated or truncated:
                    returns.append(total)
                    state, total, action = env.reset()[0], 0.0, None
        return np.mean(returns)

    return timed(train, 2 * steps)


def numba(agent: str, name: str, seeds: int, steps: int) -> dict[str, float]:
    """Both tasks are deterministic, so a step is three look-ups."""
    import gymnasium
    from numba import njit, prange

    env = gymnasium.make(name)
    table = np.array([[moves[0] for moves in row.values()] for row in env.unwrapped.P.values()], float)
    successors, rewards, ends = table[..., 1].astype(np.int32), table[..., 2].astype("f"), table[..., 3] > 0
    starts, limit = np.flatnonzero(env.unwrapped.initial_state_distrib), env.spec.max_episode_steps or steps
    sarsa = agent == "Sarsa"

    @njit
    def choose(row: Any) -> int:
        if np.random.random() < EPSILON:  # noqa: NPY002  # numba keeps one such generator for each thread.
            return np.random.randint(len(row))  # noqa: NPY002
        best, ties = 0, 1
        for action in range(1, len(row)):
            if row[action] > row[best]:
                best, ties = action, 1
            elif row[action] == row[best]:
                ties += 1
                best = action if np.random.randint(ties) == 0 else best  # noqa: NPY002
        return best

    @njit(parallel=True)
    def train() -> float:
        earned, episodes = 0.0, 0
        for _seed in prange(seeds):
            q, age, state, action, total = np.zeros(rewards.shape, np.float32), 0, 0, -1, 0.0
            for _ in range(steps):
                if age == 0:
                    state, action, total = starts[np.random.randint(len(starts))], -1, 0.0  # noqa: NPY002
                action = choose(q[state]) if action < 0 else action
                reached, reward, terminated = (
                    successors[state, action],
                    rewards[state, action],
                    ends[state, action],
                )
                following = choose(q[reached]) if sarsa else -1
                later = 0.0 if terminated else q[reached, following] if sarsa else q[reached].max()
                q[state, action] += ALPHA * (reward + GAMMA * later - q[state, action])
                state, action, total, age = reached, following, total + reward, age + 1
                if terminated or age == limit:
                    earned += total
                    episodes += 1
                    age = 0
        return earned / episodes

    return timed(train, seeds * steps)


def _agent(name: str) -> Any:
    import rljax

    return getattr(rljax.agents, name)(epsilon=EPSILON, learning_rate=ALPHA, gamma=GAMMA)


def _mean_return(metrics: Any) -> float:
    return np.nansum(metrics["episode_return"] * metrics["episodes"]) / np.sum(metrics["episodes"])


def sweep(agent: str, name: str, seeds: int, steps: int) -> dict[str, float]:
    import rljax

    return timed(
        lambda: _mean_return(rljax.sweep(_agent(agent), name, seeds=seeds, steps=steps).metrics),
        seeds * steps,
    )


def _scattered(states: int) -> Any:
    """A task with no table of its own, whose steps land all over the agent's."""
    import jax

    import rljax

    class Scattered(rljax.envs.Task):
        observation_space, action_space = rljax.spaces.Discrete(states), rljax.spaces.Discrete(4)

        def start(self, key: Any) -> Any:
            return jax.random.randint(key, (), 0, states)

        def advance(self, key: Any, state: Any, action: Any) -> Any:
            return (state * 1009 + action * 7919 + 1) % states, state % 3, False

    return Scattered(time_limit=100)


def train(agent: str, name: str, seeds: int, steps: int) -> dict[str, float]:
    """A number for a name asks for a task with that many states, and the default settings."""
    import jax

    import rljax

    env = _scattered(int(name)) if name.isdigit() else rljax.envs.make(name)
    learner = getattr(rljax.agents, agent)() if name.isdigit() else _agent(agent)
    program = jax.jit(jax.vmap(lambda seed, env: rljax.train(seed, learner, env, steps).metrics, (0, None)))
    return timed(lambda: _mean_return(jax.device_get(program(np.arange(seeds), env))), seeds * steps)


if __name__ == "__main__":
    contender, agent, name, seeds, steps = sys.argv[1:]
    print(json.dumps(globals()[contender](agent, name, int(seeds), int(steps))))
