import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from numpy.testing import assert_allclose

from rljax import Spec
from rljax.networks import MLP, Conv, ConvNet, PolicyNetwork, QNetwork, ValueNetwork, default_torso
from rljax.spaces import Box, Discrete
from tests.toys import LINEAR, head, params_of

KEY = jax.random.key(0)


@pytest.mark.parametrize(("kernel", "stride"), [(3, 1), (4, 2), (8, 4), (1, 3)])
def test_conv_is_flax_conv_in_value_and_gradient(kernel, stride):
    x = jax.random.normal(KEY, (2, 13, 18, 3))
    ours, theirs = Conv(5, kernel, stride), nn.Conv(5, (kernel, kernel), stride, "VALID")
    params = theirs.init(KEY, x)
    assert_allclose(ours.apply(params, x), theirs.apply(params, x), atol=1e-5)
    assert_allclose(ours._native(x, params["params"]["kernel"]), theirs.apply(params, x), atol=1e-5)
    grads = [
        jax.grad(lambda p, x, m=m: jnp.sin(m.apply(p, x)).mean(), (0, 1))(params, x) for m in (ours, theirs)
    ]
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=1e-5), *grads)


@pytest.mark.parametrize(
    ("shape", "kind"),
    [
        ((4,), MLP),
        ((10, 5), MLP),
        ((3, 3, 2), MLP),
        ((10, 10, 4), ConvNet),
        ((17, 40), ConvNet),
        ((84, 84, 4), ConvNet),
    ],
)
def test_images_get_a_convolutional_torso_that_fits(shape, kind):
    space = Box(shape=shape)
    assert type(default_torso(space)) is kind
    network = QNetwork(Spec(space, Discrete(3)), default_torso(space))
    output = jax.eval_shape(lambda: network.run(network.initial_params(KEY), jnp.zeros((2, 5, *shape))))
    assert output.shape == (2, 5, 3)


def test_discrete_observations_are_one_hot_and_a_bad_index_is_not_clamped():
    network = QNetwork(Spec(Discrete(5), Discrete(2)), LINEAR)
    params = network.initial_params(KEY)
    assert_allclose(network.run(params, jnp.arange(5)), head(params))
    assert np.isnan(network.run(params, jnp.array([5, -1]))).all()


def test_bytes_are_scaled_to_the_unit_interval():
    network = ValueNetwork(Spec(Box(0, 255, (1,), np.uint8), Discrete(2)), LINEAR)
    params = params_of([[1]])
    assert_allclose(network.run(params, np.array([[255], [51]], np.uint8)), [1, 0.2], rtol=1e-6)


def test_a_zero_output_is_the_centre_of_the_action_box():
    network = PolicyNetwork(Spec(Discrete(1), Box([0, -np.inf], [10, np.inf])), LINEAR)
    policy = network.run(jax.tree.map(jnp.zeros_like, network.initial_params(KEY)), 0)
    assert_allclose(policy.mean, [5, 0])
    assert_allclose(np.exp(policy.log_std), [5, 1], rtol=1e-6)


def test_misfits_are_refused():
    spec = Spec(Box(shape=(4,)), Discrete(2))
    network = QNetwork(spec, MLP())
    with pytest.raises(ValueError, match=r"must end in shape \(4,\), but got shape \(4, 2\)"):
        network.run(network.initial_params(KEY), jnp.zeros((4, 2)))
    with pytest.raises(ValueError, match="needs images"):
        QNetwork(spec, ConvNet()).initial_params(KEY)
    noisy = QNetwork(spec, nn.Dropout(0.5, deterministic=False))
    with pytest.raises(ValueError, match="deterministic"):
        noisy.run(noisy.initial_params(KEY), jnp.zeros(4))
    with pytest.raises(ValueError, match="batch_stats"):
        QNetwork(spec, nn.BatchNorm(use_running_average=False)).initial_params(KEY)
