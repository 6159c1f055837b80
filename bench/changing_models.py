"""Models whose users bring a new size on every call, with seeded random weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

from workload import Feed

_random = np.random.default_rng(0)


def normal(*shape: int) -> NDArray[np.float32]:
    return _random.standard_normal(shape, np.float32)


class Builder:
    """Adds nodes to a graph. A tensor goes by its name."""

    def __init__(self, prefix: str = "t") -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.prefix = prefix

    def __call__(self, op: str, *inputs: str, **attributes: Any) -> str:
        return self.several(op, 1, *inputs, **attributes)[0]

    def several(self, op: str, count: int, *inputs: str, **attributes: Any) -> list[str]:
        outputs = [f"{self.prefix}{len(self.nodes)}.{index}" for index in range(count)]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attributes))
        return outputs

    def constant(self, value: Any) -> str:
        name = f"{self.prefix}.constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def weights(self, *shape: int, depth: int) -> str:
        return self.constant(normal(*shape) / np.float32(np.sqrt(depth)))

    def linear(self, x: str, inputs: int, outputs: int) -> str:
        product = self("MatMul", x, self.weights(inputs, outputs, depth=inputs))
        return self("Add", product, self.weights(outputs, depth=inputs))

    def graph(
        self, inputs: Sequence[onnx.ValueInfoProto], outputs: Sequence[str]
    ) -> onnx.GraphProto:
        ports = [helper.make_empty_tensor_value_info(name) for name in outputs]
        return helper.make_graph(self.nodes, self.prefix, inputs, ports, self.constants)

    def model(self, shapes: dict[str, list[int | str]], outputs: Sequence[str]) -> bytes:
        inputs = [helper.make_tensor_value_info(n, TensorProto.FLOAT, s) for n, s in shapes.items()]
        opsets = [helper.make_opsetid("", 17)]
        model = helper.make_model(self.graph(inputs, outputs), ir_version=8, opset_imports=opsets)
        return bytes(model.SerializeToString())


def recurrent_layer(b: Builder, op: str, x: str, inputs: int, hidden: int, directions: int) -> str:
    """From [time,batch,inputs] to [time,batch,directions * hidden], as PyTorch exports it."""
    width = {"LSTM": 4, "GRU": 3}[op] * hidden
    y = b(
        op,
        x,
        b.weights(directions, width, inputs, depth=inputs),
        b.weights(directions, width, hidden, depth=hidden),
        b.weights(directions, 2 * width, depth=hidden),
        hidden_size=hidden,
        direction="bidirectional" if directions == 2 else "forward",
        **({"linear_before_reset": 1} if op == "GRU" else {}),
    )
    return b("Reshape", b("Transpose", y, perm=[0, 2, 1, 3]), b.constant([0, 0, -1]))


def recurrent(op: str, features: int, hidden: int, layers: int, directions: int) -> bytes:
    b = Builder()
    x, inputs = "x", features
    for _ in range(layers):
        x, inputs = recurrent_layer(b, op, x, inputs, hidden, directions), directions * hidden
    return b.model({"x": ["time", "batch", features]}, [b.linear(x, inputs, 32)])


def text_line_reader() -> bytes:
    """Convolutions over an image of one line, and then an LSTM along it."""
    b = Builder()
    x, inputs = "x", 1
    for outputs, pool in [(32, [2, 2]), (64, [2, 2]), (128, [2, 1]), (128, [4, 1])]:
        x = b("Conv", x, b.weights(outputs, inputs, 3, 3, depth=4 * inputs), pads=[1] * 4)
        x, inputs = b("MaxPool", b("Relu", x), kernel_shape=pool, strides=pool), outputs
    columns = b("Transpose", b("Squeeze", x, b.constant([2])), perm=[2, 0, 1])
    y = b.linear(recurrent_layer(b, "LSTM", columns, inputs, 192, 2), 384, 97)
    return b.model({"x": [1, 1, 32, "width"]}, [y])


def transformer_layer(b: Builder, x: str, width: int, past: Sequence[str] = ()) -> list[str]:
    """Gives its output, and then its keys and values, which follow any `past` ones."""
    heads = width // 64

    def split_heads(rows: str) -> str:
        length = b("Unsqueeze", b("Gather", b("Shape", rows), b.constant(0)), b.constant([0]))
        shape = b("Concat", length, b.constant([heads, 64]), axis=0)
        return b("Transpose", b("Reshape", rows, shape), perm=[1, 0, 2])

    def normalized(rows: str) -> str:
        return b(
            "LayerNormalization", rows, b.weights(width, depth=1), b.weights(width, depth=width)
        )

    queries, *present = (split_heads(b.linear(x, width, width)) for _ in range(3))
    if past:
        present = [b("Concat", *pair, axis=1) for pair in zip(past, present, strict=True)]
    scores = b("MatMul", queries, b("Transpose", present[0], perm=[0, 2, 1]))
    mixed = b("MatMul", b("Softmax", b("Div", scores, b.constant(np.float32(8)))), present[1])
    joined = b("Reshape", b("Transpose", mixed, perm=[1, 0, 2]), b.constant([0, width]))
    x = normalized(b("Add", b.linear(joined, width, width), x))
    wide = b("Relu", b.linear(x, width, 4 * width))
    return [normalized(b("Add", b.linear(wide, 4 * width, width), x)), *present]


def encoder(width: int, layers: int) -> bytes:
    b = Builder()
    x = "x"
    for _ in range(layers):
        x = transformer_layer(b, x, width)[0]
    return b.model({"x": ["tokens", width]}, [x])


def decoder_in_a_loop(width: int, layers: int) -> bytes:
    """Decodes a token for each row of x, within one Loop that carries the KV cache."""
    body = Builder("body")
    pasts = [f"past{index}" for index in range(2 * layers)]
    x, presents = "token", []
    for layer in range(layers):
        x, *present = transformer_layer(body, x, width, pasts[2 * layer : 2 * layer + 2])
        presents += present
    types = {"trip": TensorProto.INT64, "go": TensorProto.BOOL}
    ports = [helper.make_tensor_value_info(name, kind, []) for name, kind in types.items()]
    ports += [helper.make_tensor_value_info(n, TensorProto.FLOAT, None) for n in ["token", *pasts]]
    graph = body.graph(ports, [body("Identity", "go"), x, *presents])

    b = Builder()
    first = b("Slice", "x", b.constant([0]), b.constant([1]))
    empty = [b.constant(np.zeros((width // 64, 0, 64), np.float32)) for _ in pasts]
    trips = b("Gather", b("Shape", "x"), b.constant(0))
    results = b.several("Loop", 1 + len(pasts), trips, "", first, *empty, body=graph)
    return b.model({"x": ["tokens", width]}, results[:1])


@dataclass(frozen=True)
class ChangingModel:
    build: Callable[[], bytes]
    shape: Callable[[int], tuple[int, ...]]
    """Of its input x, for a size."""
    sizes: range

    def feed(self, size: int) -> Feed:
        return {"x": normal(*self.shape(size))}


MODELS = {
    "encoder": ChangingModel(lambda: encoder(384, 6), lambda n: (n, 384), range(8, 72)),
    "bilstm": ChangingModel(
        lambda: recurrent("LSTM", 80, 256, 2, 2), lambda n: (n, 1, 80), range(100, 400, 7)
    ),
    "lstm_batch_16": ChangingModel(
        lambda: recurrent("LSTM", 128, 512, 1, 1), lambda n: (n, 16, 128), range(20, 60)
    ),
    "small_gru": ChangingModel(
        lambda: recurrent("GRU", 40, 64, 2, 1), lambda n: (n, 1, 40), range(100, 1000, 13)
    ),
    "text_line": ChangingModel(text_line_reader, lambda n: (1, 1, 32, n), range(200, 600, 8)),
    "decoder_loop": ChangingModel(
        lambda: decoder_in_a_loop(256, 2), lambda n: (n, 256), range(20, 60)
    ),
}
