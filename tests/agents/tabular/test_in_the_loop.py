"""The tabular agents under `train`, `sweep` and the command line."""

import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import dp, envs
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
from rljax.cli import main
from rljax.spaces import Discrete
from tests.compiled import made_inside_loops
from tests.toys import Loop, Settle

AGENTS = [
    QLearning(),
    QLearning(lam=0.5, num_envs=2, unroll=2),
    DoubleQLearning(),
    Sarsa(n_step=2, temperature=1),
    ExpectedSarsa(learning_rate=0.2),
    MonteCarloControl(off_policy=True),
    MonteCarloPrediction(predict="q", num_envs=3),
    TDPrediction(),
    DynaQ(planning_steps=3),
    CertaintyEquivalent(plan_every=10),
]
every_agent = pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: type(agent).__name__)


@pytest.mark.slow_except("Sarsa")
@every_agent
def test_the_contract(agent):
    rljax.testing.check_agent(agent, "RandomWalk")


@every_agent
def test_a_time_out_bootstraps_from_the_state_before_the_reset(agent):
    agent = agent.replace(gamma=0.9, **{"importance": "ordinary"} if hasattr(agent, "importance") else {})
    agent = agent.replace(learning_rate=0.2) if hasattr(agent, "learning_rate") else agent
    run = rljax.train(0, agent, Settle(time_limit=2), 6000)
    assert_allclose(agent.values(run.state, [0, 1]), [9, 10], atol=0.01)


@pytest.mark.slow_except("DynaQ")
@pytest.mark.parametrize(
    "agent",
    [
        DoubleQLearning(),
        Sarsa(lam=0.5),
        MonteCarloControl(epsilon=0.3),
        MonteCarloControl(off_policy=True, epsilon=0.3, initial_value=-100),
        DynaQ(),
        CertaintyEquivalent(),
    ],
    ids=lambda agent: type(agent).__name__,
)
def test_control_finds_the_best_policy(agent):
    mdp = dp.problems.gridworld(["S..", ".#.", "..G"], gamma=0.99)
    results = rljax.sweep(agent, envs.from_mdp(mdp, 100), seeds=3, steps=20_000, progress=False)
    assert np.median(results.scores) == -4


@pytest.mark.slow_except("n-step-q")
@pytest.mark.parametrize("predict", ["v", "q"])
@pytest.mark.parametrize(
    "agent",
    [
        TDPrediction(),
        TDPrediction(n_step=3),
        TDPrediction(lam=0.6),
        MonteCarloPrediction(visits="every", decay=1),
    ],
    ids=["TD(0)", "n-step", "trace", "Monte Carlo"],
)
def test_off_policy_prediction_finds_the_exact_values(agent, predict):
    mdp, policy = dp.problems.random_walk(3, -1, gamma=0.9), np.array([[0.3, 0.7], [0.6, 0.4], [0.2, 0.8]])
    agent = agent.replace(
        gamma=0.9, policy=policy, behaviour=np.full((3, 2), 0.5), predict=predict, decay=agent.decay or 0.9
    )
    state = rljax.train(0, agent, envs.from_mdp(mdp, 200), 300_000).state
    values = dp.evaluate_policy(mdp, policy)
    assert_allclose(agent.values(state, [0, 1, 2]), values, atol=0.02)
    if predict == "q":
        assert_allclose(agent.action_values(state, [0, 1, 2]), dp.action_values(mdp, values), atol=0.02)


def test_a_planners_solution_can_be_predicted():
    mdp = dp.problems.dyna_maze()
    agent = TDPrediction(policy=dp.solve(mdp), gamma=0.95, learning_rate=1)
    assert_allclose(agent.values(rljax.train(0, agent, mdp, 300).state, 18), 0.95**13, rtol=1e-5)


@pytest.mark.slow
def test_a_model_is_estimated_from_a_log():
    mdp = dp.problems.gambler(6)
    uniform = mdp.allowed / mdp.allowed.sum(1, keepdims=True)
    block = rljax.collect(0, uniform, mdp, steps=200_000, num_envs=10)
    estimate = dp.estimate(block, gamma=1, states=7)
    assert (estimate.allowed == mdp.allowed)[1:6].all()
    assert_allclose(estimate.start, mdp.start, atol=0.01)
    assert_allclose(dp.solve(estimate).values, dp.solve(mdp).values, atol=0.015)


def test_a_plan_from_a_log_keeps_to_what_was_tried():
    log = [0, 1], [1, 1], [-1, -1], [1, -5], [False, True]
    assert dp.solve(dp.estimate(*log, gamma=1)).policy.tolist() == [1, 1]
    assert dp.solve(dp.estimate(*log, gamma=1, untried_value=0)).policy.tolist() == [0, 0]


