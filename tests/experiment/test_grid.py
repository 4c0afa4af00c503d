import functools

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import struct
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax.agents import DQN, PPO, QLearning
from rljax.envs import Discretised
from rljax.experiment import grids, planning
from rljax.networks import MLP
from rljax.schedules import Linear
from tests.toys import Loop, Script, Spy

SMALL = DQN(network=MLP((8,)), learning_starts=50, batch_size=8, buffer_size=300)


def sweep(agent=SMALL, env="CartPole-v1", **changes):
    return rljax.sweep(agent, env, **{"seeds": 2, "steps": 1200, "reports": 4, "progress": False} | changes)


@pytest.mark.slow
def test_a_swept_value_gives_the_run_of_that_value_alone():
    results = sweep(grid={"learning_rate": [1e-4, 1e-2], "env.length": [0.25, 1]})
    assert results.settings == [
        {"learning_rate": rate, "env.length": length} for rate in (1e-4, 1e-2) for length in (0.25, 1)
    ]
    assert (results.scores.shape, results.metrics["loss"].shape) == ((4, 2), (4, 2, 4))
    for i, setting in enumerate(results.settings):
        env = rljax.envs.make("CartPole-v1", length=setting["env.length"])
        alone = rljax.train(1, SMALL.replace(learning_rate=setting["learning_rate"]), env, 1200, reports=4)
        for name, metric in alone.metrics.items():
            assert_allclose(results.metrics[name][i, 1], metric, rtol=1e-3)
        assert results.policy(1, setting).agent.learning_rate == setting["learning_rate"]


def test_at_equal_width_the_bits_are_equal_and_one_program_serves_any_grid(compilations):
    mixed = sweep(seeds=[5, 1], grid={"gamma": [0.5, 0.9], "epsilon.steps": [100, 700]})
    compilations()
    alone = sweep(SMALL.replace(gamma=0.9, epsilon=Linear(1, 0.05, 100)), seeds=8)
    assert compilations() == 0
    for name, metric in mixed.metrics.items():
        assert_array_equal(metric[2], alone.metrics[name][0, [5, 1]])
    assert_array_equal(mixed.scores[2], alone.scores[0, [5, 1]])


def test_static_settings_are_grouped_and_come_back_in_order(compilations):
    grid = {"env.reward": [1, 3, 5], "env.time_limit": [2, 7]}
    compilations()
    results = sweep(Spy(num_envs=3), Loop(), grid=grid)
    assert compilations() == 2 * 3  # Start, train and score, for each time limit.
    assert results.scores[:, 0].tolist() == [2, 7, 6, 21, 10, 35]


@pytest.mark.slow
def test_many_programs_are_compiled_a_few_at_a_time(monkeypatch):
    monkeypatch.setattr(planning, "_PROGRAMS_AT_ONCE", 2)
    results = sweep(Spy(), Loop(), grid={"env.time_limit": [1, 2, 3]})
    assert results.scores.tolist() == [[1, 1], [2, 2], [3, 3]]


def test_different_tables_share_a_program(compilations):
    tables = [jnp.array([1.0, 2.0]), jnp.array([4.0, 8.0])]
    env = Script(tables[0])
    compilations()
    results = sweep(Spy(num_envs=5), env, grid={"env.rewards": tables})
    assert compilations() == 3
    assert results.scores.tolist() == [[3, 3], [12, 12]]


def test_agents_with_other_blocks_and_metrics_stand_side_by_side():
    envs = {"short": Loop(time_limit=2), "long": Loop(time_limit=5)}
    results = sweep([Spy(num_envs=100), SMALL], envs, steps=1000)
    assert results.labels == ["Spy, short", "Spy, long", "DQN, short", "DQN, long"]
    assert results.steps.tolist() == [800, 800, 1000, 1000]
    assert results.report_steps[[0, 2]].tolist() == [[400, 800, 800, 800], [250, 500, 750, 1000]]
    assert_array_equal(results.metrics["episode_return"][[0, 2], 0], [[2, 2, np.nan, np.nan], [2, 2, 2, 2]])
    assert np.isnan(results.metrics["epsilon"][:2]).all()
    assert results.select("dqn").steps == 1000


class Plain(struct.PyTreeNode):
    """A user's agent, which neither checks nor tidies its settings."""

    weight: float = 1.0
    repeats: int = 1
    num_envs = unroll = 1

    def init(self, key, spec):
        return jnp.zeros((), jnp.bfloat16)

    def act(self, state, key, obs, clock, **_):
        return rljax.Decision(jnp.zeros(1, int), jnp.zeros(1))

    def learn(self, state, key, block, clock, *, memory=None):
        return state + self.weight * self.repeats, {}


def test_a_users_agent_is_swept_with_its_numbers_weakly_typed(compilations):
    grid = {"weight": [1, 0.5], "repeats": np.array([1, 3]).tolist()}
    compilations()
    results = sweep(Plain(), Loop(), steps=4, grid=grid, score=lambda key, run: run.state)
    assert compilations() == 3
    assert results.scores[:, 0].tolist() == [4, 12, 2, 6]


