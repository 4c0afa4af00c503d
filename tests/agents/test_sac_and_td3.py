import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import rljax
from rljax import Clock, Spec
from rljax.agents import SAC, TD3
from rljax.agents.experience import Batch
from rljax.envs import Task
from rljax.networks import MLP
from rljax.schedules import Linear
from rljax.spaces import Box, Discrete
from tests.toys import (
    LINEAR,
    Dial,
    Echo,
    assert_descends,
    block_of,
    in_numpy,
    leaves_equal,
    linear,
    scrambled,
)

KEY = jax.random.key(0)
SPEC = Spec(Box(shape=(3,)), Box([0, -2], [10, 2]))
BY_HAND = {"network": LINEAR, "optimizer": optax.sgd, "learning_rate": 0.1}
OBS, NEXT_OBS = np.random.default_rng(0).normal(size=(2, 6, 3))
UNIT_ACTION = np.random.default_rng(1).uniform(-1, 1, (6, 2))
BATCH = Batch(
    OBS, np.array([5, 0]) + np.array([5, 2]) * UNIT_ACTION, np.arange(6.0), 0.9, NEXT_OBS,
    terminated=np.arange(6) == 2, next_allowed=None, weight=np.linspace(0.5, 1, 6),
)  # fmt: skip
both = pytest.mark.parametrize("kind", [SAC, TD3])


def scrambled_state(agent):
    state = agent.init(KEY, SPEC)
    return state.replace(params=scrambled(state.params, 0), target_params=scrambled(state.target_params, 1))


def both_q(critics, obs, action):
    return np.array([linear(params, np.hstack([obs, action]))[:, 0] for params in critics])


def critic_loss(next_value):
    target = BATCH.reward + 0.9 * ~BATCH.terminated * next_value
    return lambda critics: np.mean(
        BATCH.weight * ((both_q(critics, OBS, UNIT_ACTION) - target) ** 2 / 2).sum(0)
    )


def test_one_sac_update_follows_its_three_losses_written_out_in_numpy():
    agent = SAC(**BY_HAND)
    state = scrambled_state(agent)
    old, alpha = in_numpy(state.params), np.exp(float(state.params["log_temperature"]))
    noise, next_noise = (np.asarray(jax.random.normal(key, (6, 2)), float) for key in jax.random.split(KEY))

    def draw(actor, obs, noise):
        mean, log_std = np.split(linear(actor, obs), 2, axis=1)
        log_std = log_std.clip(-10, 2)
        drawn = mean + np.exp(log_std) * noise
        log_density = stats.norm.logpdf(drawn, mean, np.exp(log_std)) + 2 * np.log(np.cosh(drawn))
        return np.tanh(drawn), log_density.sum(1)

    def soft_value(actor, critics, obs, noise):
        action, log_prob = draw(actor, obs, noise)
        return both_q(critics, obs, action).min(0) - alpha * log_prob

    next_value = soft_value(old["actor"], in_numpy(state.target_params["critics"]), NEXT_OBS, next_noise)
    losses = {
        "critics": critic_loss(next_value),
        "actor": lambda actor: -soft_value(actor, old["critics"], OBS, noise).mean(),
        "log_temperature": lambda log_alpha: -log_alpha * (draw(old["actor"], OBS, noise)[1].mean() - 2),
    }
    update = jax.jit(agent._update)(state, KEY, BATCH, Clock.at(0))
    for name, loss in losses.items():
        assert_descends(state.params[name], update.params[name], loss, 0.1)


def test_sacs_critics_do_not_shrink_its_actors_clipped_step():
    agent = SAC(**BY_HAND, max_grad_norm=1)
    state, update = scrambled_state(agent), jax.jit(agent._update)
    calm, wild = (update(state, KEY, BATCH._replace(reward=np.full(6, r)), Clock.at(0)) for r in (0.0, 1e3))
    assert leaves_equal(calm.params["actor"], wild.params["actor"])


