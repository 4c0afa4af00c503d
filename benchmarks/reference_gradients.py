"""Policy gradients and VIME, where they have closed forms. See reference.py."""

from typing import Any

import jax
import numpy as np

import rljax
from benchmarks.reference_checks import Findings, exact
from rljax import dp, ops
from rljax.networks import BayesianMLP
from rljax.plot.curves import dress, panels


def short_corridor() -> Findings:
    """The short corridor.

    S&B example 13.1. Going right with chance p earns -2 (2 − p) / (p (1 − p)), which is largest at p = 2 −
    √2. Each mean is of 20,000 episodes, and may be off by four standard errors.
    """
    chances = np.array([0.05, 0.25, 0.5, 2 - np.sqrt(2), 0.75, 0.95])

    def returns(p: Any) -> Any:
        def policy(key: Any, obs: Any) -> Any:
            return jax.random.bernoulli(key, p).astype(int)

        return rljax.evaluate(0, policy, "ShortCorridor", episodes=20_000).returns

    played = np.asarray(rljax.spread(returns)(chances), float)
    for p, expected in {0.05: -82.105263, 0.5: -12, chances[3]: -11.656854, 0.95: -44.210526}.items():
        (sample,) = played[chances == p]
        yield exact(f"p = {p:.3g}", expected, sample.mean(), 4 * sample.std() / np.sqrt(len(sample)))

    (ax,), p = panels(), np.linspace(0.04, 0.98, 200)
    ax.plot(p, -2 * (2 - p) / (p * (1 - p)), label="closed form")
    ax.plot(chances, played.mean(1), "o", label="played")
    yield dress(ax, "chance of going right", "return", None)


def softmax_gradient() -> Findings:
    """The gradient of a softmax policy.

    REINFORCE (Williams 1992) on two states, two actions and three steps, with γ = 0.9. The expected values
    come from listing all 32 trajectories; the estimates, from 400,000 episodes. The last weight is common,
    and is biased.
    """
    to_one, theta, gamma = np.array([[0.2, 0.9], [0.5, 0.1]]), np.array([[0.5, -0.5], [0, 1]]), 0.9
    mdp = dp.MDP.from_dense(np.stack([1 - to_one, to_one], -1), [[1, 0], [-1, 3]], gamma, start=0)
    gradient, episodes = [0.20832506, -0.44794171], 400_000

    def value(theta: Any) -> Any:
        return dp.evaluate_policy(mdp, jax.nn.softmax(theta), horizon=3)[0]

    value_there, slopes = jax.jit(jax.value_and_grad(value))(theta)
    yield exact("J, by the planner in float32", 2.70554586, value_there, 1e-5)
    yield exact("∂J/∂θ(s, 0), through the planner", gradient, slopes[:, 0], 1e-5)

    policy, env = np.asarray(jax.nn.softmax(theta)), rljax.envs.from_mdp(mdp, time_limit=3)
    block = jax.device_get(rljax.collect(0, policy, env, steps=3 * episodes, num_envs=episodes))
    to_go = np.asarray(ops.discounted_returns(block.reward, block.terminated, block.truncated, gamma=gamma))
    score = np.eye(2)[block.obs] * ((block.action == 0) - policy[block.obs, 0])[..., None]
    estimators = {  # The weight, and the mean and standard deviation of one episode's estimate.
        "G₀": (to_go[:1], gradient, [1.8977, 0.7364]),
        "γᵗ Gₜ": (gamma ** np.arange(3)[:, None] * to_go, gradient, [1.4794, 0.5057]),
        "Gₜ": (to_go, [0.23678445, -0.5227305], [1.5206, 0.5732]),
    }
    for name, (weight, means, spreads) in estimators.items():
        estimate = (weight[..., None] * score).sum(0).mean(0)
        for state in range(2):
            tolerance = 4 * spreads[state] / np.sqrt(episodes)
            yield exact(f"State {state}, with the weight {name}", means[state], estimate[state], tolerance)


def information_gain() -> Findings:
    """VIME's information gain.

    Houthooft et al. (2016), for one weight with the prior Normal(0, 0.5²) and noise of standard deviation 5,
    after seeing x = 1 and y = 2. The exact posterior is Normal(0.01980198, 0.4975186²).
    """
    network, data = BayesianMLP(1, hidden=(), prior_std=0.5, noise_std=5, use_bias=False), ([[1.0]], [[2.0]])

    def belief(mean: float, std: float) -> Any:
        return {"params": {"mu_0": np.full((1, 1), mean), "rho_0": np.full((1, 1), np.log(np.expm1(std)))}}

    prior, posterior = belief(0.0, 0.5), belief(0.01980198, 0.4975186)
    with jax.enable_x64(True):
        gain = network.apply(prior, *data, method="information_gain").item()
        divergence = network.apply(posterior, method="kl").item()
        bound = network.apply(posterior, *data, method="elbo").item()
    yield exact("Gain, to second order", 0.000825, gain, 1e-8)
    yield exact("KL of the posterior from the prior", 0.000808907, divergence, 1e-8)
    yield exact("ELBO of the posterior, which is the log evidence", -2.61255953, bound)


STUDIES = [short_corridor, softmax_gradient, information_gain]
