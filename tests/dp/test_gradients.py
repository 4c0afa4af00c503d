"""Transformations, and derivatives against finite differences."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from rljax import dp
from rljax.dp import MDP, problems

RNG = np.random.default_rng(0)
LOGITS, REWARDS, WEIGHTS = RNG.normal(size=(5, 2, 5)), RNG.normal(size=(5, 2, 5)) - 1, RNG.random(5)
ENDS, POLICY = RNG.random((5, 2, 5)) < 0.3, RNG.normal(size=(5, 2))
ALLOWED = np.array([[1, 1], [1, 1], [0, 1], [1, 1], [1, 0]], bool)


@pytest.fixture
def _float64():
    with jax.enable_x64(True):
        yield


def model(form, logits, rewards, gamma):
    chances, keywords = jax.nn.softmax(logits), {"allowed": ALLOWED, "terminated": ENDS}
    if form == "dense":
        return MDP.from_dense(chances, rewards, gamma, **keywords)
    if form == "sparse":
        return MDP.from_sparse(np.broadcast_to(np.arange(5), (5, 2, 5)), chances, rewards, gamma, **keywords)
    at = np.nonzero(np.ones((5, 2, 5)))
    return MDP.from_rows(*at, chances[at], rewards[at], gamma=gamma, allowed=ALLOWED, terminated=ENDS[at])


def assert_matches_differences(function, *arguments):
    """The differences come from plain calls, along a random direction in each argument."""
    gradients = jax.jit(jax.grad(function, range(len(arguments))))(*arguments)
    for index, gradient in enumerate(gradients):
        direction = np.random.default_rng(index).normal(size=np.shape(gradient))
        up, down = (
            function(*(x + step * direction if i == index else x for i, x in enumerate(arguments)))
            for step in (1e-5, -1e-5)
        )
        assert abs(up - down) > 1e-9
        assert np.vdot(gradient, direction) == pytest.approx((up - down) / 2e-5, rel=1e-5)


OUTPUTS = {
    "solve": lambda mdp: dp.solve(mdp, 1e-12).values,
    "value iteration": lambda mdp: dp.value_iteration(mdp, 1e-12).values,
    "action values": lambda mdp: dp.policy_iteration(mdp, 1e-12).action_values[:, 1].clip(-1e3),
    "soft values": lambda mdp: dp.soft_value_iteration(mdp, 0.5, 1e-12).values,
    "soft policy": lambda mdp: dp.soft_value_iteration(mdp, 0.5, 1e-12).policy[:, 0],
    "plan": lambda mdp: dp.backward_induction(mdp, 4).values[0],
}


@pytest.mark.slow_except("sparse-solve", "dense-soft policy")
@pytest.mark.usefixtures("_float64")
@pytest.mark.parametrize(
    ("form", "output"), [("dense", name) for name in OUTPUTS] + [("sparse", "solve"), ("rows", "solve")]
)
def test_gradients_in_transitions_rewards_and_gamma(form, output):
    assert_matches_differences(lambda *x: WEIGHTS @ OUTPUTS[output](model(form, *x)), LOGITS, REWARDS, 0.9)


@pytest.mark.slow
@pytest.mark.usefixtures("_float64")
def test_gradients_without_discounting():
    assert_matches_differences(lambda *x: WEIGHTS @ dp.solve(model("dense", *x, 1)).values, LOGITS, REWARDS)


@pytest.mark.usefixtures("_float64")
def test_gradients_of_the_gain_and_bias():
    def outcome(logits, rewards):
        solution = dp.relative_value_iteration(model("dense", logits, rewards, 1), 1e-12)
        return solution.gain + WEIGHTS @ solution.bias

    assert_matches_differences(outcome, LOGITS, REWARDS)


@pytest.mark.slow_except("occupancy")
@pytest.mark.usefixtures("_float64")
@pytest.mark.parametrize(
    "measure", [lambda mdp, policy: dp.evaluate_policy(mdp, policy, 1e-12), dp.occupancy]
)
def test_gradients_in_a_policy(measure):
    def outcome(preferences, logits, gamma):
        policy = jax.nn.softmax(preferences, where=ALLOWED)
        return WEIGHTS @ measure(model("sparse", logits, REWARDS, gamma), policy)

    assert_matches_differences(outcome, POLICY, LOGITS, 0.9)


@pytest.mark.slow
@pytest.mark.usefixtures("_float64")
@pytest.mark.parametrize(
    "mdp", [problems.slippery_grid(50), problems.gridworld([".." * 200 + "G"], slip=0.5)]
)
def test_gradients_of_large_models(mdp):
    """One goes through GMRES, and the other through banded elimination."""
    mdp = mdp.with_gamma(0.999)
    rewards = -1 - np.random.default_rng(0).random(mdp.num_states)
    assert_matches_differences(lambda r: mdp.start @ dp.solve(mdp.with_rewards(r), 1e-8).values, rewards)


def test_derivatives_in_closed_form():
    """V = r / (1 - γ p), where p is the one transition's probability."""

    def value(chance, gamma):
        return dp.solve(MDP.from_dense(jnp.full((1, 1, 1), chance), [[2.0]], gamma)).values[0]

    assert jax.grad(value, 0)(1.0, 0.5) == pytest.approx(4)
    assert jax.jacfwd(value, 1)(1.0, 0.5) == pytest.approx(8)
    assert jax.hessian(value, 1)(1.0, 0.5) == pytest.approx(32)


