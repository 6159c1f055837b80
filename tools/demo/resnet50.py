"""ResNet-50 v1.5 as an ONNX graph, with its weights named as in Hugging Face Transformers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Callable[[str, tuple[int, ...]], NDArray[np.float32]]
"""Gives the weight of a name and a shape."""

INPUT = "pixel_values"
OUTPUT = "logits"
CLASSES = 1000
STAGES = ((3, 256), (4, 512), (6, 1024), (3, 2048))  # blocks, channels


class _Builder:
    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []

    def weight(self, name: str, *shape: int) -> str:
        self.initializers.append(numpy_helper.from_array(self.weights(name, shape), name))
        return name

    def node(self, op: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def relu(self, name: str, x: str) -> str:
        return self.node("Relu", f"{name}.activation", [x])

    def conv_norm(
        self, name: str, x: str, inputs: int, outputs: int, kernel: int = 1, stride: int = 1
    ) -> str:
        """Leaves the BatchNormalization as a node of its own, for the runtime to fold."""
        filters = self.weight(f"{name}.convolution.weight", outputs, inputs, kernel, kernel)
        x = self.node(
            "Conv",
            f"{name}.convolution",
            [x, filters],
            kernel_shape=[kernel] * 2,
            strides=[stride] * 2,
            pads=[kernel // 2] * 4,
        )
        parts = ("weight", "bias", "running_mean", "running_var")
        statistics = [self.weight(f"{name}.normalization.{part}", outputs) for part in parts]
        return self.node("BatchNormalization", f"{name}.normalization", [x, *statistics])

    def bottleneck(self, name: str, x: str, inputs: int, outputs: int, stride: int) -> str:
        shortcut = x
        if inputs != outputs:
            shortcut = self.conv_norm(f"{name}.shortcut", x, inputs, outputs, stride=stride)
        narrow = outputs // 4
        first, second, third = (f"{name}.layer.{index}" for index in range(3))
        x = self.relu(first, self.conv_norm(first, x, inputs, narrow))
        x = self.relu(second, self.conv_norm(second, x, narrow, narrow, kernel=3, stride=stride))
        x = self.conv_norm(third, x, narrow, outputs)
        return self.relu(name, self.node("Add", f"{name}.sum", [x, shortcut]))

    def network(self) -> None:
        stem = "resnet.embedder.embedder"
        channels = 64
        x = self.relu(stem, self.conv_norm(stem, INPUT, 3, channels, kernel=7, stride=2))
        window = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4}
        x = self.node("MaxPool", "resnet.embedder.pooler", [x], **window)
        for stage, (blocks, outputs) in enumerate(STAGES):
            for block in range(blocks):
                name = f"resnet.encoder.stages.{stage}.layers.{block}"
                stride = 2 if stage > 0 and block == 0 else 1
                x = self.bottleneck(name, x, channels, outputs, stride)
                channels = outputs
        x = self.node("GlobalAveragePool", "resnet.pooler", [x])
        x = self.node("Flatten", "classifier.0", [x])
        matrix = self.weight("classifier.1.weight", CLASSES, channels)
        bias = self.weight("classifier.1.bias", CLASSES)
        self.node("Gemm", OUTPUT, [x, matrix, bias], transB=1)


def build(weights: Weights) -> onnx.ModelProto:
    builder = _Builder(weights)
    builder.network()
    graph = helper.make_graph(
        builder.nodes,
        "resnet50",
        [helper.make_tensor_value_info(INPUT, TensorProto.FLOAT, ["batch", 3, 224, 224])],
        [helper.make_tensor_value_info(OUTPUT, TensorProto.FLOAT, ["batch", CLASSES])],
        builder.initializers,
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def seeded_weights() -> Weights:
    """Random weights, scaled so that activations neither die out nor overflow."""
    generator = np.random.default_rng(0)

    def weight(name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if name.endswith(("normalization.weight", "running_var")):
            return generator.uniform(0.5, 1.5, shape).astype(np.float32)
        deviation = float(np.prod(shape[1:])) ** -0.5 if len(shape) > 1 else 0.1
        return generator.normal(0, deviation, shape).astype(np.float32)

    return weight
