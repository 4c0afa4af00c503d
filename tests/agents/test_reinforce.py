import itertools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax.agents import REINFORCE
from rljax.envs import ShortCorridor, Task
from rljax.schedules import InverseTime
from rljax.spaces import Discrete
from tests.toys import LINEAR, Arms, Echo, Loop, block_of, head, leaves_equal, params_of, recording, weights

KEY = jax.random.key(0)
ESTIMATORS = ["plain", "reward_to_go", "baseline"]
TO_ONE, REWARD = np.array([[0.2, 0.9], [0.5, 0.1]]), np.array([[1, 0], [-1, 3]])
THETA = np.array([[0.5, -0.5], [0, 1]])


class ThreeSteps(Task):
    observation_space = Discrete(2)
    action_space = Discrete(2)

    def start(self, key):
        return 0, 0

    def advance(self, key, state, action):
        cell, time = state
        next_cell = jax.random.bernoulli(key, jnp.array(TO_ONE)[cell, action]).astype(int)
        return (next_cell, time + 1), jnp.array(REWARD)[cell, action], time == 2

    def observe(self, state):
        return state[0]


def exact_return(theta):
    """J by enumerating the trajectories, in float64."""
    policy, total = np.exp(theta) / np.exp(theta).sum(1, keepdims=True), 0
    for *cells, a0, a1, a2 in itertools.product(range(2), repeat=5):
        pairs = list(zip([0, *cells], [a0, a1, a2], strict=True))
        moves = [TO_ONE[pair] if cell else 1 - TO_ONE[pair] for pair, cell in zip(pairs, cells, strict=False)]
        chance = np.prod([policy[pair] for pair in pairs]) * np.prod(moves)
        total += chance * sum(0.9**t * REWARD[pair] for t, pair in enumerate(pairs))
    return total


def with_tables(agent, spec, logits, values=None):
    state = agent.init(KEY, spec)
    critic = params_of(np.c_[values or [0] * len(logits)]) if state.critic else None
    return state.replace(params={"actor": params_of(logits), "critic": critic})


def mean_gradient(agent, env, state, steps, seeds):
    """The mean ascent direction that the optimiser was given, and the episodes behind it."""
    runs = jax.vmap(lambda seed: rljax.train(seed, agent, env, steps, state=state))(jnp.arange(seeds))
    total, updates = runs.state.opt_state
    assert not runs.faults
    return -weights(total["actor"]).sum(0) / updates.sum(), updates.sum() * agent.num_envs


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_the_mean_gradient_is_exact_when_episodes_span_blocks(estimator):
    nudges = 1e-6 * np.eye(4).reshape(4, 2, 2)
    exact = np.reshape([(exact_return(THETA + d) - exact_return(THETA - d)) / 2e-6 for d in nudges], (2, 2))
    assert_allclose(exact[:, 0], [0.20832506, -0.44794171], atol=1e-7)

    agent = REINFORCE(
        estimator=estimator,
        gamma=0.9,
        num_envs=4,
        unroll=2,
        max_episode_steps=3,
        network=LINEAR,
        optimizer=recording,
    )
    state = with_tables(agent, ThreeSteps().spec, THETA, [1.5, 2.5])
    gradient, episodes = mean_gradient(agent, ThreeSteps(), state, 120_000, 32)
    assert episodes > 600_000  # Enough to tell γ^t G_t from G_t, which gives 0.237 and -0.523.
    assert (np.abs(gradient - exact) < 4 * np.array([[1.9], [0.74]]) / np.sqrt(episodes)).all()


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("unroll", [1, 7])
def test_short_episodes_are_not_preferred(estimator, unroll):
    """Corridor episodes last from 3 to over 100 steps. At p = 1/2, dJ/dp = 8 and dp/dθ = ±1/4."""
    agent = REINFORCE(
        estimator=estimator, gamma=1, num_envs=4, unroll=unroll, network=LINEAR, optimizer=recording
    )
    state = with_tables(agent, ShortCorridor().spec, [[0, 0]], [-9])
    gradient, episodes = mean_gradient(agent, ShortCorridor(), state, 400_000, 32)
    assert_allclose(gradient, [[-2, 2]], atol=4 * 50 / np.sqrt(episodes))


