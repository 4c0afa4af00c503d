import re

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from numpy.testing import assert_allclose

import rljax
from rljax import Clock, Spec
from rljax.agents import DQN, IQN, PPO, SAC, TD3, VIME, WithBonus
from rljax.schedules import Linear
from rljax.spaces import Box, Discrete
from tests.toys import LINEAR, Arms, Loop, block_of, head, leaves_equal, params_of, weights

KEY = jax.random.key(0)
STEPWISE = DQN(
    network=LINEAR, optimizer=optax.sgd, learning_rate=0.1, gamma=0.9, num_envs=1, train_every=1,
    learning_starts=0, batch_size=1, buffer_size=10,
)  # fmt: skip


def with_table(state, online, target=None):
    return state.replace(params=params_of(online), target_params=params_of(target or online))


@pytest.mark.parametrize(
    ("terminated", "truncated"), [(False, False), (False, True), (True, False), (True, True)]
)
def test_one_update_is_the_semi_gradient_step(terminated, truncated):
    """θ + η (y - Q) ∇Q for a tanh network, with the gradient worked out by hand."""
    agent = STEPWISE.replace(network=rljax.networks.MLP((3,), jnp.tanh))
    spec = Spec(Box(shape=(2,)), Discrete(2))
    state = agent.init(KEY, spec).replace(target_params=agent.init(jax.random.key(1), spec).params)
    obs, next_obs = np.array([0.3, -1.2]), np.array([0.7, 0.4])
    block = block_of(
        obs=[[obs]],
        action=[[1]],
        reward=[[2]],
        next_obs=[[next_obs]],
        terminated=[[terminated]],
        truncated=[[truncated]],
    )

    def unpack(params):
        layer = params["torso"]["Dense_0"]
        return [
            np.asarray(x, float)
            for x in (layer["kernel"], layer["bias"], weights(params), params["head"]["bias"])
        ]

    w, b, v, c = unpack(state.target_params)
    y = 2 + 0.9 * (not terminated) * (np.tanh(next_obs @ w + b) @ v + c).max()
    theta = w, b, v, c = unpack(state.params)
    hidden, chosen = np.tanh(obs @ w + b), np.array([0, 1])
    back = v[:, 1] * (1 - hidden**2)
    gradient = np.outer(obs, back), back, np.outer(hidden, chosen), chosen
    error = y - (hidden @ v + c)[1]

    updated, _ = agent.learn(state, KEY, block, 0)
    for found, before, slope in zip(unpack(updated.params), theta, gradient, strict=True):
        assert_allclose(found, before + 0.1 * error * slope, atol=1e-6)


@pytest.mark.parametrize(("loss", "moved"), [("squared", 0.5), ("huber", 0.1)])
def test_huber_caps_the_error(loss, moved):
    agent = STEPWISE.replace(loss=loss)
    state = with_table(agent.init(KEY, Loop().spec), [[0]])
    state, _ = agent.learn(state, KEY, block_of(reward=[[5]], terminated=[[True]]), 0)
    assert_allclose(state.params["head"]["bias"], [moved])


def test_the_target_skips_masked_actions():
    state = with_table(STEPWISE.init(KEY, Spec(Discrete(2), Discrete(2), masked=True)), [[0, 0], [5, 1]])
    block = block_of(reward=[[0]], next_obs=[[1]], next_allowed=[[[False, True]]])
    assert_allclose(STEPWISE.learn(state, KEY, block, 0)[0].params["head"]["bias"], [0.09, 0], rtol=1e-6)


@pytest.mark.slow_except("8-3-100-*")
@pytest.mark.parametrize(
    ("num_envs", "train_every", "learning_starts", "steps", "updates"),
    [(4, 10, 0, 1000, 100), (8, 3, 0, 240, 80), (4, 1, 101, 100, 0), (8, 3, 100, 240, 47)],
)
def test_updates_follow_the_period_in_environment_steps(
    num_envs, train_every, learning_starts, steps, updates
):
    agent = DQN(num_envs=num_envs, train_every=train_every, learning_starts=learning_starts, network=LINEAR)
    run = rljax.train(0, agent, Loop(), steps)
    assert optax.tree.get(run.state.opt_state, "count") == run.metrics["updates"].sum() == updates


@pytest.mark.slow_except("1-4-*")
@pytest.mark.parametrize(
    ("num_envs", "train_every", "target_every", "steps", "moves"),
    [(4, 10, 10, 1000, 100), (4, 1, 10, 1000, 100), (1, 4, 10, 200, 20), (8, 4, 2, 200, 100)],
)
def test_the_target_moves_once_in_each_period(num_envs, train_every, target_every, steps, moves):
    """With θ held at 1 and θ⁻ starting at 0, n Polyak moves leave 1 - (1 - τ)^n."""
    agent = STEPWISE.replace(
        num_envs=num_envs, train_every=train_every, target_every=target_every, tau=0.01, learning_rate=0
    )
    state = with_table(agent.init(KEY, Loop().spec), [[1]], [[0]])
    target = head(rljax.train(0, agent, Loop(), steps, state=state).state.target_params)
    assert_allclose(np.log1p(-target) / np.log(0.99), moves, atol=0.01)


def test_a_hard_target_is_an_exact_copy_and_then_stands_still():
    at_copy = rljax.train(0, STEPWISE.replace(target_every=5), Loop(), 5)
    later = rljax.resume(at_copy, 4)
    assert leaves_equal(at_copy.state.params, later.state.target_params)
    assert not leaves_equal(at_copy.state.params, later.state.params)


