import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import rljax
from rljax.agents import DQN, IQN, PPO, RND, SAC, VIME, CertaintyEquivalent, CountBonus, QLearning, WithBonus
from rljax.agents.bonus.scale import MedianScale
from rljax.config import Settings
from rljax.envs import Discretised
from rljax.networks import MLP
from rljax.schedules import Linear
from rljax.spaces import Box, Discrete
from rljax.testing import check_agent
from tests.toys import Cards, Loop, Script, block_of, leaves_equal

KEY = jax.random.key(0)
ON_POLICY = PPO(network=MLP((8,)), num_envs=4, unroll=8, epochs=1, minibatches=2)
REPLAY = DQN(network=MLP((8,)), num_envs=4, learning_starts=20, batch_size=8, buffer_size=200)
SMALL = {"hidden": (8,), "buffer_size": 200, "batch_size": 8, "train_every": 16, "median_steps": 16}


class EndlessCards(Cards):
    def advance(self, key, state, action):
        return self.start(key), action == state[1], False


class Constant(Settings):
    value: float = 1.0

    def init(self, key, spec):
        return ()

    def reward(self, state, key, block, clock):
        return state, jnp.full(block.reward.shape, self.value), {}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "bonus", "env"),
    [
        (ON_POLICY.replace(memory_size=4), VIME(**SMALL), "SparseSwingUp"),
        (REPLAY, RND(**SMALL), "SparseSwingUp"),
        (QLearning(), CountBonus(), "LongChain"),
    ],
    ids=["VIME", "RND", "counts"],
)
def test_the_contract_holds(agent, bonus, env):
    check_agent(WithBonus(agent, bonus, weight=0.1), env)


@pytest.mark.slow_except("tuples", "NaN")
@pytest.mark.parametrize(
    ("agent", "bonus", "env"),
    [
        (ON_POLICY, VIME(**SMALL), EndlessCards(time_limit=5)),
        (REPLAY, VIME(**SMALL), "CartPole-v1"),
        (
            SAC(network=MLP((8,)), learning_starts=20, batch_size=8, buffer_size=200),
            VIME(**SMALL),
            "Pendulum-v1",
        ),
        (QLearning(), Constant(np.nan), "RandomWalk"),
    ],
    ids=["tuples", "replay", "continuous", "NaN"],
)
def test_with_no_weight_the_run_is_the_base_agents(agent, bonus, env):
    alone, wrapped = (
        rljax.train(0, agent, env, 320),
        rljax.train(0, WithBonus(agent, bonus, weight=0), env, 320),
    )
    assert leaves_equal((wrapped.state.agent, wrapped.streams), (alone.state, alone.streams))
    if isinstance(bonus, VIME):
        weighted = rljax.train(0, WithBonus(agent, bonus, weight=0.1), env, 320)
        assert not leaves_equal(weighted.state.agent.params, alone.state.params)


def test_the_agent_learns_the_bonus_once_but_returns_stay_the_tasks_own():
    agent = WithBonus(QLearning(gamma=1, learning_rate=0.5), Constant(2.0), weight=10)
    run = rljax.train(0, agent, Discretised(Script(jnp.array([5.0, -3, 10])), 3, 0, 3), 3000)
    assert (run.metrics["episode_return"] == 12).all()
    assert (rljax.evaluate(0, run).returns == 12).all()
    assert_allclose(
        agent.values(run.state, jnp.arange(3)), [12 + 40, 7 + 20, 10], atol=1e-3
    )  # None at the end.
    assert_allclose(run.metrics["bonus"], 40 / 3, rtol=1e-6)
    assert run.policy.state.bonus is None
    assert run.policy.table().shape == (3, 2)


def test_the_weight_follows_its_schedule_and_bonuses_add_up():
    inner = WithBonus(QLearning(), Constant(), weight=Linear(1, 0, 4))
    agent = WithBonus(WithBonus(inner, Constant(), weight=3), Constant(), weight=5)
    run = rljax.train(0, agent, Loop(), 6, reports=6)
    assert run.metrics["bonus"].tolist() == [1, 0.75, 0.5, 0.25, 0, 0]
    assert run.metrics["outer_bonus"].tolist() == [3] * 6
    assert run.metrics["outer_outer_bonus"].tolist() == [5] * 6


