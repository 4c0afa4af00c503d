import jax
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import rljax
from rljax import agents
from rljax.networks import MLP
from rljax.replay import Frames
from rljax.spaces import Box, Discrete
from tests.toys import block_of

K, STREAMS, UNROLL = 3, 2, 2


def stacks(rows, end_chance, jump_chance=0.0):
    """Every frame is a different number. An episode opens with any frames, and a jump replaces them all."""
    rng, numbers = np.random.default_rng(0), iter(range(1, 10**6))
    obs, next_obs = np.zeros((2, rows, STREAMS, K, 1), np.int32)
    first = rng.random((rows, STREAMS)) < end_chance
    first[0] = True
    for t, n in np.ndindex(rows, STREAMS):
        obs[t, n] = [[next(numbers)] for _ in range(K)] if first[t, n] else next_obs[t - 1, n]
        new = [[next(numbers)] for _ in range(K if rng.random() < jump_chance else 1)]
        next_obs[t, n] = [*obs[t, n], *new][-K:]
    return obs, next_obs, first, next(numbers) - 1


@pytest.mark.parametrize(("end_chance", "jump_chance"), [(0, 0), (0.2, 0.1), (1, 1)])
@pytest.mark.parametrize("written", [0, 2**32 - 40])
def test_each_frame_is_written_once_and_every_stack_still_held_reads_back(end_chance, jump_chance, written):
    obs, next_obs, first, count = stacks(120, end_chance, jump_chance)
    frames = Frames.empty(obs[0, 0], 40, UNROLL, STREAMS).replace(written=np.uint32(written))
    numbers = []
    for rows in np.arange(120).reshape(-1, UNROLL):
        frames, *pair = jax.jit(Frames.add)(frames, obs[rows], next_obs[rows], first[rows])
        numbers.append(pair)
    before, after = (np.concatenate(side) for side in zip(*numbers, strict=True))
    held = np.asarray(frames.holds(before))
    assert (int(frames.written) - written) % 2**32 == count
    assert not held[0].any()
    assert held.ravel()[-(40 if end_chance == 0 else frames.steps_assured) :].all()
    assert_array_equal(frames.read(before)[held], obs[held])
    assert_array_equal(frames.read(after)[held], next_obs[held])


@pytest.mark.parametrize("end_chance", [0.02, 0.9])
def test_an_agent_draws_only_stacks_that_really_followed_one_another(end_chance):
    obs, next_obs, first, _ = stacks(200, end_chance)
    agent = agents.DQN(network=MLP(()), num_envs=STREAMS, unroll=UNROLL, buffer_size=120, batch_size=2000)
    state = agent.init(
        jax.random.key(0), rljax.Spec(Box(shape=(K, 1), dtype=np.int32), Discrete(2), frame_stack=K)
    )
    order, store = np.arange(400).reshape(200, STREAMS), jax.jit(agent._store)
    for rows in np.arange(200).reshape(-1, UNROLL):
        state = store(
            state, block_of(obs=obs[rows], next_obs=next_obs[rows], first=first[rows], reward=order[rows])
        )
    _, batch = jax.jit(agent._draw)(state, jax.random.key(1), rljax.Clock.at(0))
    drawn = np.asarray(batch.reward, int)
    assert_array_equal(batch.obs, obs.reshape(400, K, 1)[drawn])
    assert_array_equal(batch.next_obs, next_obs.reshape(400, K, 1)[drawn])
    assert len(set(drawn)) == 120 if end_chance < 0.1 else 30 < len(set(drawn)) < 120
