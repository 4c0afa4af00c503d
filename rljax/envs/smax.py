"""JaxMARL's SMAX (Rutherford et al. 2024): battles modelled on StarCraft II's, without the game."""

import functools
import io
import sys
from typing import Any, Literal
from unittest import mock

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key

from rljax.config import check_name, check_switch, choice, count, static
from rljax.envs.task import Task
from rljax.packages import require_package
from rljax.spaces import Box, Discrete

PREFIX = "smax/"

_PIXELS_PER_UNIT = 10
_COLOURS = (0.15, 0.4, 0.9), (0.9, 0.25, 0.15)


@functools.cache
def _package() -> Any:
    require_package("jaxmarl", "jaxmarl", "SMAX")
    # It prints as it loads, and then resets both streams, which would cut a notebook off from its output.
    sink = io.StringIO()
    quietly = mock.patch.multiple(sys, stdout=sink, __stdout__=sink, stderr=sys.stderr)
    with quietly, jax.core.eval_context():  # Its arrays must outlive any trace that is running.
        from jaxmarl.environments import smax

    return smax


def check_scenario(_: str, name: object) -> str:
    return check_name("SMAX scenario", name, _package().smax_env.MAP_NAME_TO_SCENARIO)


@functools.cache  # Its methods compile for each instance.
def _battle(scenario: str, **settings: Any) -> Any:
    with jax.core.eval_context():
        return _package().HeuristicEnemySMAX(scenario=_package().map_name_to_scenario(scenario), **settings)


class Smax(Task):
    """The allies of one battle, against the scripted enemy.

    The team earns the share of the enemy's health that it removes, and 1 more for a win. Actions 0 to 3
    move, 4 stops and 5 + i attacks enemy i. A dead ally plays on, and may only stop.
    """

    scenario: str = static("3m", check_scenario)
    time_limit: int | None = count(101)
    attack_mode: Literal["closest", "random"] = choice("closest", "random")
    """Which ally in range an enemy shoots."""
    enemy_shoots: bool = static(True, check_switch)
    see_enemy_actions: bool = static(True, check_switch)
    walls_cause_death: bool = static(True, check_switch)

    @staticmethod
    def won(returns: Float[ArrayLike, "*episodes"]) -> Bool[Array, "*episodes"]:
        """Tell the wins, which return 1 and the damage done, from the rest, which return at most 1."""
        return jnp.asarray(returns) > 1.001

    @property
    def name(self) -> str:
        return PREFIX + self.scenario

    @property
    def _battle(self) -> Any:
        names = "attack_mode", "enemy_shoots", "see_enemy_actions", "walls_cause_death"
        return _battle(self.scenario, **{name: getattr(self, name) for name in names})

    @property
    def players(self) -> int:
        return self._battle.num_allies

    @property
    def observation_space(self) -> Box:
        return Box(shape=(self._battle.obs_size,))

    @property
    def action_space(self) -> Discrete:
        return Discrete(self._battle.num_ally_actions)

    def start(self, key: Key[Array, ""]) -> Any:
        return self._battle.reset(key)[1]

    def advance(
        self, key: Key[Array, ""], state: Any, action: Int[Array, " players"]
    ) -> tuple[Any, Float[Array, ""], Bool[Array, ""]]:
        """SMAX's own flag does not tell a time-out from a side's defeat, and its `step` resets too soon."""
        allies = self._battle.agents
        _, state, rewards, _, _ = self._battle.step_env(key, state, dict(zip(allies, action, strict=True)))
        alive = state.state.unit_alive
        return state, rewards[allies[0]], ~alive[: self.players].any() | ~alive[self.players :].any()

    def observe(self, state: Any) -> Float[Array, "players entries"]:
        return self._by_ally(self._battle.get_obs(state))

    def allowed(self, state: Any) -> Array:
        return self._by_ally(self._battle.get_avail_actions(state))

    def render(self, state: Any) -> Float[np.ndarray, "height width 3"]:
        """Draw allies blue and enemies red, paler as they lose health."""
        battle, units = self._battle, state.state
        y, x = (
            np.indices(_PIXELS_PER_UNIT * np.array([battle.map_height, battle.map_width])) / _PIXELS_PER_UNIT
        )
        picture = np.ones((*x.shape, 3))
        for unit in np.flatnonzero(units.unit_alive):
            (east, north), kind = units.unit_positions[unit], int(units.unit_types[unit])
            strength = 0.3 + 0.7 * float(units.unit_health[unit] / battle.unit_type_health[kind])
            inside = np.hypot(x - east, y - north) < float(battle.unit_type_radiuses[kind])
            picture[inside] = 1 + strength * (np.array(_COLOURS[int(unit >= self.players)]) - 1)
        return picture[::-1]

    def _by_ally(self, values: dict[str, Array]) -> Array:
        return jnp.stack([values[ally] for ally in self._battle.agents])
