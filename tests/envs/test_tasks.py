import jax
import jax.numpy as jnp
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax.envs import Masked, ShortCorridor
from rljax.spaces import Discrete
from tests.toys import Cards, Echo, Loop, Script


@pytest.mark.parametrize("p", [0.5, 0.95])
def test_the_corridor_has_the_textbook_values(p):
    episodes = rljax.evaluate(
        0, lambda key, obs: jax.random.bernoulli(key, p), ShortCorridor(), episodes=20_000
    )
    assert_allclose(episodes.returns.mean(), -2 * (2 - p) / (p * (1 - p)), rtol=0.03)


def test_a_task_resets_itself_and_reports_the_successor():
    block = rljax.collect(0, lambda key, obs: 0, Script(jnp.array([5, -3, 10]), time_limit=2), steps=3)
    assert block.obs.ravel().tolist() == [0, 1, 0]
    assert block.next_obs.ravel().tolist() == [1, 2, 1]
    assert block.first.ravel().tolist() == [True, False, True]
    assert block.reward.ravel().tolist() == [5, -3, 5]


def test_the_environment_gets_the_clipped_action_and_the_log_keeps_the_drawn_one():
    block = rljax.collect(0, lambda key, obs: jnp.array([2.0]), Echo(), steps=1)
    assert (block.reward.item(), block.action.item()) == (1, 2)


def test_masks_follow_the_observation_before_and_after_a_reset():
    env = Masked(Script(jnp.ones(2)), lambda obs: [obs[0] < 2, obs[0] > 0])
    block = rljax.collect(0, lambda key, obs, allowed: allowed.argmax(), env, steps=3)
    assert block.allowed[:, 0].tolist() == [[True, False], [True, True], [True, False]]
    assert block.next_allowed[:, 0].tolist() == [[True, True], [False, True], [True, True]]


@pytest.mark.slow_except("env2")
@pytest.mark.parametrize("env", [Cards(), Echo(), Masked("CartPole-v1", lambda obs: [obs[0] < 0, True])])
def test_tasks_and_wrappers_keep_the_contract(env):
    rljax.testing.check_env(env)


def test_a_state_that_changes_type_is_refused_rather_than_rounded():
    class Drifts(Loop):
        def advance(self, key, state, action):
            return state + 0.5, 0, False

    with pytest.raises(TypeError, match="states of one type"):
        rljax.collect(0, lambda key, obs: 0, Drifts(), steps=1)


def test_a_subclass_may_set_the_time_limit_and_have_static_parameters():
    class Sized(Loop):
        size: int = 5
        mode: str = "easy"
        time_limit = 3

        @property
        def observation_space(self):
            return Discrete(self.size)

    class Annotated(Loop):
        time_limit: int = 4

    assert Sized(size=7).spec == rljax.Spec(Discrete(7), Discrete(1), 3)
    assert jax.tree.leaves(Sized()) == [1.0]
    for env, length in [(Sized(), 3), (Annotated(), 4)]:
        assert rljax.evaluate(0, lambda key, obs: 0, env, episodes=1).lengths == length
    with pytest.raises(ValueError, match="time_limit must be"):
        Sized(time_limit=0)
