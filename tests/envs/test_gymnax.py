import gymnax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from gymnax import wrappers
from gymnax.environments import spaces as gymnax_spaces
from numpy.testing import assert_allclose

import rljax
from rljax.envs import make
from rljax.spaces import Box, Discrete
from tests.toys import GymnaxSettle, OldInheritedStep, OldInlineLimit, OldOwnStep

KEY = jax.random.key(0)


def push_left(key, obs):
    return 0


@pytest.mark.slow_except("CartPole-v1", "Blackjack", "Breakout-MinAtar", "PixelPendulum")
@pytest.mark.parametrize(
    "name", [name for name in rljax.envs.names() if "MNIST" not in name]
)  # That downloads.
def test_every_environment_keeps_the_contract(name):
    rljax.testing.check_env(name)


def test_a_step_is_gymnax_own():
    theirs, params = gymnax.make("Acrobot-v1")
    ours = make("Acrobot-v1")
    obs, state = theirs.reset(KEY, params)
    start = ours.reset(KEY)
    assert_allclose(start.obs, obs)
    obs, _, reward, *_ = theirs.step(KEY, state, 2, params)
    reached, outcome = ours.step(KEY, start.state, 2)
    assert_allclose(reached.obs, obs)
    assert outcome.reward == reward


def test_specs():
    assert make("FrozenLake-misc").spec == rljax.Spec(Discrete(16), Discrete(4), 100)
    assert make("Pendulum-v1", max_torque=3).spec.action_space == Box(-3, 3, (1,))
    assert make("Catch-bsuite", rows=7e0).spec.observation_space == Box(0, 1, (7, 5), np.float32)
    assert make("CartPole-v1", max_steps_in_episode=1e2).spec.time_limit == 100


@pytest.mark.parametrize(
    "env",
    [
        GymnaxSettle(),
        OldInheritedStep(),
        OldOwnStep(),
        OldInlineLimit(),
        wrappers.LegacyStepAPIWrapper(GymnaxSettle()),
        wrappers.LogWrapper(OldInheritedStep()),
    ],
    ids=[
        "current",
        "old inherited step",
        "old own step",
        "old inline limit",
        "legacy wrapper",
        "wrapped old",
    ],
)
def test_every_vintage_tells_a_time_out_and_its_true_successor(env):
    block = rljax.collect(0, push_left, env, steps=4)
    assert block.obs.ravel().tolist() == [0, 1, 0, 1]
    assert block.next_obs.ravel().tolist() == [1, 1, 1, 1]
    assert block.truncated.ravel().tolist() == [False, True, False, True]
    assert not block.terminated.any()


def test_an_old_environment_still_terminates():
    class Ends(OldInheritedStep):
        def is_terminal(self, state, params):
            return (state.time >= 2) | super().is_terminal(state, params)

    for limit in (2, 3):
        block = rljax.collect(0, push_left, make(Ends(), max_steps_in_episode=limit), steps=2)
        assert block.terminated.ravel().tolist() == [False, True]


def test_a_built_in_environment_may_be_subclassed_in_the_old_style():
    class Brief(type(gymnax.make("CartPole-v1")[0])):
        def is_terminal(self, state, params):
            return super().is_terminal(state, params) | (state.time >= 3)

    assert rljax.collect(0, push_left, Brief(), steps=3).terminated.ravel().tolist() == [False, False, True]


def test_wrappers_are_honoured():
    class Doubled(wrappers.purerl.GymnaxWrapper):
        def step(self, key, state, action, params):
            obs, state, reward, *rest = self._env.step(key, state, action, params)
            return obs, state, 2 * reward, *rest

    cartpole = gymnax.make("CartPole-v1")[0]
    assert (rljax.collect(0, push_left, Doubled(cartpole), steps=30).reward == 2).all()
    stuck = wrappers.StickyActionWrapper(cartpole, 1.0)  # Repeats action 0, whatever is asked.
    assert (rljax.collect(0, lambda key, obs: 1, stuck, steps=5).next_obs[-1, 0, 1] < -0.5).all()

    breakout = gymnax.make("Breakout-MinAtar")[0]
    assert make(wrappers.FlattenObservationWrapper(breakout)).spec.observation_space == Box(
        0, 1, (400,), binary=True
    )
    assert not make(Doubled(breakout)).spec.observation_space.binary


@pytest.mark.parametrize("change", [lambda obs: 100 * obs, lambda obs: obs[:2]], ids=["scaled", "sliced"])
def test_a_wrapper_that_changes_observations_changes_successors_too(change):
    class Changed(wrappers.purerl.GymnaxWrapper):
        def reset(self, key, params):
            obs, state = self._env.reset(key, params)
            return change(obs), state

        def step(self, key, state, action, params):
            obs, *rest = self._env.step(key, state, action, params)
            return change(obs), *rest

    cartpole = gymnax.make("CartPole-v1")[0]
    plain, changed = (
        rljax.collect(0, push_left, make(env, max_steps_in_episode=3), steps=7)
        for env in (cartpole, Changed(cartpole))
    )
    assert changed.truncated.sum() == 2
    assert_allclose(changed.next_obs[:, 0], jax.vmap(change)(plain.next_obs[:, 0]), rtol=1e-5)


