"""ONNX files as they are stored: with external data, and damaged."""

import os
import re
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper

import tilewise
from small_models import assert_close, convnet, random, run_onnxruntime

FEED = {"x": random(1, 32, 4, 4)}
MODEL = convnet(FEED["x"].shape)


@pytest.fixture
def path(tmp_path):
    """A model whose weights are in weights.bin beside it."""
    file = tmp_path / "model" / "net.onnx"
    file.parent.mkdir()
    onnx.save(
        onnx.load_from_string(MODEL), file, save_as_external_data=True, location="weights.bin"
    )
    return file


def rewrite_external_data(path, key, change):
    model = onnx.load(path, load_external_data=False)
    for tensor in model.graph.initializer:
        for entry in tensor.external_data:
            entry.value = change(entry.value) if entry.key == key else entry.value
    path.write_bytes(model.SerializeToString())


def assert_runs(path):
    assert_close(tilewise.Model(path).run(None, FEED)[0], run_onnxruntime(MODEL, FEED)[0])


def test_external_data_is_found_beside_the_model(path, monkeypatch):
    assert_runs(path)
    monkeypatch.chdir(path.parent)
    assert_runs("net.onnx")


def test_external_data_may_be_unaligned(path):
    weights = path.with_name("weights.bin")
    weights.write_bytes(b"\0" + weights.read_bytes())
    rewrite_external_data(path, "offset", lambda offset: str(int(offset) + 1))
    assert_runs(path)


def test_a_length_of_zero_leaves_the_length_to_the_tensor(path):
    rewrite_external_data(path, "length", lambda _: "0")
    assert_runs(path)


def test_both_files_may_be_links_into_a_cache(path, tmp_path):
    for index, file in enumerate([path, path.with_name("weights.bin")]):
        file.symlink_to(file.rename(tmp_path / f"blob{index}"))
    assert_runs(path)


def test_the_cache_may_share_large_blobs_among_its_repositories(path, tmp_path):
    for file, store in [(path, "repository/blobs"), (path.with_name("weights.bin"), "blobs/3f")]:
        (tmp_path / store).mkdir(parents=True)
        file.symlink_to(file.rename(tmp_path / store / "hash"))
    assert_runs(path)


@pytest.mark.parametrize("linked", ["file", "folder"])
def test_a_link_cannot_lead_external_data_elsewhere(path, tmp_path, linked):
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    outside = path.with_name("weights.bin").rename(elsewhere / "weights.bin")
    if linked == "file":
        path.with_name("weights.bin").symlink_to(outside)
    else:
        path.with_name("inner").symlink_to(elsewhere)
        rewrite_external_data(path, "location", lambda name: f"inner/{name}")
    with pytest.raises(tilewise.Error, match="leads out of the model's folder"):
        tilewise.Model(path)


def test_the_folder_may_be_a_link_and_hold_links(path, tmp_path):
    weights = path.with_name("weights.bin")
    weights.symlink_to(weights.rename(path.with_name("renamed.bin")))
    (tmp_path / "shortcut").symlink_to(path.parent)
    assert_runs(tmp_path / "shortcut" / path.name)


def test_missing_external_data_is_named(path):
    path.with_name("weights.bin").unlink()
    with pytest.raises(tilewise.Error, match=r"weights\.bin.*No such file"):
        tilewise.Model(path)


def test_truncated_external_data_is_named(path):
    os.truncate(path.with_name("weights.bin"), 1000)
    with pytest.raises(tilewise.Error, match=r'"weights\.bin" is truncated'):
        tilewise.Model(path)


def test_external_data_needs_a_path(path):
    with pytest.raises(tilewise.Error, match="load the model by its path"):
        tilewise.Model(path.read_bytes())


