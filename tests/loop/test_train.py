import gc

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax.agents import DQN, PPO, REINFORCE
from rljax.envs import Masked
from rljax.networks import MLP
from rljax.schedules import Linear
from rljax.spaces import Discrete
from tests.toys import LINEAR, Arms, Loop, Script, Settle, Spy, leaves_equal, weights

SMALL = DQN(network=MLP((8,)), learning_starts=50, batch_size=8, buffer_size=300)


class LeafSizes(Spy):
    num_envs: int = 2


@pytest.mark.parametrize(("num_envs", "budget", "taken"), [(4, 100, 100), (8, 100, 96), (8, 1e5, 100_000)])
def test_the_budget_is_never_exceeded_and_the_true_count_is_stated(num_envs, budget, taken):
    run = rljax.train(0, Spy(num_envs, 1), Loop(), budget, reports=5)
    assert run.steps == run.state["steps"] == run.report_steps[-1] == taken
    assert run.streams.situation.state[1].sum() == taken  # The environments' own count.
    assert np.ptp(np.diff(run.report_steps, prepend=0)) <= num_envs


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"steps": 7}, "less than one block of 8 steps"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"steps": 1e15, "reports": 1}, "Raise reports"),
        ({"reports": 0}, "reports must be"),
        ({"env": "CartPol"}, "Did you mean 'CartPole-v1'"),
        ({"agent": DQN}, "Pass an instance"),
        ({"agent": "dqn"}, "agent must be an agent"),
        ({"key": -1}, "seed must be"),
        ({"key": Spy()}, "must be a random key"),
        ({"key": np.arange(3)}, "sweep or jax.vmap"),
        ({"state": {"steps": 0}}, "state does not fit"),
        ({"agent": LeafSizes()}, "must be static"),
        ({"measure": lambda state, step: {"m": rljax.Mean(jnp.ones(2), jnp.ones(2))}}, "one weight"),
        ({"measure": lambda state, step: step.reward}, "must return a dict"),
        ({"measure": lambda state, step: {"episodes": 1}}, "Two metrics are named 'episodes'"),
    ],
)
def test_bad_calls_are_refused_before_compiling(changes, message, compilations):
    arguments = {"key": jax.random.key(0), "agent": Spy(), "env": Loop(), "steps": 8} | changes
    jnp.asarray(np.arange(3))
    compilations()
    with pytest.raises((ValueError, TypeError), match=message):
        rljax.train(**arguments)
    assert compilations() == 0


def test_every_spelling_of_a_key_gives_the_same_bits():
    keys = [
        7,
        np.int64(7),
        jnp.array(7),
        jax.random.key(7),
        jax.random.PRNGKey(7),
        np.asarray(jax.random.PRNGKey(7)),
    ]
    first, *others = (rljax.train(key, SMALL, "CartPole-v1", 200) for key in keys)
    assert all(leaves_equal(first, other) for other in others)


def test_another_key_changes_every_source_of_chance():
    a, b = (rljax.train(seed, SMALL.replace(learning_rate=0), "CartPole-v1", 10) for seed in (0, 1))
    assert not leaves_equal(a.state.params, b.state.params)
    steps = [run.state.replay.layout.gather(run.state.replay.rows, jnp.arange(10)) for run in (a, b)]
    assert not leaves_equal(steps[0].obs, steps[1].obs)
    assert not leaves_equal(steps[0].action, steps[1].action)
    assert len(np.unique(steps[0].obs[:, 0])) == 10


def test_learn_gets_a_fresh_key_for_each_seed_and_block():
    def draws(seed):
        run = rljax.train(
            seed, Spy(), Loop(), 8 * 500, reports=500, measure=lambda state, _: {"u": state["draw"]}
        )
        return run.metrics["u"]

    u = np.asarray(jax.vmap(draws)(jnp.arange(20)))
    assert len(np.unique(u)) > 9950
    assert abs(np.corrcoef(u[:, 1:].ravel(), u[:, :-1].ravel())[0, 1]) < 0.04
    assert abs(np.corrcoef(u[1:].ravel(), u[:-1].ravel())[0, 1]) < 0.04


def test_looking_and_chunking_change_nothing():
    plain = rljax.train(0, SMALL, "CartPole-v1", 500, reports=1)
    watched = rljax.train(0, SMALL, "CartPole-v1", 500, measure=lambda s, t: {"v": SMALL.values(s, t.obs)})
    chunked = rljax.train(0, SMALL, "CartPole-v1", 10)
    for _ in range(49):
        rljax.evaluate(0, chunked, episodes=2)
        chunked = rljax.resume(chunked, 10)
    assert leaves_equal(plain.state, watched.state)
    assert leaves_equal(plain.replace(metrics={}), chunked.replace(metrics={}))


