"""Policies in a caller's own loop, against closed forms and float64 NumPy."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import integrate, optimize, special, stats

from rljax.bandits import (
    KLUCB,
    UCB1,
    EpsilonGreedy,
    Exp3,
    GaussianThompson,
    GradientBandit,
    Greedy,
    LinearThompson,
    LinUCB,
    Softmax,
    Thompson,
)
from rljax.bandits.policies.optimism import kl_upper_bound
from rljax.clock import Clock
from rljax.schedules import Linear

PLAIN = [
    EpsilonGreedy(),
    Softmax(),
    GradientBandit(),
    UCB1(),
    KLUCB(),
    Thompson(),
    GaussianThompson(),
    Exp3(),
]
DRAWS = 20_000
KEYS = jax.random.split(jax.random.key(0), DRAWS)


def name(policy):
    return type(policy).__name__


def after(policy, arms, pulled, rewards, *context, **logged):
    return policy.update(policy.init(arms), pulled, rewards, *context, **logged)


def assert_chances(policy, state, expected, context=None):
    arms = jax.vmap(lambda key: policy.select(state, key, context))(KEYS)
    expected = np.asarray(expected)
    errors = np.abs(np.bincount(arms, minlength=len(expected)) / DRAWS - expected)
    np.testing.assert_array_less(errors, 4 * np.sqrt(expected * (1 - expected) / DRAWS) + 1e-12)


@pytest.mark.parametrize("policy", [*PLAIN, Greedy(), LinUCB(), LinearThompson()], ids=name)
def test_before_any_reward_all_arms_are_equally_likely(policy):
    assert_chances(policy, policy.init(3), [1 / 3] * 3, context=[1, 2])


def test_ties_share_the_greedy_chance_and_exploring_covers_every_arm():
    policy = EpsilonGreedy(0.3)
    assert_chances(policy, after(policy, 3, [0, 1, 2], [1, 1, 0]), [0.45, 0.45, 0.1])
    assert_chances(policy.replace(epsilon=0.5), after(policy, 2, 1, 1), [0.25, 0.75])


def test_ties_among_many_arms():
    best = [0, 5, 6, 36]
    assert_chances(Greedy(), after(Greedy(), 37, best, [1] * 4), np.isin(np.arange(37), best) / 4)


@pytest.mark.parametrize(("pulls", "epsilon"), [(500, 0.55), (2000, 0.1), (2**32 + 1, 0.1)])
def test_a_schedule_runs_in_pulls(pulls, epsilon):
    policy = EpsilonGreedy(Linear(1, 0.1, 1000))
    state = after(policy, 2, 1, 1).replace(clock=Clock.at(pulls))
    assert_chances(policy, state, [epsilon / 2, 1 - epsilon / 2])


@pytest.mark.parametrize(("policy", "reward"), [(UCB1(), 100), (KLUCB(), 1)], ids=name)
def test_untried_arms_come_first(policy, reward):
    for seed in range(5):
        state = policy.init(3)
        for step in range(3):
            state = policy.update(state, policy.select(state, 3 * seed + step), reward)
        np.testing.assert_array_equal(state.counts, [1, 1, 1])


def test_the_upper_bounds():
    state = after(UCB1(), 3, [0, 0] + [1] * 8, [1] + [0] * 9)
    np.testing.assert_allclose(UCB1().indices(state), [2.0174, 0.7587, np.inf], atol=1e-4)
    np.testing.assert_allclose(UCB1(c=2).indices(state)[0], 0.5 + 2 * np.sqrt(np.log(10) / 2), rtol=1e-6)
    # kl(1/2, q) = -log(4q(1 - q)) / 2 and kl(0, q) = -log(1 - q).
    for c, level in [(0, 10), (3, 10 * np.log(10) ** 3)]:
        expected = [(1 + np.sqrt(1 - 1 / level)) / 2, 1 - level ** (-1 / 8), np.inf]
        np.testing.assert_allclose(KLUCB(c).indices(state), expected, rtol=1e-6)


def test_the_kl_bound_is_the_root_everywhere():
    means = [0, 1e-9, 1e-5, 1e-3, *np.linspace(0.01, 0.99, 25), 0.999, 1 - 1e-6, 1]
    p, radius = np.float32(np.meshgrid(means, [0, *np.geomspace(1e-9, 40, 45)])).reshape(2, -1)

    def root(p, radius):
        def excess(q):
            return special.rel_entr(p, q) + special.rel_entr(1 - p, 1 - q) - radius

        return 1 if p == 1 or excess(1 - 1e-15) < 0 else optimize.brentq(excess, p, 1 - 1e-15, xtol=1e-18)

    expected = list(map(root, np.float64(p), np.float64(radius)))
    np.testing.assert_allclose(jax.jit(kl_upper_bound)(p, radius), expected, rtol=2e-6, atol=1e-19)


def test_step_sizes():
    for learning_rate, expected in [(None, 0.5), (0.1, 4.14), (Linear(0.5, 0, 2), 2.25)]:
        policy = EpsilonGreedy(initial_value=5, learning_rate=learning_rate)
        np.testing.assert_allclose(
            policy.estimates(after(policy, 2, [0, 0], [1, 0])), [expected, 5], rtol=1e-6
        )


def test_a_huge_optimistic_start_leaves_nothing_in_a_sample_average():
    policy = Greedy(initial_value=1e30)
    assert policy.estimates(after(policy, 2, [0, 0], [1, 0]))[0] == 0.5


@pytest.mark.parametrize("offset", [0, 1000])
def test_softmax_neither_rescales_nor_overflows(offset):
    state = after(Softmax(), 2, [0, 1], [offset, offset + 2])
    assert_chances(Softmax(temperature=1), state, [0.1192, 0.8808])
    assert_chances(Softmax(temperature=0), state, [0, 1])


@pytest.mark.parametrize("policy", PLAIN, ids=name)
def test_a_batch_is_its_rewards_one_by_one_and_keeps_repeats(policy):
    arms, rewards = [0, 0, 2, 1, 2], [1, 0, 1, 0.25, 1]
    batch, state = after(policy, 3, arms, rewards), policy.init(3)
    for arm, reward in zip(arms, rewards, strict=True):
        state = policy.update(state, arm, reward)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), batch, state)
    np.testing.assert_array_equal(batch.counts, [2, 1, 2])
    expected = {"Thompson": [2 / 4, 1.25 / 3, 3 / 4], "GaussianThompson": [1 / 3, 0.125, 2 / 3]}
    np.testing.assert_allclose(policy.estimates(batch), expected.get(name(policy), [0.5, 0.25, 1]), rtol=1e-6)


def test_an_empty_batch_changes_nothing():
    assert after(UCB1(), 3, [], []).clock.read() == 0


def test_a_log_of_many_arms_plainly_batched_and_differentiated():
    rng = np.random.default_rng(0)
    arms, rewards = rng.integers(0, 40, (2, 500)), rng.normal(size=(2, 500)).astype(np.float32)
    counts = np.stack([np.bincount(row) for row in arms])
    means = np.stack([np.bincount(*log) for log in zip(arms, rewards, strict=True)]) / counts

    def estimates(arms, rewards):
        return UCB1().estimates(after(UCB1(), 40, arms, rewards))

    np.testing.assert_allclose(estimates(arms[0], rewards[0]), means[0], atol=1e-6)
    np.testing.assert_allclose(jax.vmap(estimates)(arms, rewards), means, atol=1e-6)
    slopes = jax.grad(lambda rewards: estimates(arms[0], rewards).sum())(rewards[0])
    np.testing.assert_allclose(slopes, 1 / counts[0, arms[0]], rtol=1e-4)


def test_counts_pass_2_to_the_24_and_stop_short_of_wrapping():
    state = UCB1().init(2).replace(counts=jnp.int32([2**24, 2**31 - 1]))
    np.testing.assert_array_equal(UCB1().update(state, [0, 1], [1, 1]).counts, [2**24 + 1, 2**31 - 1])


def test_a_mean_does_not_stall():
    state = after(UCB1(), 1, 0, 0.5).replace(counts=jnp.int32([2**25]))
    state = UCB1().update(state, np.zeros(2**20, int), np.ones(2**20))
    np.testing.assert_allclose(UCB1().estimates(state), 17 / 33, rtol=1e-6)


def test_the_clock_passes_2_to_the_31():
    state = UCB1().update(UCB1().init(2).replace(clock=Clock.at(2**31 - 4)), [0] * 8, [0] * 8)
    assert state.clock.read() == 2_147_483_652
    np.testing.assert_allclose(UCB1().indices(state)[0], np.sqrt(2 * np.log(2_147_483_652) / 8), rtol=1e-6)


LOG = [0, 2, 2, 1, 0, 2], [0.9, 0.1, 0.4, 1.0, 0.7, 0.0]


@pytest.mark.parametrize("logged", [None, [0.5, 0.2, 0.2, 0.3, 0.5, 0.2]])
def test_the_gradient_and_exp3_updates(logged):
    h, w = np.zeros(3), np.ones(3)
    for t, (arm, reward) in enumerate(zip(*LOG, strict=True)):
        pi, p = special.softmax(h), 0.7 * w / w.sum() + 0.1
        ratio = pi[arm] / logged[t] if logged else 1
        h += 0.8 * ratio * (reward - np.mean(LOG[1][: t + 1])) * (np.eye(3)[arm] - pi)
        w[arm] *= np.exp(0.1 * reward / (logged[t] if logged else p[arm]))
    for policy, chances in [(GradientBandit(0.8), special.softmax(h)), (Exp3(0.3), 0.7 * w / w.sum() + 0.1)]:
        state = after(policy, 3, *LOG, probability=logged)
        np.testing.assert_allclose(policy.probabilities(state), chances, rtol=1e-5)
        assert_chances(policy, state, chances)


def test_large_preferences_do_not_overflow():
    policy = GradientBandit()
    state = policy.init(2)
    state = state.replace(model=(np.float32([1000, 1002]), state.model[1]))
    np.testing.assert_allclose(policy.probabilities(state), [0.1192, 0.8808], atol=1e-4)


def test_exp3_still_learns_when_its_preferences_are_large():
    policy, fresh = Exp3(0.3), Exp3().init(3)
    old = fresh.replace(model=fresh.model.add(1e8))
    old, fresh = (policy.probabilities(policy.update(state, *LOG)) for state in (old, fresh))
    np.testing.assert_allclose(old, fresh, rtol=1e-5)


def chance_of_being_largest(posteriors):
    def density(x, arm):
        return posteriors.pdf(x)[arm] * np.delete(posteriors.cdf(x), arm).prod()

    low, high = posteriors.ppf(1e-9).min(), posteriors.isf(1e-9).max()
    return [integrate.quad(density, low, high, args=(arm,))[0] for arm in range(3)]


def test_thompson_pulls_an_arm_with_its_chance_of_being_best():
    counts, totals = np.bincount(LOG[0]), np.bincount(*LOG)
    policy, posteriors = Thompson(2, 0.5), stats.beta(2 + totals, 0.5 + counts - totals)
    assert_chances(policy, after(policy, 3, *LOG), chance_of_being_largest(posteriors))

    policy, precision = GaussianThompson(prior_mean=1, prior_std=2, noise_std=0.5), 1 / 4 + 4 * counts
    posteriors = stats.norm((1 / 4 + 4 * totals) / precision, precision**-0.5)
    assert_chances(policy, after(policy, 3, *LOG), chance_of_being_largest(posteriors))


def ridge_regression(x, rewards, ridge):
    inverse = np.linalg.inv(ridge * np.eye(x.shape[1]) + x.T @ x)
    return inverse @ x.T @ rewards, inverse


@pytest.mark.slow_except("False-shape0", "True-*")
@pytest.mark.parametrize(
    ("shared", "shape"), [(False, (4,)), (False, (2, 4)), (True, (2, 4)), (False, (19,))]
)
def test_linear_policies_are_ridge_regression(shared, shape):
    rng = np.random.default_rng(1)
    arms, rewards, contexts = rng.integers(0, 2, 12), rng.normal(size=12), rng.normal(size=(13, *shape))
    rows = np.broadcast_to(contexts.reshape(13, -1, shape[-1]), (13, 2, shape[-1]))
    seen, now = rows[np.arange(12), arms], rows[12]
    fits = [ridge_regression(seen[(arms == k) | shared], rewards[(arms == k) | shared], 0.5) for k in (0, 1)]
    means = np.array([x @ weights for x, (weights, _) in zip(now, fits, strict=True)])
    variances = np.array([x @ inverse @ x for x, (_, inverse) in zip(now, fits, strict=True)])

    policy = LinUCB(alpha=2, ridge=0.5, shared=shared)
    state = after(policy, 2, arms, rewards, contexts[:12])
    np.testing.assert_allclose(policy.weights(state).reshape(-1, shape[-1])[-1], fits[1][0], atol=1e-5)
    np.testing.assert_allclose(policy.estimates(state, contexts[12]), means, atol=1e-5)
    np.testing.assert_allclose(policy.indices(state, contexts[12]), means + 2 * np.sqrt(variances), atol=1e-5)
    assert policy.select(state, 0, contexts[12]) == np.argmax(means + 2 * np.sqrt(variances))

    variance = (now[0] - now[1]) @ fits[0][1] @ (now[0] - now[1]) if shared else variances.sum()
    first = stats.norm.cdf((means[0] - means[1]) / (1.5 * np.sqrt(variance)))
    assert_chances(LinearThompson(1.5, ridge=0.5, shared=shared), state, [first, 1 - first], contexts[12])


def test_regression_survives_large_and_nearly_equal_features():
    rng = np.random.default_rng(2)
    x = np.float32(1000 + rng.normal(size=(100_000, 3)))
    rewards = np.float32(x @ [1, -2, 1] + rng.normal(size=len(x)))
    weights, inverse = ridge_regression(np.float64(x), np.float64(rewards), 1)
    state, probe = after(LinUCB(), 1, np.zeros(len(x)), rewards, x), np.array([1, -1, 0])
    np.testing.assert_allclose(LinUCB().weights(state)[0], weights, atol=1e-3)
    width = LinUCB().indices(state, probe) - LinUCB().estimates(state, probe)
    np.testing.assert_allclose(width, np.sqrt(probe @ inverse @ probe), rtol=1e-2)


def test_a_compiled_loop_of_ones_own_is_the_python_loop():
    policy, contexts = LinearThompson(features=2), np.random.default_rng(3).normal(size=(20, 2))

    def step(state, given):
        key, context = given
        arm = policy.select(state, key, context)
        return policy.update(state, arm, jnp.asarray(context)[arm], context), arm

    _, compiled = jax.lax.scan(step, state := policy.init(2), (KEYS[:20], contexts))
    for key, context, expected in zip(KEYS[:20], contexts, compiled, strict=True):
        state, arm = step(state, (key, context))
        assert arm == expected


def test_untidy_input_and_new_values_share_a_result_and_a_program(compilations):
    policy = Softmax(temperature=1)
    state = policy.update(policy.init(50), [1, 0], [1.0, 0.0])
    arm = policy.select(state, 7)
    assert policy.select(state, jax.random.key(7)) == policy.select(state, jax.random.PRNGKey(7)) == arm
    arms, rewards = jnp.asarray([1, 0]), jnp.asarray([1, 0], jnp.bfloat16)
    compilations()
    for log in [((1.0, 0.0), (True, False)), (np.uint8([1, 0]), np.float16([1, 0])), (arms, rewards)]:
        jax.tree.map(np.testing.assert_array_equal, policy.update(policy.init(5e1), *log), state)
    Softmax(temperature=np.float32(0.3)).select(state, 8)
    assert compilations() == 0


@pytest.mark.parametrize(
    ("policy", "arguments", "complaint"),
    [
        (UCB1(), (3, 1), "arm must be a whole number from 0 to 2, but got 3"),
        (UCB1(), ([0, -1], [1, 1]), r"arm\[1\] is -1"),
        (UCB1(), (2**32, 1), "from 0 to 2"),
        (UCB1(), (0.5, 1), "whole number"),
        (UCB1(), (0, np.nan), "reward must be finite"),
        (UCB1(), (0, 1e39), "reward must be finite"),
        (UCB1(), ([0, 1], 1), r"got \(2,\) and \(\)"),
        (UCB1(), ([0, 1], [[1], [1]]), r"\(2, 1\)"),
        (Thompson(), (0, 1.5), r"reward must be in \[0, 1\], but got 1.5.*GaussianThompson"),
        (KLUCB(), ([0, 1], [0, -1]), r"reward\[1\] is -1"),
        (Exp3(), (0, 2), r"in \[0, 1\]"),
        (LinUCB(), (0, 1), "LinUCB needs a context"),
        (LinUCB(), (0, 1, [1, np.inf]), r"context\[1\] is inf"),
        (LinUCB(features=2), (0, 1, [1, 2, 3]), r"\(3, 2\) or \(2,\), but got \(3,\)"),
        (LinUCB(shared=True), (0, 1, [1, 2]), r"shape \(3, 2\), but got \(2,\)"),
    ],
)
def test_a_bad_update_is_refused_with_the_reason(policy, arguments, complaint):
    with pytest.raises(ValueError, match=complaint):
        after(policy, 3, *arguments)


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: EpsilonGreedy(-0.1), "epsilon"),
        (lambda: EpsilonGreedy(learning_rate=2), "learning_rate"),
        (lambda: Thompson(alpha=0), "alpha"),
        (lambda: Exp3(0), "gamma"),
        (lambda: LinUCB(ridge=0), "ridge"),
        (lambda: UCB1().init(0), "arms"),
        (lambda: after(Exp3(), 2, 0, 1, probability=0), "probability"),
    ],
)
def test_a_setting_outside_the_mathematics_is_refused(mistake, complaint):
    with pytest.raises(ValueError, match=f"^{complaint} must"):
        mistake()


@pytest.mark.parametrize(("arm", "reward"), [(3, 1.0), (-1, 1.0), (0, 1.5), (0, np.nan)])
def test_under_jit_a_bad_update_is_skipped_and_flagged(arm, reward):
    policy = Thompson()
    state = jax.jit(policy.update)(policy.init(3), arm, reward)
    assert state.fault
    assert not state.counts.any()
    assert np.isnan(jax.jit(policy.estimates)(state)).all()
    with pytest.raises(ValueError, match="earlier update"):
        policy.select(state, 0)
    np.testing.assert_array_equal(policy.update(state.replace(fault=False), 0, 1).counts, [1, 0, 0])
