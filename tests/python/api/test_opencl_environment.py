"""Machines with a small OpenCL device, or with none."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import small_models as models
import tilewise

LOADER_NAMES = ("libOpenCL.so.1", "libOpenCL.so", "libmali.so", "libGLES_mali.so")
X = models.random(1, 32, 24, 24)
JOINED_BYTES = 48 * 24 * 24 * 4  # of the convnet's largest tensor


def assert_convnet_runs(cli, *options):
    outputs = cli.run(models.convnet(), "-i", cli.write("x.npy", X), *options)
    models.assert_close(outputs["y"], models.run_onnxruntime(models.convnet(), {"x": X})[0])


@pytest.mark.parametrize("allocation", [1 << 20, JOINED_BYTES, JOINED_BYTES - 1])
def test_a_small_device_gives_the_same_results(cli, monkeypatch, allocation):
    limits = f"work_group=64,local_memory=8192,allocation={allocation}"
    monkeypatch.setenv("TILEWISE_OPENCL_LIMITS", limits)
    assert_convnet_runs(cli, "--device=opencl")
    steps = cli.json("inspect", "model.onnx", "--device=opencl")["plan"]["steps"]
    assert any(step["device"] == "cpu" for step in steps) == (allocation < JOINED_BYTES)


@pytest.mark.parametrize(
    "setting", ["work_group", "work_group=0", "work_group=-1", "allocation=1G", "registers=8"]
)
def test_a_bad_limit_is_named(cli, monkeypatch, setting):
    monkeypatch.setenv("TILEWISE_OPENCL_LIMITS", f"local_memory=8192,{setting}")
    message = cli.error("inspect", cli.write("m.onnx", models.pooling()), "--device=opencl")
    assert f'TILEWISE_OPENCL_LIMITS has "{setting}"' in message


@pytest.fixture(params=["no platform", "no loader"])
def missing_package(request, tmp_path, monkeypatch):
    """Hides OpenCL from new processes, and gives the package that they should ask for."""
    folder = tmp_path / "system"
    folder.mkdir()
    if request.param == "no platform":
        monkeypatch.setenv("OCL_ICD_VENDORS", str(folder))
        monkeypatch.delenv("OCL_ICD_FILENAMES", raising=False)
        return "pocl-opencl-icd"
    for name in LOADER_NAMES:
        (folder / name).write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
    return "ocl-icd-libopencl1"


def test_a_driver_under_another_name_stands_in_for_the_loader(cli, monkeypatch):
    tilewise.devices()
    maps = Path("/proc/self/maps").read_text()
    loader = re.search(r"/\S*/libOpenCL\.so\S*", maps)[0]
    for name in LOADER_NAMES[:2]:
        cli.write(name, b"not a library")
    (cli.folder / "libmali.so").symlink_to(loader)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(cli.folder), prepend=os.pathsep)
    assert cli.json("devices")["why_no_opencl"] is None


def test_without_opencl_the_command_runs_on_the_cpu_and_says_what_to_install(cli, missing_package):
    assert_convnet_runs(cli)
    assert missing_package in cli.error("bench", "model.onnx", "--device=opencl")
    assert missing_package in cli.text("devices").splitlines()[-1]
    report = cli.json("devices")
    assert [device["name"] for device in report["devices"]] == ["cpu"]
    assert missing_package in report["why_no_opencl"]


def test_without_opencl_the_module_runs_on_the_cpu_and_says_what_to_install(missing_package):
    script = """
import numpy, tilewise
print([device.name for device in tilewise.devices()], tilewise.ops.mean(numpy.float32([1, 3])))
tilewise.upload(numpy.zeros(1))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "['cpu'] 2.0\n"
    error = result.stderr.splitlines()[-1]
    assert error.startswith("tilewise.Error: ")
    assert missing_package in error
