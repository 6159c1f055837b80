"""What the importer makes of each ONNX operator, held to ONNX Runtime."""

import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import tilewise
from single_node import assert_agrees, case, ints, make_model, one_node
from small_models import random

IMAGE = random(2, 4, 7, 6)
BLOCK = random(2, 3, 4)
POSITIVE = np.abs(BLOCK) + np.float32(0.5)
FOUR = np.abs(random(4)) + np.float32(0.5)
FUNCTIONS = ["Abs", "Erf", "Exp", "Gelu", "HardSwish", "Identity", "Neg", "Relu", "Sigmoid", "Tanh"]
SAME = ["SAME_UPPER", "SAME_LOWER", "VALID"]

CASES = [
    *(case(op, BLOCK) for op in FUNCTIONS),
    *(case(op, POSITIVE) for op in ["Reciprocal", "Sqrt"]),
    *(case(op, POSITIVE, FOUR) for op in ["Add", "Sub", "Mul", "Div", "Pow", "Equal"]),
    *(case(op, BLOCK, FOUR, random(3, 1), fed=3) for op in ["Min", "Max", "Sum"]),
    *(case("Pow", BLOCK, np.float32(exponent)) for exponent in [2, 3]),
    case("Pow", BLOCK, ints(1, 2, 3, 4)),
    case("Mod", ints(-7, 7), ints(3, -3)),
    case("Mod", BLOCK, FOUR, fmod=1),
    case("Where", BLOCK > 0, BLOCK, FOUR, fed=2),
    case("Gelu", BLOCK, approximate="tanh"),
    case("LeakyRelu", BLOCK, alpha=0.3),
    case("HardSigmoid", BLOCK, alpha=0.3, beta=0.6),
    case("Clip", BLOCK, min=-0.5, max=0.25, opset=10),
    case("Clip", BLOCK, None, np.float32(0.25)),
    case("Clip", BLOCK, np.float32(1), np.float32(-1), fed=3),
    case("Clip", ints(2**60 + 1, 2**60 + 5), np.int64(2**60 + 3)),
    case("Cast", BLOCK * 9, to=TensorProto.INT32),
    case("CastLike", BLOCK, np.float16(0)),
    case("Dropout", BLOCK, ratio=0.5, opset=10),
    case(
        "Conv", IMAGE, random(6, 2, 3, 2), random(6), group=2, pads=[2, 0, 1, 3], dilations=[2, 1]
    ),
    case("Conv", IMAGE, random(5, 4, 3, 3), random(5), fed=3),
    *(case("Conv", IMAGE, random(3, 4, 2, 3), strides=[2, 2], auto_pad=mode) for mode in SAME),
    case("ConvTranspose", IMAGE, random(4, 3, 3, 2), group=2, strides=[3, 2], pads=[2, 0, 1, 1]),
    case("ConvTranspose", IMAGE, random(4, 3, 3, 3), strides=[2, 2], output_padding=[1, 0]),
    case("ConvTranspose", IMAGE, random(4, 3, 3, 3), strides=[2, 2], output_shape=[14, 14]),
    *(case("ConvTranspose", IMAGE, random(4, 3, 3, 3), strides=[2, 2], auto_pad=m) for m in SAME),
    *(case("MaxPool", IMAGE, kernel_shape=[2, 3], strides=[2, 2], auto_pad=m) for m in SAME),
    case("MaxPool", IMAGE, kernel_shape=[2, 2], strides=[2, 3], dilations=[2, 1], ceil_mode=1),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 2, 0, 1]),
    case("AveragePool", IMAGE, kernel_shape=[3, 3], pads=[1, 2, 0, 1], count_include_pad=1),
    *(case(op, BLOCK) for op in ["GlobalAveragePool", "GlobalMaxPool"]),
    case("Gemm", random(3, 2), random(4, 3), FOUR, transA=1, transB=1, alpha=0.5, beta=2.0),
    case("Gemm", random(2, 3), random(3, 4), random(2, 1), fed=3),
    case("MatMul", BLOCK, FOUR),
    case("MatMul", random(3), BLOCK, fed=2),
    case("MatMul", FOUR, FOUR),
    case("BatchNormalization", IMAGE, FOUR, -FOUR, FOUR, FOUR, epsilon=0.1),
    case("InstanceNormalization", IMAGE, FOUR, -FOUR, epsilon=0.1),
    case("LayerNormalization", BLOCK, random(3, 4), random(3, 4, seed=1), axis=1),
    case("LayerNormalization", BLOCK, random(2, 1, 4), random(1)),
    case("Softmax", BLOCK, axis=1),
    case("Softmax", BLOCK, axis=1, opset=11),
    *(case(op, BLOCK, ints(0, -1)) for op in ["ReduceMean", "ReduceSum", "ReduceMin", "ReduceMax"]),
    case("ReduceMean", BLOCK, axes=[1], keepdims=0, opset=17),
    case("ReduceSum", BLOCK),
    case("ReduceSum", BLOCK, ints(), noop_with_empty_axes=1),
    case("Concat", BLOCK, random(2, 0, 4), POSITIVE, axis=-2, fed=2),
    case("Split", IMAGE, axis=2, num_outputs=3, outputs=3),
    case("Split", BLOCK, ints(1, 0, 3), axis=-1, outputs=3),
    case("Split", BLOCK, split=[2, 1], axis=1, outputs=2, opset=11),
    case("Slice", BLOCK, ints(-1, 1), ints(-99, 99), ints(2, 0), ints(-2, 1)),
    case("Slice", BLOCK, starts=[1], ends=[3], axes=[1], opset=9),
    *(
        case("Pad", IMAGE, ints(0, 0, 2, 1, 0, 0, 1, 3), mode=m)
        for m in ["reflect", "edge", "wrap"]
    ),
    case("Pad", BLOCK, ints(-1, 2), np.float32(7), ints(-1)),
    case("Pad", BLOCK, pads=[0, 1, 0, 0, 0, 2], value=1.5, opset=10),
    case("Gather", BLOCK, np.int64(-1), axis=1),
    case("Gather", BLOCK, ints(3, 0), axis=2, fed=2),
    case("Reshape", BLOCK, ints(0, -1, 2)),
    case("Reshape", random(0, 3), ints(3, 0), allowzero=1),
    *(case("Flatten", BLOCK, axis=axis) for axis in [0, -1, 3]),
    case("Squeeze", random(1, 3, 1)),
    case("Squeeze", random(1, 3, 1), axes=[-1], opset=11),
    case("Unsqueeze", BLOCK, ints(-1, 1)),
    case("Transpose", BLOCK),
    case("Transpose", BLOCK, perm=[1, 2, 0]),
    case("Expand", random(3, 1), ints(2, 1, 4)),
    case("Shape", IMAGE, start=1, end=-1),
    case("Size", IMAGE),
    case("ConstantOfShape", ints(2, 3), value=numpy_helper.from_array(ints(5))),
    case("Constant", value_floats=[1.5, 2.0]),
    case("Constant", value=helper.make_tensor("", TensorProto.FLOAT16, [2], [1.5, -2])),
    case("Constant", value=helper.make_tensor("", TensorProto.INT8, [2], [-3, 4])),
]