def test_a_fixed_temperature_is_in_the_environments_units():
    agent = SAC(**BY_HAND, temperature=2, learn_temperature=False, normalise_rewards=True, num_envs=1)
    plain, update = scrambled_state(agent), jax.jit(agent._update)
    scaled = plain.replace(normaliser=plain.normaliser.add_rewards(block_of(reward=[[4]]), 0.9))
    found = update(scaled, KEY, BATCH, Clock.at(0))
    expected = jax.jit(agent.replace(temperature=0.5)._update)(plain, KEY, BATCH, Clock.at(0))
    assert_allclose(found.errors, expected.errors, rtol=1e-5)
    assert found.metrics[-1] == 2


def test_one_td3_update_follows_its_two_losses_written_out_in_numpy():
    agent = TD3(**BY_HAND, target_noise=1.5, target_noise_clip=0.9, train_every=1)
    state = scrambled_state(agent)
    target, noise = in_numpy(state.target_params), 1.5 * np.asarray(jax.random.normal(KEY, (6, 2)))
    action = np.tanh(linear(target["actor"], NEXT_OBS)) + noise.clip(-0.9, 0.9)
    assert abs(noise).max() > 0.9
    assert abs(action).max() > 1

    update, between = (jax.jit(agent._update)(state, KEY, BATCH, Clock.at(step)) for step in (2, 3))
    next_value = both_q(target["critics"], NEXT_OBS, action.clip(-1, 1)).min(0)
    assert_descends(state.params["critics"], update.params["critics"], critic_loss(next_value), 0.1)
    critics = in_numpy(update.params["critics"])

    def actor_loss(actor):
        return -both_q(critics, OBS, np.tanh(linear(actor, OBS)))[0].mean()

    assert_descends(state.params["actor"], update.params["actor"], actor_loss, 0.1)
    assert leaves_equal(between.params["actor"], state.params["actor"])


@pytest.mark.slow_except("agent1-*")
@pytest.mark.parametrize(
    ("agent", "moves"), [(SAC(), 80), (TD3(policy_delay=4), 20), (TD3(target_every=5), 48)]
)
def test_updates_and_target_moves_follow_their_periods(agent, moves):
    """With θ held at 1 and θ⁻ starting at 0, n Polyak moves leave 1 - (1 - τ)^n."""
    agent = agent.replace(
        network=LINEAR, num_envs=8, train_every=3, learning_starts=0, learning_rate=0, tau=0.01
    )
    state = agent.init(KEY, Echo().spec)
    ones, zeros = jax.tree.map(jnp.ones_like, state.params), jax.tree.map(jnp.zeros_like, state.target_params)
    run = rljax.train(0, agent, Echo(), 240, state=state.replace(params=ones, target_params=zeros))
    assert run.metrics["updates"].sum() == 80
    for leaf in jax.tree.leaves(run.state.target_params):
        assert_allclose(np.log1p(-leaf) / np.log(0.99), moves, atol=0.01)
    if isinstance(agent, TD3):
        assert optax.tree.get(run.state.opt_state["actor"], "count") == 80 // agent.policy_delay


@pytest.mark.slow_except("TD3")
@pytest.mark.parametrize("agent", [SAC(temperature=1e-6, learn_temperature=False), TD3()], ids=["SAC", "TD3"])
def test_a_time_out_bootstraps_from_the_observation_before_the_reset(agent):
    agent = agent.replace(
        network=LINEAR, gamma=0.9, learning_rate=Linear(0.05, 0, 20_000), tau=0.2, batch_size=16
    )
    run = rljax.train(0, agent, Dial(time_limit=2), 20_000)
    assert_allclose(agent.values(run.state, jnp.arange(2)), [9, 10], atol=0.03)


