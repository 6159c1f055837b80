"""Writes three upsampling layers as ONNX files of one node each, for compare.py to time."""

import argparse
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

INPUTS = 128
OUTPUTS = 64
SIZE = 64


def doubling_layer(kernel: int) -> onnx.ModelProto:
    generator = np.random.default_rng(kernel)
    weights = generator.standard_normal((INPUTS, OUTPUTS, kernel, kernel), np.float32)
    bias = generator.standard_normal(OUTPUTS, np.float32)
    node = helper.make_node(
        "ConvTranspose",
        ["x", "weights", "bias"],
        ["y"],
        strides=[2, 2],
        pads=[(kernel - 1) // 2] * 4,
        output_padding=[kernel % 2] * 2,
    )
    graph = helper.make_graph(
        [node],
        "deconvolution",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, INPUTS, SIZE, SIZE])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [1, OUTPUTS, 2 * SIZE, 2 * SIZE])],
        [numpy_helper.from_array(weights, "weights"), numpy_helper.from_array(bias, "bias")],
    )
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    for kernel in (2, 3, 4):
        onnx.save(doubling_layer(kernel), folder / f"deconv_{kernel}x{kernel}.onnx")


if __name__ == "__main__":
    main()
