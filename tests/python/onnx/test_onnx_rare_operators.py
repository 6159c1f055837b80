"""The less common operators, in the forms that the onnx package's own tests leave out."""

import numpy as np
import pytest
from onnx import TensorProto

import tilewise
from single_node import assert_agrees, assert_refused, case, ints, one_node, run
from small_models import assert_close, assert_identical, random

IMAGE = random(2, 4, 7, 6)
BLOCK = random(4, 3, 5)
DIGITS = np.int64(random(3, 40, 2) > 0)
BOXES = np.float32([[0, 1, 2, 9, 11], [1, -4, -4, 5, 30], [1, 3, 3, 3, 3], [0, 40, 40, 50, 50]])
STRIDED = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 2, 1]}
DEFORMED = [IMAGE, random(6, 2, 3, 2), random(2, 24, 4, 5), random(6), random(2, 12, 4, 5)]
MEL = [np.int64(20), np.int64(400), np.int64(16000), np.float32(20), np.float32(7600)]


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        case("AffineGrid", random(2, 2, 3), ints(2, 3, 4, 1)),
        case("AffineGrid", random(2, 3, 4), ints(2, 1, 2, 3, 5), align_corners=1),
        case("CenterCropPad", BLOCK, ints(2, 7), axes=[-1, 0]),
        case("Col2Im", random(2, 12, 20), ints(7, 6), ints(3, 2), **STRIDED),
        case("Col2Im", random(1, 6, 3), ints(11), ints(2), strides=[4]),
        case("Compress", BLOCK, np.array([True, False, True, True]), axis=1, fed=2),
        case("Compress", BLOCK, np.array([False, False]), fed=2),
        case("DeformConv", *DEFORMED, group=2, offset_group=2, fed=5, **STRIDED),
        case("Det", random(2, 3, 5, 5)),
        case("Det", np.float32([[0, 1], [1, 0]])),
        case("EyeLike", BLOCK[0], k=-1, dtype=TensorProto.INT64),
        case("GlobalLpPool", IMAGE, p=3),
        case("GlobalLpPool", BLOCK),
        case("Hardmax", np.float32(DIGITS), axis=1),
        case("Hardmax", BLOCK, opset=11),
        case("MaxRoiPool", IMAGE, BOXES, pooled_shape=[3, 2], spatial_scale=0.5),
        case("MelWeightMatrix", *MEL),
        case("ReverseSequence", BLOCK, ints(4, 0, 2), fed=2),
        case("ReverseSequence", BLOCK, ints(3, 0, 2, 1), time_axis=1, batch_axis=0),
        case("Shrink", np.int8([-9, -2, 0, 3, 100]), lambd=2.0, bias=1.5),
        case("STFT", random(2, 50, 1), np.int64(7), random(20)),
        case("STFT", random(1, 40, 2), np.int64(5), None, np.int64(8), onesided=0),
        case("Unique", DIGITS, axis=1, sorted=0, outputs=4),
        case("Unique", np.float32(DIGITS), axis=-2, outputs=4),
    ],
)
def test_an_operator_agrees_with_onnxruntime(op, operands, options):
    assert_agrees(*one_node(op, *operands, **options))


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_a_shift_by_any_amount_is_exact(dtype):
    limits = np.iinfo(dtype)
    x = np.array([[limits.min], [limits.min + 5], [77], [limits.max]], dtype)
    amounts = np.arange(-2, limits.bits + 2).astype(dtype)
    assert_identical(run("BitShift", x, amounts, direction="LEFT", fed=2), x << amounts)
    assert_identical(run("BitShift", x, amounts, direction="RIGHT", fed=2), x >> amounts)


def test_a_bit_cast_keeps_the_bits_of_a_view():
    x = np.uint32([[0x7FA00001, 1 << 31], [1, 0x3F800000]]).T
    assert_identical(run("BitCast", x, to=TensorProto.FLOAT, opset=26).view(np.uint32), x)


