"""Whole networks, with the interface of ONNX Runtime's InferenceSession."""

import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, final

from tilewise import _arguments, _arrays, _core
from tilewise._arrays import Array
from tilewise._core import Error
from tilewise._device_tensor import DeviceTensor
from tilewise._devices import Device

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
    `threads=0` is one for each usable fast core. `precision="bf16"` lets a CPU compute in
    bfloat16, `"f16"` lets a GPU compute in half precision, and `"strict"` allows plain
    multiply-adds alone. `winograd=False` makes every convolution direct.

    `memory_limit` is the most bytes for one run with the model's weights and plans, or 0 for the
    machine's memory. `map_files=True` saves the copy, if nothing will write to the files while the
    model lives. Every failure raises `Error`.

    `device` may be a `Device`, whose threads and options the model then shares with others.

    A pickle or a copy has the options and the contents of the files, and needs no file itself.
    """

    # The name by which pickles find the class.
    __module__ = "tilewise"

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes | bytearray | memoryview,
        device: str | Device = "cpu",
        threads: int = 0,
        precision: str = "f32",
        winograd: bool = True,
        *,
        memory_limit: int = 0,
        map_files: bool = False,
    ) -> None:
        if not isinstance(device, Device):
            device = Device(
                device, threads, precision, winograd, memory_limit=memory_limit, map_files=map_files
            )
        elif threads or precision != "f32" or not winograd or memory_limit or map_files:
            raise Error("a model on a Device has that one's options: give them to the Device")
        if isinstance(path_or_bytes, bytes | bytearray | memoryview):
            model = _core.Model.from_files(bytes(path_or_bytes), [], device._device)
        elif isinstance(path_or_bytes, str | os.PathLike):
            model = _core.Model.load(_arguments.path(path_or_bytes), device._device)
        else:
            raise Error(f"a model must be a path or bytes, not {type(path_or_bytes).__name__}")
        self._adopt(model, device)

    def __getstate__(self) -> dict[str, Any]:
        if self._has_state:
            raise Error("a model with state cannot be pickled or copied: call with_state again")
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
        device = Device(**state["options"])
        external_data = list(state["external_data"].items())
        self._adopt(_core.Model.from_files(state["onnx"], external_data, device._device), device)

    def _adopt(self, model: _core.Model, device: Device) -> None:
        self._model = model
        self._has_state = False
        self._options = device._options
        self._device = model.device
        self._output_names = [port.name for port in model.outputs()]
        self._output_indices = {name: index for index, name in enumerate(self._output_names)}

    @property
    def metadata(self) -> dict[str, str]:
        """The file's `metadata_props`."""
        return self._model.metadata

    def get_inputs(self) -> list[Port]:
        return [_describe(port) for port in self._model.inputs()]

    def get_optional_inputs(self) -> list[Port]:
        """The inputs that have an initialiser, sorted by name. A run may feed them."""
        return [_describe(port) for port in self._model.optional_inputs()]

    def get_outputs(self) -> list[Port]:
        return [_describe(port) for port in self._model.outputs()]

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        cancel: threading.Event | None = None,
    ) -> list[Array]:
        """Gives the outputs that are named, or all of them, as new C-contiguous arrays.

        What only other outputs need is not computed. `out` has arrays by name, which receive those
        outputs and are returned in their place. Once `cancel` is set, the run stops between two
        steps with an `Error` of the kind "cancelled". Ctrl-C stops it there too.
        """
        return self._run(output_names, input_feed, out, cancel, stays_on_device=False)

    def run_on_device(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        *,
        out: Mapping[str, Any] | None = None,
        cancel: threading.Event | None = None,
    ) -> list[DeviceTensor]:
        """As `run`, but new outputs stay on the device. It returns when they are complete."""
        return self._run(output_names, input_feed, out, cancel, stays_on_device=True)

    def with_state(self, carried: Mapping[str, str]) -> "Model":
        """Gives the same model with a state of its own, for one call at a time.

        `carried` maps outputs to inputs. Each such output is kept on the device, and is that input
        of the next call, unless the call feeds it. The first call must. An output that is its input
        with something appended, as a KV cache is, grows in place. A call that fails leaves the
        state as it was. Many states may share one model's weights and plans.
        """
        if not isinstance(carried, Mapping):
            raise Error(f"carried must be a dict of input names, not {type(carried).__name__}")
        inputs = {
            self._output_index(output): _arguments.text("an input's name", name)
            for output, name in carried.items()
        }
        stateful = Model.__new__(Model)
        vars(stateful).update(vars(self), _model=self._model.with_state(inputs), _has_state=True)
        return stateful

    def tune(self, input_feed: Mapping[str, Any]) -> None:
        """Finds the fastest way for an OpenCL device to run each step on inputs of these shapes.

        The results go to the cache folder, and serve this model and later ones.
        """
        self._model.tune(_tensors(input_feed))

    def _run(
        self,
        names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        out: Mapping[str, Any] | None,
        cancel: threading.Event | None,
        stays_on_device: bool,
    ) -> list[Any]:
        if names is not None and (isinstance(names, str) or not isinstance(names, Sequence)):
            raise Error(f"output_names must be None or a list of names, not {type(names).__name__}")
        if out is not None and not isinstance(out, Mapping):
            raise Error(f"out must be a dict of arrays by name, not {type(out).__name__}")
        if cancel is not None and not callable(getattr(cancel, "is_set", None)):
            raise Error(f"cancel must be a threading.Event, not {type(cancel).__name__}")
        chosen = [self._output_index(name) for name in names] if names else []
        outputs = self._model.run(
            _tensors(input_feed),
            chosen,
            self._destinations(out) if out else {},
            cancel.is_set if cancel is not None else None,
            threading.current_thread() is threading.main_thread(),
            stays_on_device,
        )
        wrap = self._on_device if stays_on_device else _core.Tensor.numpy
        if not out:
            return list(map(wrap, outputs))
        named = zip(names or self._output_names, outputs, strict=True)
        return [out[name] if name in out else wrap(output) for name, output in named]

    def _on_device(self, output: _core.Tensor) -> DeviceTensor:
        return DeviceTensor(output, self._device)

    def _destinations(self, out: Mapping[str, Any]) -> dict[int, _core.Tensor]:
        return {
            self._output_index(name): _arrays.destination(f'out["{name}"]', array, None)
            for name, array in out.items()
        }

    def _output_index(self, name: object) -> int:
        if isinstance(name, str) and name in self._output_indices:
            return self._output_indices[name]
        known = ", ".join(f'"{output}"' for output in self._output_names)
        raise Error(f'the model has no output "{name}": it has {known}')
