import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

import rljax
from rljax import host
from tests import toys

IDS = [name for name in rljax.envs.names() if name != "MNISTBandit-bsuite"]


@pytest.mark.filterwarnings("ignore:.*(infinity|symmetric|not having a spec|unconventional)")
@pytest.mark.slow_except("CartPole-v1", "Pendulum-v1", "Blackjack")
@pytest.mark.parametrize("name", [*IDS, "smax/3m"])
def test_gymnasiums_checker_passes_and_observations_stay_in_their_space(name):
    env = host.to_gymnasium(name)
    env.action_space.seed(0)
    check_env(env)
    env.reset(seed=0)
    for _ in range(200):
        obs, _, terminated, truncated, _ = env.step(env.action_space.sample())
        assert obs in env.observation_space
        if terminated or truncated:
            env.reset()


@pytest.mark.filterwarnings("ignore:.*(infinity|not having a spec|unconventional|image)")
@pytest.mark.parametrize("task", [toys.Signpost(), toys.Cards()])
def test_nested_observations_pass_the_checker(task):
    check_env(env := host.to_gymnasium(task))
    assert env.reset(seed=0)[0] in env.observation_space


def test_an_episodes_last_step_shows_the_true_successor_and_then_needs_a_reset():
    env = host.to_gymnasium(rljax.envs.Masked(toys.Settle(time_limit=2), lambda obs: [True]))
    assert env.reset(seed=0)[0] == 0
    assert env.step(0)[:4] == (1, 0, False, False)
    *values, info = env.step(0)
    assert (values, info["action_mask"].tolist()) == ([1, 1, False, True], [1])
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(ValueError, match="must lie in"):
        env.step(1)


def test_cartpole_moves_as_gymnasiums_does():
    ours, theirs = (
        host.to_gymnasium("CartPole-v1", render_mode="rgb_array"),
        gymnasium.make("CartPole-v1").unwrapped,
    )
    theirs.reset(seed=0)
    theirs.state = ours.reset(seed=0)[0]
    for action in (0, 1, 1, 0, 1):
        np.testing.assert_allclose(ours.step(action)[0], theirs.step(action)[0], atol=1e-6)
    assert ours.render().shape == (400, 600, 3)
