"""Each update on transitions small enough to work out by hand, or against a plain Python loop."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import ops
from rljax.agents import (
    CertaintyEquivalent,
    DoubleQLearning,
    DynaQ,
    ExpectedSarsa,
    MonteCarloControl,
    MonteCarloPrediction,
    QLearning,
    Sarsa,
    TDPrediction,
)
from rljax.ops.statistics import Tally
from rljax.spaces import Discrete
from tests.toys import block_of

KEY = jax.random.key(0)


def start(agent, states=4, actions=2, values=None, masked=False):
    state = agent.init(KEY, rljax.Spec(Discrete(states), Discrete(actions), 50, masked))
    if values is None:
        return state
    return state.replace(
        table=state.table.replace(values=jnp.array(values, float).reshape(state.table.values.shape))
    )


def feed(agent, state, **columns):
    """One stream's transitions, in one block."""
    block = block_of(**{name: np.asarray(column)[:, None] for name, column in columns.items()})
    return jax.jit(type(agent).learn)(agent, state, KEY, block, rljax.Clock.at(0))[0]


def table(state):
    return np.asarray(state.table.values).squeeze()


ABAB = {"obs": [0, 1, 0, 1], "reward": [1, 2, 3, 4], "terminated": [0, 0, 0, 1], "first": [1, 0, 0, 0]}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [10, 9]),
        ({"visits": "EVERY"}, [8.5, 6.5]),
        ({"learning_rate": 0.5}, [5, 4.5]),
        ({"visits": "every", "learning_rate": 0.5}, [6, 4.25]),
    ],
)
@pytest.mark.parametrize("kind", [MonteCarloPrediction, MonteCarloControl])
def test_first_and_every_visit(kind, settings, expected):
    agent = kind(gamma=1, **settings)
    state = feed(agent, start(agent, actions=1), **{name: column[:3] for name, column in ABAB.items()})
    assert not table(state).any()
    assert_allclose(
        table(feed(agent, state, **{name: column[3:] for name, column in ABAB.items()}))[:2], expected
    )


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"importance": "ordinary"}, (3 * 1.6 * 0.4 + 5 * 1.6) / 2),
        ({"importance": "weighted"}, (3 * 1.6 * 0.4 + 5 * 1.6) / (1.6 * 0.4 + 1.6)),
        ({"importance": "ordinary", "predict": "q"}, (3 * 0.4 + 5) / 2),
    ],
)
def test_importance_sampling(settings, expected):
    """Actions 0 and 1 have the ratios 1.6 and 0.4. The episodes pay 1 + 2, and 5."""
    agent = MonteCarloPrediction(gamma=1, policy=[[0.8, 0.2]] * 4, behaviour=[[0.5, 0.5]] * 4, **settings)
    columns = {
        "obs": [0, 1, 0],
        "action": [0, 1, 0],
        "reward": [1, 2, 5],
        "terminated": [0, 1, 1],
        "first": [1, 0, 1],
    }
    assert_allclose(feed(agent, start(agent), **columns).table.values[0, 0], expected, rtol=1e-6)


def test_off_policy_control_learns_only_from_greedy_tails():
    agent = MonteCarloControl(gamma=1, off_policy=True)
    columns = {"obs": [0, 1, 2], "action": [0, 1, 0], "reward": [1, 2, 4], "terminated": [0, 0, 1]}
    state = feed(agent, start(agent, values=[[9, 0]] * 4), **columns, log_prob=np.log([0.95, 0.05, 0.95]))
    assert_allclose(table(state)[:3], [[9, 0], [9, 6], [4, 0]])


@pytest.mark.parametrize(
    ("ends", "expected"),
    [
        ({}, [6.6875, 12.75, 23]),
        ({"terminated": [0, 1, 0]}, [4, 2, 23]),
        ({"truncated": [0, 1, 0]}, [6.5, 12, 23]),
    ],
)
def test_a_trace_adds_up_to_the_lambda_return(ends, expected):
    """With no state visited twice, one step of size 1 reaches the λ-return, whatever the values were."""
    agent, first = TDPrediction(gamma=0.5, lam=0.5, learning_rate=1), [1, 0, bool(ends)]
    state = start(agent, 6, values=[7, 10, 20, 40, 5, 0])
    third = 4 if ends else 2
    state = feed(agent, state, obs=[0, 1, third], next_obs=[1, 2, 3], reward=[1, 2, 3], first=first, **ends)
    assert_allclose(table(state)[[0, 1, third]], expected)