@pytest.mark.parametrize(("op", "operands", "options"), CASES)
def test_an_operator_agrees_with_onnxruntime(op, operands, options):
    assert_agrees(*one_node(op, *operands, **options))


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("Relu", [BLOCK], {"slope": 2}, 'Relu "only": the attribute "slope" is not supported'),
        ("Relu", [BLOCK], {"opset": 99}, "opset 99"),
        ("Pad", [FOUR, ints(0, 1 << 50)], {}, "out of memory"),
        ("Softmax", [BLOCK], {"axis": 1.0}, '"axis" has the wrong type'),
        ("Conv", [IMAGE], {}, "cannot have 1 inputs"),
        ("Conv", [IMAGE[None, None]] * 2, {}, "only 1 to 3 spatial axes"),
        ("Conv", [IMAGE, random(2, 3, 1, 1)], {}, r"4 channels, but weights \[2,3,1,1\] expect 3"),
        ("BatchNormalization", [IMAGE, *[FOUR] * 4], {"outputs": 5, "opset": 9}, "output 3"),
        ("Pad", [BLOCK, ints(1, 1)], {}, "3 axes need 6 pads"),
        ("Reshape", [BLOCK, ints(5, -1)], {}, "cannot reshape"),
        ("Gather", [BLOCK, ints(0, 2)], {"fed": 2}, 'Gather "only": the index 2 is out of range'),
        ("Expand", [FOUR, ints(1 << 25, 1 << 25, 4)], {}, "out of memory"),
    ],
)
def test_what_is_not_understood_is_refused(op, operands, options, cause):
    model, feed = one_node(op, *operands, **options)
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(model).run(None, feed)


