import dataclasses

import jax
import pytest

import rljax
from rljax.agents import PQN, SAC, TD3, QLearning, preset
from rljax.agents.presets import PRESETS


def test_a_preset_is_an_ordinary_agent_with_changes_on_top():
    agent = preset("pqn", "MinAtar", gamma=0.5, num_envs=64)
    assert agent == preset(PQN, "minatar").replace(gamma=0.5, num_envs=64)
    assert (type(agent), agent.lam) == (PQN, PRESETS[PQN]["minatar"].settings["lam"])


def test_a_subclass_has_its_parents_presets():
    class Mine(PQN):
        pass

    assert dataclasses.asdict(preset(Mine, "classic")) == dataclasses.asdict(preset(PQN, "classic"))


@pytest.mark.parametrize(
    ("kind", "name"), [(kind, name) for kind, presets in PRESETS.items() for name in presets]
)
def test_every_preset_fits_its_environments_and_keeps_a_learning_rate_past_its_budget(kind, name):
    env = "Breakout-MinAtar" if name == "minatar" else "Pendulum-v1" if kind in (SAC, TD3) else "CartPole-v1"
    agent, steps = preset(kind, name), PRESETS[kind][name].steps
    jax.eval_shape(lambda: agent.init(jax.random.key(0), rljax.envs.make(env).spec))
    assert rljax.schedules.value_at(agent.learning_rate, 2 * steps) > 0


@pytest.mark.parametrize(
    ("arguments", "changes", "message"),
    [
        (("pqm", "classic"), {}, "Did you mean 'PQN'"),
        ((PQN, "minitar"), {}, "Did you mean 'minatar'"),
        ((SAC, "minatar"), {}, "Choose from: classic"),
        ((QLearning, "classic"), {}, "QLearning has no presets"),
        ((PQN(), "classic"), {}, "must be a class"),
        ((PQN, "classic"), {"gama": 1}, "Did you mean 'gamma'"),
    ],
)
def test_mistakes_are_named(arguments, changes, message):
    with pytest.raises((ValueError, TypeError), match=message):
        preset(*arguments, **changes)