@pytest.mark.parametrize(("end", "expected"), [("truncated", [4, 6]), ("terminated", [2, 2])])
@pytest.mark.parametrize("kind", [TDPrediction, Sarsa, ExpectedSarsa])
def test_a_window_shortens_at_the_end_of_an_episode(kind, end, expected):
    agent = kind(gamma=0.5, n_step=3, learning_rate=1)
    state = feed(
        agent, start(agent, 4, 1, [0, 0, 8, 0]), obs=[0, 1], next_obs=[1, 2], reward=[1, 2], **{end: [0, 1]}
    )
    assert_allclose(table(state)[:2], expected)


def logged(steps=60, seed=0):
    rng = np.random.default_rng(seed)
    obs, ended = rng.integers(4, size=steps + 1), rng.random(steps) < 0.15
    ended[-1] = True
    return {
        "obs": obs[:-1], "action": rng.integers(2, size=steps), "reward": rng.normal(size=steps),
        "next_obs": obs[1:], "terminated": ended, "first": np.roll(ended, 1),
    }  # fmt: skip


@pytest.mark.parametrize("n", [1, 3])
def test_n_step_sarsa_is_the_textbooks(n):
    log, q = logged(), np.zeros((4, 2))
    for episode in np.split(np.arange(60), np.flatnonzero(log["first"])[1:]):
        s, a, r = (log[name][episode] for name in ("obs", "action", "reward"))
        for t in range(len(s)):
            total = sum(0.9**k * reward for k, reward in enumerate(r[t : t + n]))
            total += 0.9**n * q[s[t + n], a[t + n]] if t + n < len(s) else 0
            q[s[t], a[t]] += 0.3 * (total - q[s[t], a[t]])
    agent = Sarsa(gamma=0.9, learning_rate=0.3, n_step=n, epsilon=1)
    state = start(agent)
    for part in (slice(0, 30), slice(30, 60)):
        state = feed(agent, state, **{name: column[part] for name, column in log.items()})
    assert_allclose(table(state), q, atol=1e-5)


@pytest.mark.parametrize("trace", ["accumulating", "replacing"])
@pytest.mark.parametrize("kind", [Sarsa, QLearning])
def test_traces_are_the_textbooks(kind, trace):
    log, q, e = logged(), np.zeros((4, 2)), np.zeros((4, 2))
    for t, (s, a, r, reached, ended, first) in enumerate(zip(*log.values(), strict=True)):
        e *= 0 if first or (kind is QLearning and q[s, a] < q[s].max()) else 0.9 * 0.8
        e[s, a] = 1 + e[s, a] * (trace == "accumulating")
        later = 0 if ended else q[reached].max() if kind is QLearning else q[reached, log["action"][t + 1]]
        q += 0.3 * (r + 0.9 * later - q[s, a]) * e
    agent = kind(gamma=0.9, learning_rate=0.3, lam=0.8, trace=trace)
    assert_allclose(table(feed(agent, start(agent), **log)), q, atol=1e-5)


@pytest.mark.parametrize(
    "agent", [Sarsa(n_step=2, learning_rate=0.5), QLearning(lam=0.9, learning_rate=0.5), MonteCarloControl()]
)
def test_each_stream_has_its_own_past(agent):
    """Two streams in states of their own learn what each would alone."""
    logs = [logged(20, seed) for seed in (1, 2)]
    alone = [table(feed(agent, start(agent), **log)) for log in logs]
    logs[1] |= {name: logs[1][name] + 4 for name in ("obs", "next_obs")}
    both = agent.replace(num_envs=2)
    block = block_of(**{name: np.stack([log[name] for log in logs], 1) for name in logs[0]})
    assert_allclose(table(both.learn(start(both, 8), KEY, block, 0)[0]), np.concatenate(alone), atol=1e-6)


@pytest.mark.parametrize("agent", [Sarsa(learning_rate=1), TDPrediction(n_step=2), MonteCarloPrediction()])
def test_a_reset_drops_what_was_carried(agent):
    state = feed(agent, start(agent), obs=[0, 1], reward=[5, 1], first=[1, 1], terminated=[0, 1])
    assert table(state).sum() == 1


def test_expected_sarsa_expects_what_it_does():
    agent = ExpectedSarsa(epsilon=0.3, gamma=1, learning_rate=1)
    state = start(agent, 2, 3, values=[[0, 0, 0], [1, 1, 0]])
    actions = agent.act(state, KEY, jnp.ones(40_000, int), 0).action
    assert_allclose(np.bincount(actions) / 40_000, [0.45, 0.45, 0.1], atol=0.01)
    assert_allclose(table(feed(agent, state, reward=[0], next_obs=[1]))[0, 0], 0.9, rtol=1e-6)