def test_a_shape_may_be_fed_or_depend_on_data():
    nodes = [
        helper.make_node("Reshape", ["x", "shape"], ["a"]),
        helper.make_node("ReduceMax", ["sizes"], ["count"]),
        helper.make_node("Shape", ["a"], ["columns"], start=1),
        helper.make_node("Slice", ["a", "zero", "count"], ["b"]),
        helper.make_node("Concat", ["count", "columns"], ["target"], axis=0),
        helper.make_node("Expand", ["one", "target"], ["ones"]),
        helper.make_node("Add", ["b", "ones"], ["y"]),
    ]
    feed = {"x": BLOCK, "shape": ints(6, 4), "sizes": ints(1, 2)}
    model = make_model(nodes, feed, {"zero": ints(0), "one": np.float32(1)}, ["y", "a"], 20)
    ours = tilewise.Model(model)
    for changes in [{}, {"sizes": ints(5, 2)}, {"shape": ints(8, 3)}, {}]:
        assert_agrees(model, feed | changes, ours)


def test_a_shape_may_be_folded_from_a_large_tensor():
    nodes = [
        helper.make_node("Shape", ["x"], ["shape"]),
        helper.make_node("Expand", ["one", "shape"], ["ones"]),
        helper.make_node("Cast", ["ones"], ["integers"], to=TensorProto.INT64),
        helper.make_node("ReduceSum", ["integers"], ["count"], keepdims=0),
        helper.make_node("Unsqueeze", ["count", "zero"], ["target"]),
        helper.make_node("Reshape", ["x", "target"], ["y"]),
    ]
    feed = {"x": random(300, 300)}
    assert_agrees(make_model(nodes, feed, {"zero": ints(0), "one": np.float32(1)}, ["y"], 20), feed)


def test_gelu_spelled_out_with_erf_is_one_activation(cli):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["a"]),
        helper.make_node("Div", ["a", "root"], ["b"]),
        helper.make_node("Erf", ["b"], ["c"]),
        helper.make_node("Add", ["c", "one"], ["d"]),
        helper.make_node("Mul", ["a", "d"], ["e"]),
        helper.make_node("Mul", ["e", "half"], ["y"]),
    ]
    numbers = {"root": np.float32(2**0.5), "one": np.float32(1), "half": np.float32(0.5)}
    model = make_model(nodes, {"x": BLOCK}, {"w": random(4, 5), **numbers}, ["y"], 17)
    assert_agrees(model, {"x": BLOCK})
    (cli.folder / "gelu.onnx").write_bytes(model)
    steps = cli.json("inspect", "gelu.onnx", "--shape", "x=2x3x4")["plan"]["steps"]
    assert [(step["op"], step["fused"]) for step in steps] == [("MatMul", ["Gelu"])]
