"""Quantised models for the tests, and the means to look at their plans and layers."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper
from onnxruntime import quantization

import tilewise
from small_models import port, random, serialize


def node(op, inputs, output, **attributes):
    return helper.make_node(op, inputs.split(), [output], output, **attributes)


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng(shape).integers(limits.min, limits.max, shape, dtype, True)


def weights(*shape):
    """They keep the size of the activations."""
    return random(*shape) / np.float32(np.sqrt(np.prod(shape[1:])))


IMAGE = {"x": random(2, 5, 12, 10)}


def network(with_deconvolution=True):
    """It has every operator that runs as integers."""
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        node("Conv", "x w1 b1", "stem", pads=[1, 1, 1, 1]),
        node("Relu", "stem", "active"),
        node("Conv", "active w2 b2", "depthwise", pads=[1, 0, 1, 2], group=18),
        node("Clip", "depthwise low high", "clipped"),
        node("Add", "clipped active", "residual"),
        node("Sigmoid", "residual", "sigmoid"),
        node("Mul", "residual sigmoid", "silu"),
        node("MaxPool", "silu", "largest", **window),
        node("AveragePool", "silu", "means", **window),
        node("Concat", "largest means", "joined", axis=1),
        node("Pad", "joined pads", "padded"),
        node("ConvTranspose", "padded w3 b3", "grown", strides=[2, 2])
        if with_deconvolution
        else node("Conv", "padded w4 b3", "grown"),
        node("ReduceMean", "grown", "gate", axes=[2, 3])
        if with_deconvolution
        else node("LeakyRelu", "grown", "gate", alpha=0.2),
        node("Mul", "grown gate", "gated"),
        node("GlobalAveragePool", "gated", "pooled"),
        node("Reshape", "pooled rows", "flat"),
        node("Gemm", "flat w5 b5", "hidden", transB=1),
        node("MatMul", "hidden w6", "y"),
    ]
    constants = {
        **{"w1": weights(18, 5, 3, 3), "b1": random(18), "w2": weights(18, 1, 3, 3)},
        **{"b2": random(18, seed=1), "w3": weights(36, 7, 3, 3), "w4": weights(7, 36, 1, 1)},
        **{"b3": random(7), "w5": weights(20, 7), "b5": random(20), "w6": weights(20, 9)},
        **{"low": np.float32(0), "high": np.float32(1.5), "rows": np.int64([-1, 7])},
        "pads": np.int64([0, 0, 1, 0, 0, 0, 2, 1]),
    }
    return float_model(nodes, IMAGE, constants)


def float_model(nodes, feed, constants, outputs=("y",)):
    """Of the constants, it has those that are read."""
    read = {name for each in nodes for name in each.input}
    inputs = [port(name, value.shape, value.dtype) for name, value in feed.items()]
    used = {name: np.asarray(value) for name, value in constants.items() if name in read}
    return serialize(nodes, inputs, [port(name, None) for name in outputs], used)


class Samples(quantization.CalibrationDataReader):
    def __init__(self, *feeds):
        self.feeds = iter(feeds)

    def get_next(self):
        return next(self.feeds, None)


def quantize_static(folder, model, feed, **options):
    (folder / "float.onnx").write_bytes(model)
    quantization.quantize_static(folder / "float.onnx", folder / "q.onnx", Samples(feed), **options)
    return (folder / "q.onnx").read_bytes()


def quantize_dynamic(folder, model, **options):
    (folder / "float.onnx").write_bytes(model)
    quantization.quantize_dynamic(folder / "float.onnx", folder / "q.onnx", **options)
    return (folder / "q.onnx").read_bytes()


def steps_of(cli, model):
    """Those that compute or copy. None may be on the reference."""
    steps = cli.json("inspect", cli.write("planned.onnx", model))["plan"]["steps"]
    assert not [step for step in steps if step["algorithm"] == "reference"]
    return [step for step in steps if step["algorithm"] != "view"]


def operators_of(cli, model):
    """Without the changes of layout."""
    return [step["op"] for step in steps_of(cli, model) if step["op"] != "Copy"]


def as_written(model, feed):
    """ONNX Runtime with no rewrites, so that a QDQ model's arithmetic is that of floats."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model, options).run(None, feed)


def on_reference(model, feed):
    return tilewise.Model(model, "cpu:reference").run(None, feed)


def differences_by_layer(model, feed, oracle=as_written):
    """How many steps each quantised tensor is from an oracle that has the layer's own inputs."""
    proto = onnx.load_from_string(model)
    graph = proto.graph
    names = [each.output[0] for each in graph.node if each.op_type.startswith("Q")]
    del graph.output[:]
    graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    ours = tilewise.Model(proto.SerializeToString()).run(None, feed)

    given = {f"our {name}": values for name, values in zip(names, ours, strict=True)}
    graph.input.extend(port(name, values.shape, values.dtype) for name, values in given.items())
    for each in graph.node:
        each.input[:] = [f"our {name}" if name in names else name for name in each.input]
    theirs = oracle(proto.SerializeToString(), {**feed, **given})
    return {n: np.abs(a.astype(int) - b) for n, a, b in zip(names, ours, theirs, strict=True)}


def assert_layers_agree(model, feed, oracle=as_written):
    """Only a result that is all but a tie may round the other way. Means of four often are one."""
    differences = differences_by_layer(model, feed, oracle)
    for name, steps in differences.items():
        assert steps.max(initial=0) <= 1, name
        assert "means" in name or steps.sum() <= 1 + steps.size / 200, name
