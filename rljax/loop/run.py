"""A training run: all its state, how it starts, and how it moves on by some blocks."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Key

from rljax.agents import protocol
from rljax.agents.protocol import Agent, State
from rljax.clock import Clock
from rljax.envs import Env
from rljax.envs.protocol import strongly_typed
from rljax.faults import Faults, has_non_finite
from rljax.keys import drawing, fast_key, key_at, split
from rljax.loop import metrics, rollout, sizing
from rljax.loop.diary import Diary
from rljax.loop.metrics import Measure, Scoreboard, Totals
from rljax.loop.policy import Policy
from rljax.loop.rollout import StepKeys, Streams
from rljax.ops.statistics import Tally
from rljax.types import Transition


class Run(struct.PyTreeNode):
    """Everything that training made, and everything that `resume` needs to go on."""

    agent: Agent
    env: Env
    state: State
    """The agent's state."""
    clock: Clock
    faults: Faults
    key: Key[Array, ""]
    streams: Streams
    scoreboard: Scoreboard
    measure: Measure | None = struct.field(pytree_node=False)
    metrics: dict[str, Float[Array, "reports ..."]] = struct.field(default_factory=dict)
    """One value for each report window of the latest call."""
    report_clocks: Clock | None = None
    diary: Diary | None = None

    @property
    def by_episode(self) -> dict[str, Float[Array, "episodes ..."]]:
        """The first episodes' returns, lengths and measures, with NaN for those not yet finished."""
        if self.diary is None:
            raise AttributeError("This run recorded no episodes. Train with by_episode=n.")
        return self.diary.finished.report()

    @property
    def steps(self) -> Any:
        """Environment steps taken since the run began."""
        return self.clock.read()

    @property
    def report_steps(self) -> Any:
        """The value of `steps` at the end of each report window."""
        return self.report_clocks and self.report_clocks.read()

    @property
    def policy(self) -> Policy:
        return Policy(self.agent, protocol.for_acting(self.agent, self.state), self.clock, self.env.spec)

    def own_part(self) -> "Run":
        """Leave out what the runs of a sweep have in common, and the reports."""
        return self.replace(agent=None, env=None, clock=None, metrics={}, report_clocks=None)

    def __repr__(self) -> str:
        return f"Run({type(self.agent).__name__}, steps={self.steps}, metrics={list(self.metrics)})"


# Compiled, so that estimating its size and calling it share one trace.
@partial(jax.jit, static_argnames=("measure", "by_episode"))
def start(
    key: Key[Array, ""],
    agent: Agent,
    env: Env,
    state: State,
    measure: Measure | None,
    by_episode: int | None = None,
) -> Run:
    init_key, reset_key, run_key = split(fast_key(key), 3)
    fresh = drawing(lambda key: agent.init(key, env.spec), init_key)
    if state is not None:
        _check_same_types(state, fresh, "state does not fit this agent and environment")
        # Only the arrays carry over: the static parts must describe this agent and this environment.
        fresh = jax.tree.unflatten(jax.tree.structure(fresh), jax.tree.leaves(state))
    run = Run(
        agent=agent,
        env=env,
        state=strongly_typed(fresh),
        clock=Clock.at(0),
        faults=strongly_typed(Faults()),
        key=run_key,
        streams=rollout.reset(reset_key, env, agent.num_envs, protocol.initial_memory(agent, agent.num_envs)),
        scoreboard=Scoreboard.blank(agent.num_envs),
        measure=measure,
    )
    if by_episode is None:
        return run
    block = jax.eval_shape(lambda run: _roll_out(run, _keys(run)[1])[1], run)
    return run.replace(diary=Diary.blank(by_episode, measure, run.state, block))


def outline(agent: Agent, env: Env, measure: Measure | None = None, by_episode: int | None = None) -> Run:
    """Return the shapes of one run, without making it."""
    return start.eval_shape(jax.eval_shape(jax.random.key, 0), agent, env, None, measure, by_episode)


def check_fits(run: Run, budget: float, agent: Agent, env: Env) -> None:
    """Refuse a run, which may be shapes alone, whose state is larger than `budget`."""
    by_episode = run.diary.finished.vector.shape[0] if run.diary else None
    sizing.check_fits(run, budget, agent, lambda smaller: outline(smaller, env, run.measure, by_episode))


