"""Sutton & Barto's experiments in prediction and control. See reference.py."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from matplotlib.axes import Axes

import rljax
from benchmarks.reference_checks import Check, Findings, exact, simulated
from rljax import agents, dp, envs, ops
from rljax.experiment.statistics import mean_interval
from rljax.plot.curves import curve, panels


def _episodes(agent: Any, env: Any, runs: int, steps: int, count: int, measure: Any = None) -> Any:
    """Record each run's first episodes. One that a run did not finish is NaN, and fails any check."""
    env = envs.make(env)

    def train(seed: Any) -> Any:
        return rljax.train(seed, agent, env, steps, reports=1, by_episode=count, measure=measure).by_episode

    return jax.device_get(rljax.spread(train)(np.arange(runs)))


def _agrees(quantity: str, expected: tuple[float, float, int], by_run: np.ndarray) -> Check:
    return simulated(quantity, expected, by_run.mean(dtype=float), len(by_run))


def _draw(ax: Axes, by_run: np.ndarray, label: str, ylabel: str) -> None:
    mean, _, low, high, _ = mean_interval(by_run, axis=0)
    curve(np.arange(1, len(mean) + 1), mean, low, high, label=label, ylabel=ylabel, xlabel="episode", ax=ax)


def _best(mdp: dp.MDP) -> float:
    return mdp.start @ dp.solve(mdp).values


def lambda_returns() -> Findings:
    """λ-returns at an episode's end.

    S&B section 12.8, on rewards (1, 2, 3) and next values (10, 20, 40), with γ = λ = 0.5.
    """
    never, middle = [0, 0, 0], [0, 1, 0]
    cases = {
        "No end": (never, never, [6.6875, 12.75, 23]),
        "The middle step terminates": (middle, never, [4, 2, 23]),
        "The middle step times out": (never, middle, [6.5, 12, 23]),
    }
    for case, (*ends, expected) in cases.items():
        yield exact(case, expected, ops.lambda_returns([1, 2, 3], [10, 20, 40], *ends, gamma=0.5, lam=0.5))


def blackjack() -> Findings:
    """Blackjack.

    S&B example 5.4: the value of 13 with a usable ace against a 2, hitting below 20. The book's own estimate
    is -0.27726. Each row is Monte Carlo's mean over 100 runs of 40,000 steps, and may be off by four standard
    errors.
    """
    env, coin = envs.Blackjack(hand=(13, 2, True)), {"behaviour": lambda _: jnp.array([0.5, 0.5])}
    ways = {
        "On policy": {},
        "Weighted importance sampling": coin | {"importance": "weighted"},
        "Ordinary importance sampling": coin | {"importance": "ordinary"},
    }
    for way, settings in ways.items():
        agent = agents.MonteCarloPrediction(gamma=1, policy=lambda obs: obs[0] < 20, **settings)

        def value(seed: Any, agent: Any = agent) -> Any:
            return agent.values(rljax.train(seed, agent, env, 40_000, reports=1).state, (13, 2, 1))

        mean, stderr, *_ = mean_interval(rljax.spread(value)(np.arange(100)))
        # The cap keeps a noisy estimator from passing by its noise.
        yield exact(way, -0.27720419, mean, 4 * min(stderr, 0.003))


def random_walks() -> Findings:
    """Random walks.

    S&B examples 6.2 and 7.1: the root mean square error of TD(0) with α = 0.1 on 5 states (1000 runs), and of
    n-step TD with α = 0.4 on 19 (500 runs).
    """

    def errors(agent: Any, env: Any, truth: np.ndarray, runs: int, steps: int, count: int) -> np.ndarray:
        def measure(state: Any, _: Any) -> Any:
            return {"rms": jnp.sqrt(jnp.mean((agent.values(state, jnp.arange(len(truth))) - truth) ** 2))}

        return _episodes(agent, env, runs, steps, count, measure)["rms"]

    left, right = panels(2)
    agent = agents.TDPrediction(gamma=1, learning_rate=0.1, initial_value=0.5)
    error = errors(agent, "RandomWalk", np.arange(1, 6) / 6, 1000, 1400, 100)
    yield _agrees("5 states, episode 100", (0.0555, 0.0007, 1000), error[:, -1])
    _draw(left, error, "5 states, TD(0)", "RMS error")

    long = envs.make("RandomWalk", states=19, left_reward=-1)
    for n, expected in {1: (0.4122, 0.0002), 4: (0.2655, 0.0016), 32: (0.5354, 0.0019)}.items():
        agent = agents.TDPrediction(gamma=1, learning_rate=0.4, n_step=n)
        error = errors(agent, long, np.arange(-9, 10) / 10, 500, 2600, 10)
        yield _agrees(f"19 states, n = {n}, episodes 1 to 10", (*expected, 1000), error)
        _draw(right, error, f"19 states, n = {n}", "RMS error")
    yield right.figure