class Aim(Task):
    """One shot at a point in a lopsided box."""

    observation_space = Discrete(1)
    action_space = Box([[0], [-100]], [[10], [300]])

    def start(self, key):
        return 0

    def advance(self, key, state, action):
        return 0, -(((action[:, 0] - jnp.array([8, 0])) / jnp.array([5, 200])) ** 2).sum(), True


@pytest.mark.slow
@both
def test_it_finds_the_best_action_in_a_box_of_any_size_and_shape(kind):
    agent = kind(network=MLP((32,), jnp.tanh), learning_rate=Linear(0.01, 0, 12_000), batch_size=32)
    agent = agent.replace(target_entropy=-3) if kind is SAC else agent
    run = rljax.train(0, agent, Aim(), 12_000, reports=10)
    assert_allclose((run.policy(0, 0)[:, 0] - np.array([8, 0])) / np.array([5, 200]), 0, atol=0.07)
    if kind is SAC:
        assert_allclose(run.metrics["entropy"][-1], -3, atol=0.15)


@both
def test_exploration_is_uniform_at_first_and_then_the_actors(kind):
    agent = kind(network=LINEAR, learning_starts=100)
    state, obs = agent.init(KEY, SPEC), jnp.zeros((5000, 3))
    early, later = (jax.jit(agent.act)(state, KEY, obs, Clock.at(step)) for step in (99, 100))
    assert stats.kstest(early.action[:, 0], stats.uniform(0, 10).cdf).pvalue > 1e-3
    assert_allclose(early.log_prob, -np.log(10 * 4), rtol=1e-6)
    assert_allclose(agent.act(state, KEY, obs[:1], 0, explore=False).action, [[5, 0]])

    unit = (np.asarray(later.action, float) - [5, 0]) / [5, 2]
    if kind is TD3:
        expected = stats.norm.logpdf(unit, 0, 0.1)
    else:
        expected = stats.norm.logpdf(np.arctanh(unit)) - np.log1p(-(unit**2))
    assert_allclose(later.log_prob, expected.sum(1) - np.log(5 * 2), atol=5e-3)


def test_replay_holds_the_action_that_the_environment_got():
    run = rljax.train(0, TD3(network=LINEAR, exploration_noise=3, learning_starts=0), Echo(), 200)
    stored = run.state.replay.read(jnp.arange(200))
    assert abs(stored.action).max() == 1
    assert (stored.action[:, 0] == stored.reward).all()


@both
def test_images_reach_the_critics_through_convolutions(kind):
    agent, spec = kind(buffer_size=8), Spec(Box(0, 255, (10, 10, 3), np.uint8), Box(-1, 1, ()))
    state = jax.eval_shape(lambda: agent.init(KEY, spec))
    assert state.params["critics"][0]["torso"]["trunk"]["Dense_0"]["kernel"].shape == (128 + 1, 64)
    assert jax.eval_shape(agent.values, state, np.zeros((7, 10, 10, 3), np.uint8)).shape == (7,)


@both
def test_dtypes_are_the_same_with_x64(kind):
    def dtypes():
        agent = kind(network=LINEAR, normalise_obs=True, normalise_rewards=True, n_step=2, prioritised=True)
        run = jax.eval_shape(lambda: rljax.train(0, agent, Aim(), 64))
        return [leaf.dtype for leaf in jax.tree.leaves((run.state, run.metrics))]

    with jax.enable_x64(True):
        wide = dtypes()
    assert wide == dtypes()


@both
@pytest.mark.parametrize(
    ("space", "message"),
    [
        (Discrete(2), "needs continuous actions"),
        (Box(0, np.inf, (1,)), "needs bounded"),
        (Box([-1, 5], [1, 5]), "needs bounded"),
        (Box(shape=(1,), usual=Box(-2, 2, (1,))), "needs bounded.*cannot be traced"),
    ],
)
def test_unsuitable_actions_are_refused(kind, space, message):
    with pytest.raises(ValueError, match=f"{kind.__name__} {message}"):
        kind().init(KEY, Spec(Discrete(1), space))
