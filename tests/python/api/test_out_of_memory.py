"""The module and the command under a limit of memory: their own, or one on the address space."""

import bisect
import json
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image

import small_models as models
import tilewise
from small_models import random
from text_models import build

KIB, MIB = 1 << 10, 1 << 20


def upsampler():
    """From a small input, a tensor of 16 MiB."""
    node = helper.make_node("Expand", ["x", "shape"], ["y"])
    ports = [models.port("x", ["n"])], [models.port("y", [None, None])]
    return models.serialize([node], *ports, {"shape": np.int64([4 * MIB, 1])})


def test_a_model_keeps_to_its_memory_limit():
    with pytest.raises(tilewise.Error, match="limit"):
        tilewise.Model(upsampler(), memory_limit=15 * MIB).run(None, {"x": random(1)})
    (y,) = tilewise.Model(upsampler(), memory_limit=64 * MIB).run(None, {"x": random(1)})
    assert y.nbytes == 16 * MIB


# Their weights are one number, broadcast to 2**45 channels or groups: more than any memory holds.
WIDE_PRODUCTS = {
    "a bias of zeros": """
        q = QuantizeLinear(x, step)
        w = ConstantOfShape<value = int8[1] {1}>(wide)
        sums = MatMulInteger(q, w)
        floats = Cast<to = 1>(sums)
        y = Mul(floats, x)
    """,
    "scales that groups share": """
        spread = Expand(x, image)
        q = QuantizeLinear(spread, step)
        real = DequantizeLinear(q, step)
        w = ConstantOfShape<value = int8[1] {1}>(filters)
        weights = DequantizeLinear<axis = 1>(w, steps)
        y = ConvTranspose<group = 35184372088832>(real, weights)
    """,
}


@pytest.mark.parametrize("product", WIDE_PRODUCTS)
def test_what_planning_makes_for_each_channel_keeps_to_the_limit(product):
    many = 1 << 45
    contents = build(f"""
        g (float[1, 1] x) => (y)
        <int64[2] wide = {{1, {many}}}, int64[4] image = {{1, {many}, 1, 1}},
         int64[4] filters = {{{many}, 2, 1, 1}}, float step = {{1}}, float[2] steps = {{1, 2}}>
        {{ {WIDE_PRODUCTS[product]} }}
    """)
    with pytest.raises(tilewise.Error, match=r"the memory limit is 8\.0 MiB"):
        tilewise.Model(contents, memory_limit=8 * MIB).run(None, {"x": random(1, 1)})


def test_the_command_takes_a_memory_limit_with_a_unit(cli):
    arguments = ("bench", cli.write("m.onnx", upsampler()), "--runs=1", "--memory-limit")
    for limit in ("15M", "15360k", "15MiB", str(15 * MIB)):
        assert "limit" in cli.error(*arguments, limit)
    for limit in ("64M", "1G", "0"):
        assert cli.json(*arguments, limit)["runs"] == 1


# Gives each stage ever more room, in a process of its own, until the stage has enough.
SWEEP = """
import json, os, pickle, resource, sys, threading
import numpy, tilewise

path, stage, step = sys.argv[1], sys.argv[2], int(sys.argv[3])
x = numpy.ones((2, 32, 96, 96), numpy.float32)
weights = numpy.ones((32, 32, 3, 3), numpy.float32)
model = tilewise.Model(path, threads=3)
call = {
    "load": lambda: tilewise.Model(path),
    "pickle": lambda: pickle.loads(pickle.dumps(model)),
    "run": lambda: model.run(None, {"x": x}),
    "ops": lambda: tilewise.ops.conv2d(x, weights, threads=3),
    "vision": lambda: tilewise.vision.gaussian_pyramid(x.reshape(768, 768), 3, threads=3),
}[stage]

def succeeds(room):
    with open("/proc/self/statm") as file:
        limit = int(file.read().split()[0]) * resource.getpagesize() + room
    resource.setrlimit(resource.RLIMIT_AS, (limit, resource.RLIM_INFINITY))
    try:
        call()
    except MemoryError:
        return False
    except tilewise.Error as error:
        if "memory" not in str(error):
            raise
        return False
    return True

statuses = []
while 0 not in statuses and len(statuses) < 1000:
    if os.fork() == 0:
        os._exit(0 if succeeds(len(statuses) * step) else 99)
    statuses.append(os.waitstatus_to_exitcode(os.wait()[1]))
print(json.dumps(statuses))
"""


