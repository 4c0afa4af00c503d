import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from tests.toys import Script, ShortOrLong, Spy


def test_episodes_are_recorded_across_blocks_and_resumes():
    def measure(state, step):
        return {
            "last": step.reward,
            "sum": rljax.Count(jnp.stack([step.reward, 1])),
            "mean": rljax.Mean(step.reward, 1),
        }

    env = Script(rewards=jnp.array([5.0, -3, 10]))
    run = rljax.train(0, Spy(num_envs=1), env, 4, measure=measure, by_episode=3)
    np.testing.assert_array_equal(run.by_episode["episode_return"], [12, np.nan, np.nan])
    record = rljax.resume(run, 100).by_episode
    expected = {"episode_return": 12, "episode_length": 3, "last": 10, "sum": [12, 3], "mean": 4}
    assert {name: values.tolist() for name, values in record.items()} == {
        name: [x] * 3 for name, x in expected.items()
    }


def test_short_episodes_are_not_recorded_first():
    run = rljax.train(0, Spy(num_envs=1000), ShortOrLong(), 100_000, by_episode=1000)
    assert run.by_episode["episode_length"].mean() == pytest.approx(50.5, abs=4 * 49.5 / np.sqrt(1000))


def test_recording_is_asked_for_and_changes_nothing():
    plain, recorded = (
        rljax.train(0, rljax.agents.Sarsa(), "RandomWalk", 200, by_episode=n) for n in (None, 1e1)
    )
    np.testing.assert_array_equal(plain.state.table.values, recorded.state.table.values)
    with pytest.raises(AttributeError, match="by_episode=n"):
        _ = plain.by_episode
