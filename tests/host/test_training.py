import functools
import multiprocessing
import os

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium import spaces
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax import agents, host
from rljax.networks import MLP
from rljax.spaces import Box, Discrete
from tests import toys
from tests.host.simulators import Breaking, Counter, Recorder, counter, explode, given, settle

SMALL_DQN = agents.DQN(network=MLP((8,)), num_envs=2, learning_starts=10, buffer_size=64, batch_size=4)


def train(*arguments, **options):
    return host.train(*arguments, progress=False, **options)


def test_a_run_is_the_device_loops_when_the_simulator_is_the_same():
    def arms():
        return host.to_gymnasium(toys.Arms(pays=np.float32([1, 0, 2])))

    agent = agents.PPO(network=MLP((4,)), num_envs=2, unroll=4, epochs=1, minibatches=2, memory_size=2)
    options = {"reports": 3, "measure": lambda state, step: {"action": step.action}}
    outside, inside = (
        train(5, agent, arms, 96, **options),
        rljax.train(5, agent, toys.Arms(pays=np.float32([1, 0, 2])), 96, **options),
    )
    assert outside.metrics.keys() == inside.metrics.keys()
    assert_array_equal(outside.report_steps, inside.report_steps)
    for ours, due in zip(*(jax.tree.leaves((x.metrics, x.state)) for x in (outside, inside)), strict=True):
        assert_allclose(ours, due, atol=1e-5)


def test_the_key_seeds_the_simulator_and_reports_change_nothing(compilations):
    first = train(0, SMALL_DQN, "cartpole-v1", 2e2, reports=5)
    train(0, SMALL_DQN, "CartPole-v1", 200, reports=1)
    compilations()
    again = train(0, SMALL_DQN.replace(), lambda: gymnasium.make("CartPole-v1"), 200, reports=1)
    other = train(1, SMALL_DQN.replace(gamma=0.5), "CartPole-v1", 200, reports=1)
    assert compilations() == 0
    assert toys.leaves_equal(first.state, again.state)
    starts = [run.state.replay.read(np.arange(2)).obs for run in (first, other)]
    assert len(np.unique(np.concatenate(starts), axis=0)) == 4


def test_an_earlier_run_stays_usable_after_training_from_it():
    run = train(0, SMALL_DQN, "CartPole-v1", 200, reports=1)
    before = jax.tree.map(np.array, run.state)
    longer, warm = (
        host.resume(run, 100, progress=False),
        train(1, SMALL_DQN, "CartPole-v1", 100, state=run.state),
    )
    assert (longer.steps, longer.report_steps[0], warm.steps) == (300, 202, 100)
    assert toys.leaves_equal(run.state, before)
    assert longer.metrics["updates"].sum() == 10


def test_a_resumed_run_begins_new_episodes():
    run = host.resume(
        train(0, Recorder(num_envs=1, unroll=2), counter(3, 9), 2), 4, reports=1, progress=False
    )
    assert_array_equal(run.state["steps"].first[:6, 0], [1, 0, 1, 0, 0, 1])
    assert_array_equal(run.state["steps"].log_prob[:6, 0], [0, 1, 0, 1, 2, 0])
    assert run.metrics["episode_return"].tolist() == [6]


class Mixed(gymnasium.Env):
    """It pays the action that it got."""

    action_space = spaces.Discrete(3, start=-1)
    observation_space = spaces.Dict(
        pair=spaces.Tuple([spaces.Discrete(4, start=10), spaces.Box(-np.inf, 1e300, (), np.float64)]),
        dice=spaces.MultiDiscrete([6, 6], start=[1, 1]),
        bits=spaces.MultiBinary(3),
    )

    def reset(self, *, seed=None, options=None):
        return {"pair": [12, 0.5], "dice": np.array([1, 6]), "bits": np.int8([1, 0, 1])}, {}

    def step(self, action):
        return self.reset()[0], np.array([action]), True, False, {}


def test_nested_observations_and_spaces_that_do_not_start_at_zero():
    steps = train(0, Recorder(), Mixed, 24).state["steps"]
    space = {
        "pair": (Discrete(4), Box(shape=())),
        "dice": (Discrete(6),) * 2,
        "bits": Box(0, 1, (3,), binary=True),
    }
    assert host.make(Mixed).spec == rljax.Spec(space, Discrete(3))
    for obs in (steps.obs, steps.next_obs):
        assert jax.tree.map(lambda x: x[5, 1].tolist(), obs) == {
            "pair": (2, 0.5),
            "dice": (0, 5),
            "bits": [1, 0, 1],
        }
    assert_array_equal(steps.reward, steps.action - 1)
    assert len(np.unique(steps.action)) == 3


