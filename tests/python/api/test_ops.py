"""The operators of tilewise.ops that compute, against ONNX Runtime and NumPy."""

import itertools
import math
from pathlib import Path

import numpy as np
import pytest
from onnx import helper

import small_models as models
import tilewise
from small_models import assert_close, assert_identical, random
from tilewise import ops

ONNX_NAMES = {
    "stride": "strides",
    "dilation": "dilations",
    "groups": "group",
    "kernel": "kernel_shape",
    "count_pads": "count_include_pad",
}


def onnx_operator(op, *arrays, **settings):
    inputs = {f"input{index}": array for index, array in enumerate(arrays)}
    attributes = {ONNX_NAMES.get(name, name): value for name, value in settings.items()}
    node = helper.make_node(op, list(inputs), ["y"], **attributes)
    ports = [models.port(name, array.shape) for name, array in inputs.items()]
    model = models.serialize([node], ports, [models.port("y", None)])
    return models.run_onnxruntime(model, inputs)[0]


GEOMETRIES = [
    {},
    {"stride": (2, 2), "pads": (1, 1, 1, 1)},
    {"stride": (2, 3), "pads": (0, 1, 2, 0)},
    {"dilation": (2, 1), "pads": (2, 0, 1, 1)},
    {"groups": 2},
    {"groups": 8, "stride": (2, 2)},
]


