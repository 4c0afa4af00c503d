"""What holds for every built-in agent that it can apply to. A new agent joins these tests by itself."""

import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import Clock, Spec, agents
from rljax.cli.train import AGENTS
from rljax.schedules import Linear
from rljax.spaces import Box, Discrete
from tests.toys import LINEAR, block_of, leaves_equal

KEY = jax.random.key(0)
KINDS = list(AGENTS.values())
CONTINUOUS = [agents.SAC, agents.TD3]
EITHER = [agents.A2C, agents.PPO, agents.REINFORCE]
DISCRETE = [kind for kind in KINDS if kind not in CONTINUOUS]
BONUSES = [agents.CountBonus, agents.RND, agents.VIME]
SMALL = {
    "network": LINEAR, "hidden": (2,), "num_envs": 2, "unroll": 2, "epochs": 1, "minibatches": 1,
    "buffer_size": 32, "batch_size": 4, "learning_starts": 0, "train_every": 2, "plan_every": 2,
    "acting_fractions": 2, "max_episode_steps": 30,
}  # fmt: skip


def settings_of(kind):
    return {field.name for field in dataclasses.fields(kind)}


def having(setting):
    return [kind for kind in (*KINDS, *BONUSES) if setting in settings_of(kind)]


def small(kind, **changes):
    """Make an agent with those of the settings that it has. A bonus goes to Q-learning."""
    part = kind(**{name: x for name, x in (SMALL | changes).items() if name in settings_of(kind)})
    return agents.WithBonus(small(agents.QLearning, **changes), part, 0.1) if kind in BONUSES else part


def start(agent, spec):
    return jax.jit(lambda key: agent.init(key, spec))(KEY)


def each(kinds):
    return pytest.mark.parametrize("kind", kinds)


@each(KINDS)
def test_settings_out_of_range_or_misspelt_are_refused(kind):
    wrong = {"gamma": 1.5, "num_envs": 0, "unroll": 2.5, "epsilon": -0.1, "lam": 2, "learning_rate": -1}
    for name in settings_of(kind) & wrong.keys():
        with pytest.raises(ValueError, match=f"^{name} must be"):
            kind(**{name: wrong[name]})
    with pytest.raises(TypeError, match="Did you mean 'gamma'"):
        kind(gama=0.9)


@each([*KINDS, agents.RND, agents.VIME])
def test_no_real_setting_selects_the_program(kind):
    halved = {name: value / 2 for name, value in vars(kind()).items() if isinstance(value, float)}
    assert halved
    assert kind() == kind() != kind(**halved)
    assert jax.tree.structure(kind()) == jax.tree.structure(kind(**halved))


@each([kind for kind in DISCRETE if kind not in EITHER])
def test_continuous_actions_are_refused(kind):
    with pytest.raises(ValueError, match=r"needs discrete actions.*Use PPO"):
        small(kind).init(KEY, Spec(Discrete(2), Box(-1, 1, (1,))))


@pytest.mark.slow_except("MonteCarloControl", "VIME")
@each([*DISCRETE, *BONUSES])
def test_tuples_of_indices_are_observations_and_x64_changes_no_dtype(kind):
    def dtypes():
        run = jax.eval_shape(lambda: rljax.train(0, small(kind), "Blackjack", 8))
        return [leaf.dtype for leaf in jax.tree.leaves((run.state, run.metrics, run.clock))]

    with jax.enable_x64(True):
        wide = dtypes()
    assert wide == dtypes()


def with_action_values(state, q):
    if hasattr(state, "table"):
        return state.replace(table=state.table.replace(values=np.broadcast_to(q, state.table.values.shape)))
    if hasattr(state, "weights"):
        return state.replace(weights=q[:, None])
    head = {"weights": np.zeros_like(state.params["head"]["weights"]), "bias": q}
    return state.replace(params=state.params | {"head": head})


@pytest.mark.slow_except("DoubleQLearning", "LinearQLearning", "IQN", "PQN")
@each(having("epsilon"))
def test_exploration_draws_the_chances_that_it_states(kind):
    state, draws = start(small(kind), Spec(Discrete(1), Discrete(4), masked=True)), 40_000
    act = jax.jit(kind.act)
    for (first, last), clock, q, allowed, expected in [
        ((0, 0), 0, [0, 0, 0, 0], [1, 1, 1, 1], [0.25] * 4),
        ((0.3, 0.3), 0, [1, 1, 0, 9], [1, 1, 1, 0], [0.45, 0.45, 0.1, 0]),
        ((1, 1), 0, [0, 9, 0, 9], [1, 0, 1, 0], [0.5, 0, 0.5, 0]),
        ((0, 0), 0, [-2e9, 0, 0, 0], [1, 0, 0, 0], [1, 0, 0, 0]),
        ((1, 0.1), 500, [0, 1, 9, 9], [1, 1, 0, 0], [0.275, 0.725, 0, 0]),
        ((1, 0.1), 2**32 + 5, [0, 1, 9, 9], [1, 1, 0, 0], [0.05, 0.95, 0, 0]),
        ((0.5, 0.5), 0, [0, 1, 9, 9], [1, 1, 0, 0], [0.25, 0.75, 0, 0]),
    ]:
        agent, mask = small(kind, epsilon=Linear(first, last, 1000)), np.tile(np.bool(allowed), (draws, 1))
        now = with_action_values(state, np.float32(q)), KEY, np.zeros(draws, np.int32), Clock.at(clock)
        action, log_prob, _ = jax.device_get(act(agent, *now, allowed=mask))
        assert_allclose(np.bincount(action, minlength=4) / draws, expected, atol=0.01)
        assert_allclose(np.exp(log_prob), np.take(expected, action), rtol=1e-5)
    assert_allclose((action.reshape(-1, 2) == 0).all(1).mean(), 0.0625, atol=0.007)  # Two at once.


