import dataclasses
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest

import rljax
from rljax.agents import DQN, PPO, REINFORCE
from rljax.networks import MLP
from rljax.schedules import Linear


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DQN(gamma=1.5), r"gamma must be in \[0, 1\], but got 1.5"),
        (lambda: PPO(gamma=float("nan")), "gamma must be in"),
        (lambda: DQN(gamma=None), "gamma must be a number"),
        (lambda: DQN(gamma="0.9"), "gamma must be a number"),
        (lambda: DQN(gamma=[0.9, 0.99]), "one number.*vmap"),
        (lambda: DQN(epsilon=-0.1), "epsilon must be in"),
        (lambda: DQN(epsilon=Linear(2, 0, 10)), "epsilon.start must be in"),
        (lambda: DQN(tau=0), r"tau must be in \(0, 1\]"),
        (lambda: DQN(num_envs=0), "num_envs must be a whole number of at least 1"),
        (lambda: DQN(batch_size=2.5), "batch_size must be a whole number"),
        (lambda: DQN(buffer_size=5), "buffer_size must hold"),
        (lambda: DQN(gama=0.9), "Did you mean 'gamma'"),
        (lambda: DQN().replace(gamma=2), "gamma must be in"),
        (lambda: DQN(loss="hubber"), "Did you mean 'huber'"),
        (lambda: DQN(learning_rate=optax.linear_schedule(1, 0, 10)), "rljax.schedules.Linear"),
        (lambda: DQN(optimizer=optax.adam(1e-3)), "function of the learning rate"),
        (lambda: DQN(network=MLP), "flax linen module"),
        (lambda: MLP(hidden=(64, 0)), "hidden must be a whole number"),
        (lambda: MLP(activation="relu"), "jax.nn.relu"),
        (lambda: PPO(num_envs=3, unroll=3, minibatches=2), "minibatches must divide"),
        (lambda: REINFORCE(max_episode_steps=0), "max_episode_steps"),
        (lambda: jax.jit(lambda n: DQN(num_envs=n))(4), "cannot be traced"),
    ],
)
def test_bad_settings_are_refused_by_name(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_untidy_settings_equal_tidy_ones():
    untidy = DQN(
        gamma=1, tau=jnp.array(0.5), buffer_size=1e4, num_envs=np.int64(4), loss="Huber", network=MLP([8.0])
    )
    tidy = DQN(gamma=1.0, tau=0.5, buffer_size=10_000, num_envs=4, loss="huber", network=MLP((8,)))
    assert untidy == tidy
    assert repr(untidy) == repr(tidy)
    assert jax.tree.structure(untidy) == jax.tree.structure(tidy)


def test_agents_are_frozen_and_unflatten_without_checks():
    with pytest.raises(dataclasses.FrozenInstanceError):
        DQN().gamma = 0.5
    assert jax.tree.map(lambda _: "axis", DQN()).gamma == "axis"


def test_import_loads_nothing_and_use_changes_no_setting():
    script = """
import sys, rljax
assert "jax" not in sys.modules
import jax
before = dict(jax.config.values)
[getattr(rljax, name) for name in rljax.__all__]
rljax.agents.DQN()
assert not {"gymnax", "matplotlib"} & set(sys.modules)
assert all(jax.config.values[name] == value for name, value in before.items())
jax.config.update("jax_num_cpu_devices", 2)  # Raises once a back end is up.
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_an_unknown_attribute_is_an_attribute_error():
    assert not hasattr(rljax, "trian")
