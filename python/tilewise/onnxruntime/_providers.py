"""From execution providers to devices. Every GPU provider stands for OpenCL on a GPU.

An OpenCL device that is a CPU does not count. A program that lists a GPU provider wants speed, and
the CPU's own kernels are much faster than OpenCL on the same cores.
"""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from tilewise._devices import devices
from tilewise.onnxruntime import _errors

Providers: TypeAlias = Sequence[str | tuple[str, Mapping[str, Any]]]
ProviderOptions: TypeAlias = Sequence[Mapping[str, Any]]

CPU = "CPUExecutionProvider"
_CUDA = "CUDAExecutionProvider"
_GPU_PROVIDERS = (
    "TensorrtExecutionProvider",
    _CUDA,
    "MIGraphXExecutionProvider",
    "ROCMExecutionProvider",
    "DmlExecutionProvider",
    "WebGpuExecutionProvider",
)
_FLOAT16_OPTIONS = ("trt_fp16_enable", "migraphx_fp16_enable")


@dataclass(frozen=True)
class Choice:
    """The provider that a session runs on, and what that means to Tilewise."""

    provider: str = CPU
    options: dict[str, str] = field(default_factory=dict)
    device: str = "cpu"
    precision: str = "f32"


@functools.cache
def gpus() -> tuple[str, ...]:
    """Their names, by `device_id`. This opens the OpenCL drivers, which a CPU session must not."""
    return tuple(device.name for device in devices() if device.is_gpu)


def gpu(device_id: int) -> str:
    if not 0 <= device_id < len(gpus()):
        message = f"there is no GPU {device_id}: OpenCL finds {len(gpus())}"
        raise _errors.make(_errors.EPFail, "device", message)
    return gpus()[device_id]


def get_all_providers() -> list[str]:
    return [*_GPU_PROVIDERS, CPU]


def get_available_providers() -> list[str]:
    """A GPU is listed as CUDA's, whoever made it, because that is the name programs look for."""
    return [_CUDA, CPU] if gpus() else [CPU]


def get_device() -> str:
    return "GPU" if gpus() else "CPU"


def _requests(
    providers: Providers, provider_options: ProviderOptions | None
) -> list[tuple[str, Mapping[str, Any]]]:
    """Each provider with its options, whichever of the two ways they were given in."""
    items: Sequence[object] = [providers] if isinstance(providers, str) else list(providers)
    if provider_options:
        if len(provider_options) != len(items):
            raise _errors.invalid_argument("provider_options must have one dict for each provider")
        items = list(zip(items, provider_options, strict=True))
    requests: list[tuple[str, Mapping[str, Any]]] = []
    for item in items:
        match item:
            case str(name):
                requests.append((name, {}))
            case (str(name), Mapping() as options):
                requests.append((name, options))
            case _:
                raise _errors.invalid_argument(
                    f"a provider must be a name, or a name and a dict of options, not {item!r}"
                )
    return requests


def _on_gpu(provider: str, given: Mapping[str, Any]) -> Choice:
    options = {"device_id": "0"} | {str(key): str(value) for key, value in given.items()}
    device_id = options["device_id"]
    if not device_id.removeprefix("-").isdecimal():
        raise _errors.invalid_argument(f"device_id must be a whole number, not {device_id!r}")
    allows_float16 = any(options.get(key, "").lower() in ("1", "true") for key in _FLOAT16_OPTIONS)
    return Choice(provider, options, gpu(int(device_id)), "f16" if allows_float16 else "f32")


def choose(
    providers: Providers | None, provider_options: ProviderOptions | None
) -> tuple[Choice, list[str]]:
    """The first provider that is available, or else the CPU; and why each before it is not."""
    reasons: list[str] = []
    for name, options in _requests(providers, provider_options) if providers else []:
        if name == CPU:
            break
        if name not in _GPU_PROVIDERS:
            reasons.append(f"{name} is not available (Tilewise has no such provider)")
            continue
        try:
            return _on_gpu(name, options), reasons
        except _errors.EPFail as error:
            reasons.append(f"{name} is not available ({error})")
    return Choice(), reasons
