"""From type names such as "tensor(float)" to the types of NumPy and PyTorch."""

import importlib
from typing import Any

from tilewise.onnxruntime import _element_types


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> Any:
        return _element_types.numpy_type(ort_type).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        """Only this function needs PyTorch."""
        return getattr(importlib.import_module("torch"), _element_types.numpy_type(ort_type).name)