@pytest.mark.parametrize(
    ("settings", "values", "allowed", "expected"),
    [
        ({"epsilon": 0}, [0, 0, 0, 0], None, [0.25] * 4),
        ({"epsilon": 0.5}, [0, 1], None, [0.25, 0.75]),
        ({"epsilon": 1}, [0, 9, 0], [1, 0, 1], [0.5, 0, 0.5]),
        ({"epsilon": 0}, [-2e9, 0], [1, 0], [1, 0]),
        ({"temperature": 1}, [1000, 1002], None, [0.1192, 0.8808]),
        ({"epsilon": rljax.schedules.Linear(1, 0.1, 1000)}, [0, 1], None, [0.275, 0.725]),
    ],
)
def test_exploration(settings, values, allowed, expected):
    agent = QLearning(**settings)
    state, mask = start(agent, 1, len(values), values), allowed and np.array(allowed, bool)
    decision = agent.act(state, KEY, jnp.zeros(40_000, int), 500, allowed=mask)
    assert_allclose(np.bincount(decision.action, minlength=len(values)) / 40_000, expected, atol=0.01)
    assert_allclose(np.exp(decision.log_prob), np.array(expected)[decision.action], atol=1e-4)


@pytest.mark.parametrize(
    "agent",
    [
        QLearning(gamma=0.9, learning_rate=1),
        ExpectedSarsa(gamma=0.9, learning_rate=1),
        Sarsa(gamma=0.9, learning_rate=1),
        DynaQ(gamma=0.9, learning_rate=1),
        TDPrediction(gamma=0.9, learning_rate=1, predict="q"),
        MonteCarloControl(gamma=0.9),
        MonteCarloPrediction(gamma=0.9, predict="q"),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_masks_reach_the_target(agent):
    state = start(agent, 2, values=[[0, 0], [5, 1]], masked=True)
    step = {"next_obs": [1], "allowed": [[True, True]], "truncated": [1]}
    assert_allclose(table(feed(agent, state, reward=[0], next_allowed=[[False, True]], **step))[0, 0], 0.9)
    dead_end = feed(agent, state, reward=[1], next_allowed=[[False, False]], terminated=[1], **step)
    assert table(dead_end)[0, 0] == 1


def test_masks_reach_double_q_learnings_target_and_the_certainty_equivalents_plan():
    step = {"reward": [0], "next_obs": [1], "allowed": [[True, True]], "next_allowed": [[False, True]]}
    agent = DoubleQLearning(gamma=0.9, learning_rate=1)
    state = feed(agent, start(agent, 2, values=[[0, 0]] * 2 + [[5, 1]] * 2, masked=True), **step)
    assert_allclose(table(state)[:2, 0].sum(), 0.9)

    agent = CertaintyEquivalent(gamma=0.9, plan_every=2, initial_value=5)  # The masked action is untried.
    last = {"reward": [1], "next_obs": [0], "allowed": [[False, True]], "next_allowed": [[False, False]]}
    steps = {name: step[name] + last[name] for name in step}
    state = feed(agent, start(agent, 2, masked=True), obs=[0, 1], action=[0, 1], terminated=[0, 1], **steps)
    assert_allclose(table(state)[0, 0], 0.9, rtol=1e-6)


def test_double_q_learning_lets_one_table_choose_and_the_other_judge():
    agent = DoubleQLearning(gamma=0.9, learning_rate=1)
    state = start(agent, 2, values=[[0, 0], [0, 0], [1, 2], [5, 3]])
    block = block_of(reward=[[0]], next_obs=[[1]])
    learnt = jax.vmap(lambda key: agent.learn(state, key, block, 0)[0].table.values[:2, 0])(
        jax.random.split(KEY, 2000)
    )
    assert_allclose(np.unique(learnt, axis=0), [[0, 0.9], [2.7, 0]], rtol=1e-6)
    assert np.mean(learnt[:, 0] > 0) == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"decay": 1}, 0.5),
        ({"learning_rate": 0.1}, 4.14),
        ({}, 1 - 2**-0.6),
        ({"learning_rate": 0.5, "decay": 1}, 2.25),
    ],
)
def test_step_sizes_and_repeats_in_one_block(settings, expected):
    agent = QLearning(initial_value=5, num_envs=2, **settings)
    state = agent.learn(start(agent), KEY, block_of(reward=[[1, 0]], terminated=[[1, 1]]), 0)[0]
    assert_allclose(table(state)[0], [expected, 5], rtol=1e-6)


