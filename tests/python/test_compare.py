"""bench/compare.py, the program that times Tilewise beside its peers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import small_models as models

PROGRAM = Path(__file__).parents[2] / "bench/compare.py"


def compare(tmp_path, *options):
    model = tmp_path / "net.onnx"
    model.write_bytes(models.convnet())
    command = [sys.executable, PROGRAM, model, "--rounds=1", *options]
    return subprocess.run(command, capture_output=True, text=True)


def test_it_reports_times_their_ratio_and_the_error(tmp_path):
    process = compare(tmp_path, "--batch=2", "--threads=2", "--json")
    assert process.returncode == 0, process.stderr
    (result,) = json.loads(process.stdout)
    assert result["shapes"] == {"x": [2, 32, 24, 24]}
    assert result["speedup"] == pytest.approx(result["peer_ms"] / result["tilewise_ms"])
    assert 0 < result["error"] < 1e-5


def test_it_fails_where_the_outputs_differ(tmp_path):
    process = compare(tmp_path, "--tolerance=0")
    assert process.returncode == 1
    assert "differ from onnxruntime's" in process.stderr
