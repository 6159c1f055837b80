"""The normalisations, activations and products that ONNX Runtime's optimiser fuses."""

import functools

import numpy as np
import pytest
from onnx import helper

import single_node
import tilewise
from single_node import MICROSOFT, assert_refused, make_model
from small_models import assert_close, random

assert_agrees = functools.partial(single_node.assert_node_agrees, domain=MICROSOFT)

X = random(2, 3, 8)
SCALE, SHIFT, BIAS = (random(8, seed=seed) for seed in (1, 2, 3))


@pytest.mark.parametrize("skip", [(2, 3, 8), (1, 3, 8), (3, 8)])
@pytest.mark.parametrize(
    ("op", "parameters"),
    [
        ("SkipLayerNormalization", [SCALE]),
        ("SkipLayerNormalization", [SCALE, SHIFT, BIAS]),
        ("SkipLayerNormalization", [SCALE, None, BIAS]),
        ("SkipSimplifiedLayerNormalization", [SCALE]),
        ("SkipSimplifiedLayerNormalization", [SCALE, BIAS]),
    ],
)
def test_skip_normalisations(op, parameters, skip):
    assert_agrees(op, X, random(*skip, seed=4), *parameters, fed=2, outputs=4, epsilon=1e-3)


@pytest.mark.parametrize(("axis", "scale"), [(-1, SCALE), (1, random(3, 8))])
def test_simplified_layer_normalisation(axis, scale):
    assert_agrees("SimplifiedLayerNormalization", X, scale, axis=axis, outputs=2, domain="")


IDS = np.array([[4, 0, 2], [1, 1, 3]], np.int32)
MASK = np.array([[1, 1, 1], [1, 0, 0]], np.int32)
WORDS, POSITIONS, SEGMENTS = random(5, 8), random(6, 8, seed=1), random(2, 8, seed=2)


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("extras", [[], [MASK], [MASK, IDS + 1], [None, IDS[:1]]])
def test_embeddings(has_segments, extras):
    segment_ids, segments = (IDS % 2, SEGMENTS) if has_segments else (None, None)
    operands = [IDS, segment_ids, WORDS, POSITIONS, segments, SCALE, SHIFT, *extras]
    assert_agrees("EmbedLayerNormalization", *operands, outputs=3)


@pytest.mark.parametrize("has_segments", [False, True])
@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_quantised_embeddings(dtype, has_segments):
    tables = [(x * 20 + 60).astype(dtype) for x in (WORDS, POSITIONS, SEGMENTS, SCALE, SHIFT)]
    scales = [np.float32(0.01 * i) for i in range(1, 6)]
    zeros = [dtype(55 + i) for i in range(5)]
    if not has_segments:
        tables[2] = scales[2] = zeros[2] = None
    operands = [IDS, IDS % 2 if has_segments else None, *tables, MASK, *scales, *zeros]
    assert_agrees("QEmbedLayerNormalization", *operands, outputs=2)


@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        ("Gelu", [], {}),
        ("BiasGelu", [BIAS], {}),
        ("FastGelu", [], {}),
        ("FastGelu", [BIAS], {}),
        ("QuickGelu", [], {}),
        ("QuickGelu", [], {"alpha": 1.0}),
    ],
)
def test_activations(op, operands, options):
    assert_agrees(op, X, *operands, **options)


@pytest.mark.parametrize("flags", range(16))
def test_fused_matmul_transposes(flags):
    names = ["transA", "transB", "transBatchA", "transBatchB"]
    options = {name: flags >> bit & 1 for bit, name in enumerate(names)}
    operands = []
    for side, x in [("A", random(2, 3, 4, 5)), ("B", random(2, 3, 5, 6, seed=1))]:
        matrices = x.swapaxes(2, 3) if options[f"trans{side}"] else x
        operands.append(np.moveaxis(matrices, 2, 0) if options[f"transBatch{side}"] else matrices)
    assert_agrees("FusedMatMul", *map(np.ascontiguousarray, operands), alpha=0.5, fed=2, **options)


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        *((name, {}) for name in ["Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"]),
        *((name, {"alpha": 0.3}) for name in ["Elu", "LeakyRelu", "ThresholdedRelu"]),
        *((name, {"alpha": 0.3, "beta": 0.6}) for name in ["HardSigmoid", "ScaledTanh"]),
        ("Selu", {"alpha": 1.5, "gamma": 1.1}),
    ],
)
def test_fused_gemm(name, parameters):
    options = {f"activation_{key}": value for key, value in parameters.items()}
    operands = X[0], random(5, 8, seed=1), random(5)
    assert_agrees("FusedGemm", *operands, activation=name, transB=1, alpha=0.5, **options)


@pytest.mark.parametrize("summand", [None, random(1, 4, 5, 5, seed=3)])
@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("Relu", []),
        ("Tanh", []),
        ("LeakyRelu", [0.2]),
        ("Clip", [-1.0, 2.0]),
        ("HardSigmoid", [0.3, 0.4]),
    ],
)
def test_fused_conv(name, parameters, summand):
    options = {"activation_params": parameters} if parameters else {}
    operands = random(1, 4, 5, 5), random(4, 2, 3, 3, seed=1), random(4), summand
    assert_agrees("FusedConv", *operands, activation=name, group=2, pads=[1] * 4, **options)


def test_a_file_that_was_optimised_for_one_machine_says_so():
    node = helper.make_node("ReorderInput", ["x"], ["y"], domain="com.microsoft.nchwc")
    with pytest.raises(tilewise.Error, match="use the original file"):
        tilewise.Model(make_model([node], {"x": X}, {}, ["y"], 20))


@pytest.mark.parametrize("order", [["product", "x"], ["x", "product"]])
def test_the_bias_of_a_skip_normalisation_suits_either_operand(order):
    nodes = [
        helper.make_node("MatMul", ["x", "w"], ["product"]),
        helper.make_node("SkipLayerNormalization", [*order, "s", "", "b"], ["y"], domain=MICROSOFT),
    ]
    weights = random(8, 8, seed=5)
    model = make_model(nodes, {"x": X}, {"w": weights, "s": SCALE, "b": BIAS}, ["y"], 20)
    total = X @ weights + X + BIAS
    expected = (total - total.mean(2, keepdims=True)) / total.std(2, keepdims=True) * SCALE
    assert_close(tilewise.Model(model).run(None, {"x": X})[0], expected)


EMBED = "EmbedLayerNormalization"


@pytest.mark.parametrize(
    ("op", "operands", "options", "cause"),
    [
        (EMBED, [IDS, None, WORDS, POSITIONS[:2], None, SCALE, SHIFT], {}, "only 2 positions"),
        (EMBED, [IDS, IDS, WORDS, POSITIONS, None, SCALE, SHIFT], {}, "both segment_ids"),
        (EMBED, [IDS + 1, None, WORDS, POSITIONS, None, SCALE, SHIFT], {}, "out of range"),
        ("SkipLayerNormalization", [X, X, random(7)], {}, "broadcast"),
        ("BiasGelu", [X, random(7)], {}, "broadcast"),
        ("FusedMatMul", [X[0], X[0]], {"transBatchA": 1}, "3 axes or more"),
        ("FusedGemm", [X[0], X[0].T], {"activation": "Wobble"}, '"Wobble" is not supported'),
    ],
)
def test_impossible_inputs_are_refused(op, operands, options, cause):
    assert_refused(op, operands, {"domain": MICROSOFT} | options, cause)
