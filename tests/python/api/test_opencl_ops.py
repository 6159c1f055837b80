"""tilewise.ops on OpenCL, with arrays and with device tensors."""

import numpy as np
import pytest

import tilewise
from small_models import assert_close, assert_identical, counting, random
from tilewise import DeviceTensor, ops, upload

X = random(1, 8, 12, 12)
W = random(8, 8, 3, 3)
CHANNELS = [1 + np.abs(random(8, seed=seed)) for seed in range(4)]
INDICES = np.int64([[2, 0, -1, 1], [0, 1, 1, -3]])
BOXES = np.float32([[0, 0, 8, 8], [1, 1, 8, 9], [6, 7, 11, 10]])


def concat(*inputs, **options):
    return ops.concat(inputs, **options)


# For each function that gives a result: its operands, and its other arguments.
CALLS = {
    ops.unary: ([X], {"function": ("elu", 0.5)}),
    ops.binary: ([X, random(12)], {"function": "subtract"}),
    ops.conv2d: ([X, W, random(8)], {"pads": 1, "activation": "relu"}),
    ops.deconv2d: ([X, W], {"stride": 2}),
    ops.deconv2d_inner_border: ([X, W], {"stride": 2, "pad": 2}),
    ops.matmul: ([random(16, 8), random(8, 12)], {}),
    ops.winograd_input_transform: ([X], {"tile": 2, "kernel": 3}),
    ops.winograd_filter_transform: ([W], {"tile": 2}),
    ops.winograd_output_transform: (
        [random(1, 16, 4, 8)],
        {"tile": 2, "kernel": 3, "output_size": 4},
    ),
    ops.max_pool2d: ([X], {"kernel": 2}),
    ops.average_pool2d: ([X], {"kernel": 2}),
    ops.softmax: ([random(3, 8)], {}),
    ops.attention: ([random(2, 3, 8), random(1, 5, 8), random(1, 5, 4)], {"causal": True}),
    ops.rotary_embedding: ([random(3, 8), random(3, 4), random(3, 4, seed=1)], {}),
    ops.rms_norm: ([random(3, 8), random(8)], {}),
    ops.mean: ([X], {}),
    ops.reduce: ([X], {"function": "max", "axis": (1, 3)}),
    ops.cumulative_sum: ([random(3, 8)], {}),
    ops.top_indices: ([random(3, 8)], {}),
    ops.batch_norm: ([X, *CHANNELS], {}),
    ops.resize: ([X], {"scale": 2}),
    ops.grid_sample: ([X, random(1, 3, 5, 2)], {}),
    ops.roi_align: ([X, BOXES, np.int64([0, 0, 0])], {"size": 2}),
    ops.crop_and_resize: ([X, BOXES / 12, np.int64([0, 0, 0])], {"size": 3}),
    ops.local_response_norm: ([X], {"size": 3}),
    ops.scaled_multiply: ([np.uint8([9, 200, 255]), np.uint8([99, 3, 255])], {"scale": 1 / 255}),
    ops.non_max_suppression: ([BOXES[None], random(1, 2, 3)], {}),
    ops.gather_elements: ([random(3, 4), INDICES], {}),
    ops.scatter_elements: ([random(3, 4), INDICES, random(2, 4)], {"combine": "add"}),
    ops.pad: ([X], {"pads": [(1, 2)], "mode": "reflect"}),
    concat: ([X, X[:, :4]], {"axis": 1}),
}


def test_every_function_is_covered():
    others = {"Quantized", "fixed_point", "fill", "copy"}
    assert {function.__name__ for function in CALLS} == set(ops.__all__) - others


@pytest.mark.parametrize("function", CALLS, ids=lambda function: function.__name__)
def test_arrays_give_an_array_and_tensors_a_tensor(function):
    operands, options = CALLS[function]
    expected = function(*operands, **options)

    array = function(*operands, **options, device="opencl")
    assert isinstance(array, np.ndarray)
    assert_close(array, expected)

    tensor = function(*map(upload, operands), **options)
    assert isinstance(tensor, DeviceTensor)
    assert tensor.device.startswith("opencl:")
    assert_close(tensor.numpy(), expected)


def test_one_tensor_among_arrays_keeps_the_result_on_the_device():
    a, b = CALLS[ops.matmul][0]
    assert_close(ops.matmul(a, upload(b), device="opencl").numpy(), a @ b)


def test_fill_and_copy_write_into_views_of_a_tensor():
    expected = counting("float32", 6, 8)
    patch = random(2, 3)
    canvas = upload(expected)

    ops.fill(canvas[::2], 0.5)
    expected[::2] = 0.5
    ops.copy(patch, canvas[1:3, 4:7])
    expected[1:3, 4:7] = patch
    ops.copy(canvas[:-1], canvas[1:])
    expected[1:] = expected[:-1].copy()
    assert_identical(canvas.numpy(), expected)


@pytest.mark.parametrize("source", [np.asarray, upload])
def test_fill_and_copy_write_into_views_of_an_array(source):
    canvas = np.zeros(6, np.float32)
    ops.fill(canvas[:2], 7, device="opencl")
    ops.copy(source(np.float32([1, 2])), canvas[3::2], device="opencl")
    assert canvas.tolist() == [7, 7, 0, 1, 0, 2]


def test_quantized_tensors_are_requantized_on_the_device():
    a = ops.Quantized(upload(np.uint8([0, 10, 20])), scale=0.5, zero_point=10)
    b = ops.Quantized(upload(np.uint8([4, 8])), scale=0.25)
    joined = ops.concat([a[1:], b])
    assert (joined.scale, joined.zero_point) == (0.5, 10)
    assert joined.values.numpy().tolist() == [10, 20, 12, 14]

    ops.fill(joined[1:2])
    assert joined.values.numpy().tolist() == [10, 10, 12, 14]
    assert ops.pad(joined[2:], [(1, 0)]).values.numpy().tolist() == [10, 12, 14]
    # The values alone are plain integers again.
    assert ops.pad(joined.values[2:], [(1, 0)]).numpy().tolist() == [0, 12, 14]


def test_a_tensor_on_another_device_is_an_error():
    with pytest.raises(tilewise.Error, match=r'x is on "opencl:\d+", not "cpu"'):
        ops.softmax(upload(X), device="cpu")
