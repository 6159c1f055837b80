"""The reductions and normalisations of ONNX: old opsets, special values and other types."""

import numpy as np
import pytest
from onnx import TensorProto, helper

import tilewise
from single_node import (
    assert_agrees,
    assert_refused,
    assert_rounds_to,
    case,
    ints,
    make_model,
    one_node,
    run,
)
from small_models import assert_close, assert_identical, random

BLOCK = random(2, 3, 4)
IMAGE = random(2, 6, 3, 5)
POSITIVE = np.abs(BLOCK) + np.float32(0.5)
TIES = np.int32([[3, 1, 3, 1], [2, 2, 2, 2]])
SUMS = ["ReduceProd", "ReduceL1", "ReduceL2", "ReduceSumSquare", "ReduceLogSum", "ReduceLogSumExp"]


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        *(case(op, POSITIVE, axes=[0, -1], keepdims=0, opset=11) for op in SUMS),
        *(case(op, TIES, ints(1)) for op in SUMS[:4]),
        *(case("LogSoftmax", BLOCK, axis=1, opset=opset) for opset in [7, 11, 13]),
        *(case(op, TIES, axis=1, select_last_index=1) for op in ["ArgMax", "ArgMin"]),
        case("ArgMax", TIES, axis=1, keepdims=0, opset=7),
        case("TopK", BLOCK, k=2, axis=1, outputs=2, opset=9),
        case("TopK", TIES, ints(3), largest=0, outputs=2, fed=2),
        case("TopK", BLOCK, ints(0), outputs=2),
        case("CumSum", TIES, np.int32(-2), exclusive=1, reverse=1),
        case("CumSum", random(2, 0), np.int64(1), exclusive=1),
        case("LRN", IMAGE, size=3, alpha=0.5, beta=0.6, bias=2.0),
        case("LRN", IMAGE, size=21, alpha=0.5),
        case("LpNormalization", BLOCK, p=1, axis=0),
        case("MeanVarianceNormalization", BLOCK, axes=[1, 2], opset=13),
        case("LayerNormalization", BLOCK, random(4), axis=1, outputs=3),
        case("BatchNormalization", BLOCK, *[POSITIVE[0], POSITIVE[1]] * 2, spatial=0, opset=7),
    ],
)
def test_a_reduction_agrees_with_onnxruntime(op, operands, options):
    assert_agrees(*one_node(op, *operands, **options))


@pytest.mark.parametrize(
    ("op", "value"),
    [*zip(SUMS, [1, 0, 0, 0, -np.inf, -np.inf], strict=True), ("ReduceMax", -np.inf)],
)
def test_reducing_nothing_gives_the_neutral_value(op, value):
    assert_identical(run(op, random(2, 0), ints(1)), np.full((2, 1), value, np.float32))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_log_sum_exp_is_right_for_large_values_and_infinities(dtype):
    values = np.array([-np.inf, -6e4, 0, 1000, np.inf, np.nan], dtype)
    pairs = np.stack(np.meshgrid(values, values))
    with np.errstate(invalid="ignore"):
        exact = np.logaddexp(*pairs.astype(np.float64))
    assert_rounds_to(run("ReduceLogSumExp", pairs, ints(0), keepdims=0), exact, dtype)


@pytest.mark.parametrize("device", ["cpu", "cpu:reference", "opencl"])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_top_k_takes_nan_as_the_largest_and_arg_min_finds_it(device, dtype):
    def outputs(op, *operands, **options):
        model, feed = one_node(op, *operands, **options)
        return tilewise.Model(model, device=device).run(None, feed)

    x = np.array([[np.nan, 1, np.inf, np.nan, 0], [2, np.nan, -np.inf, 2, np.nan]], dtype)
    for k in range(1, 6):
        _, indices = outputs("TopK", x, ints(k), largest=0, outputs=2)
        assert_identical(indices, np.argsort(x, kind="stable")[:, :k])
    assert_identical(outputs("ArgMin", x, axis=1, keepdims=0)[0], x.argmin(1))
    assert_identical(outputs("ArgMax", x, axis=1, keepdims=0)[0], x.argmax(1))


def test_log_softmax_does_not_underflow():
    assert_identical(
        run("LogSoftmax", np.float32([500, 0, -np.inf])), np.float32([0, -500, -np.inf])
    )


@pytest.mark.parametrize(
    ("op", "operands", "options", "value"),
    [
        ("GlobalAveragePool", [], {}, 1000),
        ("ReduceMean", [], {}, 1000),
        ("ReduceL2", [], {}, 16000),
        ("ReduceLogSum", [], {}, np.log(256000)),
        ("LpNormalization", [], {"axis": 2}, 1 / 16),
        ("LRN", [], {"size": 1, "alpha": 1.0, "beta": 0.5}, 1),
        ("RMSNormalization", [np.float16(1)], {"axis": 2, "opset": 23}, 1),
        ("MeanVarianceNormalization", [], {}, 0),
    ],
)
def test_halves_are_summed_in_float32(op, operands, options, value):
    y = run(op, np.full((1, 1, 256, 1), 1000, np.float16), *operands, **options)
    assert_rounds_to(y, np.full(y.shape, value), "float16")


def test_large_integers_are_ranked_exactly():
    x = np.uint64([2**64 - 2, 2**64 - 1, 0])
    assert_identical(run("ArgMax", x), ints(1))
    assert_identical(run("TopK", x, ints(2), outputs=2)[0], x[[1, 0]])