def test_the_agents_own_readers_take_the_wrappers_state():
    agent = WithBonus(CertaintyEquivalent(initial_value=7), CountBonus())
    assert agent.model(agent.init(KEY, Loop().spec)).rewards.tolist() == [[7]]

    agent = WithBonus(IQN(buffer_size=10), CountBonus())
    quantiles = jax.eval_shape(lambda: agent.quantiles(agent.init(KEY, Loop().spec), 0, [0.1, 0.5, 0.9]))
    assert quantiles.shape == (3, 1)


def scaled(*blocks, batches=10, batch_steps=1):
    scale, outputs = MedianScale.blank(batches), []
    for block in map(jnp.float32, blocks):
        scale, output = scale.normalise(jnp.abs(block), block >= 0, batch_steps)
        outputs.append(output.tolist())
    return outputs


def test_gains_are_divided_by_the_mean_of_the_latest_medians():
    assert_allclose(scaled([2, 1, 7], [1, 4, 9]), [[0, 0, 0], [1 / 3, 4 / 3, 3]], rtol=1e-6)
    assert_allclose(scaled([100], [2], [1, 3, 5, 40], batches=2)[2], np.array([1, 3, 5, 40]) / 3, rtol=1e-6)
    # A step that does not count, written here as negative, is in no median.
    assert_allclose(scaled([-50], [2, -99, -99], [4])[2], [4 / 3], rtol=1e-6)
    # Small blocks make a batch together: (1 + 3) / 2, and then 6.
    assert scaled([1], [3], [6], batch_steps=2)[2] == [1.5]


def test_a_median_of_zero_or_a_huge_gain_gives_a_finite_bonus():
    assert scaled([0, 0, 0], [0, 0, 5])[1] == [0, 0, 0]
    assert scaled([1e-30] * 3, [1e-30, 1e-30, 1e30])[1] == [1, 1, 1000]


def test_counts_take_in_repeats_and_do_not_stall():
    state = CountBonus().init(KEY, rljax.Spec(Discrete(3), Discrete(1)))
    state = state.replace(visits=state.visits.at[2].set(2**24))
    block = block_of(reward=[[0] * 5], next_obs=[[0, 0, 1, 1, 2]], terminated=[[0, 0, 0, 1, 0]])
    state, bonus, _ = CountBonus().reward(state, KEY, block, 0)
    assert state.visits.tolist() == [2, 1, 2**24 + 1]
    assert_allclose(bonus[0], [2**-0.5, 2**-0.5, 1, 1, 2**-12], rtol=1e-6)


def test_a_grid_makes_continuous_observations_countable():
    bonus = CountBonus(bins=(2, 4))
    state = bonus.init(KEY, rljax.Spec(Box(0, 1, (2,)), Discrete(1)))
    block = block_of(reward=[[0] * 3], next_obs=[[[0.1, 0.1], [0.4, 0.2], [0.1, 0.3]]])
    assert_allclose(bonus.reward(state, KEY, block, 0)[1][0], [2**-0.5, 2**-0.5, 1], rtol=1e-6)


@pytest.mark.slow_except("VIME")
@pytest.mark.parametrize("kind", [VIME, RND])
def test_novelty_falls_on_what_is_seen_often_and_stays_higher_on_what_is_new(kind):
    bonus, random = kind(train_every=8), np.random.default_rng(0)

    def steps(centre):
        obs, action = (
            random.normal(centre, 1, (16, 16, 2)).astype(np.float32),
            random.integers(2, size=(16, 16)),
        )
        return block_of(
            reward=np.zeros((16, 16)), obs=obs, action=action, next_obs=np.sin(obs) + action[..., None]
        )

    seen, new = (
        steps(0),
        steps(0)._replace(**{name: getattr(steps(4), name) + 4 for name in ("obs", "next_obs")}),
    )
    state, reward, history = (
        bonus.init(KEY, rljax.Spec(Box(shape=(2,)), Discrete(2))),
        jax.jit(bonus.reward),
        [],
    )
    for turn in range(60):
        state, _, metrics = reward(state, KEY, seen, rljax.Clock.at(256 * turn))
        history.append(metrics["novelty"].total / metrics["novelty"].weight)
    assert history[-1] < history[0] / 3
    assert np.median(bonus.assess(state, new)) > 10 * np.median(bonus.assess(state, seen))


