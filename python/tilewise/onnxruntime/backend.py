"""`tilewise.backend` under ONNX Runtime's name. It needs the onnx package."""

from tilewise.backend import is_compatible, prepare, run, supports_device

__all__ = ["is_compatible", "prepare", "run", "supports_device"]
