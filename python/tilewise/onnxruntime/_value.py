"""A tensor in main memory or on a GPU, as ONNX Runtime's OrtValue."""

import ctypes
import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tilewise import _arrays, ops
from tilewise._arrays import Array
from tilewise._device_tensor import DeviceTensor
from tilewise.onnxruntime import _element_types, _errors, _providers

# OpenCL memory has no address, so data_ptr() gives a handle that IOBinding can look up. The handles
# lie outside the address space: a library that takes one for a pointer cannot overwrite anything.
_handles = itertools.count(1 << 62, 1 << 40)
_values_by_handle: "weakref.WeakValueDictionary[int, OrtValue]" = weakref.WeakValueDictionary()


def device_for(device_type: str, device_id: int) -> str:
    """Tilewise's name for a device of ONNX Runtime's."""
    if device_type == "cpu":
        return "cpu"
    if device_type in ("cuda", "gpu", "dml", "webgpu"):
        return _providers.gpu(device_id)
    raise _errors.unsupported(f'the device type "{device_type}"', 'use "cpu" or "cuda"')


class OrtValue:
    """On the CPU it shares the memory of the array that it was made from."""

    def __init__(self, tensor: Array | DeviceTensor) -> None:
        self._tensor = tensor
        self._device = tensor.device if isinstance(tensor, DeviceTensor) else "cpu"
        self._handle: int | None = None

    @staticmethod
    def ortvalue_from_numpy(
        numpy_obj: Array, device_type: str = "cpu", device_id: int = 0
    ) -> "OrtValue":
        # data_ptr() promises dense elements in row-major order.
        array = np.asarray(_arrays.as_shared_array("an OrtValue", numpy_obj), order="C")
        native = array.astype(array.dtype.newbyteorder("="), copy=False)
        return on_device(native, device_for(device_type, device_id))

    @staticmethod
    def ortvalue_from_shape_and_type(
        shape: Sequence[int],
        element_type: DTypeLike | int,
        device_type: str = "cpu",
        device_id: int = 0,
    ) -> "OrtValue":
        zeros = np.zeros(shape, _element_types.numpy_type(element_type))
        return on_device(zeros, device_for(device_type, device_id))

    @staticmethod
    def from_dlpack(data: Any) -> "OrtValue":
        return OrtValue.ortvalue_from_numpy(data)

    def numpy(self) -> Array:
        """A view on the CPU, and a copy from a GPU."""
        return np.asarray(self._tensor)

    def update_inplace(self, data: "Array | OrtValue") -> None:
        source = data._tensor if isinstance(data, OrtValue) else data
        if (source.shape, source.dtype) != (self._tensor.shape, self._tensor.dtype):
            raise _errors.invalid_argument(
                f"the OrtValue is {self._tensor.dtype}{self.shape()},"
                f" but the update is {source.dtype}{list(source.shape)}"
            )
        ops.copy(source, self._tensor)

    def data_ptr(self) -> int:
        """On a GPU it is a handle for `IOBinding`, and not an address."""
        if not isinstance(self._tensor, DeviceTensor):
            return self._tensor.ctypes.data
        if self._handle is None:
            self._handle = next(_handles)
            _values_by_handle[self._handle] = self
        return self._handle

    def device_name(self) -> str:
        return "cuda" if isinstance(self._tensor, DeviceTensor) else "cpu"

    def shape(self) -> list[int]:
        return list(self._tensor.shape)

    def data_type(self) -> str:
        return _element_types.NAMES[self._tensor.dtype]

    def element_type(self) -> int:
        return _element_types.NUMBERS[self._tensor.dtype]

    def tensor_size_in_bytes(self) -> int:
        return math.prod(self._tensor.shape) * self._tensor.dtype.itemsize

    def has_value(self) -> bool:
        return True

    def is_tensor(self) -> bool:
        return True

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return False

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        array = np.asarray(self._tensor, dtype)
        return array.copy() if copy else array

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        """Always the CPU, since the elements of a value on a GPU are exported as a copy."""
        return 1, 0


def on_device(tensor: Array | DeviceTensor, device: str) -> OrtValue:
    """Copies the tensor only if it is elsewhere."""
    return OrtValue(np.asarray(tensor) if device == "cpu" else _arrays.upload(tensor, device))


def at_address(
    address: int, device: str, element_type: DTypeLike | int | None, shape: Sequence[int]
) -> OrtValue:
    """A view of the caller's memory, which the caller keeps alive."""
    dtype = _element_types.numpy_type(element_type)
    if min(shape, default=0) < 0:
        raise _errors.invalid_argument(f"the shape {list(shape)} has a negative size")
    size = math.prod(shape) * dtype.itemsize
    if size == 0:
        return on_device(np.empty(shape, dtype), device)
    if not address:
        raise _errors.invalid_argument("buffer_ptr is null")
    if device == "cpu" and address not in _values_by_handle:
        memory = (ctypes.c_char * size).from_address(address)
        return OrtValue(np.ndarray(shape, dtype, memoryview(memory)))
    value = _values_by_handle.get(address)
    if value is None:
        raise _errors.unsupported(
            "pointers to CUDA memory, which OpenCL cannot read",
            "bind an OrtValue or main memory, or turn I/O binding off",
        )
    if (value.shape(), value._tensor.dtype) != (list(shape), dtype):
        raise _errors.invalid_argument(
            f"the OrtValue at buffer_ptr is {value._tensor.dtype}{value.shape()},"
            f" but it is bound as {dtype}{list(shape)}"
        )
    return value