@pytest.mark.parametrize("start", [2**31 - 4, 2**32 - 4])
def test_periods_and_schedules_hold_past_32_bits(start):
    agent = STEPWISE.replace(train_every=3, learning_starts=5, epsilon=Linear(1, 0.1, 1000))
    run = rljax.resume(rljax.train(0, agent, Loop(), 1).replace(clock=Clock.at(start)), 8)
    assert run.steps == start + 8
    assert run.report_steps.tolist() == list(range(start + 1, start + 9))
    assert run.metrics["updates"].tolist() == [step % 3 == 0 for step in range(start + 1, start + 9)]
    assert_allclose(run.metrics["epsilon"], 0.1)


@pytest.mark.slow_except("10")
@pytest.mark.parametrize("num_envs", [1, 10])
def test_epsilon_follows_environment_steps(num_envs):
    agent = STEPWISE.replace(num_envs=num_envs, epsilon=Linear(1, 0.1, 1000), learning_rate=0)
    env = Arms(jnp.zeros(2))
    run = rljax.train(0, agent, env, 500, state=with_table(agent.init(KEY, env.spec), [[0, 1]]))
    for policy, epsilon in [(run.policy, 0.55), (rljax.resume(run, 1500).policy, 0.1)]:
        log_probs = policy.act(KEY, jnp.zeros(500, int), explore=True).log_prob
        assert_allclose(np.exp(np.unique(log_probs)), [epsilon / 2, 1 - epsilon / 2], rtol=1e-5)


def test_environments_explore_independently_and_ties_are_fair():
    agent, env = STEPWISE.replace(epsilon=0.5), Arms(jnp.zeros(2))
    state = agent.init(KEY, env.spec)
    policy = rljax.Policy(agent, with_table(state, [[0, 1]]), Clock.at(0), env.spec)
    worse = rljax.collect(0, policy, env, steps=40_000, num_envs=2).action == 0
    assert_allclose([worse.mean(), worse.all(1).mean()], [0.25, 0.0625], atol=0.008)
    tied = policy.replace(state=with_table(state, [[0, 0]]))
    assert_allclose(tied(0, np.zeros(20_000, int)).mean(), 0.5, atol=0.015)


@pytest.mark.parametrize(
    ("space", "frame_bytes"), [(Box(0, 255, (84, 84), np.uint8), 7056), ("Breakout-MinAtar", 50)]
)
def test_frames_are_stored_compactly(space, frame_bytes):
    spec = rljax.envs.make(space).spec if isinstance(space, str) else Spec(space, Discrete(2))
    rows = jax.eval_shape(lambda: DQN(buffer_size=1e6).init(KEY, spec)).replay.rows
    assert sum(x.size * x.dtype.itemsize for x in rows.values()) == 10**6 * (2 * frame_bytes + 12)


def test_minatar_frames_come_back_as_they_were_seen():
    agent, env = DQN(num_envs=1, unroll=20), rljax.envs.make("Seaquest-MinAtar")
    block = rljax.collect(0, lambda key, obs: jax.random.randint(key, (), 0, 6), env, steps=20)
    replay = jax.jit(agent.learn)(agent.init(KEY, env.spec), KEY, block, 0)[0].replay
    stored = replay.layout.gather(replay.rows, jnp.arange(20))
    assert (stored.obs == block.obs[:, 0]).all()
    assert (stored.next_obs == block.next_obs[:, 0]).all()


BUFFERED = {
    "DQN": DQN(buffer_size=77_777),
    "options": DQN(buffer_size=77_777, prioritised=True, n_step=3),
    "IQN": IQN(buffer_size=77_777),
    "SAC": SAC(buffer_size=77_777),
    "TD3": TD3(buffer_size=77_777),
    "bonus": WithBonus(PPO(), VIME(buffer_size=77_777)),
}


@pytest.mark.optimised
@pytest.mark.slow_except("train-options")
@pytest.mark.parametrize(
    ("how", "name"),
    [
        ("train", "DQN"),
        ("train", "options"),
        ("vmap(resume)", "DQN"),
        *(("vmap(train)", x) for x in BUFFERED),
    ],
)
def test_no_loop_copies_or_selects_the_buffer_or_its_priorities(how, name):
    def train(seed):
        return rljax.train(
            seed, BUFFERED[name], "Pendulum-v1" if name in ("SAC", "TD3") else "CartPole-v1", 4096
        )

    seeds = jnp.arange(2)
    function, argument = {
        "train": (train, 0),
        "vmap(train)": (jax.vmap(train), seeds),
        "vmap(resume)": (
            jax.vmap(lambda run: rljax.resume(run, 1000)),
            jax.eval_shape(jax.vmap(train), seeds),
        ),
    }[how]
    text = jax.jit(function).lower(argument).compile().as_text()
    bodies = [
        re.search(rf"^%{re.escape(name)} .*?^}}", text, re.S | re.M)[0]
        for name in re.findall(r"body=%([\w.-]+)", text)
    ]
    sizes = "77777|77792|4862,16"  # The ring's rows, and the tree's leaves: flat, or in rows of 16.
    makers = re.findall(
        rf"%([\w.-]+) = \w32\[[\d,]*(?:{sizes})[\d,]*\]\S* (?!get-tuple-element|bitcast)", "".join(bodies)
    )
    assert len(makers) >= 1 + 2 * (name == "options")
    assert all("scatter" in name for name in makers), makers


def test_continuous_actions_are_refused_before_compiling(compilations):
    env = rljax.envs.make("Pendulum-v1")
    compilations()
    with pytest.raises(ValueError, match=r"DQN needs discrete actions.*Use PPO"):
        rljax.train(KEY, DQN(), env, 1000)
    assert compilations() == 0