@pytest.mark.parametrize(
    ("agent", "env", "complaint"),
    [
        (lambda: QLearning(), "CartPole-v1", "Use DQN or PPO, or .*Discretised"),
        (lambda: QLearning(), "Pendulum-v1", "discrete actions"),
        (
            lambda: QLearning(),
            type("Vast", (Loop,), {"observation_space": (Discrete(10**6),) * 2})(),
            "Use DQN",
        ),
        (lambda: QLearning(n_step=2), "RandomWalk", "Use lam"),
        (lambda: Sarsa(n_step=2, lam=0.5), "RandomWalk", "only one"),
        (lambda: Sarsa(temperature=0), "RandomWalk", "temperature"),
        (lambda: MonteCarloControl(), "CliffWalking", "no time limit"),
        (lambda: MonteCarloControl(max_episode_steps=3), "CliffWalking", "outlasted max_episode_steps"),
        (lambda: CertaintyEquivalent(max_successors=2), "FrozenLake-v1", "more outcomes than max_successors"),
        (lambda: TDPrediction(policy=[[0.5, 0.4]] * 5), "RandomWalk", "sum to 1 in state 0"),
        (
            lambda: MonteCarloControl(off_policy=True, learning_rate=0.1),
            "RandomWalk",
            "importance='ordinary'",
        ),
        (lambda: MonteCarloPrediction(behaviour=[1] * 5, decay=0.6), "RandomWalk", "importance='ordinary'"),
        (lambda: TDPrediction(policy=lambda _: jnp.array([2.0, -1])), "RandomWalk", "chances that sum to 1"),
        (lambda: TDPrediction(policy=[0, 1]), "RandomWalk", "covers 2 states, but the environment has 5"),
        (lambda: TDPrediction(policy=[2] * 5), "RandomWalk", "out of range"),
        (lambda: TDPrediction(behaviour=[1] * 5), "RandomWalk", "behaviour never takes"),
    ],
)
def test_what_a_table_cannot_do_is_refused(agent, env, complaint):
    with pytest.raises((ValueError, MemoryError), match=complaint):
        rljax.train(0, agent(), env, 1000)


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    "agent",
    [
        QLearning(),
        Sarsa(),
        ExpectedSarsa(n_step=3),
        DoubleQLearning(),
        TDPrediction(),
        DynaQ(),
        MonteCarloControl(),
    ],
    ids=lambda agent: type(agent).__name__,
)
@pytest.mark.parametrize("batched", [False, True])
def test_a_step_does_not_touch_the_whole_table(agent, batched):
    """Inside a loop, only an update in place may give an array as large as the table."""

    def learnt(seed):
        return rljax.train(
            seed, agent, envs.from_mdp(dp.problems.random_mdp(7919, 2, 1), 20), 100, reports=1
        ).state

    program = jax.jit(jax.vmap(learnt) if batched else learnt)
    text = program.lower(np.arange(17) if batched else 0).compile().as_text()  # Too many to take turns.
    large = made_inside_loops(text, "(?:17,)?(?:7919|15838)")
    assert large
    assert [name for name in large if "scatter" not in name and "dynamic-update-slice" not in name] == []


def test_new_settings_compile_nothing(compilations):
    rljax.train(0, Sarsa(learning_rate=0.5), "FrozenLake-v1", 100)
    compilations()
    rljax.train(1, Sarsa(learning_rate=0.1, gamma=0.5, epsilon=0.3, initial_value=2), "frozenlake-v1", 100)
    assert compilations() == 0


@pytest.mark.slow
def test_a_wide_sweep_scores_each_seed_as_a_narrow_one_does():
    """After so few steps, some greedy policies never end."""
    settings = {"steps": 3000, "eval_episodes": 2, "by_episode": 5, "progress": False}
    agent = Sarsa(learning_rate=0.5, gamma=1)
    wide = rljax.sweep(agent, "CliffWalking", seeds=80, **settings)
    narrow = rljax.sweep(agent, "CliffWalking", seeds=range(30, 42), **settings)
    assert 0 < np.count_nonzero(narrow.cut_short) < 12
    np.testing.assert_array_equal(wide.scores[:, 30:42], narrow.scores)
    np.testing.assert_array_equal(
        wide.by_episode["episode_return"][:, 30:42], narrow.by_episode["episode_return"]
    )
    (ax,) = wide.plot().axes
    assert ax.get_xlabel() == "episode"
    assert_allclose(ax.lines[0].get_ydata(), wide.by_episode["episode_return"][0].mean(0), rtol=1e-5)


@pytest.mark.slow_except("q-learning*")
@pytest.mark.parametrize(
    "command",
    [
        "q-learning --env MountainCar-v0 --bins 8 --learning-rate 0.5 --by-episode 3",
        "sarsa --env MountainCar-v0 --bins 4 --low -1 -0.05 --high 0.5 0.05",
        "td_prediction --env RandomWalk --env-params states=3 --policy 1 1 1 --predict q",
    ],
)
def test_the_command_line(command, tmp_path, capsys):
    flags = "--seeds 2 --steps 1000 --no-progress --plot"
    assert main(["train", *command.split(), *flags.split(), str(tmp_path / "curve.png")]) == 0
    assert re.search(r"1,000 +2 +0 +(-200|1) ", capsys.readouterr().out)


def test_tuple_observations_have_a_row_each():
    agent = QLearning()
    state = rljax.train(0, agent, "Blackjack", 100_000).state
    q = agent.action_values(state, (jnp.array([20, 11]), jnp.array([6, 6]), jnp.array([0, 0])))
    assert q.argmax(1).tolist() == [0, 1]
    predictor = TDPrediction(policy=lambda obs: obs[0] < 20)
    fresh = predictor.init(jax.random.key(0), envs.Blackjack().spec)
    assert predictor.probabilities(fresh, [np.array([19, 20]), 2, 1]).tolist() == [[0, 1], [1, 0]]


@pytest.mark.slow
def test_settings_can_be_vmapped_in_64_bit_mode():
    def learnt(x):
        return rljax.train(0, Sarsa(lam=x, gamma=x), "RandomWalk", 200).state.table.values

    with jax.enable_x64(True):
        assert_allclose(jax.vmap(learnt)(jnp.array([0.5, 0.9]))[1], learnt(0.9), atol=1e-5)


@pytest.mark.slow
def test_a_plan_with_unbounded_values_shows_in_the_metrics():
    def residual(gamma):
        run = rljax.train(0, CertaintyEquivalent(gamma=gamma), Loop(), 200, reports=1)
        return run.metrics["bellman_residual"]

    assert_allclose([residual(0.9), residual(1)], [[0], [1]], atol=1e-5)
