"""Elementwise functions, reductions, indexing and sampling in tilewise.ops, against peers."""

import itertools

import numpy as np
import onnxruntime
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from onnx import helper

import tilewise
from single_node import MICROSOFT, one_node
from small_models import assert_close, assert_identical, run_onnxruntime
from tilewise import ops

DEVICES = ["cpu", "cpu:reference"]


def uniform(seed, low, high, *shape):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(np.float32)


def peer(op, opset, *arrays, **attributes):
    feed = {f"input{index}": np.asarray(array) for index, array in enumerate(arrays)}
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    node = helper.make_node(op, list(feed), ["y"], **attributes)
    graph = helper.make_graph([node], op, ports, [helper.make_empty_tensor_value_info("y")])
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=9)
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)[0]


@pytest.mark.parametrize("name", ["exp", "log", "sqrt", "sin", "cos", "floor", "ceil", "round"])
def test_unary_functions_by_name(name):
    x = np.arange(1, 20) / 4
    assert_close(ops.unary(x, name), getattr(np, name)(x), 1e-14)


BINARY = {
    "subtract": np.subtract,
    "modulo": np.mod,
    "remainder": np.fmod,
    "equal": np.equal,
    "less": np.less,
    "less_or_equal": np.less_equal,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
    "prelu": lambda a, b: np.where(a < 0, a * b, a),
}


@pytest.mark.parametrize("name", BINARY)
def test_binary_functions_by_name_broadcast(name):
    a = np.arange(-6, 7, dtype=np.int32)
    b = np.int32([[-3], [5]])
    assert_identical(ops.binary(a, b, name), BINARY[name](a, b))


def test_reductions_running_sums_and_top_indices_agree_with_numpy():
    x = np.random.default_rng(0).integers(-4, 5, (3, 7, 4))
    assert_identical(ops.reduce(x, "product", (0, 2)), x.prod((0, 2)))
    assert_identical(ops.cumulative_sum(x, 1), x.cumsum(1))
    order = np.argsort(x, 1, kind="stable")
    assert_identical(ops.top_indices(x, 3, 1, largest=False), order[:, :3])
    assert_identical(ops.top_indices(x.astype(np.float32)), x.argmax(-1, keepdims=True))


def test_gathering_and_scattering_agree_with_numpy():
    x = uniform(0, -1, 1, 3, 5)
    indices = np.int64([[4, -5], [1, 2], [-1, 0]])
    taken = ops.gather_elements(x, indices, 1)
    assert_identical(taken, np.take_along_axis(x, indices, 1))
    doubled = x.copy()
    np.put_along_axis(doubled, indices, 2 * taken, 1)
    assert_identical(ops.scatter_elements(x, indices, taken, 1, "add"), doubled)
    assert_identical(ops.scatter_elements(x, indices, 2 * taken, 1), doubled)


@pytest.mark.parametrize(
    ("mode", "axes"), [("nearest", 2), ("linear", 2), ("cubic", 2), ("nearest", 3), ("linear", 3)]
)
def test_grid_sample_agrees_with_onnx_runtime(mode, axes):
    x = uniform(0, -1, 1, 2, 3, *(4, 5, 3)[:axes])
    grid = uniform(1, -3, 3, 2, *(9, 8, 2)[:axes], axes)
    borders = {"zeros": "zeros", "edge": "border", "reflect": "reflection"}
    for border, aligned in itertools.product(borders, (False, True)):
        expected = peer(
            "GridSample",
            20,
            x,
            grid,
            mode=mode,
            padding_mode=borders[border],
            align_corners=int(aligned),
        )
        for device in DEVICES:
            y = ops.grid_sample(x, grid, mode, border, align_corners=aligned, device=device)
            assert_close(y, expected)


@pytest.mark.parametrize(("mode", "onnx_mode"), [("average", "avg"), ("max", "max")])
def test_roi_align_agrees_with_onnx_runtime(mode, onnx_mode):
    x = uniform(0, -1, 1, 2, 5, 9, 11)
    corners = uniform(1, -6, 16, 12, 2)
    boxes = np.hstack([corners, corners + uniform(2, 0, 14, 12, 2)])
    images = np.arange(12) % 2
    for samples, half_pixel in itertools.product((0, 2), (False, True)):
        expected = peer(
            "RoiAlign",
            16,
            x,
            boxes,
            images,
            mode=onnx_mode,
            output_height=2,
            output_width=3,
            sampling_ratio=samples,
            spatial_scale=0.5,
            coordinate_transformation_mode="half_pixel" if half_pixel else "output_half_pixel",
        )
        settings = {"samples": samples, "scale": 0.5, "half_pixel": half_pixel}
        for device in DEVICES:
            y = ops.roi_align(x, boxes, images, (2, 3), mode, **settings, device=device)
            assert_close(y, expected)