def test_a_five_value_wrapper_may_end_an_episode():
    class Impatient(wrappers.LegacyStepAPIWrapper):
        def step(self, key, state, action, params):
            obs, state, reward, done, info = super().step(key, state, action, params)
            return obs, state, reward, done | (state.time == 1), info

    block = rljax.collect(0, push_left, Impatient(GymnaxSettle()), steps=2)
    assert (block.terminated.ravel().tolist(), block.truncated.ravel().tolist()) == (
        [True, False],
        [False, True],
    )


def test_termination_at_the_time_limit_stands_where_is_terminated_says_so():
    class FiniteHorizon(OldInlineLimit):
        def is_terminated(self, state, params):
            return state.time >= params.max_steps_in_episode

    for env, steps in [(FiniteHorizon(), 2), ("DeepSea-bsuite", 8)]:
        block = rljax.collect(0, push_left, env, steps=steps)
        assert (block.terminated[-1].item(), block.truncated[-1].item()) == (True, True)


@pytest.mark.slow
def test_whole_vmapped_params_give_the_run_that_they_give_alone():
    pendulum, params = gymnax.make("Pendulum-v1")

    def returns(params):
        run = rljax.train(0, rljax.agents.PPO(num_envs=2, unroll=200), (pendulum, params), 400)
        return run.metrics["episode_return"][0]

    each = [params.replace(g=g) for g in (2.0, 10.0)]
    together = jax.vmap(returns)(jax.tree.map(lambda *xs: jnp.array(xs), *each))
    assert_allclose(together, [returns(params) for params in each], rtol=1e-3)


def test_parameters_can_be_vmapped():
    def speed_after_a_push(force):
        block = rljax.collect(0, push_left, make("CartPole-v1", force_mag=force), steps=1)
        return (block.next_obs - block.obs)[0, 0, 1]

    # By the equations of motion, an upright pole's cart gains 0.01951 m/s for each newton.
    assert_allclose(
        jax.jit(jax.vmap(speed_after_a_push))(jnp.array([10.0, 20.0])), [-0.1951, -0.3902], atol=1e-3
    )


def test_traced_bounds_and_time_limits_take_effect():
    def play(torque, limit):
        env = make("Pendulum-v1", max_torque=torque, max_steps_in_episode=limit, g=0)
        block = rljax.collect(0, lambda key, obs: jnp.array([9.0]), env, steps=6)
        return (block.next_obs - block.obs)[0, 0, 2], block.truncated.sum()

    gained, time_outs = jax.vmap(play)(jnp.array([1.0, 4.0]), jnp.array([2, 3]))
    assert_allclose(gained, [0.15, 0.6], rtol=1e-5)  # 3 u dt
    assert time_outs.tolist() == [3, 2]


def test_adapters_compare_by_id_and_arguments():
    assert make("cartpole-V1") == make("CartPole-v1") == make(gymnax.make("CartPole-v1"))
    assert make("CartPole-v1", gravity=5) == make(make("CartPole-v1"), gravity=5.0) != make("CartPole-v1")
    assert make("DeepSea-bsuite", size=4) == make("DeepSea-bsuite", size=4) != make("DeepSea-bsuite", size=5)
    assert make(GymnaxSettle()) == make(GymnaxSettle()) != make(OldOwnStep())


def test_dictionary_observations_and_threefry_only_samplers_work():
    class Shop(GymnaxSettle):
        def reset_env(self, key, params):
            cell, state = super().reset_env(key, params)
            return {"cell": cell, "queue": jnp.zeros(1)}, state

        def step_env(self, key, state, action, params):
            cell, *rest = super().step_env(key, state, action, params)
            return {"cell": cell, "queue": jax.random.poisson(key, 3.0, (1,)).astype(float)}, *rest

        def observation_space(self, params):
            return gymnax_spaces.Dict(
                {"queue": gymnax_spaces.Box(0, 99, (1,)), "cell": gymnax_spaces.Discrete(2)}
            )

    assert make(Shop()).spec.observation_space == {"cell": Discrete(2), "queue": Box(0, 99, (1,))}
    run = rljax.train(0, rljax.agents.DQN(learning_starts=0), Shop(), 20)
    assert_allclose(rljax.collect(0, run, steps=4000).next_obs["queue"].mean(), 3, atol=0.12)


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        ("CartPol-v1", {}, "Did you mean 'CartPole-v1'"),
        ("CartPole-v1", {"gravty": 1}, "Did you mean 'gravity'"),
        ("CartPole-v1", {"gravity": "low"}, "gravity must be a number"),
        ("CartPole-v1", {"gravity": [1, 2]}, "vmap"),
        ("CartPole-v1", {"max_steps_in_episode": 0}, "at least 1"),
        ("CartPole-v1", {"params": 3}, "params must be like"),
        ("FrozenLake-misc", {"is_slippery": "no"}, "True or False"),
        ("Catch-bsuite", {"rows": 0}, "cannot make Catch-bsuite"),
        (GymnaxSettle, {}, "Pass an instance"),
        (3, {}, "env must be an id"),
    ],
)
def test_mistakes_are_named(arguments, settings, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make(arguments, **settings)