def deep_network(layers=300):
    """Its many nodes take memory in small pieces, and its weights in large ones."""
    nodes = [helper.make_node("Conv", ["x", "w"], ["0"], pads=[1] * 4)]
    nodes += [helper.make_node("Neg", [str(i)], [str(i + 1)]) for i in range(layers)]
    nodes.append(helper.make_node("ReduceMean", [str(layers)], ["y"], axes=[2, 3]))
    ports = [models.port("x", ["n", 32, 96, 96])], [models.port("y", None)]
    return models.serialize(nodes, *ports, {"w": random(32, 32, 11, 11)})


@pytest.mark.parametrize(
    ("stage", "step"),
    [
        ("load", 16 * KIB),
        ("pickle", 64 * KIB),
        ("run", 256 * KIB),
        ("ops", 128 * KIB),
        ("vision", 32 * KIB),
    ],
)
def test_the_module_raises_wherever_the_address_space_ends(tmp_path, stage, step):
    (tmp_path / "m.onnx").write_bytes(deep_network())
    command = [sys.executable, "-W", "ignore", "-c", SWEEP, tmp_path / "m.onnx", stage, str(step)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, check=True)
    *failures, last = json.loads(result.stdout)
    assert (set(failures), last, result.stderr) == ({99}, 0, "")


NO_BYTE_LEFT = """
import ctypes, os, resource, sys, threading
import tilewise

def serve():
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    sizes = iter([65536, *range(1032, 0, -16)])
    tilewise.Model(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_AS, (0, resource.RLIM_INFINITY))
    for size in sizes:
        while malloc(size):
            pass
    try:
        tilewise.Model(sys.argv[1])
    except tilewise.Error:
        os._exit(99)

threading.Thread(target=serve).start()
"""


def test_the_first_failure_of_a_thread_may_be_that_no_byte_is_left(tmp_path):
    (tmp_path / "m.onnx").write_bytes(models.pooling())
    result = subprocess.run([sys.executable, "-c", NO_BYTE_LEFT, tmp_path / "m.onnx"], timeout=60)
    assert result.returncode == 99


def under_limit(cli, limit, *arguments, **variables):
    # The program itself, since the wheel's launcher is a Python script.
    program = Path(tilewise.__file__).with_name("tilewise")
    return subprocess.run(
        [program, *arguments],
        cwd=cli.folder,
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=60,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (limit, limit)),
    )


def least_limit(cli):
    """Below it, the system's loader fails before any code of ours runs."""
    limits = range(8 * MIB, 256 * MIB, 4 * KIB)

    # The status does not tell: in a few pages, glibc's loader crashes where it should give up.
    def starts(limit):
        return "calling init" in under_limit(cli, limit, "--version", LD_DEBUG="files").stderr

    # Longer arguments may take one more page.
    return limits[bisect.bisect_left(limits, True, key=starts)] + resource.getpagesize()


@pytest.mark.parametrize(
    "line",
    [
        "run deep.onnx -i x.npy -o out --json",
        "classify colours.onnx photo.jpg photo.png",
    ],
)
def test_the_command_says_so_wherever_the_address_space_ends(cli, line):
    cli.write("deep.onnx", deep_network())
    cli.write("colours.onnx", models.colour_classifier())
    cli.write("x.npy", random(1, 32, 96, 96))
    Image.new("RGB", (900, 700)).save(cli.folder / "photo.jpg", progressive=True)
    Image.new("RGB", (1500, 1200)).save(cli.folder / "photo.png")

    limit = least = least_limit(cli)
    while (result := under_limit(cli, limit, *line.split(), "--threads=3")).returncode:
        assert result.returncode == 1, f"{limit - least} bytes above the least: {result.stderr}"
        assert re.fullmatch(r"tilewise: .*memory.*\n", result.stderr)
        assert not list(cli.folder.glob("out/*"))
        limit += 128 * KIB
    assert limit > least