def test_a_vector_environments_nested_observations():
    env = gymnasium.make_vec("Blackjack-v1", 2, vector_kwargs={"autoreset_mode": "SameStep"})
    steps = jax.device_get(train(0, Recorder(rows=60, actions=2), env, 120).state["steps"])
    bust = steps.next_obs[0] > 21
    assert bust.any()
    assert_array_equal(steps.next_obs[1], steps.obs[1])
    assert (steps.terminated[bust] & (steps.reward[bust] == -1)).all()


class Echo(gymnasium.Env):
    observation_space, action_space = spaces.Discrete(1), spaces.Box(-0.1, 0.1, (1,))

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        assert action in self.action_space
        return 0, action[0], True, False, {}


def test_the_simulator_gets_an_action_within_bounds_and_the_agent_keeps_the_one_it_drew():
    def measure(state, step):
        return {
            "beyond": abs(step.action[0]) > 0.1,
            "error": abs(step.reward - step.action[0].clip(-0.1, 0.1)),
        }

    run = train(0, agents.A2C(network=MLP(()), num_envs=2), Echo, 200, reports=1, measure=measure)
    assert run.metrics["beyond"][0] > 0.05
    assert run.metrics["error"][0] == 0


def test_masks_are_read_unless_declined():
    assert host.make("Taxi-v4").spec == rljax.Spec(Discrete(500), Discrete(6), 200, masked=True)
    assert not host.make("Taxi-v4", mask=None).spec.masked
    assert host.make("CartPole-v1", max_episode_steps=7).spec.time_limit == 7
    # Random play never pays the 10 that an illegal pick-up or drop-off costs.
    assert host.evaluate(0, "random", "Taxi-v4", episodes=4, max_steps=50).returns.min() >= -50


def test_a_planners_solution_earns_its_value_on_gymnasiums_own_simulator():
    solution = rljax.dp.solve(rljax.dp.MDP.from_gymnasium("CliffWalking-v1", 1))
    assert host.evaluate(0, solution, "CliffWalking-v1", episodes=2).returns.tolist() == [-13, -13]


