"""tilewise.upload and tilewise.DeviceTensor."""

import numpy as np
import pytest

import tilewise
from small_models import ELEMENT_TYPES, assert_identical, counting

ARRAY = counting("int32", 4, 5, 6)


@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3, 4)], ids=str)
def test_an_upload_comes_back_unchanged(dtype, shape):
    array = counting(dtype, *shape)
    tensor = tilewise.upload(array)
    assert (tensor.shape, tensor.dtype) == (array.shape, array.dtype)
    assert_identical(tensor.numpy(), array)


@pytest.mark.parametrize(
    "view",
    [ARRAY.T, ARRAY[::-1, 1:4, ::2], np.broadcast_to(ARRAY[:1], (3, 5, 6))],
    ids=["transposed", "sliced", "broadcast"],
)
def test_an_array_of_any_strides_comes_back_contiguous(view):
    downloaded = tilewise.upload(view).numpy()
    assert_identical(downloaded, view)
    assert downloaded.flags.c_contiguous


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_tensor_shares_no_memory_with_arrays(device):
    array = ARRAY.copy()
    tensor = tilewise.upload(array, device)
    array[...] = -1
    tensor.numpy()[...] = -2
    assert_identical(tensor.numpy(), ARRAY)


def test_a_tensor_names_its_device_and_moves_only_to_another():
    tensor = tilewise.upload(ARRAY)
    assert tensor.device in [device.name for device in tilewise.devices()[1:]]
    assert repr(tensor) == f"DeviceTensor(shape=(4, 5, 6), dtype=int32, device='{tensor.device}')"
    assert tilewise.upload(tensor) is tensor
    moved = tilewise.upload(tensor, "cpu")
    assert moved.device == "cpu"
    assert_identical(moved.numpy(), ARRAY)


def test_numpy_converts_a_tensor():
    tensor = tilewise.upload(ARRAY)
    assert_identical(np.asarray(tensor), ARRAY)
    assert_identical(np.asarray(tensor, np.float64), ARRAY.astype(np.float64))
    with pytest.raises(ValueError, match="without a copy"):
        tensor.__array__(copy=False)


def test_every_slice_of_an_axis_is_numpys():
    array = counting("int16", 5)
    tensor = tilewise.upload(array)
    ends = [None, -(2**70), -6, -5, -1, 0, 2, 5, 2**70]
    steps = [None, 2, 2**70, -1, -3, -(2**70)]
    for index in (slice(start, stop, step) for start in ends for stop in ends for step in steps):
        assert tensor[index].numpy().tolist() == array[index].tolist(), index


@pytest.mark.parametrize(
    "index",
    [np.s_[...], np.s_[1:, ::-2], np.s_[..., 2:5], np.s_[:1, ..., ::3], np.s_[:, :, 1:, ...]],
    ids=str,
)
def test_slices_of_several_axes_are_numpys(index):
    assert_identical(tilewise.upload(ARRAY)[index].numpy(), ARRAY[index])


@pytest.mark.parametrize("axes", [(), (1, 2, 0), ((2, 0, 1),), (-1, 0, 1)], ids=str)
def test_transpose_is_numpys(axes):
    view = tilewise.upload(ARRAY)[1:].transpose(*axes)[::2]
    assert_identical(view.numpy(), ARRAY[1:].transpose(*axes)[::2])


@pytest.mark.parametrize(
    ("misuse", "cause"),
    [
        (lambda t: t[0], "indexed by slices"),
        (lambda t: t[..., ...], "at most one"),
        (lambda t: t[:, :, :, :], "4 slices, but the tensor has 3 axes"),
        (lambda t: t[::0], "zero"),
        (lambda t: t[0.5:], "integers"),
        (lambda t: t.transpose(0, 0, 1), r"\[0,0,1\]"),
        (lambda t: tilewise.upload([1.0]), "must be an array, not list"),
        (lambda t: tilewise.upload(t, "opencl:99"), 'no device "opencl:99"'),
    ],
)
def test_misuse_is_an_error_with_the_cause(misuse, cause):
    with pytest.raises(tilewise.Error, match=cause):
        misuse(tilewise.upload(ARRAY))