@pytest.mark.parametrize("absolute", [False, True])
def test_external_data_cannot_name_a_file_outside_the_folder(path, tmp_path, absolute):
    outside = path.with_name("weights.bin").rename(tmp_path / "weights.bin")
    rewrite_external_data(
        path, "location", lambda _: str(outside) if absolute else "../weights.bin"
    )
    with pytest.raises(tilewise.Error, match="not a file within the model's folder"):
        tilewise.Model(path)


def test_a_folder_or_a_pipe_is_refused_at_once(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    for name, cause in [(".", "a folder"), ("pipe", "not a regular file")]:
        with pytest.raises(tilewise.Error, match=cause):
            tilewise.Model(tmp_path / name)


def test_every_truncation_is_called_one(path):
    whole = path.read_bytes()
    for size in range(2, len(whole)):
        with pytest.raises(tilewise.Error, match="truncated"):
            tilewise.Model(whole[:size])


def test_a_damaged_model_runs_or_raises(path):
    whole = path.read_bytes()
    generator = np.random.default_rng(0)
    refused = 0
    for _ in range(1000):
        damaged = bytearray(whole)
        damaged[generator.integers(len(whole))] = generator.integers(256)
        path.write_bytes(damaged)
        try:
            tilewise.Model(path, threads=1).run(None, FEED)
        except tilewise.Error:
            refused += 1
    assert 0 < refused < 1000


def resident_bytes_in(folder):
    """Of the file that is mapped from there."""
    _, *mappings = Path("/proc/self/smaps").read_text().split(str(folder))
    if not mappings:
        pytest.skip("the folder is not on a disk")
    return int(re.search(r"Rss: +(\d+)", mappings[0])[1]) * 1024


@pytest.fixture
def copies(tmp_path, monkeypatch):
    """The folder in which models keep the copies of their files."""
    folder = tmp_path / "copies"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    return folder


def test_the_pages_of_a_file_are_released_once_its_weights_are_packed(tmp_path, copies):
    weights = np.random.default_rng(0).normal(size=(1024, 1024)).astype(np.float32)
    node = helper.make_node("MatMul", ["x", "w"], ["y"])
    x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["rows", 1024])
    y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
    graph = helper.make_graph([node], "g", [x], [y], [onnx.numpy_helper.from_array(weights, "w")])
    path = tmp_path / "large.onnx"
    onnx.save(helper.make_model(graph), path)

    model = tilewise.Model(path)
    for rows in (1, 2):
        [result] = model.run(None, {"x": np.eye(rows, 1024, dtype=np.float32)})
        np.testing.assert_array_equal(result, weights[:rows])
    assert resident_bytes_in(copies) < weights.nbytes / 8


def test_runs_do_not_bring_pages_back_for_the_biases_among_the_weights(tmp_path, copies):
    shift = np.roll(np.eye(128, dtype=np.float32), 1, axis=0).reshape(128, 128, 1, 1)
    nodes, constants = [], []
    for i in range(4):
        nodes.append(helper.make_node("Conv", [f"x{i}", f"w{i}", f"b{i}"], [f"x{i + 1}"]))
        constants.append(onnx.numpy_helper.from_array(shift, f"w{i}"))
        constants.append(onnx.numpy_helper.from_array(np.full(128, 10**i, np.float32), f"b{i}"))
    x = helper.make_tensor_value_info("x0", onnx.TensorProto.FLOAT, [1, 128, 4, 4])
    y = helper.make_tensor_value_info("x4", onnx.TensorProto.FLOAT, None)
    proto = helper.make_model(helper.make_graph(nodes, "g", [x], [y], constants))
    path = tmp_path / "layers.onnx"
    onnx.save(proto, path, save_as_external_data=True, location="layers.data", size_threshold=0)

    model = tilewise.Model(path)
    image = np.arange(128 * 16, dtype=np.float32).reshape(1, 128, 4, 4)
    [result] = model.run(None, {"x0": image})
    np.testing.assert_array_equal(result, np.roll(image, 4, axis=1) + 1111)
    assert resident_bytes_in(copies) == 0
