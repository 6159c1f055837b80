"""A loaded model stays the model that was loaded, whatever becomes of its source."""

import mmap
import pickle
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import tilewise


def lookup(value):
    """Gives `128 * value ** 2`, from a table that runs read and weights that planning packs."""
    nodes = [
        helper.make_node("Gather", ["table", "x"], ["rows"]),
        helper.make_node("MatMul", ["rows", "w"], ["y"]),
    ]
    constants = [
        numpy_helper.from_array(np.full(shape, value, np.float32), name)
        for name, shape in [("table", (500, 128)), ("w", (128, 256))]
    ]
    x = helper.make_tensor_value_info("x", onnx.TensorProto.INT64, ["count"])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    return helper.make_model(helper.make_graph(nodes, "g", [x], [y], constants))


def save(value, folder, external=False):
    folder.mkdir()
    onnx.save(lookup(value), folder / "m.onnx", save_as_external_data=external, location="m.data")
    return folder / "m.onnx"


def assert_is_the_first(model, count=1):
    [y] = model.run(None, {"x": np.full(count, 499)})
    np.testing.assert_array_equal(y, np.full((count, 256), 128))


@pytest.mark.parametrize("device", ["cpu", "opencl"])
@pytest.mark.parametrize("external", [False, True], ids=["inline", "external"])
@pytest.mark.parametrize("fate", ["overwritten", "truncated", "deleted"])
def test_a_model_and_its_pickle_outlast_the_files(tmp_path, device, external, fate):
    model = tilewise.Model(save(1, tmp_path / "first", external), device)
    before = pickle.dumps(model)
    for other in save(3, tmp_path / "second", external).parent.iterdir():
        file = tmp_path / "first" / other.name
        if fate == "deleted":
            file.unlink()
        else:
            file.write_bytes(other.read_bytes() if fate == "overwritten" else b"")
    for count in (1, 70):
        assert_is_the_first(model, count)
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("kind", ["bytearray", "memoryview", "mmap"])
def test_a_model_outlasts_the_callers_buffer(kind):
    first = lookup(1).SerializeToString()
    buffer = mmap.mmap(-1, len(first)) if kind == "mmap" else bytearray(len(first))
    buffer[:] = first
    model = tilewise.Model(buffer if kind == "bytearray" else memoryview(buffer))
    buffer[:] = lookup(3).SerializeToString()
    assert_is_the_first(model)


def test_the_copy_goes_with_the_model(tmp_path):
    def held():
        mappings = Path("/proc/self/maps").read_text().count("/tilewise-")
        return mappings, len(list(Path("/proc/self/fd").iterdir()))

    path = save(1, tmp_path / "first", external=True)
    before = held()
    assert_is_the_first(tilewise.Model(path))
    assert held() == before


@pytest.mark.parametrize("map_files", [False, True])
def test_files_are_mapped_only_on_request_and_never_by_a_pickle(tmp_path, map_files):
    path = save(1, tmp_path / "first", external=True)
    model = tilewise.Model(path, map_files=map_files)
    assert (str(path.with_name("m.data")) in Path("/proc/self/maps").read_text()) == map_files
    stored = pickle.dumps(model)
    shutil.rmtree(path.parent)
    assert_is_the_first(model)
    assert_is_the_first(pickle.loads(stored))


def test_the_command_maps_files_on_request(cli):
    x = cli.write("x.npy", np.int64([499]))
    assert (cli.run(lookup(1).SerializeToString(), "-i", x, "--map-files")["y"] == 128).all()
