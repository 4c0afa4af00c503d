"""`simulate` and the problems, mostly played by a policy whose pulls are known beforehand."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from rljax import bandits, placement
from rljax.bandits import (
    KLUCB,
    UCB1,
    Bernoulli,
    Custom,
    Drifting,
    EpsilonGreedy,
    Exp3,
    Gaussian,
    Greedy,
    Linear,
    LinearThompson,
    LinUCB,
    Table,
    Thompson,
    simulate,
)

ARMS = Bernoulli([0.6, 0.5, 0.3])


class Scripted(NamedTuple):
    arms: Any

    def init(self, arms):
        return 0

    def select(self, step, key, context=None):
        return self.arms[step % len(self.arms)]

    def update(self, step, arm, reward, context=None):
        return step + 1


def script(*arms):
    return Scripted(np.int32(arms))


def assert_same(curves, others):
    np.testing.assert_array_equal(curves.pulls, others.pulls)
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, rtol=1e-5, atol=1e-6), curves, others)


def assert_near(values, expected, stderr):
    np.testing.assert_array_less(np.abs(values - np.asarray(expected)), 4 * np.asarray(stderr))


def test_regret_comes_from_means_and_not_from_rewards():
    curves = simulate(0, script(0, 0, 1), Bernoulli([0.2, 0.8]), steps=3, runs=5000)
    np.testing.assert_allclose(curves.regret, [0.6, 1.2, 1.2], rtol=1e-6)
    np.testing.assert_array_equal(curves.stderr.regret, 0)
    np.testing.assert_array_equal(curves.optimal, [0, 0, 1])
    np.testing.assert_array_equal(curves.pulls, [[2, 1]] * 5000)
    assert_near(curves.reward, [0.2, 0.2, 0.8], 0.4 / np.sqrt(5000))


def test_each_gaussian_arm_has_its_own_mean_and_spread_and_equal_arms_are_both_optimal():
    curves = simulate(0, script(0, 1, 2), Gaussian([1e4, -1, 1e4], [0.5, 3, 1]), steps=3, runs=5000)
    stderr = np.array([0.5, 3, 1]) / np.sqrt(5000)
    assert_near(curves.reward, [1e4, -1, 1e4], stderr)
    np.testing.assert_allclose(curves.stderr.reward, stderr, rtol=4 / np.sqrt(2 * 5000))
    np.testing.assert_array_equal(curves.optimal, [1, 0, 1])


@pytest.mark.parametrize("hindsight", [False, True])
def test_every_figure_of_uneven_reports_on_a_table(hindsight):
    table = np.random.default_rng(0).normal(size=(131, 12, 3))
    played, arms, ends = table[:, :10], np.arange(10) % 3, np.array([3, 6, 10])
    paid = played[:, np.arange(10), arms]
    best = played[np.arange(131), :, played.sum(1).argmax(1)] if hindsight else played.max(-1)
    by_run = {
        "reward": np.add.reduceat(paid, [0, 3, 6], axis=1) / [3, 3, 4],
        "optimal": np.add.reduceat(1.0 * (paid >= best), [0, 3, 6], axis=1) / [3, 3, 4],
        "regret": (best - paid).cumsum(1)[:, ends - 1],
    }
    curves = simulate(0, script(0, 1, 2), Table(table, hindsight), steps=10, reports=3)
    np.testing.assert_array_equal(curves.report_steps, ends)
    for measure, values in by_run.items():
        np.testing.assert_allclose(getattr(curves, measure), values.mean(0), atol=1e-5)
        np.testing.assert_allclose(getattr(curves.stderr, measure), stats.sem(values), atol=1e-5)


def test_one_run_has_no_standard_error():
    curves = simulate(0, script(0), Table([[1, 0], [0, 2]]), steps=2, runs=1, reports=5)
    np.testing.assert_array_equal(curves.regret, [0, 2])
    assert np.isnan(curves.stderr).all()


def test_each_run_may_have_its_own_means():
    best = np.random.default_rng(0).integers(0, 20, 150)
    curves = simulate(0, Greedy(initial_value=9), Gaussian(np.eye(20)[best], stds=0), steps=30)
    np.testing.assert_array_equal(curves.pulls, 1 + 10 * np.eye(20)[best])


def test_drifting_regret_is_against_each_steps_best_arm():
    # After t moves the two means differ by N(0, 2 t σ²), whose positive part has mean σ sqrt(t / π).
    curves = simulate(0, script(0), Drifting([0, 0], drift=0.5), steps=6, runs=5000)
    assert curves.regret[0] == 0
    expected = np.cumsum(0.5 * np.sqrt(np.arange(1, 6) / np.pi))
    assert_near(curves.regret[1:], expected, curves.stderr.regret[1:])


@pytest.mark.parametrize(
    ("problem", "policy", "spread"),
    [
        (Linear([[3, 4], [0, 0]], std=0.1), LinUCB(), 5 / np.sqrt(2)),
        (Linear([3, 4], std=0.1, arms=2), LinearThompson(0.1, shared=True), 5),
    ],
)
def test_contextual_policies_learn_a_linear_problem(problem, policy, spread):
    # The first choice is blind, and the arms' means differ by N(0, spread²).
    curves = simulate(0, policy, problem, steps=200, runs=2000)
    assert_near(curves.regret[0], spread / np.sqrt(2 * np.pi), curves.stderr.regret[0])
    assert curves.optimal[-1] > 0.97


def test_a_reward_function_of_ones_own():
    rates = jnp.array([1.0, 4.0])
    problem = Custom(lambda key, arm: jax.random.poisson(key, rates[arm]), means=rates)
    curves = simulate(0, script(0, 1), problem, steps=2, runs=5000)
    assert_near(curves.reward, rates, np.sqrt(rates / 5000))
    np.testing.assert_allclose(curves.stderr.reward, np.sqrt(rates / 5000), rtol=0.06)
    np.testing.assert_allclose(curves.regret, [3, 3])


def test_a_custom_problem_that_changes_with_time_and_one_without_means():
    def means(step):
        return jnp.sort(jnp.array([1, step]))

    problem = Custom(lambda key, arm, step: means(step)[arm], means, context=lambda key, step: step)
    curves = simulate(0, script(0), problem, steps=4, runs=2)
    np.testing.assert_array_equal([curves.reward, curves.regret], [[0, 1, 1, 1], [1, 1, 2, 4]])
    curves = simulate(0, script(0), problem.replace(means=None, arms=2), steps=4, runs=2)
    np.testing.assert_array_equal(curves.reward, [0, 1, 1, 1])
    assert np.isnan([curves.regret, curves.optimal]).all()


def test_a_reward_function_may_close_over_a_batched_value():
    def reward_at(scale):
        return simulate(0, script(1), Custom(lambda key, arm: scale * arm, arms=2), steps=1, runs=2).reward

    np.testing.assert_array_equal(jax.vmap(reward_at)(np.float32([2, 3])), [[2], [3]])


def test_a_plain_call_gives_each_core_a_share(monkeypatch):
    shares, run_groups = [], placement.run_groups
    monkeypatch.setattr(placement, "workers", lambda: 3)
    monkeypatch.setattr(
        placement, "run_groups", lambda *given: shares.append(given[1:]) or run_groups(*given)
    )
    simulate(0, script(0), ARMS, steps=1, runs=30_000)
    assert [(len(stretches), threads) for stretches, threads in shares] == [(3, 3)]


def test_a_subclass_and_a_plain_object_are_played_as_written():
    class Contrary(Greedy):
        def update(self, state, arm, reward, context=None):
            return super().update(state, arm, -reward)

    class Stubborn:
        arm = 0
        init = update = lambda *_: ()

        def select(self, state, key):
            return self.arm

    problem, policy = Gaussian([1, 2], 0), Stubborn()
    np.testing.assert_array_equal(simulate(0, Contrary(), problem, 9, runs=1).pulls, [[8, 1]])
    np.testing.assert_array_equal(simulate(0, policy, problem, 9, runs=1).pulls, [[9, 0]])
    policy.arm = 1
    np.testing.assert_array_equal(simulate(0, policy, problem, 9, runs=1).pulls, [[0, 9]])


@pytest.mark.slow_except("UCB1*")
@pytest.mark.parametrize("policy", [UCB1(), Thompson()], ids=str)
def test_a_run_is_the_same_however_runs_are_placed(policy, monkeypatch):
    problem = Bernoulli(np.linspace(0.1, 0.9, 19))
    curves = simulate(3, policy, problem, steps=80, runs=600)
    assert_same(jax.jit(lambda: simulate(3, policy, problem, steps=80, runs=600))(), curves)
    monkeypatch.setattr(placement, "workers", lambda: 3)
    np.testing.assert_array_equal(simulate(3, policy, problem, 80, runs=5, reports=2).pulls, curves.pulls[:5])
    assert len(np.unique(curves.pulls, axis=0)) > 590
    assert (simulate(4, policy, problem, 80, runs=5, reports=2).pulls != curves.pulls[:5]).any()


@pytest.mark.slow
def test_other_platforms_compile_no_hints_and_get_the_same_runs(monkeypatch):
    curves = simulate(0, Exp3(), ARMS, steps=50, runs=9000)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    jax.clear_caches()
    program = jax.jit(lambda: simulate(0, Exp3(), ARMS, steps=50, runs=9000)).lower()
    assert "inlineable" not in program.as_text()
    assert_same(program.compile()(), curves)
    jax.clear_caches()


def test_a_parameter_study_is_one_program_and_new_values_need_none(compilations):
    def study(epsilon, key=0, problem=ARMS, steps=200):
        return simulate(key, EpsilonGreedy(epsilon), problem, steps, runs=130, reports=4)

    epsilons, alone = np.float32([0.01, 0.3]), study(0.3)
    compilations()
    batch = jax.jit(jax.vmap(study))(epsilons)
    assert compilations() == 1
    assert_same(jax.tree.map(lambda x: x[1], batch), alone)
    assert (batch.pulls[0] != batch.pulls[1]).any()
    raw_key, means = jax.random.PRNGKey(0), jnp.asarray(ARMS.means)
    compilations()
    untidy = study(np.float64(0.3), raw_key, Bernoulli(means), 2e2)
    study(1, key=5, problem=Bernoulli((0, 1, 1)), steps=300)
    assert compilations() == 0
    assert_same(untidy, alone)


def test_64_bit_mode_changes_nothing():
    def study(c):
        return simulate(0, LinUCB(c), Linear([[1, 0], [0, 1]]), steps=20, runs=1, reports=2)

    with jax.enable_x64(True):
        wide = jax.device_get(jax.vmap(study)(np.float64([0.5])))
    assert wide.regret.dtype == np.float32
    assert_same(jax.tree.map(lambda x: x[0], wide), study(0.5))


@pytest.mark.slow
@pytest.mark.optimised
def test_the_loop_is_one_kernel_whose_size_and_memory_ignore_the_budget():
    def compiled(steps, runs):
        return jax.jit(lambda key: simulate(key, UCB1(), ARMS, steps, runs, reports=10)).lower(0).compile()

    small, large = compiled(10**3, 1024), compiled(10**9, 256 * 400)
    assert len(large.as_text()) < 1.1 * len(small.as_text())
    assert large.memory_analysis().temp_size_in_bytes < 3 * (256 * 400 * 3 * 4)
    assert "xla_cpu_small_call" in large.as_text()


@pytest.mark.slow
@pytest.mark.optimised
def test_sums_do_not_stall_in_a_long_run():
    steps = 2**24 + 2**20
    curves = simulate(0, script(0), Gaussian([1, 1.125], 0), steps, runs=1, reports=1)
    assert (curves.reward[0], curves.regret[0], curves.pulls[0, 0]) == (1, steps / 8, steps)


@pytest.mark.slow_except("17-*")
@pytest.mark.parametrize(("arms", "steps", "runs"), [(1, 1, 1), (1, 5, 70), (17, 1, 70)])
def test_the_smallest_studies(arms, steps, runs):
    curves = simulate(0, KLUCB(), Bernoulli([1] * arms), steps, runs)
    np.testing.assert_array_equal(curves.reward, [1] * steps)
    np.testing.assert_array_equal(curves.pulls.sum(-1), [steps] * runs)


def test_a_study_made_of_constants_compiles():
    """XLA moves constants into the loop's kernel, which leaves its arguments unused."""
    curves = jax.jit(lambda key: simulate(key, Thompson(), Table(np.ones((3, 5000))), steps=3, runs=1))(0)
    np.testing.assert_array_equal(curves.reward, [1, 1, 1])