@pytest.mark.slow_except("True-2-*", "False-6-baseline")
@pytest.mark.parametrize("estimator", ESTIMATORS)
@pytest.mark.parametrize("unroll", [1, 2, 6])
@pytest.mark.parametrize("timed_out", [False, True])
def test_one_episode_gives_its_textbook_update_however_it_is_cut(estimator, unroll, timed_out):
    cells, actions, rewards, values = [0, 1, 0, 1], [1, 0, 0], np.array([1, -2, 4]), [0.5, 3.0]
    tail = values[1] if timed_out and estimator == "baseline" else 0
    returns = np.array([sum(0.9**k * r for k, r in enumerate([*rewards[t:], tail])) for t in range(3)])
    errors = returns - np.take(values, cells[:3])
    factors = {
        "plain": [returns[0]] * 3,
        "reward_to_go": 0.9 ** np.arange(3) * returns,
        "baseline": 0.9 ** np.arange(3) * errors,
    }
    policy, expected = np.exp(THETA) / np.exp(THETA).sum(1, keepdims=True), np.zeros((2, 2))
    for cell, action, weight in zip(cells, actions, factors[estimator], strict=False):
        expected[cell] += weight * (np.eye(2)[action] - policy[cell])

    agent = REINFORCE(
        estimator=estimator,
        gamma=0.9,
        num_envs=1,
        unroll=unroll,
        network=LINEAR,
        optimizer=optax.sgd,
        learning_rate=0.1,
    )
    state = with_tables(agent, rljax.Spec(Discrete(2), Discrete(2), 3), THETA, values)
    stream = {  # The tail of an older episode, the episode, and the start of the next.
        "obs": [1, *cells[:3], 0, 1], "next_obs": [1, *cells[1:], 1, 0], "action": [0, *actions, 1, 1],
        "reward": [50, *rewards, 70, 90], "first": [0, 1, 0, 0, 1, 0],
        "terminated": [1, 0, 0, not timed_out, 0, 0], "truncated": [0, 0, 0, timed_out, 0, 0],
    }  # fmt: skip
    for start in range(0, 6, unroll):
        block = block_of(**{name: np.array(x)[start : start + unroll, None] for name, x in stream.items()})
        state, _ = jax.jit(agent.learn)(state, KEY, block, start)
    assert_allclose(weights(state.params["actor"]), THETA + 0.1 * expected, atol=1e-6)
    if estimator == "baseline":
        moved = weights(state.params["critic"])[:, 0] - np.array(values)
        assert_allclose(moved, 0.1 * np.bincount(cells[:3], errors), atol=1e-6)


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_it_finds_the_stochastic_optimum_of_the_short_corridor(estimator):
    agent = REINFORCE(
        estimator=estimator, gamma=1, unroll=8, network=LINEAR, learning_rate=InverseTime(0.1, 0, 20_000)
    )
    state = with_tables(agent, ShortCorridor().spec, [[np.log(19), 0]])  # From p = 0.05.
    runs = jax.vmap(lambda seed: rljax.train(seed, agent, ShortCorridor(), 3e6, state=state))(jnp.arange(8))
    right = jax.vmap(lambda state: agent.distribution(state, 0).probs[1])(runs.state)
    assert_allclose(right.mean(), 2 - np.sqrt(2), atol=0.015)
    assert_allclose(right, 2 - np.sqrt(2), atol=0.05)


@pytest.mark.slow_except("baseline")
@pytest.mark.parametrize("estimator", ["reward_to_go", "baseline"])
def test_a_baseline_does_not_bias_the_gradient(estimator):
    agent = REINFORCE(estimator=estimator, num_envs=100, unroll=1, network=LINEAR, optimizer=recording)
    env = Arms(jnp.array([1, 0]), time_limit=1)
    gradient, _ = mean_gradient(agent, env, with_tables(agent, env.spec, [[0, 0]], [0.8]), 100_000, 1)
    assert_allclose(gradient, [[0.25, -0.25]], atol=0.004)


def test_a_gaussian_policy_learns():
    run = rljax.train(0, REINFORCE(unroll=1, network=LINEAR, learning_rate=0.02), Echo(time_limit=1), 4000)
    assert run.policy(0, 0) == 1


def test_an_episode_left_unfinished_by_an_earlier_run_is_dropped():
    agent = REINFORCE(num_envs=2, unroll=2, network=LINEAR, estimator="plain", max_episode_steps=3)
    midway = rljax.train(0, agent, ThreeSteps(), 4).state
    assert midway.episodes.steps.tolist() == [2, 2]
    clean = midway.replace(episodes=jax.tree.map(jnp.zeros_like, midway.episodes))
    carried_on, afresh = (
        rljax.train(1, agent, ThreeSteps(), 8, state=state).state for state in (midway, clean)
    )
    assert leaves_equal(carried_on, afresh)
    assert not leaves_equal(head(afresh.params["actor"]), head(midway.params["actor"]))


def test_episodes_need_a_bound_and_must_keep_it():
    with pytest.raises(ValueError, match="Set max_episode_steps"):
        rljax.train(0, REINFORCE(), Loop(), 1000)
    with pytest.raises(rljax.FaultError, match="outlasted max_episode_steps") as caught:
        rljax.train(0, REINFORCE(max_episode_steps=10), Loop(), 1000)
    assert caught.value.result.faults.names() == ["episode_overflow"]