def windy_gridworld() -> Findings:
    """The windy gridworld.

    S&B example 6.5: Sarsa with ε = 0.1 and α = 0.5, over 1000 runs.
    """
    agent = agents.Sarsa(gamma=1, learning_rate=0.5, epsilon=0.1)
    elapsed = _episodes(agent, "WindyGridworld", 1000, 11_000, 170)["episode_length"].cumsum(1)
    yield exact("Optimal return", -15, _best(dp.problems.windy_gridworld()))
    yield _agrees("Steps to finish 170 episodes", (8216, 8, 1000), elapsed[:, -1])
    (ax,) = panels()
    _draw(ax, elapsed, "Sarsa", "steps so far")
    yield ax.figure


def cliff_walking() -> Findings:
    """Cliff walking.

    S&B example 6.6: the return while learning, with ε = 0.1 and α = 0.5, over 1000 runs.
    """
    expected = {
        agents.Sarsa: {101: (-27.68, 0.06, 4000), 401: (-26.99, 0.11, 4000)},
        agents.QLearning: {101: (-49.74, 0.06, 4000), 401: (-50.01, 0.11, 4000)},
        agents.ExpectedSarsa: {101: (-21.06, 0.03, 1000), 401: (-20.88, 0.06, 1000)},
    }
    yield exact("Optimal return", -13, _best(dp.problems.cliff_walking()))
    (ax,) = panels()
    for kind, windows in expected.items():
        agent = kind(gamma=1, learning_rate=0.5, epsilon=0.1)
        returns = _episodes(agent, "CliffWalking", 1000, 24_000, 500)["episode_return"]
        for first, mean in windows.items():
            yield _agrees(f"{kind.__name__}, episodes {first} to 500", mean, returns[:, first - 1 :])
        _draw(ax, returns, kind.__name__, "return")
    ax.set_ylim(-100, 0)
    yield ax.figure


def maximisation_bias() -> Findings:
    """Maximisation bias.

    S&B example 6.7: the share of 10,000 runs that go left, with ε = α = 0.1. The ideal is 0.05.
    """
    expected = {
        agents.QLearning: {25: (0.933, 0.003), 100: (0.451, 0.005), 300: (0.117, 0.003)},
        agents.DoubleQLearning: {25: (0.239, 0.004), 100: (0.091, 0.003), 300: (0.063, 0.002)},
    }
    (ax,) = panels()
    for kind, shares in expected.items():
        agent = kind(gamma=1, learning_rate=0.1, epsilon=0.1)
        left = _episodes(agent, "MaximisationBias", 10_000, 600, 300)["episode_length"] - 1
        for episode, share in shares.items():
            yield _agrees(f"{kind.__name__}, episode {episode}", (*share, 10_000), left[:, episode - 1])
        _draw(ax, left, kind.__name__, "share that go left")
    yield ax.figure


def dyna_maze() -> Findings:
    """The Dyna maze.

    S&B example 8.1: the steps in an episode of Dyna-Q with n planning steps and ε = α = 0.1, over 200 runs.
    """
    expected = {
        0: (16_000, (249, 6, 200), (26.2, 0.7, 200)),
        5: (9000, (26.4, 0.5, 200), (16.80, 0.09, 200)),
        50: (9000, (17.05, 0.12, 200), (16.99, 0.11, 200)),
    }
    yield exact("Optimal value at the start", 0.95**13, _best(dp.problems.dyna_maze()))
    (ax,) = panels()
    for n, (steps, early, late) in expected.items():
        agent = agents.DynaQ(gamma=0.95, learning_rate=0.1, epsilon=0.1, planning_steps=n)
        lengths = _episodes(agent, "DynaMaze", 200, steps, 30)["episode_length"]
        yield _agrees(f"n = {n}, episodes 3 to 10", early, lengths[:, 2:10])
        yield _agrees(f"n = {n}, episodes 21 to 30", late, lengths[:, 20:])
        _draw(ax, lengths, f"n = {n}", "steps")
    yield ax.figure


STUDIES = [
    lambda_returns, blackjack, random_walks, windy_gridworld, cliff_walking, maximisation_bias, dyna_maze,
]  # fmt: skip