class Window(NamedTuple):
    """The metrics of a report window so far. Carried along, it lets a window be trained in any pieces."""

    totals: Totals
    lost: Float[Array, " M"]
    """What rounding has kept out of the totals."""

    @staticmethod
    def blank(run: Run) -> "Window":
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(_one_block, run)[1])
        return Window(zeros, zeros.vector)


def advance(run: Run, window: Window, blocks: Int[Array, ""]) -> tuple[Run, Window]:
    """Train for a number of blocks, which may be traced, and add up their metrics."""

    def body(_: Any, carry: tuple[Run, Tally]) -> tuple[Run, Tally]:
        run, totals = _one_block(carry[0])
        return run, carry[1].add(totals.vector)

    run, tally = jax.lax.fori_loop(0, blocks, body, (run, Tally(window.totals.vector, window.lost)))
    return run, Window(window.totals.replace(vector=tally.sums), tally.lost)


def checked(run: Run) -> Run:
    """Flag what has diverged. That reads all of it, and NaN stays, so once in a call is enough."""
    diverged = Faults(non_finite=has_non_finite(protocol.for_acting(run.agent, run.state)))
    return run.replace(faults=run.faults | diverged)


@jax.jit  # So that asking for its shapes and calling it share one trace.
def _one_block(run: Run) -> tuple[Run, Totals]:
    agent, memory = run.agent, run.streams.memory
    learn_key, step_keys = _keys(run)
    moved, block, so_far = _roll_out(run, step_keys)

    state, learnt = drawing(
        lambda key: agent.learn(run.state, key, block, run.clock, memory=memory), learn_key
    )
    _check_same_types(state, run.state, "learn must keep the state's shapes and dtypes")

    reported: dict[str, Any] = dict(learnt)
    faults = run.faults | rollout.find_faults(block, run.env.spec) | reported.pop("faults", Faults())
    measured = metrics.measured(run.measure, state, block)
    totals = Totals.of(metrics.episode_metrics(so_far, block), reported, measured)
    diary = run.diary and run.diary.record(run.measure, state, block)
    return moved.replace(state=strongly_typed(state), faults=faults, diary=diary), totals


def _keys(run: Run) -> tuple[Key[Array, ""], StepKeys]:
    key, streams = key_at(run.key, run.clock), run.agent.num_envs
    firsts = 1 + (1 + streams) * jnp.arange(run.agent.unroll)
    return jax.random.fold_in(key, 0), jax.vmap(lambda first: rollout.step_keys(key, streams, first))(firsts)


def _roll_out(run: Run, keys: StepKeys) -> tuple[Run, Transition, Scoreboard]:
    """Step the environments through one block. Return the scoreboard as it stood after each step too."""
    agent = run.agent
    initial_memory = protocol.initial_memory(agent, agent.num_envs)

    def step(carry: tuple[Streams, Scoreboard, Clock], keys: StepKeys) -> tuple[Any, Any]:
        streams, scoreboard, clock = carry

        def act(key: Array, obs: Any, **context: Any) -> Any:
            return agent.act(run.state, key, obs, clock, explore=True, **context)

        streams, transition = rollout.step(streams, keys, run.env, act, initial_memory)
        scoreboard, so_far = scoreboard.record(transition)
        return (streams, scoreboard, clock.after(agent.num_envs)), (transition, so_far)

    carry = run.streams, run.scoreboard, run.clock
    (streams, scoreboard, clock), (block, so_far) = jax.lax.scan(step, carry, keys)
    return run.replace(streams=streams, scoreboard=scoreboard, clock=clock), block, so_far


def _check_same_types(given: State, expected: State, complaint: str) -> None:
    def types(tree: State) -> dict[str, str]:
        leaves = jax.tree.leaves_with_path(tree)
        return {jax.tree_util.keystr(path): f"{jnp.result_type(x)}{list(jnp.shape(x))}" for path, x in leaves}

    found, due = types(given), types(expected)
    for path in {**due, **found}:
        if found.get(path) != due.get(path):
            raise ValueError(
                f"{complaint}: state{path} is {found.get(path, 'missing')}, not {due.get(path, 'absent')}."
            )
