"""Fast neural network inference: ONNX models, single operators, and image functions."""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from tilewise import _core, ops, quantized, vision
from tilewise._arrays import upload
from tilewise._core import Error
from tilewise._device_tensor import DeviceTensor
from tilewise._devices import Device, DeviceInfo, devices
from tilewise._model import Model, Port

__all__ = [
    "Device",
    "DeviceInfo",
    "DeviceTensor",
    "Error",
    "Model",
    "Port",
    "devices",
    "ops",
    "quantized",
    "upload",
    "vision",
]
__version__ = _core.version()

if TYPE_CHECKING:
    from tilewise import backend as backend
    from tilewise import onnxruntime as onnxruntime
else:

    def __getattr__(name: str) -> ModuleType:
        """These two are imported on first use: both are slow to import, and onnx is optional."""
        if name == "onnxruntime":
            return importlib.import_module("tilewise.onnxruntime")
        if name != "backend":
            raise AttributeError(f"module 'tilewise' has no attribute {name!r}")
        try:
            return importlib.import_module("tilewise.backend")
        except ModuleNotFoundError as error:
            raise AttributeError(f"tilewise.backend needs the onnx package: {error}") from error
