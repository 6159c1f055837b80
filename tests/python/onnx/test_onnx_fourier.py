"""DFT, held to NumPy in double precision."""

import numpy as np
import pytest

import tilewise
from small_models import assert_close, random
from test_onnx_windows import run

# By the parts of the input, and the attributes inverse and onesided.
TRANSFORMS = {
    (1, 0, 0): np.fft.fft,
    (2, 0, 0): np.fft.fft,
    (1, 0, 1): np.fft.rfft,
    (1, 1, 0): np.fft.ifft,
    (2, 1, 0): np.fft.ifft,
    (2, 1, 1): np.fft.irfft,
}


def assert_as_numpy(x, axis, length=None, inverse=0, onesided=0, opset=20, tolerance=1e-6):
    operands = [x, None if length is None else np.int64(length)]
    options = {"inverse": inverse, "onesided": onesided, "opset": opset}
    if opset < 20:
        options["axis"] = axis
    else:
        operands.append(np.int64(axis))
    (y,) = run("DFT", *operands, fed=3, **options)
    signal = x @ np.array([1, 1j] if x.shape[-1] == 2 else [1.0])
    wanted = TRANSFORMS[x.shape[-1], inverse, onesided](signal, length, axis % x.ndim)
    parts = [wanted] if inverse and onesided else [wanted.real, wanted.imag]
    assert y.dtype == x.dtype
    assert_close(y, np.stack(parts, -1), tolerance)


@pytest.mark.parametrize("length", [None, 1, 4, 9, 400, 257])
@pytest.mark.parametrize(("parts", "inverse", "onesided"), TRANSFORMS)
def test_each_transform_pads_or_cuts_to_its_length(parts, inverse, onesided, length):
    assert_as_numpy(random(2, 6, 3, parts), 1, length, inverse, onesided)


@pytest.mark.parametrize("length", [256, 400, 2 * 263, 67 * 71, 1 << 16])
def test_a_long_transform_is_accurate_whatever_its_factors(length):
    assert_as_numpy(random(2, length, 2), -2)


@pytest.mark.parametrize("axis", [0, 1, 2, -2, -4])
@pytest.mark.parametrize("opset", [17, 20])
def test_any_axis_but_the_last_may_be_the_signal(opset, axis):
    assert_as_numpy(random(2, 3, 4, 2), axis, opset=opset)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 5e-4), ("float64", 1e-14)])
def test_each_type_has_its_own_accuracy(dtype, tolerance):
    assert_as_numpy(random(263, 1).astype(dtype), 0, tolerance=tolerance)


@pytest.mark.parametrize("length", [4, 400, 257])
def test_a_batch_may_be_empty(length):
    assert run("DFT", random(0, length, 1))[0].shape == (0, length, 2)


@pytest.mark.parametrize(
    ("operands", "options", "cause"),
    [
        ([random(4, 3)], {}, "1 or 2 parts"),
        ([random(4, 2)], {"onesided": 1}, "needs a real input"),
        ([random(4, 1), np.int64(0)], {}, "length must be from 1"),
        ([random(4, 1), np.int64(1 << 40)], {}, "length must be from 1"),
        ([random(4, 1), np.float32(4)], {}, "must be one integer"),
        ([random(4, 1), None, np.int64(-1)], {}, "is no signal"),
        ([random(4, 1), None, np.int64(0)], {"opset": 17}, "is an attribute"),
    ],
)
def test_an_impossible_transform_is_refused(operands, options, cause):
    with pytest.raises(tilewise.Error, match=cause):
        run("DFT", *operands, **options)
