"""What every policy shares: its state, and the checked calls for a caller's own loop."""

import functools
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from rljax.bandits import axis, inputs
from rljax.bandits.dice import Dice
from rljax.clock import Clock
from rljax.config import INT32_MAX, Settings, check_count, in_float32, is_traced
from rljax.inputs import numbers
from rljax.kernels import in_one_kernel
from rljax.keys import Seed, as_key
from rljax.ops.statistics import Tally

MAX_ARMS = 2**24

Context = Float[Array, "..."] | None

_PROBABILITY: inputs.Bounds = (float(np.finfo(np.float32).tiny), 1)


class State(struct.PyTreeNode):
    """What a policy has learnt. Inside `simulate`, `counts`, `means` and `model` have runs as a last axis."""

    counts: Int[Array, "arms *runs"]
    """Rewards seen from each arm."""
    means: Tally
    """Each arm's average reward."""
    model: Any
    """Whatever else the policy keeps."""
    clock: Clock
    """Rewards seen from all arms."""
    fault: Bool[Array, ""]
    """Under a JAX transformation, `update` was given something that a plain call refuses, and skipped it."""


class Pull(NamedTuple):
    """One arm pulled, and what came of it."""

    arm: Int[Array, "*runs"]
    reward: Float[Array, "*runs"]
    context: Context = None
    probability: Float[Array, "*runs"] | None = None
    """The chance with which the arm was chosen, if not the chance that the policy now gives it."""


class Policy(Settings):
    """A frozen pytree of hyperparameters, with pure `init`, `select` and `update`.

    Those check their input and call `choose` and `learn`, which `simulate` calls too. A policy defines
    `choose`, for arrays with the arms first and any number of axes of runs last.
    """

    reward_bounds: ClassVar[inputs.Bounds] = inputs.FINITE
    """The rewards that the policy's mathematics allows."""

    def init(self, arms: int) -> State:
        """Return the state before any reward."""
        shape = (check_count("arms", arms, high=MAX_ARMS),)
        return State(jnp.zeros(shape, jnp.int32), Tally.full(shape), None, Clock.at(0), jnp.bool(False))

    def select(self, state: State, key: Seed, context: Any = None) -> Int[Array, ""]:
        """Return an arm to pull. Ties are broken at random. For several arms, `jax.vmap` over keys."""
        state, context = self._checked(state, context)
        return _select(self, state, as_key(key), context)

    def update(
        self, state: State, arm: Any, reward: Any, context: Any = None, *, probability: Any = None
    ) -> State:
        """Learn from one reward, or from a batch of them in their order; an arm may repeat.

        In a batch, every argument but `state` has a leading axis. `probability` is the chance with which a
        logged or delayed arm was chosen; only policies that weight by importance use it.
        """
        arm = numbers("arm", arm)
        state, context = self._checked(state, context, arm.shape)
        reward = inputs.check_floats("reward", reward, self.reward_bounds, self.advice_on_rewards())
        if probability is not None:
            probability = inputs.check_floats("probability", probability, _PROBABILITY)
        for name, values in (("reward", reward), ("probability", probability)):
            if values is not None and (arm.ndim > 1 or values.shape != arm.shape):
                raise ValueError(
                    f"arm and {name} must both be one number or both have shape [batch], "
                    f"but got {arm.shape} and {values.shape}."
                )
        if not is_traced(arm):
            last = len(state.counts) - 1
            inputs.refuse_unless(_is_arm(arm, state), "arm", arm, f"a whole number from 0 to {last}")
            arm = arm.astype(np.int32)
        return _update(self, state, Pull(arm, reward, context, probability))

    def estimates(self, state: State, context: Any = None) -> Float[Array, " arms"]:
        """Return the policy's estimate of each arm's mean reward."""
        state, context = self._checked(state, context)
        return jnp.where(state.fault, jnp.nan, self.expect(state, context))

    def choose(self, state: State, dice: Dice, context: Context) -> Int[Array, "*runs"]:
        raise NotImplementedError

    def learn(self, state: State, pull: Pull) -> State:
        return averaged(state, pull)

    def expect(self, state: State, context: Context) -> Float[Array, "arms *runs"]:
        return state.means.sums

    def fitted(self, state: State, context: Any, batch: tuple[int, ...] = ()) -> tuple[State, Context]:
        """Check a context, and shape `state` to it. A policy that uses none drops it."""
        return state, None

    def advice_on_rewards(self) -> str:
        if self.reward_bounds == inputs.FINITE:
            return ""
        return (
            "This policy's mathematics holds only for such rewards: "
            "rescale them, or use GaussianThompson, UCB1 or EpsilonGreedy."
        )

    def _checked(self, state: State, context: Any, batch: tuple[int, ...] = ()) -> tuple[State, Context]:
        if not isinstance(state, State):
            raise TypeError(f"state must come from the policy's init, but got {type(state).__name__}.")
        if state.counts.ndim != 1:
            raise ValueError(f"Pass one state, not a batch of shape {state.counts.shape[:-1]}. Use jax.vmap.")
        if not is_traced(state.fault) and np.asarray(state.fault):
            raise ValueError(
                "An earlier update, under a JAX transformation, got an arm out of range, a bad context or "
                f"probability, or a reward that was not {inputs.describe(self.reward_bounds)}. It was "
                "skipped: correct the data, or go on from state.replace(fault=False)."
            )
        return self.fitted(state, context, batch)


def averaged(state: State, pull: Pull, learning_rate: ArrayLike | None = None) -> State:
    """Count a pull, and move its arm's mean: Q ← Q + α (r - Q), with α = 1 / N unless it is given."""
    count, mean = axis.read((state.counts, state.means), pull.arm)
    count += count < INT32_MAX
    step = 1 / count.astype(jnp.float32) if learning_rate is None else learning_rate
    # A full step forgets the old value, which would otherwise leave its rounding error behind.
    mean = jax.tree.map(lambda part: jnp.where(step == 1, 0, part), mean)
    mean = mean.add(step * (pull.reward - mean.sums - mean.lost))
    counts, means = axis.write((state.counts, state.means), pull.arm, (count, mean))
    return state.replace(counts=counts, means=means, clock=state.clock.after(1))


def _is_arm(arm: Any, state: State) -> Any:
    return (arm >= 0) & (arm < np.int32(len(state.counts))) & (arm == (1 * arm).round())


@jax.jit
def _select(policy: Policy, state: State, key: Array, context: Context) -> Int[Array, ""]:
    return in_one_kernel(lambda: in_float32(policy).choose(state, Dice.of(key), context))


@jax.jit
def _update(policy: Policy, state: State, pulls: Pull) -> State:
    learn = in_float32(policy).learn
    checks = [_is_arm(pulls.arm, state), inputs.within(pulls.reward, policy.reward_bounds)]
    if pulls.context is not None:
        checks.append(jnp.isfinite(pulls.context))
    if pulls.probability is not None:
        checks.append(inputs.within(pulls.probability, _PROBABILITY))

    def all_or_nothing() -> State:
        sound = ~functools.reduce(jnp.logical_or, [(~check).any() for check in checks])
        safe = pulls._replace(arm=jnp.where(sound, pulls.arm, 0).astype(jnp.int32))
        if safe.arm.ndim:
            learnt, _ = jax.lax.scan(lambda state, pull: (learn(state, pull), None), state, safe)
        else:
            learnt = learn(state, safe)
        return jax.tree.map(functools.partial(jnp.where, sound), learnt, state.replace(fault=True))

    return in_one_kernel(all_or_nothing)