@pytest.mark.slow_except("A2C", "DoubleQLearning", "LinearSarsa")
@each(DISCRETE)
def test_a_masked_action_and_an_end_that_allows_none_spoil_nothing(kind):
    agent, shape = small(kind), (2, 2)
    before, ones = start(agent, Spec(Discrete(1), Discrete(3), masked=True)), np.ones(shape)
    masks = {
        "allowed": np.tile([True, True, False], (*shape, 1)),
        "next_allowed": np.zeros((*shape, 3), bool),
    }
    block = block_of(reward=[[1, 2], [3, 4]], log_prob=np.log(ones / 2), first=ones, terminated=ones, **masks)
    after, metrics = jax.jit(agent.learn)(before, KEY, block, Clock.at(0))
    assert not leaves_equal(agent.for_acting(before), agent.for_acting(after))
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves((after, metrics)))
    if kind in (agents.A2C, agents.PPO):  # Their logits start near 0.
        assert_allclose(metrics["entropy"], np.log(2), atol=1e-3)


def after_blocks(agent, blocks):
    """Return a function that has two seeds learn side by side from a clock on, and gives the metrics."""
    actions = Box(-1, 1, ()) if type(agent) in CONTINUOUS else Discrete(1)
    zeros = np.zeros((1, agent.num_envs))
    block = block_of(reward=zeros, action=zeros.astype(actions.dtype), terminated=zeros + 1)

    def learn(key, clock):
        def step(carry, _):
            state, metrics = agent.learn(carry[0], key, block, carry[1])
            return (state, carry[1].after(agent.num_envs)), metrics

        return jax.lax.scan(step, (agent.init(key, Spec(Discrete(1), actions)), clock), length=blocks)[1]

    program = jax.jit(jax.vmap(learn, (0, None)))
    return lambda clock: jax.device_get(program(jax.random.split(KEY), Clock.at(clock)))


JUST_BELOW_32_BITS = 2**31 - 8, 2**32 - 136  # Both are multiples of 60.


@pytest.mark.slow_except("4-10-1000-91-RND", "8-3-240-49-IQN")
@each(having("train_every"))
@pytest.mark.parametrize(
    ("num_envs", "period", "steps", "after_warm_up"), [(4, 10, 1000, 91), (8, 3, 240, 49)]
)
def test_updates_keep_their_period_and_vmap_computes_no_others(kind, num_envs, period, steps, after_warm_up):
    calls = []

    def counting(learning_rate):
        def update(grads, state, params):
            jax.debug.callback(lambda: calls.append(1))
            return jax.tree.map(jnp.zeros_like, grads), state

        return optax.GradientTransformation(lambda params: (), update)

    agent = small(
        kind, num_envs=num_envs, unroll=1, train_every=period, learning_starts=95, optimizer=counting
    )
    learn = after_blocks(agent, steps // num_envs)
    for clock in (0, *JUST_BELOW_32_BITS):
        calls.clear()
        learn(clock)
        jax.effects_barrier()
        updates = steps // period if clock or kind in BONUSES else after_warm_up
        actor_updates = (updates + 1) // 2  # TD3's, on the even multiples of the period.
        assert len(calls) == {agents.SAC: 3 * updates, agents.TD3: updates + actor_updates}.get(kind, updates)


@pytest.mark.slow
def test_planning_keeps_its_period():
    learn = after_blocks(agents.CertaintyEquivalent(num_envs=4, plan_every=10), 250)
    for clock in (0, *JUST_BELOW_32_BITS):
        assert learn(clock)["bellman_residual"].weight.sum(1).tolist() == [100, 100]


@each(having("buffer_size"))
def test_frames_stay_bytes_in_replay(kind):
    actions = Box(-1, 1, ()) if kind in CONTINUOUS else Discrete(2)
    spec = Spec(Box(0, 255, (84, 84), np.uint8), actions)
    state = jax.eval_shape(lambda: kind(buffer_size=1e6).init(KEY, spec))
    assert rljax.placement.bytes_in(state.replay) < 10**6 * (2 * 84 * 84 + 16)


@pytest.mark.slow
@each([*KINDS, *BONUSES])
def test_a_run_saved_in_mid_episode_goes_on_and_acts_as_if_it_had_not_been(kind, tmp_path):
    agent = small(kind, normalise_obs=True, normalise_rewards=True, prioritised=True)
    env = rljax.envs.make("RandomWalk", states=9, time_limit=5)
    if kind in having("network"):
        env = rljax.envs.make("SparseSwingUp", time_limit=5, continuous=kind in CONTINUOUS)
    run = rljax.train(0, agent, env, 24)
    assert run.scoreboard.lengths.any()
    for name, value in {"run": run, "policy": run.policy}.items():
        rljax.save(tmp_path / name, value)
    assert leaves_equal(rljax.resume(rljax.load(tmp_path / "run"), 24), rljax.resume(run, 24))
    assert leaves_equal(jax.device_put(rljax.load(tmp_path / "policy")), run.policy)