@pytest.mark.parametrize(("mode", "onnx_mode"), [("linear", "bilinear"), ("nearest", "nearest")])
@pytest.mark.parametrize("size", [(4, 7), (1, 1)])
def test_crop_and_resize_agrees_with_onnx_runtime(mode, onnx_mode, size):
    x = uniform(0, 0, 256, 2, 3, 9, 11).astype(np.uint8)
    boxes, images = uniform(1, -0.2, 1.2, 12, 4), np.arange(12, dtype=np.int32) % 2
    operands = x.astype(np.float32), boxes, images, np.int32(size)
    attributes = {"domain": MICROSOFT, "mode": onnx_mode, "extrapolation_value": -7.0}
    (expected,) = run_onnxruntime(*one_node("CropAndResize", *operands, **attributes))
    for device, dtype in itertools.product([*DEVICES, "opencl"], ["uint8", "float16", "float32"]):
        settings = {"outside_value": -7, "device": device}
        y = ops.crop_and_resize(x.astype(dtype), boxes, images, size, mode, **settings)
        assert y.dtype == np.float32
        assert_close(y, expected, 1e-6)


@pytest.mark.parametrize("device", [*DEVICES, "opencl"])
def test_a_crop_ends_exactly_on_the_edge_of_its_box(device):
    x = np.ones((1, 1, 30, 2), np.float32)
    x[:, :, -2] = np.nan
    y = ops.crop_and_resize(x, np.float32([[0, 0, 1, 1]]), np.int32([0]), (28, 2), device=device)
    assert y[0, 0, -1].tolist() == [1, 1]


@pytest.mark.parametrize("device", [*DEVICES, "opencl"])
@pytest.mark.parametrize(
    ("region", "axes"), [("across_maps", [1]), ("within_row", [3]), ("within_map", [2, 3])]
)
def test_local_response_norm_agrees_with_numpy(device, region, axes):
    x = uniform(0, -3, 3, 2, 7, 5, 6)
    for size in 3, 4:
        pads = [((size - 1) // 2, size // 2) if axis in axes else (0, 0) for axis in range(4)]
        windows = sliding_window_view(np.pad(x**2, pads), [size] * len(axes), axes)
        expected = x / (2 + 0.5 * windows.reshape(*x.shape, -1).mean(-1)) ** 0.6
        y = ops.local_response_norm(x, size, 0.5, 0.6, 2, region=region, device=device)
        assert_close(y, expected, 1e-6)


def test_non_max_suppression_agrees_with_onnx_runtime():
    boxes = uniform(0, 0, 10, 2, 60, 4)
    scores = uniform(1, 0, 1, 2, 3, 60)
    limits = np.int64([20]), np.float32([0.2]), np.float32([0.5])
    kept = ops.non_max_suppression(boxes, scores, 20, 0.2, 0.5)
    rows = np.column_stack([np.argwhere(kept >= 0)[:, :2], kept[kept >= 0]])
    assert_identical(rows, peer("NonMaxSuppression", 11, boxes, scores, *limits))
    assert ops.non_max_suppression(boxes, scores).shape == (2, 3, 60)


def test_a_wrong_name_or_shape_is_named():
    x = np.zeros((1, 1, 2, 2), np.float32)
    with pytest.raises(tilewise.Error, match=r'"plus".*add'):
        ops.binary(x, x, "plus")
    with pytest.raises(tilewise.Error, match=r"grid .* must be \[1,\.\.\.,2\]"):
        ops.grid_sample(x, x[..., :1])
    with pytest.raises(tilewise.Error, match="no pixels"):
        ops.grid_sample(x[:, :, :0], x)
    with pytest.raises(tilewise.Error, match="size must be at least 1, not 0"):
        ops.local_response_norm(x, 0)
    with pytest.raises(tilewise.Error, match="boxes must be float32, not float64"):
        ops.crop_and_resize(x, np.zeros((1, 4)), np.int32([0]), 2)
