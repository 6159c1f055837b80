"""Listing and opening devices."""

import functools
from dataclasses import dataclass
from typing import Any, final

from tilewise import _arguments, _core


@dataclass(frozen=True)
class DeviceInfo:
    __module__ = "tilewise"

    name: str
    """What to give as `device=`."""
    description: str
    threads: int
    variant: str
    """The code in use, such as "avx2" or "opencl"."""
    variants: tuple[str, ...]
    """All that can run here, fastest first. `device="cpu:VARIANT"` picks one."""
    is_gpu: bool
    """An OpenCL device may also be a CPU or another accelerator."""


def devices() -> list[DeviceInfo]:
    """The devices of this machine: the CPU, and then those of OpenCL."""
    return [
        DeviceInfo(
            info.name,
            info.description,
            info.threads,
            info.variant,
            tuple(info.variants),
            info.is_gpu,
        )
        for info in _core.devices()
    ]


@final
class Device:
    """An open device and its threads, which all the models that are given it share.

    The arguments are those of `Model`, and hold for each of those models.
    """

    __module__ = "tilewise"

    def __init__(
        self,
        device: str = "cpu",
        threads: int = 0,
        precision: str = "f32",
        winograd: bool = True,
        *,
        memory_limit: int = 0,
        map_files: bool = False,
    ) -> None:
        options = _core.Options(
            _arguments.text("device", device),
            _arguments.integer("threads", threads, bits=32),
            _arguments.text("precision", precision),
            bool(winograd),
            _arguments.integer("memory_limit", memory_limit),
            bool(map_files),
        )
        self._device = _core.Device.open(options)
        # As plain values, so that a pickle names no class of the caller's. It has no files to map.
        self._options: dict[str, Any] = {
            "device": device,
            "threads": int(threads),
            "precision": precision,
            "winograd": bool(winograd),
            "memory_limit": int(memory_limit),
        }

    @property
    def name(self) -> str:
        """A name from `tilewise.devices()`."""
        return self._device.name


def shared_device(device: str, threads: int, winograd: bool = True) -> _core.Device:
    """Keeps devices open, so that a call does not have to start threads."""
    name = _arguments.text("device", device)
    return _open(name, _arguments.integer("threads", threads), bool(winograd))


@functools.lru_cache(maxsize=16)
def _open(device: str, threads: int, winograd: bool) -> _core.Device:
    return Device(device, threads, "f32", winograd)._device
