import gymnasium
import jax
import numpy as np
import pytest
from ale_py.vector_env import AtariVectorEnv
from gymnasium.wrappers import FrameStackObservation, TransformObservation
from numpy.testing import assert_array_equal

import rljax
from rljax import agents, host, placement
from rljax.loop.run import outline
from rljax.networks import MLP, ConvNet, default_torso
from tests.host.simulators import Recorder

TINY = agents.DQN(network=MLP(()), num_envs=2, buffer_size=200, learning_starts=10**6)


class Witness(gymnasium.vector.VectorWrapper):
    """Keeps the stacks as the emulator gave them."""

    def reset(self, **options):
        self.obs, info = super().reset(**options)
        self.steps = []
        return self.obs, info

    def step(self, actions):
        obs, reward, terminated, truncated, info = super().step(actions)
        ended = terminated | truncated
        reached = np.where(ended[:, None, None, None], info["final_obs"], obs) if ended.any() else obs
        self.steps.append((self.obs.copy(), reached.copy(), ended))
        self.obs = obs
        return obs, reward, terminated, truncated, info


def test_stored_stacks_are_the_emulators_across_episode_ends():
    games = Witness(AtariVectorEnv("pong", 2, autoreset_mode="SameStep", max_num_frames_per_episode=130))
    state = host.train(0, TINY, games, 160, progress=False).state
    obs, next_obs, ended = (np.concatenate(part) for part in zip(*games.steps, strict=True))
    stored = state.replay.read(np.arange(160))
    assert ended.sum() >= 4
    assert_array_equal(state.frames.read(stored.obs), obs)
    assert_array_equal(state.frames.read(stored.next_obs), next_obs)
    assert state.frames.written == 160 + 4 * (2 + ended[:-2].sum())
    games.close()


def test_a_million_frames_take_under_eight_gigabytes():
    agent = agents.preset("DQN", "atari")
    assert agent.buffer_size == 10**6
    assert 10**6 * 84 * 84 < placement.bytes_in(outline(agent, host.make("ALE/Pong-v5"))) < 7.5e9


def test_the_protocol():
    env = host.make("ale/spaceinvaders-v5")
    assert (env.spec.frame_stack, env.spec.time_limit, env.spec.reward_limit) == (4, 27_000, 1)
    assert default_torso(env.spec.observation_space) == ConvNet((32, 64, 64), (8, 4, 3), (4, 2, 1), (512,))
    with pytest.raises(ValueError, match="played whole"):
        host.make(env, episodic_life=True)


@pytest.mark.parametrize("name", ["ALE/Pong-v5", "Pong-v4"])
def test_a_step_is_four_frames_and_the_end_of_the_frames_is_a_time_out(name):
    env = host.make(name, max_num_frames_per_episode=20, noop_max=0)
    steps = host.train(0, Recorder(num_envs=1, actions=6), env, 12, progress=False).state["steps"]
    assert steps.truncated[:, 0].tolist() == ([False] * 4 + [True]) * 2 + [False] * 2
    assert not steps.terminated.any()


def test_agents_learn_from_clipped_rewards_and_scores_are_whole_games():
    """Invaders are worth 5 to 30 points, and a game has three lives."""
    agent = Recorder(num_envs=1, unroll=50, rows=1200, actions=6)
    run = host.train(0, agent, "ALE/SpaceInvaders-v5", 1200, by_episode=1, progress=False)
    steps = jax.device_get(run.state["steps"])
    length, score = (int(run.by_episode[name][0]) for name in ("episode_length", "episode_return"))
    assert set(steps.reward.flat) == {0, 1}
    assert score >= 5 * steps.reward[:length].sum() > 0
    assert steps.terminated[length - 1, 0]

    # The same actions, without stickiness, on the plain emulator.
    env = host.make("ALE/SpaceInvaders-v5", repeat_action_probability=0)
    played = host.evaluate(0, lambda key, obs: 1, env, episodes=1)
    plain = gymnasium.make("ALE/SpaceInvaders-v5", repeat_action_probability=0)
    plain.reset(seed=0)
    total, over = 0, False
    while not over:
        _, reward, over, _, info = plain.step(1)
        total += reward
    assert (played.returns[0], info["lives"]) == (total, 0)


def test_gymnasiums_own_frame_stack_is_stored_once_too():
    def make():
        game, space = gymnasium.make("ALE/Pong-v5"), gymnasium.spaces.Box(0, 255, (35, 32), np.uint8)
        return FrameStackObservation(TransformObservation(game, lambda x: x[::6, ::5, 0], space), 3)

    state = host.train(0, TINY, make, 20, progress=False).state
    assert (state.frames.tape.shape[1:], state.frames.written) == ((35, 32), 20 + 2 * 3)


@pytest.mark.slow
def test_a_stack_and_a_time_limit_are_seen_through_workers():
    def make():
        return FrameStackObservation(gymnasium.make("ale_py:ALE/Pong-v5", max_episode_steps=9), 3)

    spec = host.make(lambda: gymnasium.vector.AsyncVectorEnv([make], context="forkserver")).spec
    assert (spec.frame_stack, spec.time_limit) == (3, 9)


@pytest.mark.slow
@pytest.mark.optimised
@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("DQN", {"num_envs": 2, "buffer_size": 500, "learning_starts": 64, "train_every": 16, "n_step": 3}),
        ("PPO", {"num_envs": 2, "unroll": 32, "epochs": 1}),
        ("PQN", {"num_envs": 2, "minibatches": 2}),
    ],
)
def test_each_preset_trains_the_nature_network(name, changes):
    agent, env = agents.preset(name, "atari", **changes), host.make("ALE/Breakout-v5")
    begun = rljax.loop.run.start(jax.random.key(0), agent, env, None, None)
    run = host.train(0, agent, env, 256, reports=1, progress=False)
    assert not run.faults
    for before, after in zip(*(jax.tree.leaves(x.state.params) for x in (begun, run)), strict=True):
        assert (before != after).any()
    assert host.evaluate(0, run, episodes=2, max_steps=10).lengths.tolist() == [10, 10]