@pytest.mark.parametrize(
    ("mistake", "complaint"),
    [
        (lambda: Bernoulli([0.5, 1.2]), r"means must be in \[0, 1\], but means\[1\] is 1.2"),
        (lambda: Bernoulli([]), "not empty"),
        (lambda: Bernoulli(0.5), r"\[arms\] or \[runs, arms\]"),
        (lambda: Bernoulli([[0.5], [0.5, 0.5]]), "different lengths"),
        (lambda: Gaussian([0, np.nan]), r"means\[1\] is nan"),
        (lambda: Gaussian([0, 1], -1), "stds must be finite and at least 0"),
        (lambda: Gaussian([0, 1], [1, 1, 1]), "match means"),
        (lambda: Linear([1, 2]), "arms="),
        (lambda: Custom(lambda key, arm: 0), "means= or arms="),
        (lambda: simulate(0, UCB1(), ARMS, 2.5), "steps must be a whole number"),
        (lambda: simulate(0, UCB1(), ARMS, 2**31), "steps must be at most"),
        (lambda: simulate(0, UCB1(), ARMS, 10, runs=0), "runs must"),
        (lambda: simulate(0, UCB1(), Bernoulli([[0.5]] * 4), 10, runs=5), "has rows for 4"),
        (lambda: simulate(0, UCB1(), Table([[1, 2]]), 2), "the table's 1 rows"),
        (lambda: simulate(0, Thompson(), bandits.Testbed(), 10), r"\[0, 1\], but this Testbed.*rescale"),
        (lambda: simulate(0, KLUCB(), Gaussian([0.5, 0.6], 0.01), 10), "from -inf to inf"),
        (lambda: simulate(0, Exp3(), Table([[0, 3]]), 1), "from 0 to 3"),
        (lambda: simulate(0, LinUCB(), ARMS, 10), "needs a context"),
        (lambda: simulate(0, LinUCB(features=3), Linear([[1, 2]]), 10), r"but got \(2,\)"),
    ],
)
def test_bad_input_is_refused_with_the_reason(mistake, complaint):
    with pytest.raises(ValueError, match=complaint):
        mistake()


