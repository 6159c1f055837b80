"""Inputs and outputs that are named ahead of a run, as ONNX Runtime's IOBinding."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from tilewise._arrays import Array
from tilewise.onnxruntime import _errors, _value
from tilewise.onnxruntime._options import RunOptions
from tilewise.onnxruntime._value import OrtValue

if TYPE_CHECKING:
    from tilewise.onnxruntime._session import InferenceSession


class IOBinding:
    """Bound memory is not copied: each run reads or writes it anew."""

    def __init__(self, session: "InferenceSession") -> None:
        inputs = [*session.get_inputs(), *session.get_overridable_initializers()]
        self._input_names = {argument.name for argument in inputs}
        self._inputs: dict[str, OrtValue | Array] = {}
        # For each output, the value that receives it, or the device on which a run allocates it.
        self._destinations: dict[str, OrtValue | str] = {}
        self._allocated: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Array) -> None:
        self._bind_input(name, arr_on_cpu)

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._bind_input(name, ortvalue)

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: DTypeLike | int,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        device = _value.device_for(device_type, device_id)
        self._bind_input(name, _value.at_address(buffer_ptr, device, element_type, shape))

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._destinations[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: DTypeLike | int | None = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        """Without `buffer_ptr`, each run allocates the output on that device."""
        device = _value.device_for(device_type, device_id)
        self._allocated.pop(name, None)
        if buffer_ptr is None:
            self._destinations[name] = device
        elif element_type is None or shape is None:
            raise _errors.invalid_argument("buffer_ptr needs an element_type and a shape")
        else:
            self._destinations[name] = _value.at_address(buffer_ptr, device, element_type, shape)

    def get_outputs(self) -> list[OrtValue]:
        """In the order in which they were first bound."""
        return [self._output(name) for name in self._destinations]

    def copy_outputs_to_cpu(self) -> list[Array]:
        return [value.__array__(copy=value.device_name() == "cpu") for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._destinations.clear()
        self._allocated.clear()

    def synchronize_inputs(self) -> None:
        """Has no effect: an upload is complete when its call returns."""

    def synchronize_outputs(self) -> None:
        """Has no effect: a run is complete when its call returns."""

    def _bind_input(self, name: str, value: OrtValue | Array) -> None:
        if name not in self._input_names:
            known = ", ".join(f'"{known}"' for known in sorted(self._input_names))
            raise _errors.invalid_argument(f'the model has no input "{name}": it has {known}')
        self._inputs[name] = value

    def _output(self, name: str) -> OrtValue:
        if isinstance(destination := self._destinations[name], OrtValue):
            return destination
        if name not in self._allocated:
            raise _errors.invalid_argument(f'"{name}" has no value until run_with_iobinding')
        return self._allocated[name]

    def _run(self, session: "InferenceSession", run_options: RunOptions | None) -> None:
        if not self._destinations:
            raise _errors.invalid_argument("no output is bound: call bind_output first")
        bound = self._destinations.items()
        # A model writes directly only to main memory and to its own device.
        reachable = ("cpu", session._choice.device)
        out = {
            name: destination._tensor
            for name, destination in bound
            if isinstance(destination, OrtValue) and destination._device in reachable
        }
        stays_on_device = any(isinstance(device, str) and device != "cpu" for _, device in bound)
        names = list(self._destinations)
        tensors = session._run(names, self._inputs, run_options, out, stays_on_device)
        for (name, destination), tensor in zip(bound, tensors, strict=True):
            if isinstance(destination, str):
                self._allocated[name] = _value.on_device(tensor, destination)
            elif name not in out:
                destination.update_inplace(np.asarray(tensor))