@pytest.mark.slow_except("agent0")
@pytest.mark.parametrize(
    "agent", [SMALL, PPO(num_envs=2, unroll=5, minibatches=2), REINFORCE(num_envs=2, unroll=5)]
)
def test_ten_chunks_compile_once(agent, compilations):
    run = rljax.resume(rljax.train(0, agent, "CartPole-v1", 100), 100)
    assert compilations()
    for _ in range(9):
        run = rljax.resume(run, 100)
    assert compilations() == 0


def test_new_values_and_budgets_compile_nothing(compilations):
    def train(seed, value, steps):
        agent = DQN(network=MLP([5]), learning_rate=value / 100, gamma=value, epsilon=Linear(1, value, steps))
        return rljax.train(seed, agent, rljax.envs.make("CartPole-v1", length=value), steps, reports=2)

    train(0, 0.5, 100)
    assert compilations()
    train(1, 1, 300)
    train(jax.random.key(2), np.float32(0.3), 1e3)
    assert compilations() == 0


@pytest.mark.slow
@pytest.mark.optimised
def test_neither_the_program_nor_its_memory_grows_with_the_budget():
    def size(steps):
        lowered = jax.jit(lambda seed: rljax.train(seed, SMALL, "CartPole-v1", steps, reports=100)).lower(0)
        memory = lowered.compile().memory_analysis()
        return lowered.as_text().count("\n"), memory.temp_size_in_bytes, memory.output_size_in_bytes

    assert size(10**3) == size(10**10)
    runs = jax.eval_shape(
        jax.vmap(lambda k: rljax.train(k, SMALL, "CartPole-v1", 1e7, reports=100)), jnp.arange(1000)
    )
    assert {metric.size * metric.dtype.itemsize for metric in runs.metrics.values()} == {400_000}


def test_a_hundred_runs_leave_nothing_behind():
    def live_after(runs):
        for seed in range(runs):
            rljax.train(seed, SMALL, "CartPole-v1", 100)
        gc.collect()
        return len(jax.live_arrays())

    assert live_after(2) == live_after(100)


def test_memory_is_reset_at_either_end_and_learn_gets_its_starting_value():
    for env in (Script(jnp.ones(3)), Loop(time_limit=3)):
        state = rljax.train(0, Spy(), env, 16).state  # The spy reports its memory as log_prob.
        assert state["log_prob"][:, 0].tolist() == [1, 2, 0, 1]
        assert state["first"][:, 0].tolist() == [0, 0, 1, 0]
        assert state["memory"].tolist() == [1, 1]
        assert state["clock"] == 8


def test_a_window_without_an_episode_has_no_return():
    run = rljax.train(0, Spy(1, 1), Script(jnp.array([5, -3, 10])), 6, reports=6)
    assert_allclose(run.metrics["episode_return"], [np.nan, np.nan, 12] * 2)
    assert_allclose(run.metrics["episode_length"], [np.nan, np.nan, 3] * 2)
    assert run.metrics["episodes"].tolist() == [0, 0, 1] * 2


def test_measure_takes_values_weighted_means_and_counts():
    def measure(state, step):
        paid = step.reward > 0
        return {"mean": step.reward, "gain": rljax.Mean(step.reward * paid, paid), "paid": rljax.Count(paid)}

    metrics = rljax.train(
        0, Spy(2, 3), Script(jnp.array([5, -3, 10])), 12, reports=1, measure=measure
    ).metrics
    assert (metrics["mean"], metrics["gain"], metrics["paid"]) == (4, 7.5, 8)


def test_replay_draws_differ_between_keys_and_between_updates():
    """Replay holds rewards 0 to 999, and a step of size 1/2 on two weights makes Q the reward drawn."""
    agent = DQN(
        network=LINEAR, optimizer=optax.sgd, learning_rate=0.5, gamma=0, batch_size=1, learning_starts=1000,
        num_envs=1, unroll=2, train_every=2,
    )  # fmt: skip

    class Blind(Script):
        action_space = Discrete(1)
        observation_space = Discrete(1)

        def observe(self, state):
            return 0

    def drawn(seed):
        run = rljax.train(seed, agent, Blind(jnp.arange(1000.0)), 1200, reports=600, measure=measure)
        return run.metrics["q"][-100:].round()

    def measure(state, step):
        return {"q": agent.action_values(state, step.obs)[0]}

    assert len(np.unique(jax.vmap(drawn)(jnp.arange(2)))) > 160  # 200 independent draws give about 181.


def test_the_mean_return_is_over_episodes_not_environments():
    class TwoSpeeds(Loop):
        """In 3 steps, stream 0 finishes one episode worth 1 and stream 1 three worth 3."""

        def step(self, key, state, action):
            situation, outcome = super().step(key, state, action)
            ended = (action == 1) | (state[1] == 2)
            return situation, outcome._replace(
                reward=jnp.where(action == 1, 3.0, ended * 1.0), terminated=ended
            )

        action_space = Discrete(2)

    class ByStream(Spy):
        def act(self, *args, **kwargs):
            return super().act(*args, **kwargs)._replace(action=jnp.arange(2))

    assert rljax.train(0, ByStream(2, 1), TwoSpeeds(), 6, reports=1).metrics["episode_return"] == 2.5


