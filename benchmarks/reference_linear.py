"""Published results in linear value approximation. See reference.py."""

from typing import Any

import jax
import numpy as np

import rljax
from benchmarks.reference_checks import Findings, at_least, exact
from rljax import agents, dp, linear
from rljax.plot.curves import dress, panels


def _expected_updates(agent: Any, count: int) -> np.ndarray:
    """Return the weights after each mean of the agent's own update over Baird's 7 states and 7 successors."""
    key, (state, successor) = jax.random.key(0), np.indices((7, 7)).reshape(2, -1, 1, 1)
    action, zero, never = (successor == 6).astype(int), np.zeros(state.shape), np.zeros(state.shape, bool)
    steps = rljax.Transition(state, action, zero, zero, successor, never, never, never)

    def update(now: Any, _: None) -> tuple[Any, Any]:
        after = jax.vmap(lambda step: agent.learn(now, key, step, 0)[0])(steps)
        means = jax.tree.map(lambda x: x.mean(0), {"weights": after.weights, "notes": after.notes})
        return now.replace(**means), means["weights"]

    start = agent.init(key, rljax.envs.make("Baird").spec)
    return np.asarray(jax.lax.scan(update, start, length=count)[1], float)


def baird() -> Findings:
    """Baird's counterexample.

    S&B section 11.2, after 1000 expected updates in float32. Semi-gradient TD diverges. TDC's projected
    Bellman error vanishes long before its values reach 0.
    """
    features, start = linear.bases.baird(), [1, 1, 1, 1, 1, 1, 10, 1]
    settings = {"features": features, "initial_weights": start, "policy": [1] * 7, "gamma": 0.99}
    settings["behaviour"] = [[6 / 7, 1 / 7]] * 7
    td = _expected_updates(agents.LinearTD(learning_rate=0.01, **settings), 1000)
    tdc = _expected_updates(agents.TDC(learning_rate=0.005, secondary_rate=0.05, **settings), 1000)
    names = "w₁ to w₆", "w₇", "w₈"
    expected = {"TD": (td, [114.433716, 6.85003, 335.001209]), "TDC": (tdc, [2.135314, 6.628051, -2.337956])}
    for method, (weights, last) in expected.items():
        for name, due, found in zip(names, last, weights[-1, 5:], strict=True):
            yield exact(f"{method}, {name}", due, found, 1e-3 * abs(due))

    process = *linear.reward_process(dp.problems.baird(), [1] * 7), features
    errors = [linear.projected_bellman_error(*process, weights, gamma=0.99) for weights in (start, tdc[-1])]
    yield exact("TDC, projected Bellman error before and after", [8.2214, 0.0074], errors, 1e-4)
    yield exact("TDC, value error", 1.9355, linear.value_error(*process, tdc[-1], gamma=0.99), 0.001)
    for ax, (name, weights) in zip(panels(2), {"Semi-gradient TD": td, "TDC": tdc}.items(), strict=True):
        ax.plot(weights[:, 5:], label=names)
        figure = dress(ax, "expected updates", "weight", name)
    yield figure


def boyan_chain() -> Findings:
    """The Boyan chain.

    Boyan (2002): 13 states whose values four features can represent exactly.
    """
    features, weights = linear.bases.boyan_chain(), [-24, -16, -8, 0]
    transitions, rewards = linear.reward_process(dp.problems.boyan_chain())
    matrix = features.matrix(range(13))
    yield exact("LSTD on the model", weights, linear.lstd(matrix, rewards, transitions @ matrix, gamma=1))
    log = rljax.collect(0, "random", "BoyanChain", steps=40_000, num_envs=8)
    yield exact(
        "LSTD(0.5) on 40,000 steps", weights, linear.lstd(log, basis=features, gamma=1, lam=0.5), 0.15
    )


