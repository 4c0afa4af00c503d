import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import dp, linear
from rljax.agents import TDC, LinearQLearning, LinearSarsa, LinearTD
from rljax.spaces import Box, Discrete
from tests.toys import block_of

KEY = jax.random.key(0)
STEPS, STREAMS, GAMMA, LAM, RATE = 40, 2, 0.9, 0.7, 0.05
TARGET, BEHAVIOUR = np.array([0.8, 0.2]), np.array([0.5, 0.5])
SPEC = rljax.Spec(Box(0, 1, (1,)), Discrete(2))
FEW, MANY = linear.Tiles(2, 2, low=0, high=1), linear.Tiles(2, [400], low=0, high=200)
SMOOTH = linear.Fourier(2, low=0, high=1)


def learnt(agent, spec, block):
    return jax.jit(lambda agent: agent.learn(agent.init(KEY, spec), KEY, block, 0)[0])(agent)


def a_block():
    """Two streams with both kinds of end. At a time-out one action is allowed, so Sarsa's draw is known."""
    rng = np.random.default_rng(0)
    obs, final = rng.uniform(size=(2, STEPS + 1, STREAMS, 1)).astype(np.float32)
    terminated, truncated = rng.random((2, STEPS, STREAMS)) < 0.12
    ended = terminated | truncated
    return block_of(
        obs=obs[:-1],
        action=rng.integers(0, 2, (STEPS, STREAMS)),
        reward=rng.normal(size=(STEPS, STREAMS)),
        next_obs=np.where(ended[..., None], final[1:], obs[1:]),
        first=np.r_[np.ones((1, STREAMS), bool), ended[:-1]],
        terminated=terminated,
        truncated=truncated,
    )._replace(next_allowed=np.stack([~truncated, np.ones_like(ended)], -1))


def by_the_book(kind, features, lam, replacing, block):
    """The textbook's algorithms, with the streams taking turns."""
    here, there = (features.matrix(np.float64(obs).reshape(-1, 1)) for obs in (block.obs, block.next_obs))
    by_action, size = kind in (LinearSarsa, LinearQLearning), here.shape[1]
    w, h = np.zeros(2 * size if by_action else size), np.zeros(size)
    traces, pending = np.zeros((STREAMS, len(w))), [None] * STREAMS
    for number, (x, next_x) in enumerate(zip(here, there, strict=True)):
        _, stream = at = divmod(number, STREAMS)
        step = jax.tree.map(lambda column, at=at: np.asarray(column)[at], block)
        next_x = next_x * ~step.terminated
        visit = np.kron(np.eye(2)[step.action], x) if by_action else x
        link = ratio = 1 if by_action else TARGET[step.action] / BEHAVIOUR[step.action]
        if kind is LinearSarsa and not step.first:
            reward, previous = pending[stream]
            w = w + RATE * (reward + GAMMA * w @ visit - w @ previous) * traces[stream]
        if kind is LinearQLearning:
            link = w @ visit >= (w.reshape(2, -1) @ x).max() - 1e-12
        z = GAMMA * lam * link * traces[stream] * ~step.first
        z = traces[stream] = z * ((visit == 0) | (not replacing)) + ratio * visit
        pending[stream] = step.reward, visit
        later = (w.reshape(2, -1) @ next_x)[step.next_allowed].max() if by_action else w @ next_x
        error = step.reward + GAMMA * later - w @ visit
        if kind is not LinearSarsa or step.terminated or step.truncated:
            w = w + RATE * error * z
        if kind is TDC:
            w = w - RATE * GAMMA * (1 - lam * ~step.truncated) * (z @ h) * next_x
            h = h + 2 * RATE * (error * z - (h @ x) * x)
    return w


@pytest.mark.parametrize("kind", [LinearSarsa, LinearQLearning, LinearTD, TDC])
@pytest.mark.parametrize(
    ("features", "lam", "trace"),
    [
        (FEW, None, "accumulating"),
        (SMOOTH, LAM, "accumulating"),
        (FEW, LAM, "replacing"),
        (MANY, LAM, "replacing"),
    ],
    ids=["no trace", "dense", "replacing", "listed"],
)
def test_each_update_is_the_textbooks(kind, features, lam, trace):
    settings = {"gamma": GAMMA, "learning_rate": RATE, "num_envs": STREAMS, "trace_steps": 24}
    if kind in (LinearTD, TDC):
        settings |= {"policy": lambda obs: TARGET, "behaviour": lambda obs: BEHAVIOUR}
    if kind is TDC:
        settings |= {"secondary_rate": 2 * RATE}
    block = a_block()
    state = learnt(kind(features=features, lam=lam, trace=trace, **settings), SPEC, block)
    assert hasattr(state.traces, "index") == (features is MANY or lam is None)
    expected = by_the_book(kind, features, lam or 0, trace == "replacing", block)
    assert_allclose(state.weights.ravel(), expected, atol=1e-5)