def test_a_running_product_stays_zero_and_wraps_around():
    zeros = run("CumProd", np.float32([0, 1e30, 1e30, 1e30]), np.int64(0), opset=26)
    assert_identical(zeros, np.zeros(4, "f"))
    x = np.int32([[70000, -70000, 3], [2, 3, 4]])
    assert_identical(run("CumProd", x, np.int64(1), opset=26), np.cumprod(x, 1, np.int32))


def test_unique_has_one_nan_and_takes_an_empty_tensor():
    values, _, _, counts = run("Unique", np.float32([np.nan, 2, np.nan, -1]), outputs=4)
    assert_identical(values, np.float32([-1, 2, np.nan]))
    assert_identical(counts, ints(1, 1, 2))
    assert run("Unique", np.zeros((0, 3), "f"), axis=0).shape == (0, 3)


def test_one_model_of_experts_takes_few_tokens_and_many():
    weights = random(4, 6, 5)
    operands = random(1, 5), ints(0, 1)[None]
    contents, _ = one_node("GroupedMatMul", operands[0], weights, operands[1], transB=1, fed=3)
    model = tilewise.Model(contents)
    for tokens in [1, 9, 2, 7]:
        x, selected = random(tokens, 5), np.arange(2 * tokens).reshape(-1, 2) * 3 % 4
        [y] = model.run(None, {"x0": x, "x1": weights, "x2": selected})
        assert_close(y, np.einsum("mk,msnk->msn", x, weights[selected]))


def test_a_spectrogram_follows_the_length_of_its_signal():
    contents, _ = one_node("STFT", random(1, 50, 1), np.int64(4), random(16))
    model = tilewise.Model(contents)
    for length in [50, 90, 16, 71]:
        assert_agrees(contents, {"x0": random(1, length, 1)}, model)


@pytest.mark.parametrize("onesided", [0, 1])
def test_the_first_bin_of_a_spectrogram_lies_just_above_the_branch_cut(onesided):
    first = run("STFT", random(2, 90, 1), np.int64(5), random(20), onesided=onesided)[:, :, 0]
    assert np.all(first[..., 1] > 0)
    assert np.all(first[..., 1] < 1e-19 * np.abs(first[..., 0]))


HEADS = {"q_num_heads": 2, "kv_num_heads": 2, "update_rule": "linear"}


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("AffineGrid", [random(1, 2, 3), ints(1, 1, -2, 2)], {}, "not -2"),
        ("BitCast", [BLOCK], {"to": TensorProto.INT64}, "differ in width"),
        ("BitShift", [DIGITS, DIGITS], {}, '"direction" is missing'),
        ("Col2Im", [BLOCK, ints(4), ints(0)], {}, "must be positive"),
        ("Col2Im", [BLOCK, ints(9), ints(3)], {}, r"must be \[N,C \* 3,7\]"),
        ("DeformConv", DEFORMED, {"group": 2}, "offsets must be"),
        ("Det", [BLOCK], {}, "square"),
        ("HannWindow", [np.int64(-1)], {}, '"size" must be from 0'),
        ("LinearAttention", [BLOCK] * 3, HEADS, '"query" must be'),
        ("MaxRoiPool", [IMAGE, BOXES + 1], {"pooled_shape": [1, 1]}, "in image 2"),
        ("ReverseSequence", [BLOCK, ints(5, 1, 1)], {"fed": 2}, "out of range"),
        ("ReverseSequence", [BLOCK, ints(-1, 1, 1)], {"fed": 2}, "out of range"),
        ("STFT", [random(1, 9, 1), np.int64(0)], {}, "frame_step"),
        ("STFT", [random(1, 9, 1), np.int64(1), random(10)], {}, "from 1 to 9 samples"),
        ("SwiGLU", [BLOCK, BLOCK[0]], {}, "one type and shape"),
        ("TensorScatter", [BLOCK, BLOCK[:, :2], ints(0, 0, 0, 2)], {}, "out of range"),
        ("TensorScatter", [BLOCK, BLOCK[:, :2], ints(0, 0, 0, -2)], {}, "out of range"),
    ],
)
def test_bad_operands_are_refused(op, operands, options, cause):
    assert_refused(op, operands, options, cause)
