"""The functions that describe or configure ONNX Runtime as a whole."""

from typing import NoReturn

from tilewise import _core
from tilewise.onnxruntime import _errors


def get_version_string() -> str:
    """The release of ONNX Runtime whose interface this is. Packages test it for features."""
    return "1.32.0"


def get_build_info() -> str:
    return f"Tilewise {_core.version()}, with the interface of ONNX Runtime {get_version_string()}"


def set_default_logger_severity(severity: int) -> None:
    """Has no effect: Tilewise writes no log."""


def set_default_logger_verbosity(verbosity: int) -> None:
    """Has no effect: Tilewise writes no log."""


def disable_telemetry_events() -> None:
    """Has no effect: Tilewise has no telemetry."""


def enable_telemetry_events() -> None:
    """Has no effect: Tilewise has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Has no effect: Tilewise needs none of CUDA's libraries."""


def set_seed(seed: int) -> NoReturn:
    raise _errors.unsupported("set_seed", "give the random operators their seed attribute")


def register_execution_provider_library(name: str, path: str) -> NoReturn:
    raise _errors.unsupported("a library of execution providers", "use get_available_providers()")