def group_norm(x, scale, shift, groups):
    rows = x.astype(np.float64).reshape(len(x), groups, -1)
    standard = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 1e-5)
    planes = standard.reshape(len(x), len(scale), -1)
    return (planes * scale[:, None] + shift[:, None]).reshape(x.shape)


@pytest.mark.parametrize("shape", [(2, 6), (1, 6, 5), (2, 6, 3, 5), (2, 6, 2, 1, 2, 1, 2, 2)])
@pytest.mark.parametrize(("opset", "parameters"), [(18, 2), (21, 6)])
def test_group_norm_scales_groups_until_opset_21_and_then_channels(shape, opset, parameters):
    x, scale, shift = random(*shape), random(parameters), random(parameters, seed=1)
    y = run("GroupNormalization", x, scale, shift, num_groups=2, opset=opset)
    assert_close(y, group_norm(x, scale, shift, 2))


def test_group_norm_survives_a_large_mean():
    x, scale, shift = IMAGE + np.float32(1000), random(6), random(6, seed=1)
    y = run("GroupNormalization", x, scale, shift, num_groups=3, opset=21)
    # The mean is a float32, so it is known to 1000 * 2^-23.
    assert_close(y, group_norm(x, scale, shift, 3), tolerance=1.2e-4)


def test_group_norm_between_convolutions_adds_no_copy_of_the_image(cli):
    nodes = [
        helper.make_node("Conv", ["x", "w"], ["a"], "first"),
        helper.make_node("GroupNormalization", ["a", "s", "s"], ["b"], "norm", num_groups=4),
        helper.make_node("Conv", ["b", "w"], ["y"], "second"),
    ]
    feed = {"x": random(2, 32, 9, 7)}
    model = make_model(nodes, feed, {"w": random(32, 32, 1, 1), "s": random(32)}, ["y"], 21)
    assert_agrees(model, feed)
    (cli.folder / "norm.onnx").write_bytes(model)
    steps = cli.json("inspect", "norm.onnx", "--shape", "x=2x32x9x7")["plan"]["steps"]
    first, second = (i for i, step in enumerate(steps) if step["op"] == "Conv2d")
    copied = [step["outputs"][0]["shape"] for step in steps[first:second] if step["op"] == "Copy"]
    assert all(np.prod(shape) <= 2 * 32 for shape in copied)


def test_an_even_lrn_window_reaches_further_up_than_down():
    x = np.float32([[1, 2, 3]])
    y = run("LRN", x, size=2, alpha=2.0, beta=1.0, bias=0.0)
    assert_rounds_to(y, x / [5, 13, 9], "float32")


def test_a_vector_of_zeros_normalises_to_zeros():
    y = run("LpNormalization", np.float32([[0, 0], [3, 4]]))
    assert_rounds_to(y, [[0, 0], [0.6, 0.8]], "float32")


def test_batch_norm_of_halves_may_have_wider_parameters():
    parameters = np.float32([[1], [0], [1e5], [1e10]])
    y = run("BatchNormalization", np.float16([0, 50000]), *parameters)
    assert_identical(y, np.float16([-1, -0.5]))


def test_the_statistics_of_layer_norm_have_the_stash_type():
    x = np.float16([[1000, 2000]])
    options = {"outputs": 3, "stash_type": TensorProto.FLOAT}
    _, mean, inverse = run("LayerNormalization", x, np.float16([1, 1]), **options)
    assert_rounds_to(mean, [[1500]], "float32")
    assert_rounds_to(inverse, [[1 / 500]], "float32")


@pytest.mark.parametrize("shape", [(0, 2, 3, 1), (2, 2, 0, 1)])
def test_normalising_an_empty_tensor_gives_one(shape):
    x = random(*shape)
    assert_identical(run("GroupNormalization", x, random(2), random(2), num_groups=1, opset=21), x)
    assert_identical(run("RMSNormalization", x, random(1), axis=2, opset=23), x)
    assert_identical(run("LRN", x, size=3), x)
    for op in ["LpNormalization", "MeanVarianceNormalization", "LogSoftmax"]:
        assert_identical(run(op, x), x)


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        ("ArgMax", [random(0, 2)], {}, "no element to choose"),
        ("TopK", [BLOCK, ints(5)], {"outputs": 2}, "5"),
        ("TopK", [BLOCK, ints()], {"outputs": 2}, "k must be one value"),
        ("CumSum", [BLOCK, np.int64(3)], {}, "axis 3"),
        ("GroupNormalization", [IMAGE, random(4), random(4)], {"num_groups": 4}, "into 4 groups"),
        ("GroupNormalization", [IMAGE, random(6), random(6)], {"num_groups": 0}, "into 0 groups"),
        ("GroupNormalization", [IMAGE, random(6), random(6)], {"num_groups": 2}, r"be \[2\]"),
        ("LayerNormalization", [random(4), random(2, 4)], {}, "does not broadcast"),
        ("LRN", [IMAGE], {"size": 0}, "at least 1"),
        ("LpNormalization", [BLOCK], {"p": 3}, "1 or 2"),
    ],
)
def test_a_senseless_reduction_is_refused(op, operands, options, cause):
    assert_refused(op, operands, options, cause)


def test_the_log_sum_exp_of_integers_is_truncated_from_its_true_value():
    assert run("ReduceLogSumExp", np.int32([-5, -25]), keepdims=0) == -4
