import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import linen as nn
from numpy.testing import assert_allclose

from rljax import Spec
from rljax.networks import (
    GRU,
    MLP,
    Branches,
    Conv,
    ConvNet,
    PolicyNetwork,
    QNetwork,
    ValueNetwork,
    default_torso,
)
from rljax.networks.layers import cos_pi
from rljax.networks.torsos import with_layer_norm
from rljax.spaces import Box, Discrete
from tests.toys import LINEAR, head, params_of, scrambled

KEY = jax.random.key(0)


@pytest.mark.slow_except("4-2")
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


def test_other_platforms_convolve_alike_with_the_batch_last():
    x, conv = jax.random.normal(KEY, (3, 9, 11, 2)), Conv(5, 3, 2, batch_last=True)
    kernel = conv.init(KEY, x)["params"]["kernel"]
    assert_allclose(conv._native(x, kernel), conv._on_patches(x, kernel), atol=1e-5)


@pytest.mark.slow_except("True")
@pytest.mark.parametrize("layer_norm", [False, True])
def test_a_conv_net_is_the_same_stack_of_flax_layers_in_value_and_gradient(layer_norm):
    x = jax.random.normal(KEY, (3, 9, 11, 2))
    ours = ConvNet((4, 5), (3, 2), (2, 1), (6,), jnp.tanh, layer_norm)
    params = scrambled(jax.eval_shape(ours.init, KEY, x)["params"], 0)

    def theirs(params, x):
        def activate(x, i):
            return jnp.tanh(
                nn.LayerNorm().apply({"params": params[f"LayerNorm_{i}"]}, x) if layer_norm else x
            )

        for i, layer in enumerate([nn.Conv(4, (3, 3), 2, "VALID"), nn.Conv(5, (2, 2), 1, "VALID")]):
            x = activate(layer.apply({"params": params[f"Conv_{i}"]}, x), i)
        dense = params["Flatten_0"]
        return activate(x.transpose(0, 3, 1, 2).reshape(3, -1) @ dense["weights"].T + dense["bias"], 2)

    found, expected = (
        jax.jit(jax.value_and_grad(lambda *inputs, f=f: jnp.sin(f(*inputs)).sum(), (0, 1)))(params, x)
        for f in (lambda params, x: ours.apply({"params": params}, x), theirs)
    )
    jax.tree.map(lambda a, b: assert_allclose(a, b, atol=2e-4), found, expected)


def test_the_gru_is_flaxs_cell_run_from_zeros_after_each_reset():
    x, memory = jax.random.normal(KEY, (4, 2, 3)), jnp.ones((2, 5))
    first = np.array([[0, 1], [0, 0], [1, 0], [0, 0]], bool)
    params = scrambled(GRU(5).init(KEY, x[0], memory)["params"], 0)
    kernels, biases, weights = (
        jnp.split(p, 3, -1) for p in (*jax.tree.leaves(params["inputs"])[::-1], params["weights"])
    )
    gates = {f"i{gate}": {"kernel": kernels[i], "bias": biases[i]} for i, gate in enumerate("rzn")}
    gates |= {f"h{gate}": {"kernel": weights[i]} for i, gate in enumerate("rzn")}
    gates["hn"]["bias"] = jnp.zeros(5)
    found = GRU(5).apply({"params": params}, x, memory, first)
    for t in range(4):
        before = jnp.where(first[t, :, None], 0, memory)
        memory, _ = nn.GRUCell(5).apply({"params": gates}, before, x[t])
        assert_allclose(found[t], memory, atol=1e-6)
        assert_allclose(GRU(5).apply({"params": params}, x[t], before), memory, atol=1e-6)


def test_the_fast_cosine_is_exact_to_rounding():
    x = np.linspace(-64, 64, 100_001, dtype=np.float32)
    assert_allclose(cos_pi(x), np.cos(np.pi * x.astype(float)), atol=4e-7)


def test_a_dueling_head_adds_the_value_to_centred_advantages():
    network = QNetwork(Spec(Discrete(1), Discrete(3)), LINEAR, dueling=True)
    assert_allclose(network.run(params_of([[10, 1, 2, 6]]), 0), [8, 9, 13])


def test_a_torso_chosen_for_images_is_used_or_refused():
    def shapes(board):
        network = QNetwork(
            Spec((Box(shape=board), Discrete(2)), Discrete(2)), Branches(image=ConvNet(kernels=2))
        )
        return jax.eval_shape(network.initial_params, KEY)["torso"]

    assert shapes((3, 3, 2))["image_0"]["Conv_0"]["kernel"].shape == (2, 2, 2, 16)
    with pytest.raises(ValueError, match="has a torso for images"):
        shapes((9,))


def test_each_image_in_a_dictionary_gets_its_own_convolutions():
    space = {"near": Box(shape=(5, 5, 1)), "far": Box(shape=(20, 20)), "speed": Box(shape=(3,))}
    torso = default_torso(space)
    assert type(torso) is Branches
    shapes = jax.eval_shape(QNetwork(Spec(space, Discrete(2)), with_layer_norm(torso)).initial_params, KEY)[
        "torso"
    ]
    assert shapes["image_0"]["Conv_0"]["kernel"].shape == (4, 4, 1, 16)
    assert shapes["image_1"]["Conv_0"]["kernel"].shape == (3, 3, 1, 16)
    assert shapes["trunk"]["Dense_0"]["kernel"].shape == (128 + 128 + 3, 64)
    assert all("LayerNorm_1" in part for part in shapes.values())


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