def test_weight_decay_leaves_the_random_network_alone():
    bonus = RND(**SMALL, optimizer=optax.adamw)
    start = bonus.init(KEY, rljax.Spec(Discrete(2), Discrete(1)))
    after = jax.jit(bonus.reward)(start, KEY, block_of(reward=np.zeros((16, 1))), rljax.Clock.at(0))[0]
    assert [leaves_equal(after.params[name], start.params[name]) for name in ("target", "predictor")] == [
        True,
        False,
    ]


def test_the_model_sees_the_action_that_the_environment_took_and_no_terminal_successor():
    bonus = VIME(**SMALL)
    start = bonus.init(KEY, rljax.Spec(Box(shape=(1,)), Box(0, 10, (1,))))

    def after(action, last_obs):
        obs, next_obs = (
            np.arange(16.0).reshape(16, 1, 1),
            np.append(np.arange(1, 16), last_obs).reshape(16, 1, 1),
        )
        fields = {
            "obs": obs,
            "next_obs": next_obs,
            "action": np.full((16, 1, 1), action),
            "terminated": obs[..., 0] == 15,
        }
        return jax.jit(bonus.reward)(
            start, KEY, block_of(reward=np.zeros((16, 1)), **fields), rljax.Clock.at(0)
        )

    assert leaves_equal(after(10.0, 16), after(99.0, np.nan))
    assert not leaves_equal(after(10.0, 16)[0].params, after(9.0, 16)[0].params)


@pytest.mark.slow
def test_it_sweeps_and_resumes_like_any_agent(tmp_path):
    agent = WithBonus(ON_POLICY, VIME(**SMALL))
    call = {
        "grid": {"weight": [0.1], "gamma": [0.5], "bonus.noise_std": [1, 5]},
        "seeds": 2,
        "progress": False,
    }
    rljax.sweep(agent, "SparseSwingUp", steps=64, checkpoint=tmp_path, **call)
    rljax.sweep(agent, "SparseSwingUp", steps=128, checkpoint=tmp_path, **call)
    resumed, whole = rljax.load(tmp_path), rljax.sweep(agent, "SparseSwingUp", steps=128, keep="run", **call)
    assert resumed.run(1, 0).agent == WithBonus(ON_POLICY.replace(gamma=0.5), VIME(**SMALL, noise_std=1), 0.1)
    assert leaves_equal(resumed.run(1, 0), whole.run(1, 0))
    assert_array_equal(resumed.metrics["bonus"], whole.metrics["bonus"])


@pytest.mark.slow
@pytest.mark.optimised
def test_vime_solves_the_sparse_mountain_car_where_ppo_never_sees_the_goal():
    base = PPO(normalise_obs=True)
    call = {"env": "SparseMountainCar", "seeds": 4, "steps": 120_000, "progress": False}
    results = rljax.sweep(WithBonus(base, VIME()), grid=[{}, {"weight": 0}], **call)
    assert (results.scores[0] > 0.5).sum() >= 3
    assert np.nanmax(results.metrics["episode_return"][1]) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: WithBonus(VIME(), PPO()), "agent must be an agent"),
        (lambda: WithBonus(PPO(), VIME), "such as rljax.agents.VIME"),
        (lambda: WithBonus(PPO(), VIME(), weight=-1), "weight must be"),
        (
            lambda: rljax.train(0, WithBonus(PPO(), CountBonus()), "SparseSwingUp", 1e4),
            "Pass bins, or use VIME",
        ),
        (lambda: rljax.train(0, WithBonus(PPO(), CountBonus(bins=4)), "SparseSwingUp", 1e4), "Pass low="),
        (lambda: CountBonus(low=0, high=1), "Pass bins too"),
        (lambda: CountBonus(bins=4).init(KEY, rljax.Spec(Box(0, 1, (99,)), Discrete(2))), "Lower bins"),
        (lambda: rljax.train(0, WithBonus(PPO(), RND(buffer_size=99)), Loop(), 1e4), "must hold a block"),
        (
            lambda: rljax.sweep(WithBonus(PPO(), RND()), Loop(), seeds=1, steps=1e4, memory=1e6),
            "Lower bonus.buffer_size",
        ),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises((TypeError, ValueError, MemoryError), match=message):
        call()
