"""Fixed-point operators, held to the exact integers that Python and NumPy compute."""

import math
from fractions import Fraction

import cv2
import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import tilewise
from small_models import assert_identical
from tilewise import DeviceTensor, ops, quantized, upload

each_device = pytest.mark.parametrize("device", ["cpu", "cpu:reference", "opencl"])

ROUNDINGS = {
    "half_even": round,
    "half_up": lambda exact: math.floor(exact + Fraction(1, 2)),
    "toward_zero": math.trunc,
}


def any_integers(dtype, *shape, seed=0):
    limits = np.iinfo(dtype)
    values = np.random.default_rng(seed).integers(limits.min, limits.max + 1, shape, dtype)
    values.flat[:2] = limits.min, limits.max
    return values


def rescaled(integers, scale, dtype, rounding="half_even", overflow="saturate"):
    whole = np.array([ROUNDINGS[rounding](int(value) * scale) for value in integers.flat])
    if overflow == "saturate":
        whole = whole.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return whole.astype(dtype).reshape(integers.shape)


@each_device
@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("overflow", ["saturate", "wrap"])
def test_a_scaled_product_is_rounded_once(device, rounding, overflow):
    for left, right, result, scale in [
        ("uint8", "uint8", "uint8", Fraction(1, 255)),
        ("uint8", "int8", "int16", Fraction(1, 2)),
        ("uint8", "int16", "int16", Fraction(1, 6)),
        ("int16", "int16", "int16", Fraction(1, 2**15)),
        ("uint16", "uint16", "uint16", Fraction(12345, 2**15)),
    ]:
        a, b = any_integers(left, 9, 1), any_integers(right, 33, seed=1)
        policies = {"rounding": rounding, "overflow": overflow}
        y = ops.scaled_multiply(a, b, float(scale), dtype=result, device=device, **policies)
        assert_identical(y, rescaled(a.astype(np.int64) * b, scale, result, **policies))


def test_by_default_it_blends_bytes_as_opencv_does():
    a, b = np.indices((256, 256), np.uint8)
    assert_identical(ops.scaled_multiply(a, b, 1 / 255), cv2.multiply(a, b, scale=1 / 255))


@each_device
def test_a_product_in_fixed_point_has_the_format_of_a_or_the_one_given(device):
    a, b = any_integers("int16", 50), any_integers("int8", 50, seed=1)
    factors = ops.fixed_point(upload(a, device), 12), ops.fixed_point(b, 6)
    for bits, shift in [(None, 6), (9, 9), (16, 2)]:
        y = ops.scaled_multiply(*factors, fractional_bits=bits)
        assert y.scale == 2.0 ** (shift - 18)
        assert isinstance(y.values, DeviceTensor)
        expected = rescaled(a.astype(np.int64) * b, Fraction(1, 2**shift), "int16")
        assert_identical(y.values.numpy(), expected)


def test_the_limit_of_a_scale_holds_in_lowest_terms():
    one = np.int16([1])
    y = ops.scaled_multiply(ops.fixed_point(one, 0), 2 * one, 33 / 65536, fractional_bits=15)
    assert_identical(y.values, np.int16([33]))


def correlated(x, w, pad, stride=1):
    padded = np.pad(x.astype(np.int64), [(0, 0), (0, 0), (pad, pad), (pad, pad)])
    windows = sliding_window_view(padded, w.shape[2:], (2, 3))[:, :, ::stride, ::stride]
    return np.einsum("ncyxij,kcij->nkyx", windows, w.astype(np.int64))


X = any_integers("int16", 2, 20, 5, 4)
W = any_integers("int16", 6, 20, 3, 3, seed=1)
BIAS = any_integers("int16", 6, seed=2)


@each_device
def test_a_convolution_rounds_its_exact_sum_once(device):
    x, w = ops.fixed_point(X, 12), ops.fixed_point(W, 15)
    wide_bias = BIAS.astype(np.int32) << 15
    sums = correlated(X, W, pad=1, stride=2) + wide_bias[:, None, None]
    expected = rescaled(sums, Fraction(1, 2**17), "int16")
    assert np.abs(sums).max() > 2**32
    for bias in wide_bias, ops.fixed_point(BIAS, 12):
        y = quantized.conv2d(x, w, bias, 2, 1, scale=2**-10, device=device)
        assert y.scale == 2**-10
        assert_identical(y.values, expected)
    y = quantized.conv2d(x, w, bias, 2, 1, scale=2**-10, activation="relu6", device=device)
    assert_identical(y.values, expected.clip(0, 6 << 10))


@each_device
def test_a_deconvolution_is_a_convolution_of_the_spread_input(device):
    spread = np.zeros((2, 20, 9, 7), np.int16)
    spread[:, :, ::2, ::2] = X
    w = ops.fixed_point(W[:, :, ::-1, ::-1].transpose(1, 0, 2, 3), 15)
    y = quantized.deconv2d(ops.fixed_point(X, 12), w, None, 2, 1, scale=2**-10, device=device)
    assert_identical(y.values, rescaled(correlated(spread, W, 1), Fraction(1, 2**17), "int16"))


def convolve(x=None, w=None, bias=None, **options):
    x, w = x or ops.fixed_point(X, 2), w or ops.fixed_point(W, 2)
    return quantized.conv2d(x, w, bias, **{"scale": 1, **options})


REFUSALS = {
    "16-bit integers, not float32": lambda: ops.scaled_multiply(X, np.float32([1])),
    "from 0 to 2^19, not -1": lambda: ops.scaled_multiply(X, X, -1),
    "from 0 to 2^19, not nan": lambda: ops.scaled_multiply(X, X, math.nan),
    "at most 2^19 / 2^30": lambda: ops.scaled_multiply(X, X, 1e-44),
    "choose from saturate, wrap": lambda: ops.scaled_multiply(X, X, overflow="clip"),
    'no type of result "int32"': lambda: ops.scaled_multiply(X, X, dtype="int32"),
    "is for an a in fixed point": lambda: ops.scaled_multiply(X, X, fractional_bits=3),
    "the zero point 3, but fixed": lambda: ops.scaled_multiply(ops.Quantized(X, 1, 3), X),
    "the scale 0.3": lambda: convolve(scale=0.3),
    "weights must be int16 fixed point": lambda: convolve(w=ops.Quantized(W.astype(np.int8), 1)),
    "output must be int16 fixed point": lambda: convolve(dtype="int8"),
    "not plain int16": lambda: convolve(bias=BIAS),
    "more fractional bits": lambda: convolve(bias=ops.fixed_point(BIAS, 5)),
    "takes no scales": lambda: convolve(weight_scales=np.ones(6, np.float32)),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_bad_arguments_are_refused_with_the_cause(cause):
    with pytest.raises(tilewise.Error) as raised:
        REFUSALS[cause]()
    assert cause in str(raised.value)