@pytest.mark.slow
@pytest.mark.optimised
def test_a_gradient_does_not_store_the_iterations():
    mdp = problems.random_mdp(3000, dtype=np.float32)

    def scratch_bytes(limit):
        def total(rewards):
            return dp.value_iteration(mdp.with_rewards(rewards), max_iterations=limit).values.sum()

        return jax.jit(jax.grad(total)).lower(mdp.rewards).compile().memory_analysis().temp_size_in_bytes

    assert scratch_bytes(10) == scratch_bytes(10**6) < 200 * 3000 * 4


def test_a_batch_agrees_with_one_by_one():
    rng = np.random.default_rng(1)
    chances, rewards = rng.dirichlet(np.full(6, 0.1), (20, 6, 3)), rng.normal(size=(20, 6, 3))
    gammas = np.linspace(0, 0.99, 20)
    batch = jax.vmap(lambda *arrays: dp.solve(MDP.from_dense(*arrays)))(chances, rewards, gammas)
    assert batch.converged.all()
    assert batch.values.dtype == np.float32
    for index, arrays in enumerate(zip(chances, rewards, gammas, strict=True)):
        assert (
            abs(batch.values[index] - dp.solve(MDP.from_dense(*arrays)).values).max()
            <= batch.error_bound[index]
        )


def test_a_model_made_or_closed_over_inside_jit_takes_the_callers_precision():
    outside = problems.forest()
    for make in (problems.forest, lambda: outside):
        solution = jax.jit(lambda make=make: dp.solve(make()))()
        assert solution.values.dtype == np.float32
        np.testing.assert_allclose(solution.values, [26.244, 29.484, 33.484], rtol=1e-5)
    assert not jax.config.jax_enable_x64


def test_new_numbers_compile_nothing(compilations):
    dp.solve(problems.random_mdp(30, seed=0))
    compilations()
    dp.solve(problems.random_mdp(30, seed=1, gamma=0.5), 1e-3, max_iterations=77)
    assert compilations() == 0


@pytest.mark.parametrize(
    "change",
    [
        {"chances": [0.5, 0.4]},
        {"chances": [1.5, -0.5]},
        {"successors": [0, 1]},
        {"reward": np.inf},
        {"gamma": 1.5},
        {"allowed": False},
    ],
    ids=str,
)
def test_a_malformed_traced_model_gives_no_number(change):
    fine = {"successors": [0, 0], "chances": [0.5, 0.5], "reward": 1.0, "gamma": 0.5, "allowed": True}
    good, bad = (_solve_one_state(*map(np.array, arrays.values())) for arrays in (fine, fine | change))
    assert good.converged
    assert not bad.converged
    assert np.isnan(bad.values).all()


@jax.jit
def _solve_one_state(successors, chances, reward, gamma, allowed):
    arrays = successors[None, None], chances[None, None], reward[None]
    return dp.solve(MDP.from_sparse(*arrays, gamma, allowed=allowed[None, None]))


@pytest.mark.slow
def test_a_malformed_traced_model_stays_spoilt():
    def outputs(transitions, temperature):
        mdp = MDP.from_dense(transitions, [0, 1.0], 0.9)
        changed = dp.solve(mdp.with_rewards([1, 2])).values
        return dp.occupancy(mdp, [0, 0]), changed, dp.soft_value_iteration(mdp, temperature).values

    program, fine = jax.jit(outputs), np.full((2, 1, 2), 0.5)
    assert np.isfinite(program(fine, 1.0)).all()
    assert np.isnan(program(0.9 * fine, 1.0)).all()
    assert np.isnan(program(fine, -1.0)[2]).all()
