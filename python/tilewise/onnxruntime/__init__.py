"""The Python interface of ONNX Runtime, on Tilewise. It does not need onnxruntime installed.

Import it in place of onnxruntime, or call `install()` so that other packages get it too.
"""

from tilewise.onnxruntime import capi
from tilewise.onnxruntime._binding import IOBinding
from tilewise.onnxruntime._environment import (
    disable_telemetry_events,
    enable_telemetry_events,
    get_build_info,
    get_version_string,
    preload_dlls,
    register_execution_provider_library,
    set_default_logger_severity,
    set_default_logger_verbosity,
    set_seed,
)
from tilewise.onnxruntime._install import install
from tilewise.onnxruntime._options import (
    ExecutionMode,
    ExecutionOrder,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
)
from tilewise.onnxruntime._providers import get_all_providers, get_available_providers, get_device
from tilewise.onnxruntime._session import InferenceSession, ModelMetadata, NodeArg
from tilewise.onnxruntime._value import OrtValue

__all__ = [
    "ExecutionMode",
    "ExecutionOrder",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "OrtValue",
    "RunOptions",
    "SessionOptions",
    "capi",
    "disable_telemetry_events",
    "enable_telemetry_events",
    "get_all_providers",
    "get_available_providers",
    "get_build_info",
    "get_device",
    "get_version_string",
    "install",
    "preload_dlls",
    "register_execution_provider_library",
    "set_default_logger_severity",
    "set_default_logger_verbosity",
    "set_seed",
]
__version__ = get_version_string()
