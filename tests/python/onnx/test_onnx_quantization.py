"""The quantised operators of ONNX, whose integer results are exact."""

import numpy as np
import pytest
from onnx import TensorProto, helper

from quantized_models import integers
from single_node import assert_agrees, assert_refused, case, ints, make_model, one_node, run
from small_models import assert_identical, random

ONE = np.float32(1)


def scales(*shape):
    return np.asarray(np.abs(random(*shape)) / 64 + 1 / 64, np.float32)


def quantized(dtype, shape, parameters=()):
    return integers(dtype, *shape), scales(*parameters), integers(dtype, *parameters)


OUTPUT = np.float32(0.25), np.uint8(101)


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        case("QuantizeLinear", random(2, 3), scales(), opset=10),
        case("QuantizeLinear", random(2, 3), scales(2), integers("int8", 2), axis=-2, fed=3),
        case("QuantizeLinear", random(5, 2), scales(3, 2), axis=0, block_size=2, opset=21),
        case("DequantizeLinear", *quantized("uint16", (2, 5), (2, 2)), block_size=3, opset=21),
        case("DequantizeLinear", integers("int32", 3), scales(3), axis=0),
        case("DequantizeLinear", *quantized("int8", (0, 3), (3,))),
        case("DynamicQuantizeLinear", random(3, 5), outputs=3),
        case("ConvInteger", integers("uint8", 2, 4, 9), integers("uint8", 6, 2, 3), group=2),
        case(
            "QLinearConv",
            *quantized("uint8", (2, 3, 5, 4)),
            *(integers("uint8", 4, 3, 3, 3), scales(4), np.full(4, 131, np.uint8)),
            *(*OUTPUT, np.int32([-900, 0, 77, 5000])),
            pads=[1, 0, 2, 1],
        ),
        case(
            "QLinearMatMul",
            *quantized("uint8", (2, 3, 7)),
            *quantized("uint8", (7, 4), (4,)),
            *OUTPUT,
            fed=8,
        ),
    ],
)
def test_a_quantised_operator_agrees_with_onnxruntime(op, operands, options):
    assert_agrees(*one_node(op, *operands, **options))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16"])
def test_ties_round_to_even_before_the_zero_point_and_the_ends_saturate(dtype):
    x = np.float32([-np.inf, -1e10, -2.5, -0.5, 0.5, 1.5, 2.5, 1e10, np.inf])
    limits = np.iinfo(dtype)
    wanted = np.array([*[limits.min] * 2, 1, 3, 3, 5, 5, *[limits.max] * 2], dtype)
    assert_identical(run("QuantizeLinear", x, ONE, np.array(3, dtype)), wanted)


def test_the_division_has_the_precision_that_is_asked_for():
    operands = np.float32([2049]), ONE
    options = {"output_dtype": TensorProto.INT16, "opset": 23}
    assert_identical(run("QuantizeLinear", *operands, **options), np.int16([2049]))
    halved = run("QuantizeLinear", *operands, precision=TensorProto.FLOAT16, **options)
    assert_identical(halved, np.int16([2048]))


def test_dequantising_to_halves_does_not_overflow_on_the_way():
    y = run("DequantizeLinear", np.int16([32767]), np.float16(1 / 256), np.int16(-32768), opset=21)
    assert_identical(y, np.float16([256]))


@pytest.mark.parametrize("size", [0, 3])
def test_a_range_of_nothing_has_a_scale_of_one(size):
    y, scale, zero_point = run("DynamicQuantizeLinear", np.zeros(size, np.float32), outputs=3)
    assert_identical(y, np.zeros(size, np.uint8))
    assert (scale, zero_point) == (1, 0)


def test_long_sums_neither_saturate_nor_round():
    x, weights = np.full((1, 1001), 255, np.uint8), np.full((1001, 1), 127, np.int8)
    wanted = np.int32([[255 * 255 * 1001]])
    zero_points = None, np.int8(-128)
    assert_identical(run("MatMulInteger", x, weights, *zero_points), wanted)
    y = run("ConvInteger", x[..., None, None], weights.T[..., None, None], *zero_points)
    assert_identical(y, wanted[..., None, None])


def test_zero_points_may_belong_to_rows_and_to_columns():
    a, b = integers("int8", 3, 3), integers("uint8", 3, 3)
    rows, columns = integers("int8", 3), integers("uint8", 3)
    wanted = (a.astype(np.int32) - rows[:, None]) @ (b.astype(np.int32) - columns)
    assert_identical(run("MatMulInteger", a, b, rows, columns, fed=4), wanted)


@pytest.mark.parametrize("fed", [1, 3, 4])
@pytest.mark.parametrize("channels", [(), (6,)])
def test_a_convolution_is_the_same_whichever_zero_points_are_fed(fed, channels):
    x, weights = integers("int8", 2, 4, 5, 6), integers("uint8", 6, 2, 3, 2)
    x_zero, zeros = np.int8(-7), integers("uint8", *channels)
    options = {"pads": [2, 0, 1, 3], "strides": [2, 1], "dilations": [1, 2], "group": 2}
    centred = np.float64(x) - x_zero, np.float64(weights) - zeros.reshape(-1, 1, 1, 1)
    y = run("ConvInteger", x, weights, x_zero, zeros, fed=fed, **options)
    assert_identical(y, np.int32(run("Conv", *centred, **options)))


def test_a_convolution_pads_with_the_zero_point():
    y = run("ConvInteger", np.uint8([[[9]]]), np.uint8([[[1, 1]]]), np.uint8(7), pads=[2, 0])
    assert_identical(y, np.int32([[[0, 2]]]))


def test_pad_and_concat_between_quantisers_act_on_the_real_values():
    nodes = [
        helper.make_node("DequantizeLinear", ["a", "sa", "za"], ["real_a"]),
        helper.make_node("DequantizeLinear", ["b", "sb"], ["real_b"]),
        helper.make_node("Concat", ["real_a", "real_b"], ["joined"], axis=0),
        helper.make_node("Pad", ["joined", "pads"], ["padded"]),
        helper.make_node("QuantizeLinear", ["padded", "s", "z"], ["y"]),
    ]
    feed = {"a": integers("uint8", 9), "b": integers("int8", 8)}
    constants = {"sa": ONE / 2, "za": np.uint8(128), "sb": ONE * 2, "s": ONE, "z": np.int8(-5)}
    assert_agrees(make_model(nodes, feed, {**constants, "pads": ints(1, 2)}, ["y"], 19), feed)


SQUARE = integers("int8", 2, 2)


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("QuantizeLinear", [random(2, 3), scales(2)], {}, r"one value or \[3\]"),
        ("QuantizeLinear", [random(2, 5), scales(2, 2)], {"block_size": 2}, r"or \[2,3\]"),
        ("QuantizeLinear", [random(2), ONE], {"block_size": -1}, "block size"),
        ("QuantizeLinear", [random(2), ONE, ONE], {}, "cannot quantise to float32"),
        ("DequantizeLinear", [SQUARE, ONE, np.uint8(0)], {}, "zero point is uint8"),
        ("MatMulInteger", [random(2, 2), SQUARE], {}, "must have integers"),
        ("MatMulInteger", [SQUARE, SQUARE, SQUARE], {}, "for each row"),
    ],
)
def test_senseless_quantisation_is_refused(op, operands, options, cause):
    assert_refused(op, operands, options, cause)
