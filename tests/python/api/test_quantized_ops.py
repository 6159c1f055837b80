"""tilewise.quantized, held to the real numbers that NumPy computes."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilewise
from quantized_models import integers
from small_models import assert_identical, random
from tilewise import quantized
from tilewise.quantized import Quantized

each_type = pytest.mark.parametrize("dtype", ["int8", "uint8"])

BIAS = np.int32([-9000, 0, 77, 5000])
SCALES = np.float32([0.5, 1, 1.25, 2])


def sample(dtype, *shape, scale=0.02):
    return Quantized(integers(dtype, *shape), scale, 3 if dtype == "int8" else 131)


def real(x):
    return (x.values.astype(np.float64) - x.zero_point) * x.scale


def assert_is_nearest(y, exact, dtype):
    limits = np.iinfo(dtype)
    steps = np.clip(exact / y.scale + y.zero_point, limits.min, limits.max)
    assert (y.values.dtype, y.values.shape) == (dtype, exact.shape)
    assert np.abs(y.values - steps).max() <= 0.5001
    assert np.unique(y.values).size > 8, "nearly all saturate"


def with_parameters(products, x, w):
    """The channels are the last axis."""
    return (products + BIAS * x.scale * w.scale) * SCALES


@each_type
def test_quantize_rounds_to_nearest_and_dequantize_undoes_it(dtype):
    x = random(3, 50)
    y = quantized.quantize(x, 0.0125, 7, dtype)
    assert_is_nearest(y, x.astype(np.float64), dtype)
    assert_identical(quantized.dequantize(y), (y.values - np.float32(7)) * np.float32(0.0125))


@each_type
@pytest.mark.parametrize("weights_type", ["int8", "uint8"])
def test_conv2d(dtype, weights_type):
    x, w = sample(dtype, 2, 3, 7, 6), sample(weights_type, 4, 3, 3, 2)
    y = quantized.conv2d(
        x, w, BIAS, (2, 1), 1, scale=0.2, zero_point=5, weight_scales=SCALES, activation="relu"
    )
    windows = sliding_window_view(np.pad(real(x), [(0, 0)] * 2 + [(1, 1)] * 2), (3, 2), (2, 3))
    exact = with_parameters(np.einsum("ncyxij,kcij->nyxk", windows[:, :, ::2], real(w)), x, w)
    assert_is_nearest(y, np.maximum(exact, 0).transpose(0, 3, 1, 2), dtype)


@each_type
def test_deconv2d(dtype):
    x, w = sample(dtype, 2, 3, 4, 5), sample("int8", 3, 4, 2, 2)
    y = quantized.deconv2d(x, w, BIAS, 2, scale=0.1, zero_point=90, weight_scales=SCALES)
    products = np.einsum("ncyx,ckij->nyixjk", real(x), real(w)).reshape(2, 8, 10, 4)
    assert_is_nearest(y, with_parameters(products, x, w).transpose(0, 3, 1, 2), dtype)


@each_type
def test_matmul_gives_the_type_that_is_asked_for(dtype):
    a, b = sample("uint8", 2, 5, 9), sample("int8", 9, 4)
    result = {"scale": 0.25, "zero_point": 60, "dtype": dtype}
    y = quantized.matmul(a, b, BIAS, weight_scales=SCALES, **result)
    assert_is_nearest(y, with_parameters(real(a) @ real(b), a, b), dtype)
    y = quantized.matmul(a, b, weight_scales=SCALES, **result)
    assert_is_nearest(y, real(a) @ real(b) * SCALES, dtype)


@each_type
@pytest.mark.parametrize("function", ["add", "subtract", "multiply"])
def test_binary_broadcasts(dtype, function):
    a, b = sample(dtype, 3, 40), sample("uint8", 40, scale=0.013)
    y = quantized.binary(a, b, function, scale=0.03, zero_point=40)
    assert_is_nearest(y, getattr(np, function)(real(a), real(b)), dtype)


@each_type
def test_pooling(dtype):
    x = sample(dtype, 2, 3, 6, 6)
    windows = sliding_window_view(real(x), (2, 3), (2, 3))[:, :, ::2, ::3]
    assert_is_nearest(quantized.max_pool2d(x, (2, 3)), windows.max((4, 5)), dtype)
    assert_is_nearest(quantized.average_pool2d(x, (2, 3)), windows.mean((4, 5)), dtype)
    finer = quantized.average_pool2d(x, (2, 3), scale=0.007, zero_point=50)
    assert (finer.scale, finer.zero_point) == (0.007, 50)
    assert_is_nearest(finer, windows.mean((4, 5)), dtype)


@each_type
def test_a_table_begins_at_the_lowest_value(dtype):
    x, table = sample(dtype, 5, 30), sample("int8", 256, scale=0.5)
    y = quantized.lookup(x, table)
    assert (y.scale, y.zero_point) == (table.scale, table.zero_point)
    assert_identical(y.values, table.values[x.values.astype(int) - np.iinfo(dtype).min])


A = sample("int8", 4, 4)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: quantized.matmul(A.values, A, scale=1), "a must be Quantized"),
        (lambda: quantized.conv2d(A[None, None], A.values[None, None], scale=1), "no scale"),
        (lambda: quantized.matmul(A, A, SCALES, scale=1), "bias must be int32"),
        (lambda: quantized.matmul(A, A, BIAS[:3], scale=1), "bias"),
        (lambda: quantized.matmul(A, A, scale=0), "scale"),
        (lambda: quantized.matmul(A, A, scale=1, zero_point=200), "zero point"),
        (lambda: quantized.matmul(A, A, scale=1, dtype="float32"), "uint8 or int8"),
        (lambda: quantized.matmul(A, A, scale=1, dtype="nonsense"), "dtype"),
        (lambda: quantized.matmul(A, A, scale=1, activation="tanh"), "Relu or Clip"),
        (lambda: quantized.binary(A, A, "divide", scale=1), "add, subtract or multiply"),
        (lambda: quantized.lookup(A, A), "table"),
        (lambda: quantized.quantize(np.zeros(3), 1), "float32"),
        (lambda: quantized.quantize(random(3), 1, dtype="float32"), "float32"),
        (lambda: quantized.dequantize(A.values), "no scale"),
    ],
)
def test_senseless_arguments_are_refused(call, cause):
    with pytest.raises(tilewise.Error, match=cause):
        call()
