"""Where programs find ONNX Runtime's exception classes."""

from tilewise.onnxruntime.capi import onnxruntime_pybind11_state

__all__ = ["onnxruntime_pybind11_state"]