@pytest.mark.parametrize(
    "agent",
    [
        Sarsa(decay=1),
        ExpectedSarsa(decay=1),
        TDPrediction(decay=1),
        DynaQ(decay=1, planning_steps=0),
        MonteCarloControl(),
        MonteCarloPrediction(),
        CertaintyEquivalent(plan_every=2),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_a_pair_that_comes_twice_in_one_block_counts_twice(agent):
    agent = agent.replace(initial_value=5, num_envs=2)
    block = block_of(reward=[[1, 0]], terminated=[[1, 1]], first=[[1, 1]])
    assert_allclose(table(jax.jit(agent.learn)(start(agent, 1, 1), KEY, block, 0)[0]), 0.5, rtol=1e-6)


def test_an_estimated_models_counts_and_rewards_do_not_stall():
    agent = CertaintyEquivalent()
    state = start(agent, 1, 1)
    seen = Tally(np.float32([[[2**25, 0]]]), np.zeros((1, 1, 2), np.float32))
    notes = state.notes.replace(counts=seen, rewards=Tally.full((1, 1), 2.0**24))
    state = feed(agent, state.replace(notes=notes), reward=np.ones(2**20), terminated=np.ones(2**20))
    assert_allclose(agent.model(state).rewards, [[17 / 33]], rtol=1e-6)


def test_counts_and_averages_do_not_stall():
    agent = QLearning(decay=1, initial_value=0.5)
    state = start(agent, 1, 1)
    state = state.replace(table=state.table.replace(visits=Tally.full((1, 1), 2.0**25)))
    state = feed(agent, state, reward=np.ones(2**20), terminated=np.ones(2**20))
    assert sum(float(part[0, 0]) for part in state.table.visits) == 2**25 + 2**20
    assert_allclose(table(state), 17 / 33, rtol=1e-6)


def test_the_certainty_equivalent_plans_on_its_counts():
    """Example 6.4 of Sutton & Barto: A always led to B, which paid 1 in six of eight episodes."""
    agent = CertaintyEquivalent(gamma=1, plan_every=9, initial_value=-7)
    log = {
        "obs": [0] + [1] * 8,
        "next_obs": [1] * 9,
        "reward": [0, 0, 0] + [1] * 6,
        "terminated": [0] + [1] * 8,
    }
    state = feed(agent, start(agent, 2), **log)
    assert_allclose(table(state), [[0.75, -7], [0.75, -7]], atol=1e-6)
    logged_model = rljax.dp.estimate(
        log["obs"], 0, log["reward"], log["next_obs"], log["terminated"], gamma=1
    )
    for mdp in (agent.model(state), logged_model):
        assert_allclose(rljax.dp.solve(mdp).values, [0.75, 0.75])


def test_the_single_updates():
    q, rates = [[1, 2], [5, 3]], {"learning_rate": 0.5, "gamma": 0.9}
    assert_allclose(ops.td_update([1, 10], 0, 2, 1, False, **rates), [6, 10])
    assert_allclose(ops.td_update([1, 10], 0, 2, 99, True, **rates), [1.5, 10])
    for updated, target in [
        (ops.q_learning_update(q, 0, 1, 1, 1, False, **rates), 1 + 0.9 * 5),
        (ops.q_learning_update(q, 0, 1, 1, 1, False, next_allowed=[0, 1], **rates), 1 + 0.9 * 3),
        (ops.sarsa_update(q, 0, 1, 1, 1, 1, False, **rates), 1 + 0.9 * 3),
        (ops.expected_sarsa_update(q, 0, 1, 1, 1, [0.25, 0.75], False, **rates), 1 + 0.9 * 3.5),
        (ops.double_q_update(q, [[0, 0], [7, 8]], 0, 1, 1, 1, False, **rates), 1 + 0.9 * 7),
        (ops.move_towards(q, (0, 1), 10, 0.5), 10),
    ]:
        assert_allclose(updated, [[1, (2 + target) / 2], [5, 3]], rtol=1e-6)
    assert_allclose(ops.trace_update([1, 2], 0, 0.5), [1.5, 1])
    with pytest.raises(ValueError, match="one entry"):
        ops.trace_update(q, (0,), 0.5)
    assert_allclose(ops.trace_update([4, 2], (0,), 0.5, replacing=True), [1, 1])


@pytest.mark.parametrize(("state", "reached"), [(5, 0), (-1, 0), (0, 5)])
def test_an_index_outside_the_table_is_not_clamped(state, reached):
    def update(state, reached):
        return ops.td_update(jnp.zeros(5), state, 1, reached, False, learning_rate=0.1, gamma=0.9)

    with pytest.raises(ValueError, match="below 5"):
        update(state, reached)
    assert np.isnan(jax.jit(update)(state, reached)).any()
    agent = QLearning()
    with pytest.raises(ValueError, match="obs must lie in"):
        agent.action_values(start(agent, 5), [state, reached])
    assert np.isnan(jax.jit(agent.action_values)(start(agent, 5), np.array([state, reached]))).any()
