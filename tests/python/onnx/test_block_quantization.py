"""Weights of 2, 4 and 8 bits in blocks, and tensors of int4 and uint4."""

import numpy as np
import pytest
from ml_dtypes import int4, uint4
from onnx import TensorProto, helper, load_from_string

import tilewise
from single_node import (
    MICROSOFT,
    assert_agrees,
    assert_node_agrees,
    assert_refused,
    ints,
    make_model,
    one_node,
    run,
)
from small_models import assert_close, assert_identical, random, run_onnxruntime

node = helper.make_node
COLUMNS, BLOCK = 5, 16


def codes(dtype, *shape, seed=0):
    low, high = {int4: (-8, 8), uint4: (0, 16), np.int8: (-128, 128), np.uint8: (0, 256)}[dtype]
    return np.asarray(np.random.default_rng(seed).integers(low, high, shape)).astype(dtype)


def scales_of(*shape):
    return np.asarray(np.random.default_rng(2).uniform(0.002, 0.01, shape), np.float32)


def matrix(depth, bits, zeros=None):
    """The operands of a MatMulNBits up to its zero points, and its attributes."""
    blocks = -(-depth // BLOCK)
    zero_points = {
        None: None,
        "packed": codes(np.uint8, COLUMNS, -(-blocks * bits // 8), seed=1),
        "floats": random(COLUMNS, blocks) + 8,
    }[zeros]
    weights = codes(np.uint8, COLUMNS, blocks, BLOCK * bits // 8)
    options = {"K": depth, "N": COLUMNS, "bits": bits, "block_size": BLOCK, "domain": MICROSOFT}
    return [random(2, 3, depth), weights, scales_of(COLUMNS, blocks), zero_points], options


FORMATS = [*((bits, zeros) for bits in (2, 4, 8) for zeros in (None, "packed")), (4, "floats")]


@pytest.mark.parametrize("fed", [1, 4])
@pytest.mark.parametrize("depth", [32, 41])
@pytest.mark.parametrize(("bits", "zeros"), FORMATS)
def test_matmul_n_bits(bits, zeros, depth, fed):
    operands, options = matrix(depth, bits, zeros)
    bias = random(COLUMNS) if zeros else None
    assert_node_agrees("MatMulNBits", *operands, None, bias, fed=fed, **options)


@pytest.mark.parametrize("zeros", [None, "floats"])
def test_the_rows_of_the_depth_may_name_their_blocks(zeros):
    operands, options = matrix(48, 4, zeros)
    blocks = np.random.default_rng(0).permutation(48).astype(np.int32) // BLOCK
    assert_node_agrees("MatMulNBits", *operands, blocks, **options)


def test_packed_zero_points_count_beside_named_blocks():
    """ONNX Runtime ignores them there."""
    operands, options = matrix(48, 4, "packed")
    in_order = np.arange(48, dtype=np.int32) // BLOCK
    plain = run("MatMulNBits", *operands, **options)
    assert_close(run("MatMulNBits", *operands, in_order, **options), plain)


def test_matmul_n_bits_takes_float16_and_flat_parameters():
    (x, weights, scales, zeros), options = matrix(48, 4, "packed")
    halves = [value.astype(np.float16) for value in (x, scales, random(COLUMNS))]

    def product(x, scales, bias):
        return run("MatMulNBits", x, weights, scales.ravel(), zeros.ravel(), None, bias, **options)

    exact = product(*(half.astype(np.float32) for half in halves))
    np.testing.assert_allclose(product(*halves), exact.astype(np.float16), 1e-3, strict=True)


def test_accuracy_level_4_stays_within_the_error_of_8_bits():
    operands, options = matrix(64, 4)
    exact = run("MatMulNBits", *operands, **options)
    assert_close(run("MatMulNBits", *operands, accuracy_level=4, **options), exact, 0.01)


INDICES = ints([2, 0], [-1, 2])


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_gathering_rows_of_packed_bytes(bits, has_zeros):
    zeros = codes(np.uint8, 4, -(-3 * bits // 8), seed=1) if has_zeros else None
    operands = [codes(np.uint8, 4, 3 * BLOCK * bits // 8), INDICES, scales_of(4, 3), zeros]
    options = {"bits": bits, "block_size": BLOCK, "domain": MICROSOFT}
    assert_node_agrees("GatherBlockQuantized", *operands, fed=0, **options)


@pytest.mark.parametrize("dtype", [int4, uint4])
@pytest.mark.parametrize("width", [40, 33])
@pytest.mark.parametrize(("gather_axis", "quantize_axis"), [(0, 2), (1, 0), (0, 0), (2, 1)])
def test_gathering_4_bit_tensors(gather_axis, quantize_axis, width, dtype):
    shape = [20, 3, width]
    blocks = [
        -(-size // BLOCK) if axis == quantize_axis else size for axis, size in enumerate(shape)
    ]
    constants = {"data": codes(dtype, *shape), "scales": scales_of(*blocks)}
    if width == 40 or dtype == uint4:
        constants["zeros"] = codes(dtype, *blocks, seed=1)
    options = {"gather_axis": gather_axis, "quantize_axis": quantize_axis, "block_size": BLOCK}
    names = ["data", "ids", *list(constants)[1:]]
    gather = node("GatherBlockQuantized", names, ["y"], domain=MICROSOFT, **options)
    assert_agrees(make_model([gather], {"ids": INDICES}, constants, ["y"], 21), {"ids": INDICES})


@pytest.mark.parametrize("dtype", [int4, uint4, np.int8, np.uint8])
@pytest.mark.parametrize(
    ("shape", "parameters", "options"),
    [
        ((3, 4), (), {}),
        ((3, 5), (), {}),
        ((6,), (6,), {"axis": 0}),
        ((3, 4), (3,), {"axis": 0}),
        ((3, 4), (4,), {"axis": -1}),
        ((3, 5, 2), (5,), {}),
        ((3, 10), (3, 3), {"block_size": 4}),
        ((7, 4), (2, 4), {"axis": 0, "block_size": 4}),
        ((7, 3), (2, 3), {"axis": 0, "block_size": 4}),
    ],
    ids=str,
)
def test_dequantising_constants(shape, parameters, options, dtype):
    operands = [codes(dtype, *shape), scales_of(*parameters)]
    for zeros in (None, codes(dtype, *parameters, seed=1), np.full(parameters, 3, dtype)):
        assert_node_agrees("DequantizeLinear", *operands, zeros, fed=0, opset=21, **options)


@pytest.mark.parametrize("dtype", [int4, np.int8])
def test_float16_scales_give_float16(dtype):
    weights, scales = codes(dtype, 3, 4), scales_of(4).astype(np.float16)
    expected = (weights.astype(np.float32) * scales).astype(np.float16)
    assert_identical(run("DequantizeLinear", weights, scales, fed=0, opset=21), expected)


@pytest.mark.parametrize("count", [5, 6])
def test_4_bit_constants_may_be_listed_as_integers(count):
    values = codes(int4, count).astype(np.int8)
    tensor = helper.make_tensor("w", TensorProto.INT4, [count], values.tolist())
    assert not tensor.raw_data
    nodes = [
        node("Constant", [], ["w"], value=tensor),
        node("DequantizeLinear", ["w", "one"], ["y"]),
        node("Cast", ["w"], ["z"], to=TensorProto.INT32),
    ]
    model = make_model(nodes, {}, {"one": np.float32(1)}, ["y", "z"], 21)
    for result in tilewise.Model(model).run(None, {}):
        np.testing.assert_array_equal(result, values)


@pytest.mark.parametrize("zero", [None, np.array(-3, int4), np.array(5, uint4)])
def test_quantising_to_4_bits_saturates(zero):
    constants = {"scale": np.float32(0.1)} | ({} if zero is None else {"zero": zero})
    options = {"output_dtype": TensorProto.INT4} if zero is None else {}
    nodes = [
        node("QuantizeLinear", ["x", *constants], ["q"], **options),
        node("Transpose", ["q"], ["moved"]),
        node("DequantizeLinear", ["moved", *constants], ["y"]),
    ]
    feed = {"x": random(6, 8)}
    model = make_model(nodes, feed, constants, ["y"], 21)
    assert_identical(tilewise.Model(model).run(None, feed)[0], run_onnxruntime(model, feed)[0])


NIBBLES = codes(int4, 2, 4)
ONE = np.float32(1)
OPERANDS, OPTIONS = matrix(32, 4)
TABLE = [codes(np.uint8, 4, 16), INDICES]


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("Add", [NIBBLES, NIBBLES], {"fed": 0}, "int4 and uint4 are not supported at its input 0"),
        ("Transpose", [NIBBLES], {"fed": 0}, "at the outputs of a graph"),
        ("CastLike", [ONE, NIBBLES], {}, "at its input 1"),
        ("Cast", [ONE], {"to": TensorProto.UINT4}, "uint4 is not supported"),
        ("Cast", [ONE], {"to": TensorProto.FLOAT8E5M2}, "float8e5m2 is not supported"),
        ("DequantizeLinear", [NIBBLES, ONE], {}, "int4 is not supported"),
        ("DequantizeLinear", [NIBBLES, ONE, np.int8(20)], {"fed": 0}, "has 4 bits"),
        ("DequantizeLinear", [NIBBLES, scales_of(3)], {"fed": 0}, r"one value or \[4\]"),
        ("MatMulNBits", OPERANDS, OPTIONS | {"bits": 3}, "2, 4 or 8 bits"),
        ("MatMulNBits", OPERANDS, OPTIONS | {"block_size": 0}, "block size"),
        ("MatMulNBits", OPERANDS, OPTIONS | {"N": 4}, "B must have 4 rows"),
        ("MatMulNBits", OPERANDS, OPTIONS | {"K": 30}, r"A must be floats \[...,30\]"),
        ("GatherBlockQuantized", [*TABLE, scales_of(3, 1)], {"domain": MICROSOFT}, "scales"),
    ],
)
def test_what_cannot_be_right_is_refused(op, operands, options, cause):
    assert_refused(op, operands, {"opset": 21} | options, cause)


def test_a_truncated_4_bit_constant_is_refused():
    model = load_from_string(one_node("DequantizeLinear", NIBBLES, ONE, fed=0, opset=21)[0])
    model.graph.initializer[0].raw_data = b"\0\0\0"
    with pytest.raises(tilewise.Error, match="takes 4 bytes, but has 3"):
        tilewise.Model(model.SerializeToString())
