"""A loop that is compiled as one kernel computes what the ordinary one does."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

import rljax
from rljax import agents, kernels
from rljax.clock import Clock
from rljax.kernels import fences

pytestmark = pytest.mark.optimised

ROWS = np.array([3, 1, 3, 7])  # One repeats, and one is outside the table.
BY_ROW = jax.lax.ScatterDimensionNumbers((1,), (0,), (0,))
STEPS = {
    "one write": (True, lambda x, i: x.at[i % 5, 1].set(x[0, 0] + i)),
    "many sums": (True, lambda x, i: x.at[ROWS, i % 4].add(x[i % 5])),
    "many rows": (True, lambda x, i: x.at[ROWS].max(x[:4] / 2 + i)),
    "many columns": (True, lambda x, i: x.at[:, ROWS].min(x[:, ::-1] - 1)),
    "in a branch": (True, lambda x, i: jax.lax.cond(i % 2, lambda: x.at[ROWS].add(1), lambda: x - x.max())),
    "short sum": (True, lambda x, i: x / 2 + jnp.resize(x + i, 1024).sum() / 2048 + x.argmax()),
    "long sum": (False, lambda x, i: x / 2 + jnp.resize(x + i, 8192).mean()),
    "batched writes": (False, lambda x, i: jax.vmap(lambda row: row.at[row.argmin()].add(1))(x)),
    "a grid of writes": (False, lambda x, i: x.at[ROWS.reshape(2, 2), 0].add(x[:2, :2])),
    "narrow indices": (False, lambda x, i: jax.lax.scatter_add(x, ROWS.astype("u1")[:, None], x[:4], BY_ROW)),
    "sort": (False, lambda x, i: jnp.sort(x + x[::-1], 0)),
}


def is_one_kernel(function, *arguments):
    return "xla_cpu_small_call" in jax.jit(function).lower(*arguments).as_text()


@pytest.mark.parametrize("name", STEPS)
def test_a_loop_gives_the_same_in_one_kernel_or_is_left_alone(name):
    (fits, step), table = STEPS[name], np.random.default_rng(0).random((5, 4), np.float32)

    def ordinary(table, turns):
        return jax.lax.fori_loop(0, turns, lambda i, x: step(x, i), table)

    def hinted(table, turns):
        return kernels.run_by_run(lambda: ordinary(table, turns))

    np.testing.assert_allclose(jax.jit(hinted)(table, 6), jax.jit(ordinary)(table, 6), rtol=1e-5)
    assert is_one_kernel(hinted, table, 6) == (fits and fences.takes_hints())


@pytest.mark.parametrize(
    ("batch", "entries", "in_turn"),
    [
        ((0,), 4, False),
        ((3,), 4, True),
        ((2, 3), 4, True),
        ((17,), 4, False),
        ((9, 3), 4, False),
        ((2,), 10**5, False),
    ],
)
def test_only_a_few_small_runs_take_turns(batch, entries, in_turn):
    def count_up(counts, turns):
        return kernels.run_by_run(
            lambda: jax.lax.fori_loop(0, turns, lambda i, x: x.at[i % 2].add(i), counts)
        )

    for _ in batch:
        count_up = jax.vmap(count_up, (0, None))
    counts = np.random.default_rng(0).integers(9, size=(*batch, entries), dtype=np.int32)
    expected = counts + np.pad([0 + 2 + 4, 1 + 3], (0, entries - 2))
    np.testing.assert_array_equal(jax.jit(count_up)(counts, 5), expected)
    assert is_one_kernel(count_up, counts, 5) == (in_turn and fences.takes_hints())


@pytest.mark.slow_except("QLearning-Taxi-v4")
@pytest.mark.parametrize(
    ("agent", "env"),
    [
        (agents.QLearning(), "Taxi-v4"),
        (agents.Sarsa(n_step=3, num_envs=2, unroll=2), "CliffWalking-v1"),
        (agents.DynaQ(), "FrozenLake-v1"),
        (agents.MonteCarloControl(), "FrozenLake-v1"),
        (agents.LinearSarsa(lam=0.9), "MountainCar-v0"),
    ],
    ids=lambda given: given if isinstance(given, str) else type(given).__name__,
)
def test_an_agent_learns_the_same_in_one_kernel(agent, env):
    def train(seed):
        run = rljax.train(seed, agent, env, 600, reports=2)
        return jax.tree.leaves((run.state, run.clock, run.metrics, rljax.evaluate(0, run, max_steps=50)))

    assert is_one_kernel(train, 0) == fences.takes_hints()
    side_by_side = jax.jit(jax.vmap(train))(np.arange(kernels.RUNS_IN_TURN + 1))
    chex.assert_trees_all_close(train(5), [leaf[5] for leaf in side_by_side], rtol=1e-4, atol=1e-5)


@jax.custom_jvp
def sorted_in_its_derivative(x):
    return x


sorted_in_its_derivative.defjvps(lambda change, _, x: change * jnp.sort(x + 1)[0] / (x.min() + 1))


def grown(rate):
    """Each of three turns adds `rate` to three of five ones."""

    def step(i, x):
        return sorted_in_its_derivative(x.at[ROWS].add(rate * x[0]))

    turns = jax.lax.optimization_barrier(jnp.int32(3))
    return kernels.run_by_run(lambda: jax.lax.fori_loop(0, turns, step, jnp.ones(5))).sum()


def test_a_loop_in_one_kernel_has_derivatives_and_may_stand_beside_a_loss():
    assert jax.jit(jax.jacfwd(grown))(0.5) == pytest.approx(9)
    assert jax.jit(jax.grad(lambda rate: (rate**2, grown(rate)), has_aux=True))(0.5) == (1, 5 + 9 * 0.5)


def test_a_batch_of_any_size_exports():
    rates = jax.ShapeDtypeStruct(jax.export.symbolic_shape("runs"), jnp.float32)
    exported = jax.export.export(jax.jit(jax.vmap(grown)))(rates)
    np.testing.assert_array_equal(exported.call(jnp.arange(2.0)), [5, 14])


def test_runs_that_are_sharded_over_devices_take_no_turns():
    mesh = jax.sharding.AbstractMesh((2,), ("runs",), axis_types=(jax.sharding.AxisType.Auto,))
    rates = jax.ShapeDtypeStruct((4,), jnp.float32, sharding=jax.NamedSharding(mesh, jax.P("runs")))
    lowered = jax.jit(jax.vmap(grown)).trace(rates).lower(lowering_platforms=("cpu",))
    assert "xla_cpu_small_call" not in lowered.as_text()


def test_a_clock_counts_blocks_past_one_word():
    assert Clock.at(2**32 - 1).after_blocks(2**31 - 1, 1000).read() == 2**32 - 1 + (2**31 - 1) * 1000


def test_without_jit_a_loop_sees_real_numbers():
    seen = []
    with jax.disable_jit():
        kernels.run_by_run(
            lambda: jax.lax.fori_loop(0, 2, lambda _, x: seen.append(float(x)) or x + 1, jnp.ones(()))
        )
    assert seen == [1, 2]
