"""Writes the counted layers and networks in the formats of ONNX Runtime, LiteRT and MNN."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from numpy.typing import NDArray
from onnx import helper, numpy_helper

Array = NDArray[Any]
# A FlatBuffers table, by the numbers of its fields in the schema.
Table = dict[int, Any]

# The quantisation of the int8 layers. Their inputs and outputs are between -1 and 1, mostly.
ACTIVATION_SCALE = np.float32(1 / 64)


@dataclass
class Step:
    """Step i writes tensor i + 1, and tensor 0 is the input. Shapes are NCHW."""

    kind: str  # conv, add or mean
    inputs: list[int]
    shape: tuple[int, ...]
    weights: Array = field(default_factory=lambda: np.empty(0))
    bias: Array = field(default_factory=lambda: np.empty(0))
    stride: int = 1
    groups: int = 1
    relu6: bool = False

    @property
    def pad(self) -> int:
        return int(self.weights.shape[2]) // 2


def steps_of(model: onnx.ModelProto, shape: tuple[int, ...]) -> list[Step]:
    """It knows the operators of MobileNetV2. A Gemm becomes a 1x1 convolution."""
    constants = {each.name: numpy_helper.to_array(each) for each in model.graph.initializer}
    tensors = {model.graph.input[0].name: 0}
    steps: list[Step] = []
    for node in model.graph.node:
        if node.op_type in ("Shape", "Concat", "Constant"):
            continue
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        inputs = [tensors[name] for name in node.input if name in tensors]
        source = steps[inputs[0] - 1].shape if inputs[0] > 0 else shape
        if node.op_type in ("Conv", "Gemm"):
            weights, bias = (constants[name] for name in node.input[1:])
            weights = weights if weights.ndim == 4 else weights[:, :, None, None]
            stride = attributes.get("strides", [1])[0]
            side = -(-source[2] // stride)
            output = (1, len(weights), side, side)
            groups = attributes.get("group", 1)
            steps.append(Step("conv", inputs, output, weights, bias, stride, groups))
        elif node.op_type == "Add":
            steps.append(Step("add", inputs, source))
        elif node.op_type in ("ReduceMean", "GlobalAveragePool"):
            steps.append(Step("mean", inputs, (*source[:2], 1, 1)))
        elif node.op_type == "Clip":
            steps[-1].relu6 = True
        elif node.op_type not in ("Reshape", "Flatten"):
            raise ValueError(f"{node.op_type} cannot be converted")
        tensors[node.output[0]] = len(steps)
    return steps


def flatbuffer(root: Table, identifier: bytes | None = None) -> bytes:
    """A field is a NumPy scalar or array, a string, a table, or a list of strings or tables."""
    builder = import_module("flatbuffers").Builder()

    def write(value: Any) -> Any:
        if isinstance(value, str):
            return builder.CreateString(value)
        if isinstance(value, np.ndarray):
            builder.Prep(16, value.nbytes)
            return builder.CreateNumpyVector(value.ravel())
        if isinstance(value, list):
            items = [write(item) for item in value]
            builder.StartVector(4, len(items), 4)
            for item in reversed(items):
                builder.PrependUOffsetTRelative(item)
            return builder.EndVector()
        offsets = {slot: write(each) for slot, each in value.items() if not is_scalar(each)}
        builder.StartObject(max(value, default=-1) + 1)
        for slot, each in value.items():
            if is_scalar(each):
                getattr(builder, f"Prepend{each.dtype.name.capitalize()}Slot")(slot, each, None)
            else:
                builder.PrependUOffsetTRelativeSlot(slot, offsets[slot], 0)
        return builder.EndObject()

    def is_scalar(value: Any) -> bool:
        return isinstance(value, np.number)

    builder.Finish(write(root), identifier)
    return bytes(builder.Output())


def ints(values: Sequence[Any]) -> Array:
    return np.array(values, np.int32)


def mnn_model(steps: list[Step], shape: tuple[int, ...]) -> bytes:
    # The numbers of each operator, and of the table of its parameters.
    codes = {
        "input": (34, 21),
        "conv": (12, 9),
        "depthwise": (13, 9),
        "add": (7, 6),
        "mean": (47, 31),
    }
    operators: list[Table] = []

    def add(kind: str, inputs: list[int], parameters: Table) -> None:
        code, table = codes[kind]
        index = len(operators)
        operator = {0: ints(inputs), 1: np.uint8(table), 2: parameters, 3: str(index)}
        operators.append(operator | {4: ints([index]), 5: np.int32(code)})

    add("input", [], {0: ints(shape)})
    for step in steps:
        if step.kind == "conv":
            outputs, inputs, side, _ = step.weights.shape
            window = [step.pad, step.pad, side, side, step.stride, step.stride]
            sizes = {9: step.groups, 10: outputs, 11: inputs * step.groups}
            common: Table = {i: np.int32(n) for i, n in (dict(enumerate(window)) | sizes).items()}
            common[13] = np.uint8(step.relu6)
            kind = "depthwise" if step.groups > 1 else "conv"
            add(kind, step.inputs, {0: common, 1: step.weights, 2: step.bias})
        else:
            add(
                step.kind,
                step.inputs,
                {2: np.uint8(1), 7: np.int8(1)} if step.kind == "mean" else {},
            )
    names = [str(index) for index in range(len(operators))]
    return flatbuffer({0: "counts", 3: operators, 4: names[-1:], 7: names})


def weight_scale(weights: Array) -> np.float32:
    return np.float32(np.abs(weights).max() / 127)


def quantized(step: Step) -> tuple[Array, Array]:
    scale = weight_scale(step.weights)
    bias = step.bias / (scale * ACTIVATION_SCALE)
    return (step.weights / scale).round().astype(np.int8), bias.round().astype(np.int32)


class LiteRtModel:
    """In int8, it must be one convolution."""

    def __init__(self, steps: list[Step], shape: tuple[int, ...], precision: str) -> None:
        self.precision = precision
        self.tensors: list[Table] = []
        self.buffers: list[Table] = [{}]
        self.operators: list[Table] = []
        self.codes: list[int] = []
        self.values = [self.activation(shape)]
        for step in steps:
            self.values.append(self.add_step(step))

    def tensor(self, shape: Sequence[int], dtype: str, scale: np.float32 | None = None) -> int:
        types = {"float32": 0, "float16": 1, "int32": 2, "int8": 9}
        tensor: Table = {0: ints(shape), 1: np.int8(types[dtype])}
        if scale is not None:
            tensor[4] = {2: np.array([scale]), 3: np.zeros(1, np.int64)}
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def activation(self, shape: Sequence[int]) -> int:
        channels_last = [shape[axis] for axis in (0, 2, 3, 1)]
        if self.precision == "int8":
            return self.tensor(channels_last, "int8", ACTIVATION_SCALE)
        return self.tensor(channels_last, "float32")

    def constant(self, values: Array, scale: np.float32 | None = None) -> int:
        if self.precision == "f16" and values.dtype == np.float32:
            halves = self.constant(values.astype(np.float16))
            return self.operator(6, [halves], self.tensor(values.shape, "float32"))  # DEQUANTIZE
        index = self.tensor(values.shape, values.dtype.name, scale)
        self.tensors[index][2] = np.uint32(len(self.buffers))
        self.buffers.append({0: np.frombuffer(values.tobytes(), np.uint8)})
        return index

    def operator(
        self, code: int, inputs: list[int], output: int, options: tuple[int, Table] = (0, {})
    ) -> int:
        if code not in self.codes:
            self.codes.append(code)
        operator = {0: np.uint32(self.codes.index(code)), 1: ints(inputs), 2: ints([output])}
        self.operators.append(operator | {3: np.uint8(options[0]), 4: options[1]})
        return output

    def add_step(self, step: Step) -> int:
        inputs = [self.values[index] for index in step.inputs]
        output = self.activation(step.shape)
        if step.kind == "add":
            return self.operator(0, inputs, output, (11, {}))
        if step.kind == "mean":
            inputs.append(self.constant(ints([1, 2])))
            return self.operator(40, inputs, output, (27, {0: np.uint8(1)}))

        # SAME would put all the padding of a strided window at its end. XNNPACK fuses this PAD.
        is_padded = step.stride > 1 and step.pad > 0
        if is_padded:
            pads = ints([[0, 0], [step.pad] * 2, [step.pad] * 2, [0, 0]])
            padded = self.tensor(self.tensors[inputs[0]][0] + pads.sum(1), "float32")
            inputs = [self.operator(34, [inputs[0], self.constant(pads)], padded)]
        order = (1, 2, 3, 0) if step.groups > 1 else (0, 2, 3, 1)
        if self.precision == "int8":
            weights, bias = quantized(step)
            scale = weight_scale(step.weights)
            inputs.append(self.constant(weights.transpose(order), scale))
            inputs.append(self.constant(bias, scale * ACTIVATION_SCALE))
        else:
            inputs += [self.constant(step.weights.transpose(order)), self.constant(step.bias)]
        window: Table = {0: np.int8(is_padded), 1: np.int32(step.stride), 2: np.int32(step.stride)}
        activation = np.int8(3 if step.relu6 else 0)
        if step.groups > 1:
            return self.operator(4, inputs, output, (2, window | {3: np.int32(1), 4: activation}))
        return self.operator(3, inputs, output, (1, window | {3: activation}))

    def serialize(self) -> bytes:
        ports = {1: ints(self.values[:1]), 2: ints(self.values[-1:])}
        model = {
            0: np.uint32(3),
            1: [{0: np.int8(code), 3: np.int32(code)} for code in self.codes],
            2: [{0: self.tensors, 3: self.operators} | ports],
            4: self.buffers,
        }
        if self.precision == "f16":  # This lets XNNPACK compute in float16.
            model[6] = [{0: "reduced_precision_support", 1: np.uint32(len(self.buffers))}]
            model[4] = [*self.buffers, {0: np.frombuffer(b"fp16accfp16", np.uint8)}]
        return flatbuffer(model, b"TFL3")


def onnx_layer(step: Step, shape: Sequence[int], precision: str, layout: str) -> onnx.ModelProto:
    constants: dict[str, Array]
    if precision == "int8":
        weights, bias = quantized(step)
        scale, zero = np.array(ACTIVATION_SCALE), np.array(0, np.int8)
        constants = {"x_scale": scale, "x_zero": zero, "weights": weights}
        constants |= {"w_scale": np.array(weight_scale(step.weights)), "w_zero": zero}
        constants |= {"y_scale": scale, "y_zero": zero, "bias": bias}
    else:
        constants = {"weights": step.weights, "bias": step.bias}
    operator = "QLinearConv" if precision == "int8" else "Conv"
    source, target = ("x", "y") if layout == "nchw" else ("planar_x", "planar_y")
    nodes = [helper.make_node(operator, [source, *constants], [target], pads=[step.pad] * 4)]
    if layout == "nhwc":
        nodes.insert(0, helper.make_node("Transpose", ["x"], [source], perm=[0, 3, 1, 2]))
        nodes.append(helper.make_node("Transpose", [target], ["y"], perm=[0, 2, 3, 1]))
        shape = [shape[axis] for axis in (0, 2, 3, 1)]
    dtype = helper.np_dtype_to_tensor_dtype(constants["weights"].dtype)
    graph = helper.make_graph(
        nodes,
        "layer",
        [helper.make_tensor_value_info("x", dtype, shape)],
        [helper.make_tensor_value_info("y", dtype, None)],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 20)])


def in_float16(original: onnx.ModelProto) -> onnx.ModelProto:
    model = onnx.load_model_from_string(original.SerializeToString())
    del model.graph.value_info[:]
    for tensor in model.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT:
            halves = numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(numpy_helper.from_array(halves, tensor.name))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.elem_type = onnx.TensorProto.FLOAT16
    return model


def write_network(folder: Path, model: onnx.ModelProto, shape: tuple[int, ...]) -> None:
    """Writes the files in float32 and float16, with an input and ONNX Runtime's output."""
    folder.mkdir(parents=True, exist_ok=True)
    steps = steps_of(model, shape)
    onnx.save(model, folder / "f32.nchw.onnx")
    onnx.save(in_float16(model), folder / "f16.nchw.onnx")
    for precision in ("f32", "f16"):
        litert = LiteRtModel(steps, shape, precision)
        (folder / f"{precision}.nhwc.tflite").write_bytes(litert.serialize())
        (folder / f"{precision}.nchw.mnn").write_bytes(mnn_model(steps, shape))
    x = np.random.default_rng(0).uniform(-1, 1, shape).astype(np.float32)
    session = onnxruntime.InferenceSession(folder / "f32.nchw.onnx")
    (y,) = session.run(None, {model.graph.input[0].name: x})
    np.savez(folder / "data.npz", x=x, y=np.reshape(y, steps[-1].shape))


def write_layer(folder: Path, size: int, inputs: int, outputs: int, side: int) -> None:
    """As write_network, with int8 too, and ONNX files in both layouts."""
    random = np.random.default_rng(0)
    weights = random.uniform(-1, 1, (outputs, inputs, side, side)) / np.sqrt(inputs * side * side)
    bias = random.uniform(-0.1, 0.1, outputs)
    shape = (1, inputs, size, size)
    step = Step("conv", [0], (1, outputs, size, size), weights.astype("f"), bias.astype("f"))
    write_network(folder, onnx_layer(step, shape, "f32", "nchw"), shape)
    channels_last = onnx_layer(step, shape, "f32", "nhwc")
    onnx.save(channels_last, folder / "f32.nhwc.onnx")
    onnx.save(in_float16(channels_last), folder / "f16.nhwc.onnx")
    onnx.save(onnx_layer(step, shape, "int8", "nhwc"), folder / "int8.nhwc.onnx")
    (folder / "int8.nhwc.tflite").write_bytes(LiteRtModel([step], shape, "int8").serialize())
