"""The elementwise operators of ONNX, at special values and in every element type."""

import numpy as np
import pytest

from single_node import assert_refused, assert_rounds_to, run
from small_models import ELEMENT_TYPES, assert_identical, random

FLOATS = ELEMENT_TYPES[-3:]
INTEGERS = ELEMENT_TYPES[1:-3]
SPECIAL = [-np.inf, -6e4, -200, -2.5, -1, -1e-4, -0.0, 0, 0.5, 1.5, 200, 6e4, np.inf, np.nan]


def extremes(dtype):
    limits = np.iinfo(dtype)
    return np.array([limits.min, limits.min + 1, 0, 1, limits.max - 1, limits.max], dtype)


def below_zero(function):
    return lambda x: np.where(x < 0, function(x), x)


FUNCTIONS = [
    ("Log", {}, np.log),
    ("Sin", {}, np.sin),
    ("Cos", {}, np.cos),
    ("Floor", {}, np.floor),
    ("Ceil", {}, np.ceil),
    ("Round", {}, np.rint),
    ("Sign", {}, np.sign),
    ("Sigmoid", {}, lambda x: 1 / (1 + np.exp(-x))),
    ("Softplus", {}, lambda x: np.logaddexp(0, x)),
    ("Softsign", {}, lambda x: x / (1 + np.abs(x))),
    ("Elu", {"alpha": 2.0}, below_zero(lambda x: 2 * np.expm1(x))),
    ("Selu", {"alpha": 2.0, "gamma": 0.5}, lambda x: np.where(x < 0, np.expm1(x), x / 2)),
    ("Celu", {}, below_zero(np.expm1)),
    ("Celu", {"alpha": 0.25}, below_zero(lambda x: np.expm1(4 * x) / 4)),
    ("Swish", {"alpha": 2.0, "opset": 24}, lambda x: x / (1 + np.exp(-2 * x))),
    ("ThresholdedRelu", {"alpha": 0.5}, lambda x: np.where(x > 0.5, x, 0)),
]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize(("op", "options", "formula"), FUNCTIONS)
def test_a_function_holds_over_the_whole_range(op, options, formula, dtype):
    x = np.array(SPECIAL, dtype)
    with np.errstate(all="ignore"):
        exact = formula(x.astype(np.float64))
    assert_rounds_to(run(op, x, **options), exact, dtype)


@pytest.mark.parametrize("shape", [(), (2, 0)])
def test_a_function_keeps_the_shape_of_a_scalar_or_an_empty_tensor(shape):
    for op, options, _ in FUNCTIONS:
        assert run(op, np.ones(shape, np.float32), **options).shape == shape, op


def test_celu_may_have_a_negative_alpha():
    x = np.float32([-3, -1, 0, 2])
    assert_rounds_to(run("Celu", x, alpha=-2.0), np.where(x < 0, -2 * np.expm1(x / -2), x), "f")


@pytest.mark.parametrize("exponent", [-1, 0, 0.5, 1, 2, 3, 2.5])
@pytest.mark.parametrize("exponent_type", ["float32", "float64"])
def test_a_known_exponent_gives_what_pow_does(exponent, exponent_type):
    x = np.float32(SPECIAL)
    with np.errstate(all="ignore"):
        exact = np.power(x.astype(np.float64), np.full(x.shape, exponent, np.float64))
    assert_rounds_to(run("Pow", x, np.array(exponent, exponent_type)), exact, "float32")


@pytest.mark.parametrize("dtype", [*INTEGERS, *FLOATS])
def test_comparisons_are_exact(dtype):
    b = np.array(SPECIAL, dtype) if dtype in FLOATS else extremes(dtype)
    a = b[:, None]
    answers = {"Less": a < b, "LessOrEqual": a <= b, "Greater": a > b, "GreaterOrEqual": a >= b}
    for op, wanted in answers.items():
        assert_identical(run(op, a, b, fed=2), wanted)


@pytest.mark.parametrize("dtype", INTEGERS)
def test_bits_and_signs_of_integers(dtype):
    b = extremes(dtype)
    a = b[:, None]
    for op, wanted in {"BitwiseAnd": a & b, "BitwiseOr": a | b, "BitwiseXor": a ^ b}.items():
        assert_identical(run(op, a, b), wanted)
    assert_identical(run("BitwiseNot", b), ~b)
    assert_identical(run("Sign", b), np.sign(b))


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_and_infinities_are_told_apart(dtype):
    x = np.array(SPECIAL, dtype)
    assert_identical(run("IsNaN", x), np.isnan(x))
    assert_identical(run("IsInf", x), np.isinf(x))
    assert_identical(run("IsInf", x, detect_negative=0), x == np.inf)
    assert_identical(run("IsInf", x, detect_positive=0), x == -np.inf)
    assert_identical(run("IsInf", x, detect_negative=0, detect_positive=0), np.zeros(x.shape, bool))


@pytest.mark.parametrize("dtype", ["int32", "int64", "float32"])
@pytest.mark.parametrize("slope", [3, [[-2], [5]]])
def test_prelu_takes_one_slope_or_many(slope, dtype):
    x = np.array([[-3, 0, 2], [4, -1, -7]], dtype)
    slope = np.array(slope, dtype)
    assert_identical(run("PRelu", x, slope), np.where(x < 0, x * slope, x))


def test_a_mean_of_halves_does_not_overflow():
    x = np.float16([60000, -60000])
    assert_identical(run("Mean", x, x, x, fed=3), x)


@pytest.mark.parametrize(("opset", "dtype"), [(7, "float32"), (10, "bool"), (13, "bool")])
def test_the_mask_of_dropout_keeps_everything(opset, dtype):
    y, mask = run("Dropout", random(2, 3), outputs=2, opset=opset)
    assert_identical(y, random(2, 3))
    assert_identical(mask, np.ones((2, 3), dtype))


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("PRelu", [random(3), random(2, 3)], {}, r"slope \[2,3\] does not broadcast"),
        ("Celu", [random(3)], {"alpha": 0.0}, "alpha must not be 0"),
        ("IsInf", [np.int32([1])], {}, "takes floats"),
        ("BitwiseNot", [random(3)], {}, "float32"),
    ],
)
def test_a_senseless_elementwise_node_is_refused(op, operands, options, cause):
    assert_refused(op, operands, options, cause)
