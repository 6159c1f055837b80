"""ONNX's names and numbers for the element types, beside NumPy's types."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from tilewise.onnxruntime import _errors

_TYPES: list[tuple[int, str, np.dtype[Any]]] = [
    (1, "tensor(float)", np.dtype("float32")),
    (2, "tensor(uint8)", np.dtype("uint8")),
    (3, "tensor(int8)", np.dtype("int8")),
    (4, "tensor(uint16)", np.dtype("uint16")),
    (5, "tensor(int16)", np.dtype("int16")),
    (6, "tensor(int32)", np.dtype("int32")),
    (7, "tensor(int64)", np.dtype("int64")),
    (9, "tensor(bool)", np.dtype("bool")),
    (10, "tensor(float16)", np.dtype("float16")),
    (11, "tensor(double)", np.dtype("float64")),
    (12, "tensor(uint32)", np.dtype("uint32")),
    (13, "tensor(uint64)", np.dtype("uint64")),
]
_BY_NAME_OR_NUMBER = {key: dtype for number, name, dtype in _TYPES for key in (number, name)}
NUMBERS = {dtype: number for number, _, dtype in _TYPES}
NAMES = {dtype: name for _, name, dtype in _TYPES}


def numpy_type(element_type: DTypeLike | int | None) -> np.dtype[Any]:
    """Takes a NumPy type, a number of ONNX's TensorProto, or a name such as "tensor(float)"."""
    if isinstance(element_type, int | str) and element_type in _BY_NAME_OR_NUMBER:
        return _BY_NAME_OR_NUMBER[element_type]
    if element_type is not None and not isinstance(element_type, int):
        try:
            if (dtype := np.dtype(element_type)) in NAMES:
                return dtype
        except TypeError:
            pass
    advice = "use bool, an integer of 8 to 64 bits, or float16, float32 or float64"
    raise _errors.unsupported(f"the element type {element_type!r}", advice)
