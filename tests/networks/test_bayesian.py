import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax import linen as nn
from numpy.testing import assert_allclose
from scipy import stats

from rljax.networks.bayesian import BayesianMLP, Normal

ONE_WEIGHT = BayesianMLP(1, hidden=(), prior_std=0.5, noise_std=5, use_bias=False)
X, Y = np.ones((1, 1)), np.full((1, 1), 2.0)


@pytest.fixture
def _float64():
    with jax.enable_x64(True):
        yield


def belief(mean, std):
    return {"params": {"mu_0": np.full((1, 1), float(mean)), "rho_0": np.log(np.expm1(np.full((1, 1), std)))}}


def scattered(network, inputs, seed=0):
    """Wide and uneven beliefs, so that no term of a formula is negligible."""
    random = np.random.default_rng(seed)
    shapes = jax.eval_shape(network.init, jax.random.key(0), np.zeros(inputs))
    return jax.tree.map(lambda leaf: random.normal(-0.3, 0.7, leaf.shape), shapes)


def beliefs(variables):
    params = variables["params"]
    return [
        Normal(params[f"mu_{i}"], jax.nn.softplus(params[f"rho_{i}"]) ** 2) for i in range(len(params) // 2)
    ]


def test_the_divergence_is_of_the_new_belief_from_the_old():
    assert_allclose(Normal(1.0, 1.0).kl_from(Normal(0.0, 4.0)), 0.4431, atol=1e-4)
    assert_allclose(Normal(0.0, 1e-12).kl_from(Normal(0.0, 1.0)), np.log(1e6) - 0.5, rtol=1e-6)


@pytest.mark.usefixtures("_float64")
def test_the_closed_form_for_one_weight():
    prior, posterior = belief(0, 0.5), belief(0.01980198, 0.49751860)
    slopes = jax.grad(lambda q: -ONE_WEIGHT.apply(q, X, Y, method="log_likelihood").sum())(prior)["params"]
    curvature = jax.hessian(lambda q: ONE_WEIGHT.apply(q, method="kl"))(prior)["params"]
    found = [
        *(curvature[name]["params"][name].item() for name in ("mu_0", "rho_0")),
        *(slopes[name].item() for name in ("mu_0", "rho_0")),
        ONE_WEIGHT.apply(prior, X, Y, method="information_gain").item(),
        ONE_WEIGHT.apply(posterior, method="kl"),
        ONE_WEIGHT.apply(posterior, X, Y, method="elbo"),
    ]
    assert_allclose(found, [4, 1.23854497, -0.08, 0.00786939, 0.000825, 0.000808907, -2.61255953], rtol=1e-5)
    assert_allclose(found[-1], stats.norm(0, np.hypot(0.5, 5)).logpdf(2), rtol=1e-8)


@pytest.mark.slow_except("hidden1")
@pytest.mark.usefixtures("_float64")
@pytest.mark.parametrize("hidden", [(), (5,), (4, 3)])
def test_the_gain_approaches_the_exact_divergence_after_a_real_update(hidden):
    network, random = BayesianMLP(2, hidden, noise_std=3), np.random.default_rng(1)
    variables, x, y = scattered(network, 3), random.normal(size=(4, 3)), random.normal(size=(4, 2))

    def divergence(x, y, step):
        slopes = jax.grad(lambda q: -network.apply(q, x, y, method="log_likelihood"))(variables)["params"]
        new = {}
        for name, value in variables["params"].items():
            rho = variables["params"][name.replace("mu", "rho")]
            curvature = (1 if "mu" in name else 2 * jax.nn.sigmoid(rho) ** 2) / jax.nn.softplus(rho) ** 2
            new[name] = value - step * slopes[name] / curvature
        pairs = zip(beliefs({"params": new}), beliefs(variables), strict=True)
        return sum(
            (
                jnp.log(old.std / q.std) + (q.variance + (q.mean - old.mean) ** 2) / (2 * old.variance) - 0.5
            ).sum()
            for q, old in pairs
        )

    exact = jax.jit(jax.vmap(divergence, (0, 0, None)))
    gain = jax.jit(lambda step: network.apply(variables, x, y, step, method="information_gain"))
    errors = [abs(gain(step) / exact(x, y, step) - 1).max() for step in (1e-1, 1e-2, 1e-3)]
    assert errors[2] < min(errors[1] / 5, errors[0] / 25, 1e-3)


@pytest.mark.slow
@pytest.mark.optimised
def test_the_gain_holds_no_gradient_for_each_row_and_weight():
    network, rows = BayesianMLP(300, (300,)), jax.ShapeDtypeStruct((1024, 300), jnp.float32)
    gain = jax.jit(lambda q, x, y: network.apply(q, x, y, method="information_gain"))
    work = gain.lower(scattered(network, 300), rows, rows).compile().memory_analysis().temp_size_in_bytes
    assert work < 4 * 1024 * (2 * 300 * 300) / 5


def test_moments_and_local_draws_match_networks_with_drawn_weights():
    network, random, draws = BayesianMLP(2, (6,)), np.random.default_rng(2), 200_000
    variables, x, y = scattered(network, 3), np.array([0.5, -1, 2]), np.array([1.0, -2])
    outputs = np.tile(x, (draws, 1))
    for i, (mean, variance) in enumerate(beliefs(variables)):
        inputs = np.column_stack([np.maximum(outputs, 0) if i else outputs, np.ones(draws)])
        outputs = np.einsum(
            "noi,ni->no", random.normal(mean, np.sqrt(variance), (draws, *mean.shape)), inputs
        )
    predicted, local = (
        network.apply(variables, x, method="predict"),
        network.apply(variables, np.tile(x, (draws, 1)), 0),
    )
    for mean, std in ((predicted.mean, predicted.std), (local.mean(0), local.std(0))):
        assert_allclose([mean, std], [outputs.mean(0), outputs.std(0)], atol=0.03)
    assert_allclose(network.apply(variables, x), predicted.mean)
    expected = stats.norm(outputs, 1).logpdf(y).sum(1).mean()
    sampled = network.apply(
        variables, np.tile(x, (draws, 1)), np.tile(y, (draws, 1)), 1, method="log_likelihood"
    )
    assert_allclose(
        [network.apply(variables, x, y, method="log_likelihood"), sampled.mean()], expected, rtol=0.02
    )


def test_maximising_the_elbo_on_minibatches_finds_the_exact_posterior():
    network = ONE_WEIGHT.clone(noise_std=2)
    x = np.random.default_rng(3).normal(size=(50, 1)).astype(np.float32)
    y, optimiser = 3 * x, optax.adam(optax.linear_schedule(0.03, 0, 6000))
    precision = 1 / 0.5**2 + (x**2).sum() / 2**2

    def step(carry, key):
        rows = jax.random.randint(jax.random.fold_in(key, 99), (25,), 0, 50)
        batch = jnp.asarray(x)[rows], jnp.asarray(y)[rows]
        grads = jax.grad(lambda q: -network.apply(q, *batch, key, data_size=50, method="elbo"))(carry[0])
        updates, state = optimiser.update(grads, carry[1])
        return (optax.apply_updates(carry[0], updates), state), None

    start = network.init(jax.random.key(0), x)
    learnt = jax.lax.scan(step, (start, optimiser.init(start)), jax.random.split(jax.random.key(1), 6000))[0][
        0
    ]
    found = network.apply(learnt, [1], method="predict")
    assert_allclose(
        [found.mean[0], found.std[0]], [(x * y).sum() / 2**2 / precision, precision**-0.5], rtol=0.04
    )


def test_it_may_be_initialised_through_its_elbo_or_as_part_of_another_module():
    class Regulariser(nn.Module):
        @nn.compact
        def __call__(self, x):
            network = BayesianMLP(1, hidden=(), prior_std=1, initial_std=1, use_bias=False, name="inner")
            return network(x), network.kl()

    (mean, kl), variables = jax.jit(Regulariser().init_with_output)(jax.random.key(0), X)
    assert variables["params"]["inner"].keys() == {"mu_0", "rho_0"}
    assert_allclose(kl, mean.item() ** 2 / 2, atol=1e-6)  # KL(N(μ, 1) ‖ N(0, 1)), where the output is μ.
    shapes = jax.eval_shape(lambda: ONE_WEIGHT.init(jax.random.key(0), X, Y, method="elbo"))
    assert shapes["params"]["mu_0"].shape == (1, 1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ONE_WEIGHT.init(jax.random.key(0), method="kl"), "before it has seen an input"),
        (lambda: ONE_WEIGHT.apply(belief(0, 1), X, Y, data_size=-5, method="elbo"), "data_size must be"),
        (lambda: BayesianMLP(1, noise_std=0), "noise_std must be"),
        (lambda: BayesianMLP(1, hidden=(0,)), "hidden must be"),
        (lambda: ONE_WEIGHT.apply(belief(0, 1), np.ones((3, 2))), "takes 1 inputs, but got 2"),
        (
            lambda: ONE_WEIGHT.apply(belief(0, 1), np.ones((3, 1)), np.ones(3), method="elbo"),
            r"shape \(3, 1\), but has \(3,\)",
        ),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