def test_arguments_of_the_wrong_kind():
    for policy, problem, complaint in [
        (UCB1, ARMS, "parentheses"),
        (ARMS, UCB1(), "init"),
        (UCB1(), [1], "Bern"),
    ]:
        with pytest.raises(TypeError, match=complaint):
            simulate(0, policy, problem, 10)


def test_a_study_beyond_memory_is_refused(monkeypatch):
    monkeypatch.setattr(placement, "memory_budget", lambda: 1e9)
    for budget in [{"steps": 2e9, "runs": 1}, {"steps": 1, "runs": 2e9}]:
        with pytest.raises(MemoryError, match="Lower reports"):
            simulate(0, UCB1(), ARMS, **budget)


def test_what_shows_only_at_run_time_raises_or_gives_nan():
    late = Custom(lambda key, arm, step: step / 2, [0, 0], context=lambda key, step: step)
    with pytest.raises(ValueError, match=r"By step 4, the problem paid a reward that is not in \[0, 1\]"):
        simulate(0, Exp3(), late, steps=5, runs=1)
    curves = jax.jit(lambda: simulate(0, Exp3(), late, steps=5, runs=1))()
    np.testing.assert_array_equal(curves.regret, [0, 0, 0, np.nan, np.nan])
    with pytest.raises(ValueError, match="By step 2, select gave an arm that is not from 0 to 1"):
        simulate(0, script(0, 2, 1), Bernoulli([0.2, 0.8]), steps=3, runs=5000)