def test_counts_and_means_do_not_stall_in_float32():
    class Counter(Spy):
        def learn(self, state, key, block, clock, *, memory=None):
            first = clock.low == 0
            mean = rljax.Mean(jnp.where(first, 2.0**24, 1), jnp.where(first, 2.0**25, 1))
            return state, {"count": rljax.Count(jnp.where(first, 2**24, 1)), "mean": mean}

    metrics = rljax.train(0, Counter(1, 1), Loop(), 2**20 + 1, reports=1).metrics
    assert metrics["count"] == 2**24 + 2**20
    assert_allclose(metrics["mean"], 0.51515, atol=1e-5)


def test_a_cond_on_the_clock_survives_vmap():
    """Under vmap a cond on per-seed data becomes a select, which runs both branches."""
    clocks = []

    class Periodic(Spy):
        def learn(self, state, key, block, clock, *, memory=None):
            jax.lax.cond(
                clock.phase(32) == 0, lambda: jax.debug.callback(clocks.append, clock.low), lambda: None
            )
            return state, {}

    runs = jax.vmap(lambda seed: rljax.train(seed, Periodic(), Loop(), 64))(jnp.arange(3))
    further = jax.vmap(lambda run: rljax.resume(run, 64))
    runs = jax.jit(further)(further(runs))
    grid = jax.tree.map(lambda x: jnp.stack([x, x]), runs)
    jax.block_until_ready(jax.jit(jax.vmap(further))(grid))
    jax.effects_barrier()
    assert sorted(map(int, clocks)) == list(range(0, 256, 32))


@pytest.mark.slow_except("vmap")
@pytest.mark.parametrize("transform", [jax.vmap, lambda f: jax.jit(jax.vmap(f))])
def test_runs_of_different_ages_resume_together_as_they_do_alone(transform):
    agent = SMALL.replace(train_every=30, network=LINEAR)
    runs = [rljax.train(0, agent, Settle(time_limit=4), steps, reports=1) for steps in (20, 100)]
    together = transform(lambda run: rljax.resume(run, 100))(jax.tree.map(lambda *xs: jnp.stack(xs), *runs))
    assert together.steps.tolist() == [120, 200]
    for i, run in enumerate(runs):
        alone = weights(rljax.resume(run, 100).state.params)
        assert_allclose(weights(together.state.params)[i], alone, atol=1e-6)


def test_train_and_resume_compose_with_scan():
    def five_chunks(seed):
        run = rljax.train(seed, SMALL, "CartPole-v1", 100)
        return jax.lax.scan(lambda run, _: (rljax.resume(run, 100), None), run, length=4)[0]

    whole = rljax.train(3, SMALL, "CartPole-v1", 500)
    assert_allclose(
        weights(jax.jit(five_chunks)(3).state.params),
        weights(whole.state.params),
        atol=1e-6,
    )


def test_a_batch_of_runs_is_not_mistaken_for_one():
    runs = jax.vmap(lambda seed: rljax.train(seed, Spy(), Loop(), 80, reports=10))(jnp.arange(3))
    assert runs.metrics["episodes"].shape == runs.report_steps.shape == (3, 10)
    for call in (lambda: rljax.resume(runs, 8), lambda: rljax.evaluate(0, runs)):
        with pytest.raises(ValueError, match=r"batch of shape \(3,\)"):
            call()


def test_divergence_warns_and_is_flagged():
    with pytest.warns(rljax.DivergenceWarning):
        run = rljax.train(
            0, SMALL.replace(learning_rate=1e30), Masked(Arms(jnp.ones(2)), lambda _: [0, 1]), 200
        )
    assert run.faults.non_finite


class Escapes(Loop):
    def advance(self, key, state, action):
        return 1, 0, False


@pytest.mark.parametrize(
    ("agent", "env", "fault"),
    [
        (SMALL, Masked(Settle(), lambda obs: [obs == 0]), "no_legal_action"),
        (Spy(), Masked(Arms(jnp.ones(2)), lambda obs: [False, True]), "illegal_action"),
        (SMALL, Escapes(), "bad_observation"),
    ],
)
def test_misuse_raises_in_a_plain_call_and_is_flagged_under_jit(agent, env, fault):
    with pytest.raises(rljax.FaultError) as caught:
        rljax.train(0, agent, env, 40)
    assert fault in caught.value.result.faults.names()
    assert fault in jax.jit(lambda seed: rljax.train(seed, agent, env, 40))(0).faults.names()


def test_a_terminal_state_may_allow_nothing():
    run = rljax.train(0, SMALL, Masked(Script(jnp.ones(1)), lambda obs: [obs[0] == 0] * 2), 200)
    assert not run.faults
    assert np.isfinite(run.metrics["loss"][-1])
