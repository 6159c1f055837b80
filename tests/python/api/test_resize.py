"""Resize and Upsample, held to the onnx package's evaluator and to ONNX Runtime."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import tilewise
from single_node import assert_agrees, ints, one_node
from small_models import ELEMENT_TYPES, assert_identical, counting, random
from tilewise import ops

IMAGE = random(2, 3, 7, 10)
COORDINATES = [
    *("half_pixel", "half_pixel_symmetric", "pytorch_half_pixel"),
    *("asymmetric", "align_corners", "tf_crop_and_resize"),
]
ROUNDINGS = ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"]
FILTERS = [
    *({"mode": "nearest", "nearest_mode": rounding} for rounding in ROUNDINGS),
    {"mode": "linear"},
    {"mode": "linear", "antialias": 1},
    {"mode": "cubic"},
    {"mode": "cubic", "exclude_outside": 1, "cubic_coeff_a": -0.5},
    {"mode": "cubic", "antialias": 1},
    {"mode": "cubic", "antialias": 1, "exclude_outside": 1},
]


def floats(*values):
    return np.array(values, np.float32)


def assert_agrees_with_onnx(*operands, **attributes):
    model, feed = one_node("Resize", *operands, **attributes)
    (actual,) = tilewise.Model(model).run(None, feed)
    (expected,) = ReferenceEvaluator(model).run(None, feed)
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-5, strict=True)


@pytest.mark.parametrize("coordinates", COORDINATES)
@pytest.mark.parametrize("attributes", FILTERS, ids=str)
@pytest.mark.parametrize(
    "target", [[floats(2, 0.375)], [floats(0.625, 1.25)], [None, ints(1, 20)]], ids=str
)
def test_every_filter_and_transformation_agrees_with_onnx(coordinates, attributes, target):
    assert_agrees_with_onnx(
        IMAGE,
        floats(0.125, -0.25, 0.875, 1.125),
        *target,
        axes=[2, 3],
        coordinate_transformation_mode=coordinates,
        extrapolation_value=5.0,
        **attributes,
    )


@pytest.mark.parametrize("policy", ["stretch", "not_larger", "not_smaller"])
@pytest.mark.parametrize("axes", [[2, 3], [3, 1], [0, 2]])
def test_axes_and_the_aspect_ratio_agree_with_onnx(policy, axes):
    attributes = {"mode": "linear", "axes": axes, "keep_aspect_ratio_policy": policy}
    assert_agrees_with_onnx(IMAGE, None, None, ints(5, 8), **attributes)


@pytest.mark.parametrize("mode", ["linear", "cubic"])
def test_all_axes_may_change_at_once(mode):
    assert_agrees_with_onnx(IMAGE, None, None, ints(3, 2, 9, 4), mode=mode)


@pytest.mark.parametrize("mode", ["nearest", "linear"])
@pytest.mark.parametrize(
    ("op", "operands", "options"),
    [
        ("Upsample", [], {"opset": 7, "scales": [1.0, 1.0, 2.0, 1.5]}),
        ("Upsample", [floats(1, 1, 3, 2)], {"opset": 9}),
        ("Resize", [floats(1, 1, 2, 0.6)], {"opset": 10}),
        ("Resize", [floats(), floats(), ints(2, 3, 14, 5)], {"opset": 11}),
        (
            "Resize",
            [floats(), floats(1, 1, 2, 2)],
            {"opset": 11, "coordinate_transformation_mode": "asymmetric"},
        ),
        (
            "Resize",
            [None, floats(1, 1, 1 / 3, 0.7)],
            {"opset": 13, "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"},
        ),
    ],
)
def test_older_opsets_agree_with_onnx_runtime(op, operands, options, mode):
    assert_agrees(*one_node(op, IMAGE, *operands, mode=mode, **options))


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_symmetric_positions_that_are_whole_agree_with_onnx_runtime(mode):
    """The evaluator takes the wrong window for a position that it computes as 1 + 2e-16."""
    options = {"mode": mode, "coordinate_transformation_mode": "half_pixel_symmetric"}
    assert_agrees(*one_node("Resize", IMAGE, None, floats(1, 1, 0.5, 2), **options))


def test_scales_may_be_fed():
    model, feed = one_node("Resize", IMAGE, None, floats(1, 1, 2, 2), mode="linear", fed=2)
    ours = tilewise.Model(model)
    for scales in [floats(1, 1, 2, 2), floats(1, 1, 3, 0.5)]:
        assert_agrees(model, {**feed, "x2": scales}, ours)


def test_tensorflows_half_pixel_agrees_with_onnx_runtime():
    options = {"opset": 11, "coordinate_transformation_mode": "tf_half_pixel_for_nn"}
    operands = [IMAGE, floats(), floats(1, 1, 2, 0.5)]
    assert_agrees(*one_node("Resize", *operands, nearest_mode="round_prefer_ceil", **options))


@pytest.mark.parametrize(
    ("operands", "options", "cause"),
    [
        ([None, floats(2, 2)], {}, '"scales" must have 4 values, not 2'),
        ([None, floats(1, 1, 2, 2), ints(2, 3, 4, 4)], {}, "but not both"),
        ([None, floats(1, 1, 0, 2)], {}, "positive and finite"),
        ([None, floats(2, 2)], {"axes": [3, -1]}, "listed twice"),
        ([None, floats(1, 1, 2, 2)], {"mode": "area"}, "must be one of"),
        ([None, floats(1, 1, 2, 2)], {"antialias": 1, "opset": 13}, "not supported in opset 13"),
    ],
)
def test_a_wrong_node_is_refused(operands, options, cause):
    model, feed = one_node("Resize", IMAGE, *operands, **options)
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(model).run(None, feed)


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_nearest_repeats_elements_of_any_type(dtype):
    x = counting(dtype, 2, 3, 4)
    assert_identical(ops.resize(x, scale=2), x.repeat(2, axis=1).repeat(2, axis=2))


def test_the_function_takes_the_settings_of_the_node():
    settings = {"mode": "cubic", "antialias": True, "exclude_outside": True}
    model, feed = one_node(
        "Resize", IMAGE, None, None, ints(2, 3, 4, 15), cubic_coeff_a=-0.5, **settings
    )
    actual = ops.resize(IMAGE, (4, 15), cubic_coefficient=-0.5, **settings)
    assert_identical(actual, tilewise.Model(model).run(None, feed)[0])


def test_beyond_a_quantised_array_lies_its_zero_point():
    x = ops.Quantized(np.array([10, 20], np.uint8), 0.5, 3)
    y = ops.resize(x, [4], mode="linear", coordinates="crop", regions=[(0, 1.5)])
    assert_identical(y.values, np.array([10, 15, 20, 3], np.uint8))
    assert (y.scale, y.zero_point) == (0.5, 3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "a size or a scale"),
        ({"size": 2.5}, "whole numbers"),
        ({"scale": "2"}, "must be a number"),
        ({"size": 2, "mode": "area"}, "nearest, linear, cubic"),
        ({"size": 2, "coordinates": "crop", "regions": (0, 1)}, "pairs"),
    ],
)
def test_a_wrong_setting_is_refused(settings, cause):
    with pytest.raises(tilewise.Error, match=cause):
        ops.resize(IMAGE, **settings)
