"""install(), in new processes, since this one has ONNX Runtime itself."""

import importlib
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import tilewise
import tilewise.onnxruntime

IMPORTS = """
import importlib.util
from importlib import metadata

import numpy as np

import tilewise

ours = tilewise.onnxruntime
ours.install()
ours.install()

import onnxruntime
import onnxruntime.capi.onnxruntime_pybind11_state as state
from onnxruntime.transformers.io_binding_helper import TypeHelper

assert onnxruntime is ours
assert state is ours.capi.onnxruntime_pybind11_state
assert TypeHelper.ort_type_to_numpy_type("tensor(double)") is np.float64
assert importlib.util.find_spec("onnxruntime") is not None
assert importlib.util.find_spec("onnxruntime.quantization") is None
assert importlib.util.find_spec("onnxruntime.backend") is not None
assert metadata.version("onnxruntime") == onnxruntime.__version__
assert "onnxruntime" in metadata.packages_distributions()["onnxruntime"]
assert not list(metadata.distributions(name="onnxruntime-gpu"))
assert not list(metadata.distributions(path=[]))
print(metadata.metadata("onnxruntime")["Summary"])
"""


def printed_by_imports(*flags, **options):
    return subprocess.check_output([sys.executable, *flags, "-c", IMPORTS], text=True, **options)


def test_it_hides_an_installed_onnxruntime():
    assert printed_by_imports().startswith(f"Tilewise {tilewise.__version__}")


def test_it_needs_no_package_but_numpy(tmp_path):
    numpy = Path(np.__file__).parent
    for folder in [Path(tilewise.__file__).parent, numpy, *numpy.parent.glob("numpy.libs")]:
        (tmp_path / folder.name).symlink_to(folder)
    printed = printed_by_imports("-S", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert printed.startswith("Tilewise")


def test_it_is_too_late_once_onnxruntime_is_imported():
    theirs = importlib.import_module("onnxruntime")
    with pytest.raises(tilewise.Error, match="before importing"):
        tilewise.onnxruntime.install()
    assert sys.modules["onnxruntime"] is theirs
