"""Whole networks, with the interface of ONNX Runtime's InferenceSession."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, final

from tilewise import _arguments, _arrays, _core, _devices
from tilewise._arrays import Array
from tilewise._core import Error
from tilewise._device_tensor import DeviceTensor

# ONNX names the other types as NumPy does.
_ONNX_TYPE_NAMES = {"float32": "float", "float64": "double", "": "undefined"}

# Of what Model.__getstate__ gives. Pickles are stored, so every earlier version must stay readable.
_PICKLE_VERSION = 1


@dataclass(frozen=True)
class Port:
    """An input or output, as the model declares it."""

    __module__ = "tilewise"

    name: str
    shape: list[int | str | None] | None
    """For each axis a size, the name of a dynamic size, or None. None if the rank is unknown."""
    type: str
    """As ONNX writes it: "tensor(float)", "tensor(int64)" and so on."""


def _describe(port: _core.Port) -> Port:
    return Port(port.name, port.shape, f"tensor({_ONNX_TYPE_NAMES.get(port.type, port.type)})")


def _tensors(input_feed: Mapping[str, Any]) -> dict[str, _core.Tensor]:
    if not isinstance(input_feed, Mapping):
        raise Error(f"inputs must be a dict of arrays by name, not {type(input_feed).__name__}")
    return {
        _arguments.text("an input's name", name): _arrays.source(f'input "{name}"', value)
        for name, value in input_feed.items()
    }


@final
class Model:
    """An ONNX model on a device. Any number of threads may run it at once.

    `path_or_bytes` is a file or its contents. The model takes a private copy of either.
    `threads=0` is as many as the process may use. `precision="f16"` lets a GPU compute in half
    precision. `winograd=False` makes every convolution direct. `memory_limit` is the most bytes
    that loading or one run may take, or 0 for the machine's memory. `map_files=True` saves the
    copy, if nothing will write to the files while the model lives. Every failure raises `Error`.

    A pickle or a copy has the options and the contents of the files, and needs no file itself.
    """

    # The name by which pickles find the class.
    __module__ = "tilewise"

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        device: str = "cpu",
        threads: int = 0,
        precision: str = "f32",
        winograd: bool = True,
        *,
        memory_limit: int = 0,
        map_files: bool = False,
    ) -> None:
        options = _devices.options(device, threads, precision, winograd, memory_limit)
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            model = _core.Model.from_files(bytes(path_or_bytes), [], options)
        elif isinstance(path_or_bytes, str | os.PathLike):
            model = _core.Model.load(_arguments.path(path_or_bytes), options, bool(map_files))
        else:
            raise Error(f"a model must be a path or bytes, not {type(path_or_bytes).__name__}")
        # As plain values, so that a pickle names no class of the caller's. It has no files to map.
        plain = {
            "device": device,
            "threads": int(threads),
            "precision": precision,
            "winograd": bool(winograd),
            "memory_limit": int(memory_limit),
        }
        self._adopt(model, plain)

    def __getstate__(self) -> dict[str, Any]:
        onnx, external_data = self._model.files()
        return {
            "version": _PICKLE_VERSION,
            "onnx": onnx,
            "external_data": dict(external_data),
            "options": self._options,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise Error(
                f"the model's pickle is of version {state['version']}, but Tilewise"
                f" {_core.version()} reads only up to version {_PICKLE_VERSION}: upgrade it"
            )
        options = _devices.options(**state["options"])
        external_data = list(state["external_data"].items())
        self._adopt(_core.Model.from_files(state["onnx"], external_data, options), state["options"])

    def _adopt(self, model: _core.Model, options: dict[str, Any]) -> None:
        self._model = model
        self._options = options
        self._device = model.device
        self._output_names = [port.name for port in model.outputs()]

    def get_inputs(self) -> list[Port]:
        return [_describe(port) for port in self._model.inputs()]

    def get_outputs(self) -> list[Port]:
        return [_describe(port) for port in self._model.outputs()]

    def run(self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]) -> list[Array]:
        """Gives the outputs that are named, or all of them, as new C-contiguous arrays."""
        positions = self._output_positions(output_names)
        outputs = self._model.run(_tensors(input_feed))
        return [outputs[position].numpy() for position in positions]

    def run_on_device(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any]
    ) -> list[DeviceTensor]:
        """As `run`, but the outputs stay on the device. It returns when they are complete."""
        positions = self._output_positions(output_names)
        outputs = self._model.run_on_device(_tensors(input_feed))
        return [DeviceTensor(outputs[position], self._device) for position in positions]

    def tune(self, input_feed: Mapping[str, Any]) -> None:
        """Finds the fastest way for an OpenCL device to run each step on inputs of these shapes.

        The results go to the cache folder, and serve this model and later ones.
        """
        self._model.tune(_tensors(input_feed))

    def _output_positions(self, names: Sequence[str] | None) -> Sequence[int]:
        if isinstance(names, str) or not isinstance(names, Sequence | None):
            raise Error(f"output_names must be None or a list of names, not {type(names).__name__}")
        if not names:
            return range(len(self._output_names))
        for name in names:
            if name not in self._output_names:
                known = ", ".join(f'"{output}"' for output in self._output_names)
                raise Error(f'the model has no output "{name}": it has {known}')
        return [self._output_names.index(name) for name in names]
