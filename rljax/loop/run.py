"""A training run: all its state, how it starts, and how it moves on by some blocks."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import struct
from jaxtyping import Array, Float, Int, Key

from rljax import kernels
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
from rljax.types import Memory, Transition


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
    init_key, reset_key, run_key = start_keys(key)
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
        streams=rollout.reset(reset_key, env, agent.num_envs, initial_memory(agent, env)),
        scoreboard=Scoreboard.blank(agent.num_envs),
        measure=measure,
    )
    if by_episode is None:
        return run
    block = jax.eval_shape(lambda: Transition.blank(env.spec, agent.unroll, agent.num_envs))
    return run.replace(diary=Diary.blank(by_episode, measure, run.state, block))


def start_keys(key: Key[Array, ""]) -> Key[Array, " 3"]:
    """Split a user's key into the agent's first, the environments' first, and the run's own."""
    return split(fast_key(key), 3)


def initial_memory(agent: Agent, env: Env) -> Memory:
    return protocol.initial_memory(agent, agent.num_envs * env.spec.players)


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
        zeros = jax.tree.map(jnp.zeros_like, jax.eval_shape(_totals_of_a_block, run))
        return Window(zeros, zeros.vector)

    def add(self, totals: Totals) -> "Window":
        tally = Tally(self.totals.vector, self.lost).add(totals.vector)
        return Window(totals.replace(vector=tally.sums), tally.lost)


def advance(run: Run, window: Window, blocks: Int[Array, ""]) -> tuple[Run, Window]:
    """Train for a number of blocks, which may be traced, and add up their metrics."""

    def body(_: Any, carry: tuple[Run, Window]) -> tuple[Run, Window]:
        run, totals = _one_block(carry[0])
        return run, carry[1].add(totals)

    def loop() -> tuple[Run, Window]:
        later, totals = jax.lax.fori_loop(0, blocks, body, (run, window))
        return later.own_part(), totals

    # What the runs of a batch have in common stays unbatched.
    own, totals = kernels.run_by_run(loop)
    clock = run.clock.after_blocks(blocks, protocol.block_size(run.agent))
    return own.replace(agent=run.agent, env=run.env, clock=clock), totals


def checked(run: Run) -> Run:
    """Flag what has diverged. That reads all of it, and NaN stays, so once in a call is enough."""
    diverged = Faults(non_finite=has_non_finite(protocol.for_acting(run.agent, run.state)))
    return run.replace(faults=run.faults | diverged)


@jax.jit  # So that asking for its shapes and calling it share one trace.
def learn(run: Run, block: Transition, so_far: Scoreboard) -> tuple[Run, Totals]:
    """Learn from a block, wherever it was collected, and move the clock past it.

    `run` is as it stood at the block's start, and `so_far` is the scoreboard after each of its steps.
    """
    agent, spec, limit = run.agent, run.env.spec, run.env.spec.reward_limit
    lesson = block if limit is None else block._replace(reward=block.reward.clip(-limit, limit))
    state, learnt = drawing(
        lambda key: agent.learn(run.state, key, lesson, run.clock, memory=run.streams.memory),
        jax.random.fold_in(key_at(run.key, run.clock), 0),
    )
    _check_same_types(state, run.state, "learn must keep the state's shapes and dtypes")

    reported: dict[str, Any] = dict(learnt)
    faults = run.faults | rollout.find_faults(block, spec) | reported.pop("faults", Faults())
    measured, once = metrics.measured(run.measure, state, block), rollout.by_env(block, spec)
    totals = Totals.of(metrics.episode_metrics(so_far, once), reported, measured)
    diary = run.diary and run.diary.record(run.measure, state, once)
    clock = run.clock.after(agent.num_envs * agent.unroll)
    return run.replace(state=strongly_typed(state), clock=clock, faults=faults, diary=diary), totals


def keys_of_step(run: Run, time: Int[Array, ""]) -> StepKeys:
    """Return the keys for one step of the block that is about to be collected."""
    n = run.agent.num_envs
    return rollout.step_keys(key_at(run.key, run.clock), n, 1 + (1 + n) * time)


def _totals_of_a_block(run: Run) -> Totals:
    unroll, n, spec = run.agent.unroll, run.agent.num_envs, run.env.spec
    so_far = jax.tree.map(lambda x: jnp.broadcast_to(x, (unroll, n)), run.scoreboard)
    return learn(run, Transition.blank(spec, unroll, n * spec.players), so_far)[1]


def _one_block(run: Run) -> tuple[Run, Totals]:
    agent, env = run.agent, run.env
    blank_memory = initial_memory(agent, env)

    def step(carry: tuple[Streams, Scoreboard, Clock], keys: StepKeys) -> tuple[Any, Any]:
        streams, scoreboard, clock = carry

        def act(key: Array, obs: Any, **context: Any) -> Any:
            return agent.act(run.state, key, obs, clock, explore=True, **context)

        streams, transition = rollout.step(streams, keys, env, act, blank_memory)
        scoreboard, so_far = scoreboard.record(rollout.by_env(transition, env.spec))
        return (streams, scoreboard, clock.after(agent.num_envs)), (transition, so_far)

    keys = jax.vmap(partial(keys_of_step, run))(jnp.arange(agent.unroll))
    carry = run.streams, run.scoreboard, run.clock
    (streams, scoreboard, _), (block, so_far) = jax.lax.scan(step, carry, keys)
    run, totals = learn(run, block, so_far)
    return run.replace(streams=streams, scoreboard=scoreboard), totals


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
