"""Products between quantisers are exact: the same bits on each instruction set and device."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewise
from quantized_models import as_written, float_model, integers, node, operators_of
from small_models import assert_close, assert_identical

f32 = np.float32


def product(op, x_shape, w_shape, axis, dtype="int8", symmetric=False, x_axis=None, **attributes):
    """A model whose weights have a scale and a zero point for each index along `axis`."""
    count = w_shape[axis]
    rows = () if x_axis is None else (x_shape[x_axis],)
    constants = {
        "xs": np.random.default_rng(0).uniform(0.02, 0.03, rows).astype(f32),
        "xz": np.full(rows, 120, np.uint8),
        "w8": integers(dtype, *w_shape),
        "ws": np.linspace(0.001, 0.002, count, dtype=f32),
        "wz": np.zeros(count, dtype) if symmetric else integers(dtype, count),
    }
    nodes = [
        node("DequantizeLinear", "x xs xz", "a", axis=x_axis or 0),
        node("DequantizeLinear", "w8 ws wz", "w", axis=axis),
        node(op, "a w", "y", **attributes),
    ]
    feed = {"x": integers("uint8", *x_shape)}
    return float_model(nodes, feed, constants), feed


IMAGE = (2, 6, 7, 5)
PRODUCTS = {
    "conv": product("Conv", IMAGE, (5, 6, 3, 3), 0, pads=[1, 0, 2, 1]),
    "unsigned": product("Conv", IMAGE, (5, 6, 3, 3), 0, "uint8", strides=[2, 1]),
    "grouped": product("Conv", IMAGE, (4, 3, 3, 3), 0, group=2),
    "depthwise": product("Conv", IMAGE, (6, 1, 3, 3), 0, group=6, pads=[1] * 4),
    "line": product("Conv", IMAGE[:3], (5, 6, 3), 0),
    "volume": product("Conv", (*IMAGE, 4), (5, 6, 3, 2, 2), 0, pads=[1] * 6),
    "deconv": product("ConvTranspose", IMAGE, (6, 4, 3, 3), 1, strides=[2, 2]),
    "grouped deconv": product("ConvTranspose", IMAGE, (6, 2, 3, 3), 1, group=2),
    "depthwise deconv": product("ConvTranspose", IMAGE, (6, 1, 2, 2), 0, group=6),
    "matmul": product("MatMul", (3, 4, 70), (70, 9), 1),
    "gemm": product("Gemm", (4, 70), (9, 70), 0, transB=1),
    "a scale for each row": product("MatMul", (4, 70), (70, 9), 1, symmetric=True, x_axis=0),
    "deep": product("MatMul", (2, 150_000), (150_000, 3), 1, symmetric=True),
}


def results(device="cpu"):
    return {
        name: tilewise.Model(model, device).run(None, feed)[0]
        for name, (model, feed) in PRODUCTS.items()
    }


@pytest.mark.parametrize("name", PRODUCTS)
def test_a_product_runs_as_integers(cli, name):
    model, feed = PRODUCTS[name]
    assert not {"Conv2d", "Deconv2d", "MatMul"} & set(operators_of(cli, model))
    assert_close(tilewise.Model(model).run(None, feed)[0], as_written(model, feed)[0])


def test_opencl_gives_the_bits_of_the_cpu():
    for ours, theirs in zip(results("opencl").values(), results().values(), strict=True):
        assert_identical(ours, theirs)


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="Arm has one variant")
def test_the_baseline_gives_the_bits_of_the_best_instruction_set(tmp_path):
    path = tmp_path / "results.npz"
    script = f"import numpy, {__name__} as t; numpy.savez({str(path)!r}, **t.results())"
    search_path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = {**os.environ, "TILEWISE_ISA": "baseline", "PYTHONPATH": search_path}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
    with np.load(path) as baseline:
        for name, best in results().items():
            assert_identical(baseline[name], best)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_a_round_output_scale_keeps_its_ties(device):
    feed = {"x": np.arange(256, dtype=np.uint8)[:, None]}
    nodes = [
        node("DequantizeLinear", "x one", "a"),
        node("DequantizeLinear", "w8 one", "w"),
        node("MatMul", "a w", "sums"),
        node("QuantizeLinear", "sums scale", "q"),
        node("Cast", "q", "y", to=1),
    ]
    model = float_model(nodes, feed, {"one": f32(1), "w8": np.int8([[41]]), "scale": f32(82)})
    (y,) = tilewise.Model(model, device).run(None, feed)
    assert_identical(y, np.round(feed["x"] / f32(2)))


def test_a_bias_far_below_one_step_is_kept():
    feed = {"x": np.uint8([[0], [3]])}
    nodes = [
        node("DequantizeLinear", "x one", "a"),
        node("DequantizeLinear", "w8 one", "w"),
        node("Gemm", "a w b", "y"),
    ]
    constants = {"one": f32(1), "w8": np.int8([[2]]), "b": f32([2**-11])}
    (y,) = tilewise.Model(float_model(nodes, feed, constants)).run(None, feed)
    assert_identical(y, f32([[0], [6]]) + constants["b"])