def test_no_gradient_flows_through_the_target():
    agent = LinearTD(features=[[1], [2]], initial_weights=1, gamma=0.9, learning_rate=0.1)
    state = learnt(agent, rljax.Spec(Discrete(2), Discrete(1)), block_of(next_obs=[[1]], reward=[[0]]))
    assert_allclose(state.weights, [1.08], rtol=1e-6)


def test_ties_share_their_chances_and_masks_hold():
    agent = LinearSarsa(initial_weights=[[1], [1], [0]], epsilon=0.3)
    state = agent.init(KEY, rljax.Spec(Discrete(1), Discrete(3)))
    assert_allclose(agent.probabilities(state, 0, explore=True), [0.45, 0.45, 0.1], rtol=1e-6)
    assert agent.probabilities(state, 0, allowed=[False, False, True]).tolist() == [0, 0, 1]
    with pytest.raises(ValueError, match="row 1"):
        agent.values(state, [0, 1])


def expected_updates(agent):
    """Average the agent's own update over Baird's states and moves, 1000 times."""
    state, next_state = np.indices((7, 7)).reshape(2, -1, 1, 1)
    steps = block_of(obs=state, action=(next_state == 6).astype(int), next_obs=next_state, reward=0 * state)

    def update(_, now):
        after = jax.vmap(lambda step: agent.learn(now, KEY, step, 0)[0])(steps)
        return now.replace(
            **jax.tree.map(lambda x: x.mean(0), {"weights": after.weights, "notes": after.notes})
        )

    return jax.lax.fori_loop(0, 1000, update, agent.init(KEY, rljax.envs.make("Baird").spec)).weights


def test_bairds_counterexample():
    features, start = linear.bases.baird(), [1, 1, 1, 1, 1, 1, 10, 1]
    settings = {"features": features, "initial_weights": start, "policy": [1] * 7, "gamma": 0.99}
    settings["behaviour"] = [[6 / 7, 1 / 7]] * 7
    transitions, rewards = linear.reward_process(dp.problems.baird(), [1] * 7)
    matrix = features.matrix(range(7))
    eigenvalues = np.linalg.eigvals(matrix.T @ (matrix - 0.99 * transitions @ matrix) / 7)
    assert_allclose(eigenvalues.real.min(), -0.239250, atol=1e-6)

    diverged = expected_updates(LinearTD(learning_rate=0.01, **settings))
    assert_allclose(diverged, [114.433716] * 6 + [6.850030, 335.001209], rtol=1e-3)
    stable = expected_updates(TDC(learning_rate=0.005, secondary_rate=0.05, **settings))
    assert_allclose(stable, [2.135314] * 6 + [6.628051, -2.337956], rtol=1e-3)

    process = transitions, rewards, features
    errors = [linear.projected_bellman_error(*process, w, gamma=0.99) for w in (start, np.float64(stable))]
    assert_allclose(errors, [8.2214, 0.0074], atol=1e-4)
    assert_allclose(linear.value_error(*process, stable, gamma=0.99), 1.9355, rtol=1e-3)


@pytest.mark.parametrize(
    ("agent", "spec", "message"),
    [
        (LinearSarsa(), rljax.Spec(Discrete(2), Box(-1, 1, (1,))), "needs discrete actions"),
        (LinearSarsa(features="tiles"), rljax.Spec(Box(shape=(2,)), Discrete(2)), "Entry 0"),
        (LinearTD(features=np.eye(3)), rljax.Spec(Discrete(4), Discrete(2)), "is for 3 states"),
        (LinearTD(features="OneHot"), SPEC, "needs discrete observations"),
        (LinearTD(features=SMOOTH, initial_weights=[1, 2]), SPEC, r"shape \(3,\)"),
    ],
)
def test_an_agent_that_does_not_suit_its_environment_says_so(agent, spec, message):
    with pytest.raises(ValueError, match=message):
        agent.init(KEY, spec)


def test_dtypes_are_the_same_with_x64():
    with jax.enable_x64(True):
        for agent in (TDC(features=SMOOTH, lam=LAM, num_envs=2), LinearSarsa(lam=LAM, num_envs=2)):
            leaves = jax.tree.leaves(jax.eval_shape(lambda agent: learnt(agent, SPEC, a_block()), agent))
            assert {leaf.dtype for leaf in leaves} <= {jnp.dtype("float32"), jnp.dtype("int32")}