@pytest.mark.parametrize("kernel", [(1, 1), (3, 3), (2, 5)], ids=str)
@pytest.mark.parametrize("geometry", GEOMETRIES, ids=str)
def test_conv2d_is_onnx_conv(kernel, geometry):
    arrays = random(2, 8, 11, 13), random(16, 8 // geometry.get("groups", 1), *kernel), random(16)
    y = ops.conv2d(*arrays, **geometry)
    assert_close(y, onnx_operator("Conv", *arrays, **geometry))
    assert y.flags.c_contiguous


@pytest.mark.parametrize("kernel", [(2, 2), (3, 3), (4, 3)], ids=str)
@pytest.mark.parametrize(
    "geometry", [*GEOMETRIES, {"stride": (3, 2), "output_padding": (2, 1)}], ids=str
)
def test_deconv2d_is_onnx_conv_transpose(kernel, geometry):
    arrays = random(2, 8, 5, 7), random(8, 16 // geometry.get("groups", 1), *kernel), random(16)
    y = ops.deconv2d(*arrays, **geometry, activation="relu")
    assert_close(y, np.maximum(onnx_operator("ConvTranspose", *arrays, **geometry), 0))
    assert y.flags.c_contiguous


def test_one_number_or_a_pair_stands_for_all_sides():
    x, w = random(1, 2, 9, 9), random(2, 2, 3, 3)
    assert_identical(ops.conv2d(x, w, None, 2, 1), ops.conv2d(x, w, None, (2, 2), (1, 1, 1, 1)))
    assert_identical(ops.conv2d(x, w, pads=(1, 2)), ops.conv2d(x, w, pads=(1, 2, 1, 2)))


def test_an_algorithm_can_be_forced():
    x, w = random(1, 32, 24, 24), random(32, 32, 3, 3)
    plain = ops.conv2d(x, w, algorithm="reference")
    assert_identical(plain, ops.conv2d(x, w, device="cpu:reference"))
    assert_close(ops.conv2d(x, w), plain)
    for operator in (ops.conv2d, ops.deconv2d):
        with pytest.raises(tilewise.Error, match=r"guesswork.*reference"):
            operator(x, w, algorithm="guesswork")


def test_without_winograd_a_nan_reaches_only_its_own_windows():
    x = random(1, 32, 24, 24)
    x[0, 0, 9, 9] = np.nan
    y = ops.conv2d(x, random(32, 32, 3, 3), winograd=False)
    assert np.isnan(y).sum() == 32 * 3 * 3


@pytest.mark.parametrize(
    ("pad", "along_row", "along_column"),
    [(1, [10, 201, 20, 2], [100, 10, 201, 20]), (0, [201, 20], [10, 201])],
)
def test_inner_border_on_a_row_and_on_a_column(pad, along_row, along_column):
    x = np.float32([1, 2]).reshape(1, 1, 1, 2)
    w = np.float32([1, 10, 100]).reshape(1, 1, 1, 3)
    row = ops.deconv2d_inner_border(x, w, None, (1, 2), (0, pad), 0, 1)
    assert row.tolist() == [[[along_row]]]
    column = ops.deconv2d_inner_border(
        x.swapaxes(2, 3), w.swapaxes(2, 3), None, (2, 1), (pad, 0), 1, 0
    )
    assert column.swapaxes(2, 3).tolist() == [[[along_column]]]


@pytest.mark.parametrize("pad", [(0, 0), (1, 2), (4, 3)], ids=str)
def test_inner_border_is_upsampling_and_then_convolution(pad):
    x, w, bias = random(2, 3, 4, 5), random(6, 3, 3, 2), random(6)
    for top, right in itertools.product(range(3), range(2)):
        spread = np.zeros((2, 3, 3 * 3 + 1 + top, 4 * 2 + 1 + right), np.float32)
        spread[:, :, top::3, ::2] = x
        y = ops.deconv2d_inner_border(x, w, bias, (3, 2), pad, top, right)
        assert y.shape[2:] == (9 + top + 2 * pad[0] - 3 + 2, 8 + right + 2 * pad[1] - 2 + 2)
        assert_close(y, onnx_operator("Conv", spread, w, bias, pads=pad * 2))


def test_matmul_broadcasts_and_adds_a_bias():
    a, b, bias = random(2, 1, 7, 19), random(3, 33, 19).swapaxes(1, 2), random(33)
    assert_close(ops.matmul(a, b, bias), a @ b + bias)


ACTIVATIONS = {
    None: lambda x: x,
    "identity": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "relu6": lambda x: np.clip(x, 0, 6),
    ("clip", -1, 2): lambda x: np.clip(x, -1, 2),
    "leaky_relu": lambda x: np.maximum(x, 0.01 * x),
    ("leaky_relu", 0.2): lambda x: np.maximum(x, 0.2 * x),
    "hard_sigmoid": lambda x: np.clip(0.2 * x + 0.5, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "silu": lambda x: x / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "gelu": lambda x: x / 2 * (1 + np.vectorize(math.erf)(x / 2**0.5)),
    "gelu_tanh": lambda x: x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))),
    ("elu", 0.5): lambda x: np.where(x < 0, 0.5 * np.expm1(x), x),
    "softplus": lambda x: np.logaddexp(0, x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_activations_by_name(activation):
    x = np.linspace(-8, 8, 65, dtype=np.float32).reshape(-1, 1)
    y = ops.matmul(x, np.ones((1, 1), np.float32), activation=activation)
    assert_close(y, ACTIVATIONS[activation](x.astype(np.float64)), 1e-6)


@pytest.mark.parametrize("ceil_mode", [False, True])
def test_pooling_is_onnx_pooling(ceil_mode):
    x = random(2, 5, 10, 13)
    window = {"kernel": (3, 2), "stride": (2, 3), "pads": (1, 0, 1, 1), "ceil_mode": ceil_mode}
    assert_identical(ops.max_pool2d(x, **window), onnx_operator("MaxPool", x, **window))
    assert_close(ops.average_pool2d(x, **window), onnx_operator("AveragePool", x, **window))


def test_pads_can_count_in_an_average():
    x = random(1, 3, 6, 6)
    window = {"kernel": (3, 3), "stride": (1, 1), "pads": (1, 1, 1, 1), "count_pads": True}
    assert_close(ops.average_pool2d(x, **window), onnx_operator("AveragePool", x, **window))


def test_the_stride_of_a_pool_defaults_to_its_kernel():
    x = random(1, 3, 6, 8)
    assert_identical(ops.max_pool2d(x, 2), x.reshape(1, 3, 3, 2, 4, 2).max(axis=(3, 5)))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_takes_large_values(axis):
    x = random(3, 4, 21) + 1000
    assert_close(ops.softmax(x, axis), onnx_operator("Softmax", x, axis=axis))


@pytest.mark.parametrize("axis", [None, 0, -1, (2, 3), ()], ids=str)
@pytest.mark.parametrize("keepdims", [False, True])
def test_mean_is_numpys(axis, keepdims):
    x = random(2, 3, 4, 5) + 1
    assert_close(ops.mean(x, axis, keepdims=keepdims), x.mean(axis, keepdims=keepdims))


def test_batch_norm_is_onnx_batch_normalization():
    arrays = random(2, 5, 3, 4), *(np.abs(random(5, seed=seed)) for seed in range(4))
    expected = onnx_operator("BatchNormalization", *arrays, epsilon=0.01)
    assert_close(ops.batch_norm(*arrays, epsilon=0.01), expected)


def test_calls_share_their_threads():
    def threads_after_a_call():
        ops.conv2d(random(1, 32, 48, 48), random(32, 32, 3, 3), threads=5)
        return set(Path("/proc/self/task").iterdir())

    before = set(Path("/proc/self/task").iterdir())
    workers = threads_after_a_call() - before
    assert workers
    assert threads_after_a_call() - before == workers


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": [1.0]}, "x must be an array, not list"),
        ({"x": random(1, 4, 8, 8)}, "4 channels"),
        ({"x": random(3, 8, 8)}, r"\[3,8,8\]"),
        ({"x": np.zeros((1, 3, 8, 8), np.int32)}, "int32"),
        ({"bias": random(5)}, "bias"),
        ({"stride": 0}, "stride"),
        ({"stride": 1.5}, "stride takes whole numbers"),
        ({"stride": (1, 2, 3)}, "stride must be one number or a pair"),
        ({"dilation": 2**70}, "dilation is out of range"),
        ({"pads": (1, 2, 3)}, "pads must be"),
        ({"activation": "relish"}, '"relish".*relu'),
        ({"activation": ("clip", 1)}, "takes 2 parameters"),
        ({"activation": 3}, "activation must be"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_a_wrong_argument_raises_with_the_cause(arguments, cause):
    with pytest.raises(tilewise.Error, match=cause):
        ops.conv2d(**{"x": random(1, 3, 8, 8), "w": random(2, 3, 3, 3)} | arguments)


@pytest.mark.parametrize(("top", "right"), [(2, 0), (0, 2), (-1, 0)])
def test_an_inner_border_must_be_less_than_the_stride(top, right):
    with pytest.raises(tilewise.Error, match="stride"):
        ops.deconv2d_inner_border(random(1, 1, 4, 4), random(1, 1, 3, 3), None, 2, 1, top, right)
