"""The onnx package's backend API. Of all the modules, only this one needs that package."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import onnx
from onnx import helper
from onnx.backend import base

from tilewise import _arguments, _arrays, _devices
from tilewise._arrays import Array
from tilewise._core import Error
from tilewise._model import Model

__all__ = [
    "Backend",
    "BackendRep",
    "is_compatible",
    "prepare",
    "run",
    "run_model",
    "run_node",
    "supports_device",
]

_Source: TypeAlias = onnx.ModelProto | str | os.PathLike[str] | bytes

_MODEL_OPTIONS = ("threads", "precision", "winograd", "memory_limit", "map_files")
_OLDEST_OPSET = 7


def _device_name(device: str) -> str:
    """ONNX's only word for an accelerator is CUDA."""
    kind, colon, rest = _arguments.text("device", device).lower().partition(":")
    return ("opencl" if kind == "cuda" else kind) + colon + rest


def _by_name(names: Sequence[str], inputs: Any) -> Mapping[str, Any]:
    if isinstance(inputs, Mapping):
        return inputs
    values = inputs if isinstance(inputs, list | tuple) else [inputs]
    if len(values) != len(names):
        raise Error(f"the inputs are {list(names)}, but the number given is {len(values)}")
    return dict(zip(names, values, strict=True))


def _port_for(name: str, value: Any) -> onnx.ValueInfoProto:
    array = _arrays.as_array(f'input "{name}"', value)
    element = helper.np_dtype_to_tensor_dtype(array.dtype.newbyteorder("="))
    return helper.make_tensor_value_info(name, element, array.shape)


def _opset_for(node: onnx.NodeProto) -> int:
    """That of the operator's last change. The onnx package's newest may be too new to be read."""
    if not onnx.defs.has(node.op_type):
        return _OLDEST_OPSET
    return max(onnx.defs.get_schema(node.op_type).since_version, _OLDEST_OPSET)


class BackendRep(base.BackendRep):
    """A model that is ready to run."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._input_names = [port.name for port in model.get_inputs()]
        self._outputs = base.namedtupledict("Outputs", [port.name for port in model.get_outputs()])

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Array, ...]:
        """Takes a list of arrays in the model's order, a dict of them by name, or the only one.

        The outputs can be indexed by position or by name.
        """
        return self._outputs(*self._model.run(None, _by_name(self._input_names, inputs)))


class Backend(base.Backend):
    """A device is "CPU", "CUDA" (which stands for "opencl"), or any name that `Model` takes.

    Keywords that are options of `Model` go to it. Others are ignored, because the onnx package's
    test runner passes its own. Every failure raises `Error`.
    """

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _devices.shared_device(_device_name(device), threads=1)
        except Error:
            return False
        return True

    @classmethod
    def is_compatible(cls, model: _Source, device: str = "CPU", **kwargs: Any) -> bool:
        """Whether it loads. What depends on the inputs can still be refused when it runs."""
        try:
            cls.prepare(model, device, **kwargs)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: _Source, device: str = "CPU", **kwargs: Any) -> BackendRep:
        source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
        options = {name: kwargs[name] for name in _MODEL_OPTIONS if name in kwargs}
        return BackendRep(Model(source, _device_name(device), **options))

    @classmethod
    def run_model(
        cls, model: _Source, inputs: Any, device: str = "CPU", **kwargs: Any
    ) -> tuple[Array, ...]:
        return cls.prepare(model, device, **kwargs).run(inputs)

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: object = None,
        **kwargs: Any,
    ) -> tuple[Array, ...]:
        """Runs one node, as `opset_version=` defines it, or else by its newest definition.

        Inputs and outputs that the node omits have no place in the lists.
        """
        feed = _by_name([name for name in node.input if name], inputs)
        graph = helper.make_graph(
            [node],
            node.op_type,
            [_port_for(name, value) for name, value in feed.items()],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = _arguments.integer("opset_version", kwargs.get("opset_version", _opset_for(node)))
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])
        return cls.run_model(model, feed, device, **kwargs)


supports_device = Backend.supports_device
is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
# As onnxruntime.backend calls it.
run = run_model
