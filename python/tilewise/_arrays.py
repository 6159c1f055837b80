"""From a caller's arrays to the library's tensors, with no copy wherever that is possible."""

import contextlib
import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from tilewise import _bfloat16, _core
from tilewise._core import Error
from tilewise._device_tensor import DeviceTensor
from tilewise._devices import shared_device

Array: TypeAlias = NDArray[Any]

_NUMPY_TYPES = (np.ndarray, np.generic)
# DLPack's types of device that the CPU can read: itself, pinned by CUDA or ROCm, managed by CUDA.
_MAIN_MEMORY = (1, 3, 11, 13)


def _from_main_memory(value: Any) -> Array:
    try:
        return np.from_dlpack(value)
    except (BufferError, RuntimeError):
        # NumPy refuses bfloat16, among other things.
        tensor = None
        with contextlib.suppress(Error, TypeError):
            tensor = _core.Tensor.view(value)
        if tensor is None or tensor.type != _bfloat16.NAME:
            raise
    array = tensor.numpy()
    array.flags.writeable = False  # as its producer may have meant it
    return array


def _from_dlpack(name: str, value: Any) -> Array:
    try:
        device_type, _ = value.__dlpack_device__()
        if device_type in _MAIN_MEMORY:
            return _from_main_memory(value)
    except (AttributeError, BufferError, RuntimeError, TypeError, ValueError) as error:
        raise Error(f"{name} cannot be read through DLPack: {error}") from error
    raise Error(f"{name} is on a device of DLPack's type {int(device_type)}: copy it to the CPU")


def as_array(name: str, value: Any) -> Array:
    """Takes a NumPy array or scalar, or anything in main memory that speaks DLPack."""
    if isinstance(value, _NUMPY_TYPES):
        array = np.asarray(value)
    elif hasattr(value, "__dlpack__"):
        array = _from_dlpack(name, value)
    else:
        raise Error(f"{name} must be an array, not {type(value).__name__}")
    if (array.dtype.kind not in "biuf" or array.itemsize > 8) and not _bfloat16.is_type_of(array):
        raise Error(f"{name} has elements of type {array.dtype}, which is not supported")
    if array.ndim > _core.MAX_RANK:
        raise Error(f"{name} has {array.ndim} axes, but the limit is {_core.MAX_RANK}")
    return array


def _is_viewable(array: Array) -> bool:
    """A tensor's strides count whole elements, which those of a field of records may not."""
    return array.dtype.isnative and math.gcd(*array.strides) % array.itemsize == 0


def _view(array: Array, quantization: _core.Quantization | None) -> _core.Tensor:
    if _bfloat16.is_type_of(array):
        return _core.Tensor.view_bfloat16_bits(array.view(np.uint16))
    return _core.Tensor.view(array, quantization)


def _newest_capsule(value: Any) -> object:
    try:
        return value.__dlpack__(max_version=(1, 0))
    except TypeError:
        return value.__dlpack__()


def as_shared_array(name: str, value: object) -> Array:
    """As `as_array`, but writable if its producer allows it, which older NumPy never assumes."""
    array = as_array(name, value)
    if array.flags.writeable or isinstance(value, _NUMPY_TYPES):
        return array
    return _view(array, None).numpy() if _core.lends_for_writing(_newest_capsule(value)) else array


def _resident(value: DeviceTensor, quantization: _core.Quantization | None) -> _core.Tensor:
    if quantization is None:
        return value._tensor
    return shared_device(value.device, threads=1).quantized_view(value._tensor, quantization)


def source(
    name: str, value: object, quantization: _core.Quantization | None = None
) -> _core.Tensor:
    """A tensor to read from."""
    if isinstance(value, DeviceTensor):
        return _resident(value, quantization)
    array = as_array(name, value)
    if not _is_viewable(array):
        array = array.astype(array.dtype.newbyteorder("="))
    return _view(array, quantization)


def destination(name: str, value: object, quantization: _core.Quantization | None) -> _core.Tensor:
    """A tensor to write to."""
    if isinstance(value, DeviceTensor):
        return _resident(value, quantization)
    array = as_shared_array(name, value)
    if isinstance(value, np.generic) or not array.flags.writeable:
        raise Error(f"{name} is read-only")
    if not _is_viewable(array):
        raise Error(f"{name} must be in native byte order, with strides of whole elements")
    return _view(array, quantization)


def upload(array: Array | DeviceTensor, device: str = "opencl") -> DeviceTensor:
    """Copies an array into a device's memory. A tensor that is there already is not copied."""
    opened = shared_device(device, threads=1)
    if isinstance(array, DeviceTensor) and array.device == opened.name:
        return array
    return DeviceTensor(opened.upload(source("array", array)), opened.name)