def chain_walks() -> Findings:
    """LSPI's chain walks.

    Lagoudakis & Parr (2003), section 9.1: LSPI on the exact model, from "always left". On 50 states the
    actions all but tie in states 10 and 41, so those are not counted. The policies are optimal although the
    fitted values are not the true ones.
    """
    expected = {  # The states that go right, counted from 1; the first and largest value; the evaluations.
        4: ({1, 2}, [8.1, 9.1], 3),
        20: ({*range(11, 21)}, [9.022624, 9.022624], 5),
        50: ({*range(1, 10), *range(26, 42)}, [1.533288, 4.80019], 5),
    }
    for ax, (n, (right, best, evaluations)) in zip(panels(3), expected.items(), strict=True):
        mdp = dp.problems.chain_walk(n)
        result = linear.lspi(mdp, basis=linear.bases.chain_walk(n), gamma=0.9, policy=[0] * n)
        q, values = np.asarray(result.policy.action_values(range(n))), dp.evaluate_policy(mdp, result)
        differing = ({*(1 + np.flatnonzero(q.argmax(1)))} ^ right) - ({10, 41} if n == 50 else set())
        yield exact(f"{n} states: actions that differ from the published ones", 0, len(differing), 0)
        yield exact(f"{n} states: the policy's first and largest value", best, [values[0], values.max()])
        yield exact(f"{n} states: evaluations", evaluations, result.iterations, 0)
        figure = rljax.plot.fitted_values(values, {"LSPI": q.max(1)}, title=f"{n} states", ax=ax)
    yield figure


def inverted_pendulum() -> Findings:
    """The inverted pendulum.

    Lagoudakis & Parr (2003), section 9.2 and figure 16: LSPI on about 1000 random episodes, here for 100
    logs. The paper gives neither its integrator nor its start states, and its random episodes are shorter, so
    its figure is a floor.
    """
    env, basis = rljax.envs.InvertedPendulum(), linear.bases.pendulum()

    def balanced(seed: Any) -> Any:
        log = rljax.collect(seed, "random", env, steps=8600)
        result = linear.lspi(log, basis=basis, gamma=0.95, num_actions=3)
        return rljax.evaluate(99, result, env, episodes=5).lengths

    lengths = rljax.spread(balanced)(np.arange(100))
    yield at_least("Steps balanced, of at most 3000 (published)", 2850, lengths.mean())


def bellman_error() -> Findings:
    """The two terms of the Bellman error.

    The decomposition of Parr et al. (2008), on a cycle of three states with the features (1, s) and γ = 0.9.
    """
    transitions = np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.5, 0, 0.5]])
    rewards, features = [0, 0, 1], [[1, 0], [1, 1], [1, 2]]
    error = linear.bellman_error(transitions, rewards, features, [1, 1], gamma=0.9)
    yield exact("w = (1, 1): model term", [-0.058333, 0.116667, -0.058333], error.model_term)
    yield exact("w = (1, 1): value term", [0.408333, 0.133333, -0.141667], error.value_term)
    weights = linear.lstd(features, rewards, transitions @ features, gamma=0.9)
    error = linear.bellman_error(transitions, rewards, features, weights, gamma=0.9)
    yield exact("LSTD: weights", [2.688172, 0.645161], weights)
    yield exact("LSTD: model term", [0.021505, -0.043011, 0.021505], error.model_term)
    yield exact("LSTD: value term", [0, 0, 0], error.value_term)


def encoders() -> Findings:
    """Predictively optimal features.

    The theorem of Song et al. (2016), and its need for a linear encoder, on [these
    examples](linear.md#encoders).
    """
    raw, rewards = np.array([[1, 0, 1], [1, 0, 2], [0, 1, 0], [0, 1, 3]]), [1, 1, 0, 0]
    transitions = np.array([[0.1, 0.1, 0.4, 0.4]] * 2 + [[0.5, 0.25, 0.25, 0]] * 2)
    narrow, wide = (linear.fit_encoder(raw, transitions @ raw, rewards, width=width) for width in (1, 2))
    yield exact("Squared residual at widths 1 and 2", [1.195754, 0], [narrow.residual**2, wide.residual**2])
    values = wide.encode(raw) @ wide.weights(gamma=0.9)
    yield exact("Values at width 2, which are the true ones", [5.183946, 5.183946, 4.51505, 4.51505], values)

    chain, rewards, features = np.eye(3)[[1, 2, 2]], [0, 0, 1], np.array([[2, 0], [3, 0], [3, 1]])
    best = linear.brm(features, rewards, chain @ features, gamma=0.5)
    least = np.linalg.norm(linear.bellman_error(chain, rewards, features, best, gamma=0.5).total)
    yield exact(
        "Nonlinear encoder: residual", 0, linear.predictive_residual(features, chain @ [1, 2, 3], rewards)
    )
    yield exact("Nonlinear encoder: least Bellman error", 0.162221, least)


STUDIES = [baird, boyan_chain, chain_walks, inverted_pendulum, bellman_error, encoders]
