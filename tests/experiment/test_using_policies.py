"""Export and animation."""

import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

import rljax
from rljax.agents import DQN, PPO, QLearning
from rljax.envs import Discretised, Masked
from rljax.networks import MLP
from rljax.spaces import Box
from tests.toys import LINEAR, Arms, Cards, Echo, Loop, Script, params_of

RANDOM = np.random.default_rng(0)


def revived(policy, **options):
    return jax.export.deserialize(rljax.export(policy, **options).serialize()).call


class Gauge(Script):
    """It observes 95 or 105, so the mean is 100 and the standard deviation 5."""

    def start(self, key):
        return jnp.array([95.0])

    def advance(self, key, state, action):
        return 200 - state, 0, False


@pytest.mark.slow
def test_an_exported_policy_keeps_its_normaliser_and_runs_without_rljax(tmp_path):
    agent = DQN(network=LINEAR, normalise_obs=True, learning_starts=1e6)
    run = rljax.train(0, agent, Gauge(jnp.zeros(1)), 1000)
    # Action 1 is better once the network sees more than 1, which is from an observation of 105.
    params = params_of([[0, 1]])
    params["head"]["bias"] = jnp.array([1.0, 0.0])
    rljax.save(tmp_path / "policy", run.replace(state=run.state.replace(params=params)).policy)
    policy, obs = rljax.load(tmp_path / "policy"), [[2.0], [104.9], [105.1]]
    assert_allclose(agent.action_values(policy.state, jnp.array([105.0])), [1, 1], atol=1e-3)
    assert rljax.as_function(policy)(obs).tolist() == [0, 0, 1]

    (tmp_path / "policy.bin").write_bytes(rljax.export(policy).serialize())
    program = (
        "import jax, sys; act = jax.export.deserialize(bytearray(open('policy.bin', 'rb').read())).call;"
        f"print(act(jax.numpy.array({obs})).tolist(), 'rljax' in sys.modules)"
    )
    printed = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert printed.stdout == "[0, 0, 1] False\n"


def test_the_function_takes_one_observation_or_any_batch():
    run = rljax.train(0, QLearning(), Arms(jnp.array([1.0, 3.0, 2.0])), 300)
    act = rljax.as_function(run)
    assert (act(0).tolist(), act(np.zeros((2, 3), int)).tolist()) == (1, [[1] * 3] * 2)
    assert jax.jit(jax.vmap(act))(jnp.zeros(2, int)).tolist() == [1, 1]
    with pytest.raises(ValueError, match="obs must lie in"):
        act(1)


def test_masks_and_exploration_are_arguments():
    env = Masked(Arms(jnp.array([1.0, 3.0, 2.0])), lambda obs: [True] * 3)
    run, obs = rljax.train(0, QLearning(epsilon=1), env, 300), np.zeros(4000, np.int32)
    allowed = np.tile([True, False, True], (4000, 1))
    assert set(revived(run)(obs, allowed=allowed).tolist()) == {2}
    drawn = revived(run, explore=True)(obs, allowed=allowed, seed=np.uint32(1))
    assert_allclose(np.bincount(drawn) / 4000, [0.5, 0, 0.5], atol=0.03)
    assert_array_equal(rljax.as_function(run, explore=True)(obs, allowed=allowed[0], seed=1), drawn)
    with pytest.raises(ValueError, match="Pass allowed="):
        rljax.as_function(run)(0)
    with pytest.raises(ValueError, match="Pass a new seed="):
        rljax.as_function(run, explore=True)(0, allowed=allowed[0])


def untrained(agent, env):
    spec = rljax.envs.make(env).spec
    return rljax.Policy(
        agent, jax.jit(agent.init, static_argnums=1)(jax.random.key(0), spec), rljax.Clock.at(0), spec
    )


def test_continuous_actions_stay_within_their_bounds():
    actions = revived(untrained(PPO(network=LINEAR), Echo()), explore=True)(
        np.zeros(100, np.int32), seed=np.uint32(0)
    )
    assert (actions.shape, actions.min(), actions.max()) == ((100, 1), -1, 1)


@pytest.mark.slow_except("env0*")
@pytest.mark.parametrize(
    ("env", "obs"),
    [
        (Cards(), (RANDOM.integers(5, size=9), RANDOM.integers(2, size=9), RANDOM.normal(size=(9, 2)))),
        ("Breakout-MinAtar", RANDOM.integers(2, size=(9, 10, 10, 4)).astype(float)),
    ],
)
def test_tuples_and_images_export(env, obs):
    policy = untrained(DQN(buffer_size=10), env)
    assert_array_equal(revived(policy)(jax.device_put(obs)), policy(0, obs))


def test_a_recurrent_policy_carries_its_memory_as_one_vector():
    policy = untrained(PPO(network=MLP((8,)), memory_size=4), "Pendulum-v1")
    exported, act = rljax.export(policy), rljax.as_function(policy)
    memory, plain, own = jnp.zeros((2, exported.out_avals[1].shape[1])), None, policy.initial_memory(2)
    for obs in RANDOM.normal(size=(3, 2, 3)).astype(np.float32):
        expected, _, own = policy.act(jax.random.key(0), obs, memory=own)
        (action, memory), (again, plain) = exported.call(obs, memory=memory), act(obs, memory=plain)
        assert_allclose([action, again], [expected] * 2, atol=1e-6)
    assert not np.allclose(act(obs)[0], expected, atol=1e-6)


def first_action(key, obs):
    return 0


class Strip(Script):
    def render(self, state):
        return (np.arange(4) == state)[None].repeat(2, axis=0)


def test_an_animation_shows_one_episode_through_the_tasks_own_render(tmp_path):
    animation = rljax.animate(0, first_action, Strip(jnp.array([1.0, 2.0, 4.0])), path=tmp_path / "a.GIF")
    assert animation.episode_return == 7
    assert [frame[0, ::60, 0].tolist() for frame in animation.frames] == (255 * np.eye(3, 4)).tolist()
    with Image.open(tmp_path / "a.GIF") as gif:
        assert (gif.n_frames, gif.size) == (3, (240, 120))
    assert animation._repr_html_().startswith('<img src="data:image/gif;base64,R0lG')


@pytest.mark.slow_except("CartPole-v1", "Breakout*", "FourRooms*")
@pytest.mark.parametrize(
    "env", ["CartPole-v1", "Acrobot-v1", "Pendulum-v1", "Breakout-MinAtar", "FourRooms-misc", "grid"]
)
def test_gymnax_environments_are_drawn(env):
    env = Discretised("MountainCar-v0") if env == "grid" else rljax.envs.make(env)
    space = env.spec.action_space

    def policy(key, obs):
        return jnp.ones(1) if isinstance(space, Box) else jax.random.randint(key, (), 0, space.n)

    frames = np.array(rljax.animate(0, policy, env, max_steps=6).frames)
    assert (frames.ndim, frames.dtype, frames.shape[-1]) == (4, np.uint8, 3)
    assert (frames != frames[0]).any()


def test_what_cannot_be_drawn_or_saved_is_refused_before_playing(compilations):
    with pytest.raises(ValueError, match="Loop cannot be drawn"):
        rljax.animate(0, first_action, Loop())
    with pytest.raises(ValueError, match="Unknown animation format"):
        rljax.animate(0, first_action, Strip(np.ones(2)), path="a.mp4")