FAULTS = {
    "raises": (explode, ZeroDivisionError, "engine seized"),
    "NaN obs": (lambda obs, *rest: (obs * np.nan, *rest), rljax.FaultError, "NaN .* observation"),
    "inf reward": (lambda obs, _, *rest: (obs, np.inf, *rest), rljax.FaultError, "infinity in its reward"),
    "no reward": (lambda obs, _, *rest: (obs, None, *rest), rljax.FaultError, "reward must be numbers"),
    "short obs": (lambda obs, *rest: (obs[:1], *rest), rljax.FaultError, r"shape \(2,\), but had \(1,\)"),
    "no mask": (lambda obs, r, *rest: (obs, r, False, False, {}), rljax.FaultError, "lacks 'action_mask'"),
    "four values": (lambda obs, r, end, _, info: (obs, r, end, info), rljax.FaultError, "truncated and info"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_broken_simulator_ends_the_run_with_the_cause_and_is_closed(fault):
    made, (breakage, kind, words) = [], FAULTS[fault]

    def make():
        made.append(Breaking(breakage))
        return made[-1]

    with pytest.raises(kind, match=words):
        train(0, Recorder(), make, 60)
    assert [env.closed for env in made] == [True] * 3


def test_a_ready_environment_stays_open_unless_it_fails():
    env = Counter(3)
    run = train(0, Recorder(num_envs=1), env, 6)
    assert host.evaluate(0, run, episodes=2).returns.tolist() == [6, 6]
    assert not env.closed
    broken = given("SameStep", [lambda: Breaking(explode)] * 2)
    with pytest.raises(ZeroDivisionError):
        train(0, Recorder(), broken, 60)
    assert broken.closed


def die(*_):
    os._exit(1)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*(ERROR|WARN)")
@pytest.mark.parametrize(("fault", "kind"), [(explode, ZeroDivisionError), (die, ChildProcessError)])
def test_no_worker_outlives_a_failure(fault, kind):
    env = given("async SameStep", [lambda: Breaking(fault), *[lambda: Counter(4)] * 2])
    with pytest.raises(kind):
        train(0, Recorder(num_envs=3), env, 60)
    assert not set(env.processes) & set(multiprocessing.active_children())


def test_a_failure_leaves_the_last_checkpoint_and_the_same_call_goes_on(tmp_path, monkeypatch):
    def call(key=0, steps=24):
        return train(
            key,
            Recorder(num_envs=1, rows=30),
            Counter0,
            steps,
            reports=4,
            checkpoint=tmp_path,
            checkpoint_seconds=0,
        )

    class Counter0(Counter):
        def __init__(self):
            super().__init__(4)

    calls, step = iter(range(14)), Counter.step
    monkeypatch.setattr(
        Counter,
        "step",
        lambda self, action: step(self, action) if next(calls, None) is not None else explode(),
    )
    with pytest.raises(ZeroDivisionError):
        call()
    saved = rljax.load(tmp_path, agent=Recorder(num_envs=1, rows=30), env=Counter0)
    assert (saved.steps, saved.report_steps.tolist()) == (12, [6, 12])

    monkeypatch.undo()
    run = call()
    assert (run.steps, run.report_steps.tolist()) == (24, [6, 12, 18, 24])
    assert run.metrics["episodes"].tolist() == [1, 2, 1, 2]
    assert_array_equal(run.state["steps"].reward[:24, 0], [1, 2, 3, 4] * 6)
    assert toys.leaves_equal(call().state, run.state)
    with pytest.raises(rljax.CheckpointError, match="another key"):
        call(key=1)
    with pytest.raises(rljax.CheckpointError, match="reached 24 steps"):
        call(steps=12)


def test_a_checkpoint_tells_ready_environments_apart(tmp_path):
    def call(**settings):
        return train(
            0, Recorder(num_envs=1), gymnasium.make("FrozenLake-v1", **settings), 6, checkpoint=tmp_path
        )

    assert toys.leaves_equal(call(is_slippery=False).state, call(is_slippery=False).state)
    with pytest.raises(rljax.CheckpointError, match="is_slippery"):
        call(is_slippery=True)


def test_a_simulator_whose_spaces_are_refused_is_closed():
    env = Counter(3)
    env.action_space = spaces.MultiDiscrete([2, 2])
    with pytest.raises(ValueError, match="Actions must be Discrete or Box"):
        host.make(lambda: env)
    assert env.closed


def test_a_run_on_an_id_loads_alone_and_a_save_imports_nothing(tmp_path):
    run = train(0, SMALL_DQN, "gymnasium:CartPole-v1", 200, reports=1)
    rljax.save(tmp_path, run)
    loaded = rljax.load(tmp_path)
    assert rljax.load(tmp_path, env="CartPole-v1").env == loaded.env
    assert_array_equal(*(host.evaluate(3, x, episodes=4).returns for x in (run, loaded)))
    assert toys.leaves_equal(*(host.resume(x, 20, progress=False).state for x in (run, loaded)))
    with pytest.raises(ValueError, match="does not know"):
        host.evaluate(0, loaded, loaded.env.replace(source="this:CartPole-v1"))


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda: train(0, SMALL_DQN, "LunarLandr-v3", 100), ValueError, "Did you mean 'LunarLander-v3'"),
        (lambda: train(0, SMALL_DQN, given("SameStep", [settle] * 3), 100), ValueError, "num_envs=3"),
        (lambda: train(0, SMALL_DQN, settle(), 100), ValueError, "1 copy.* a function"),
        (lambda: train(0, SMALL_DQN, functools.cache(settle), 100), ValueError, "same environment twice"),
        (lambda: train(0, SMALL_DQN, lambda: 3, 100), TypeError, "must return a Gymnasium"),
        (lambda: train(0, SMALL_DQN, toys.Loop(), 100), TypeError, "rljax.train"),
        (lambda: train(0, SMALL_DQN, "Pendulum-v1", 100), ValueError, "discrete actions"),
        (lambda: train(0, SMALL_DQN, "CartPole-v1", 100, checkpoint_seconds=1), ValueError, "needs a folder"),
        (lambda: host.make("CartPole-v1", mask="legal"), ValueError, "names nothing"),
        (lambda: rljax.train(0, SMALL_DQN, "Blackjack-v1", 100), TypeError, "rljax.host"),
        (lambda: jax.vmap(lambda k: train(k, SMALL_DQN, settle, 8))(np.arange(2)), TypeError, "host.sweep"),
        (
            lambda: host.sweep(SMALL_DQN, given("SameStep", [settle] * 2), seeds=2, steps=8),
            TypeError,
            "its own",
        ),
    ],
)
def test_misuse_is_named(call, kind, words):
    with pytest.raises(kind, match=words):
        call()