@pytest.mark.parametrize(
    "values", [[1, 0.5], (1.0, 0.5), np.array([1, 0.5]), jnp.array([1, 0.5]), {1: 1, 0.5: 0.5}]
)
def test_values_come_as_people_give_them(values):
    candidates = grids.expand(SMALL, Loop(), {"Gamma": values})
    assert [(x.setting["Gamma"], x.agent.gamma) for x in candidates] == [(1, 1), (0.5, 0.5)]


def test_a_list_of_settings_is_taken_as_it_is():
    rows = [{"gamma": 0.5, "env.reward": 2}, {"agent": PPO(), "lam": 0.25}, {}]
    first, second, third = grids.expand(SMALL, Loop(), rows)
    assert (first.agent.gamma, first.env.reward) == (0.5, 2)
    assert (second.agent, third.agent, third.env) == (PPO(lam=0.25), SMALL, Loop())


def test_settings_that_limit_each_other_change_together():
    (only,) = grids.expand(SMALL, Loop(), [{"num_envs": 500, "buffer_size": 500}])
    assert (only.agent.num_envs, only.agent.buffer_size) == (500, 500)


def test_a_grid_reaches_into_networks_wrappers_and_constructors():
    wrapped = Discretised("MountainCar-v0", 4)
    (only,) = grids.expand(SMALL, wrapped, {"network.hidden": [(3, 2)], "env.bins": [5], "env.force": [2]})
    assert (only.agent.network, only.env.bins, only.env.env.params.force) == (MLP((3, 2)), (5,), 2)
    sizes = [
        x.env.spec.observation_space.shape
        for x in grids.expand(SMALL, "DeepSea-bsuite", {"env.size": [3, 5]})
    ]
    assert sizes == [(3, 3), (5, 5)]


def test_values_get_readable_and_distinct_names():
    optimizers = [
        optax.adam,
        functools.partial(optax.sgd, momentum=0.9),
        lambda r: optax.sgd(r),
        lambda r: optax.lion(r),
    ]
    names = [x.setting["optimizer"] for x in grids.expand(SMALL, Loop(), {"optimizer": optimizers})]
    assert names == ["adam", "sgd(momentum=0.9)", "<lambda>", "<lambda> #2"]
    agents = [DQN(), DQN(gamma=0.5, network=MLP((4,), jax.nn.tanh)), PPO()]
    names = [x.setting["agent"] for x in grids.expand(agents, Loop(), None)]
    assert names == ["DQN", "DQN(gamma=0.5, network=MLP(hidden=(4), activation=tanh))", "PPO"]


def test_a_longer_pole_or_heavier_cart_changes_what_follows_from_it():
    params = rljax.envs.make("CartPole-v1", length=1, masscart=3, masspole=0.5).params
    assert (params.total_mass, params.polemass_length) == (3.5, 0.5)
    assert rljax.envs.make("CartPole-v1", length=1, polemass_length=7).params.polemass_length == 7


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"grid": {"gamma": [0.9, 1.5]}}, r"gamma must be in \[0, 1\], but got 1.5"),
        ({"grid": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"grid": {"env.rewrd": [1]}}, "Did you mean 'reward'"),
        ({"grid": {"gamma": 0.9}}, r"Write \[0.9\]"),
        ({"grid": {"loss": "huber"}}, r"Write \['huber'\]"),
        ({"grid": {"gamma": []}}, "no values for 'gamma'"),
        ({"grid": {"gamma": [1, 1.0]}}, "one setting twice"),
        ({"grid": {"gamma": [1], "agent.gamma": [0]}}, "gamma twice"),
        ({"grid": {"gamma.start": [1]}}, "cannot set 'start' of 0.99"),
        ({"grid": {"num_envs": [10, 250]}, "steps": 200}, "less than one block of 250"),
        ({"grid": dict.fromkeys(["gamma", "tau", "epsilon"], np.linspace(0.1, 1, 100))}, "at most 100,000"),
        ({"grid": "gamma"}, "dict of lists"),
        ({"agent": [SMALL, SMALL]}, "one setting twice"),
        ({"agent": DQN}, "Pass an instance"),
        ({"env": []}, "no values for 'env'"),
        ({"keep": "all"}, "Unknown keep"),
        ({"eval_every": 100}, "not both"),
        ({"callback": "log"}, "callback must be a function"),
        ({"checkpoint_seconds": 5}, "Pass checkpoint"),
        ({"devices": [0]}, "jax.local_devices"),
        ({"memory": 0}, "memory must be"),
    ],
)
def test_a_bad_call_is_refused_before_compiling(changes, message, compilations):
    with pytest.raises((ValueError, TypeError), match=message):
        sweep(**{"env": Loop()} | changes)
    assert compilations() == 0


def test_a_sweep_keeps_the_callers_precision():
    with jax.enable_x64(True):
        assert sweep(QLearning(), Loop(time_limit=3), grid={"env.reward": [1, 2]}).scores[:, 0].tolist() == [
            3,
            6,
        ]
