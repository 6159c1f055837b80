"""A Llama decoder as an ONNX graph, in the operators that ONNX Runtime's GenAI builder writes.

Its weights are named as in Hugging Face Transformers.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Weights = Callable[[str, tuple[int, ...]], NDArray[Any]]
"""Gives the weight of a name and a shape."""

Format = Literal["float32", "bfloat16", "int8", "4-bit"]

MICROSOFT = "com.microsoft"
BLOCK = 32


@dataclass(frozen=True)
class Config:
    """The defaults are those of SmolLM2-135M, whose last layer shares the embedding."""

    layers: int = 30
    hidden: int = 576
    intermediate: int = 1536
    heads: int = 9
    key_heads: int = 3
    vocabulary: int = 49152
    positions: int = 8192
    rope_theta: float = 100000.0
    epsilon: float = 1e-5

    @property
    def head_size(self) -> int:
        return self.hidden // self.heads


def _steps_and_scales(x: NDArray[Any], largest_step: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """Symmetric quantisation, with a scale for each run along the last axis."""
    scales = np.maximum(np.abs(x).max(-1, keepdims=True), 1e-12) / largest_step
    return np.rint(x / scales).astype(np.int8), scales[..., 0].astype(np.float32)


class _Builder:
    def __init__(self, config: Config, weights: Weights, format: Format) -> None:
        self.config = config
        self.weights = weights
        self.format = format
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[TensorProto] = []
        self.stored: dict[str, list[str]] = {}

    def constant(self, name: str, value: Any) -> str:
        self.initializers.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def node(self, op: str, name: str, inputs: list[str], **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        return name

    def store(self, name: str, outputs: int, inputs: int) -> list[str]:
        """The tensors that stand for a matrix in this format."""
        if name not in self.stored:
            matrix = self.weights(f"{name}.weight", (outputs, inputs)).astype(np.float32)
            parts = [matrix]
            if self.format == "bfloat16":
                parts = [matrix.astype(helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16))]
            elif self.format == "int8":
                steps, scales = _steps_and_scales(matrix, 127)
                parts = [steps.T, scales]
            elif self.format == "4-bit":
                steps, scales = _steps_and_scales(matrix.reshape(outputs, -1, BLOCK), 7)
                codes = (steps + 8).astype(np.uint8)
                parts = [codes[..., ::2] | codes[..., 1::2] << 4, scales]
            self.stored[name] = [self.constant(f"{name}.{i}", part) for i, part in enumerate(parts)]
            if self.format == "bfloat16":
                cast = self.node("Cast", f"{name}.wide", self.stored[name], to=TensorProto.FLOAT)
                self.stored[name] = [cast]
        return self.stored[name]

    def linear(self, name: str, x: str, inputs: int, outputs: int, result: str = "") -> str:
        parts = self.store(name, outputs, inputs)
        result = result or name
        if self.format == "int8":
            return self.node("DynamicQuantizeMatMul", result, [x, *parts], domain=MICROSOFT)
        if self.format == "4-bit":
            form = {"K": inputs, "N": outputs, "bits": 4, "block_size": BLOCK, "accuracy_level": 4}
            return self.node("MatMulNBits", result, [x, *parts], domain=MICROSOFT, **form)
        return self.node("MatMul", result, [x, self.node("Transpose", f"{name}.T", parts)])

    def embed(self, name: str) -> str:
        c = self.config
        parts = self.store(name, c.vocabulary, c.hidden)
        if self.format == "4-bit":
            shape = self.constant("table_shape", [c.vocabulary, -1])
            inputs = [self.node("Reshape", "table", [parts[0], shape]), "input_ids", parts[1]]
            form = {"bits": 4, "block_size": BLOCK}
            return self.node("GatherBlockQuantized", name, inputs, domain=MICROSOFT, **form)
        if self.format != "int8":
            return self.node("Gather", name, [parts[0], "input_ids"])
        steps = self.node("Gather", "steps", [parts[0], "input_ids"], axis=1)
        scales = self.node("Gather", "scales", [parts[1], "input_ids"])
        real = self.node("Cast", "real_steps", [steps], to=TensorProto.FLOAT)
        columns = self.node("Mul", "columns", [real, scales])
        return self.node("Transpose", name, [columns], perm=[1, 2, 0])

    def norm(self, name: str, x: str) -> str:
        scale = self.weights(f"{name}.weight", (self.config.hidden,)).astype(np.float32)
        inputs = [x, self.constant(f"{name}.weight", scale)]
        return self.node("SimplifiedLayerNormalization", name, inputs, epsilon=self.config.epsilon)

    def attention_inputs(self) -> list[str]:
        """What GroupQueryAttention takes after the past: the lengths, and the rotary tables."""
        c = self.config
        one = self.constant("one", [1])
        lengths = self.node("ReduceSum", "lengths", ["attention_mask", one], keepdims=0)
        last = self.node("Sub", "last", [lengths, one])
        total = self.node("Shape", "total", ["attention_mask"], start=1)
        rates = c.rope_theta ** -(np.arange(0, c.head_size, 2) / c.head_size)
        angles = np.outer(np.arange(c.positions), rates)
        return [
            *(self.node("Cast", f"{x}.int32", [x], to=TensorProto.INT32) for x in (last, total)),
            self.constant("cos", np.cos(angles).astype(np.float32)),
            self.constant("sin", np.sin(angles).astype(np.float32)),
        ]

    def attention(self, layer: int, x: str, shared: list[str]) -> str:
        c, name = self.config, f"model.layers.{layer}.self_attn"
        widths = {"q": c.hidden} | dict.fromkeys("kv", c.key_heads * c.head_size)
        inputs = [self.linear(f"{name}.{part}_proj", x, c.hidden, n) for part, n in widths.items()]
        past, present = (cache_names(prefix, layer) for prefix in ("past_key_values", "present"))
        self.nodes.append(
            helper.make_node(
                "GroupQueryAttention",
                [*inputs, *past, *shared],
                [name, *present],
                name,
                domain=MICROSOFT,
                num_heads=c.heads,
                kv_num_heads=c.key_heads,
                do_rotary=1,
            )
        )
        return self.linear(f"{name}.o_proj", name, c.hidden, c.hidden)

    def feed_forward(self, name: str, x: str) -> str:
        c = self.config
        gate, up = (
            self.linear(f"{name}.{p}_proj", x, c.hidden, c.intermediate) for p in ("gate", "up")
        )
        silu = self.node(
            "Mul", f"{name}.silu", [gate, self.node("Sigmoid", f"{name}.sigmoid", [gate])]
        )
        gated = self.node("Mul", f"{name}.gated", [silu, up])
        return self.linear(f"{name}.down_proj", gated, c.intermediate, c.hidden)

    def network(self) -> None:
        c, shared, embedding = self.config, self.attention_inputs(), "model.embed_tokens"
        x = self.embed(embedding)
        for layer in range(c.layers):
            name = f"model.layers.{layer}"
            heard = self.attention(layer, self.norm(f"{name}.input_layernorm", x), shared)
            x = self.node("Add", f"{name}.middle", [x, heard])
            normed = self.norm(f"{name}.post_attention_layernorm", x)
            x = self.node("Add", name, [x, self.feed_forward(f"{name}.mlp", normed)])
        self.linear(embedding, self.norm("model.norm", x), c.hidden, c.vocabulary, "logits")


def cache_names(prefix: str, layer: int) -> list[str]:
    return [f"{prefix}.{layer}.{part}" for part in ("key", "value")]


def build(config: Config, weights: Weights, format: Format) -> onnx.ModelProto:
    """For one sequence at a time."""
    builder = _Builder(config, weights, format)
    builder.network()

    def caches(prefix: str, length: str) -> list[onnx.ValueInfoProto]:
        shape: list[int | str] = [1, config.key_heads, length, config.head_size]
        names = [name for layer in range(config.layers) for name in cache_names(prefix, layer)]
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name in names]

    inputs = [
        helper.make_tensor_value_info("input_ids", TensorProto.INT64, [1, "tokens"]),
        helper.make_tensor_value_info("attention_mask", TensorProto.INT64, [1, "total"]),
        *caches("past_key_values", "past"),
    ]
    logits = helper.make_tensor_value_info(
        "logits", TensorProto.FLOAT, [1, "tokens", config.vocabulary]
    )
    outputs = [logits, *caches("present", "total")]
    graph = helper.make_graph(builder.nodes, "llama", inputs, outputs, builder.initializers)
    opsets = [helper.make_opsetid("", 21), helper.make_opsetid(MICROSOFT, 1)]
    return helper.make_model(graph, ir_version=10, opset_imports=opsets)


def seeded_weights() -> Weights:
    """Random weights, scaled so that activations neither die out nor overflow."""
    generator = np.random.default_rng(0)

    def weight(_name: str, shape: tuple[int, ...]) -> NDArray[np.float32]:
        if len(shape) == 1:
            return generator.uniform(0.5, 1.5, shape).astype(np.float32)
        return generator.standard_normal(shape, np.float32) / np.float32(np.sqrt(shape[1]))

    return weight
