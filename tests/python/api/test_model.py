"""tilewise.Model and tilewise.devices()."""

import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime
import pytest

import small_models as models
import tilewise
from small_models import assert_close, assert_identical, random


@pytest.mark.parametrize("batch", [1, 3])
@pytest.mark.parametrize("options", [{"threads": 1}, {"threads": 2}, {"winograd": False}], ids=str)
def test_outputs_agree_with_onnxruntime(batch, options):
    inputs = {"x": random(batch, 32, 24, 24)}
    (y,) = tilewise.Model(models.convnet(), **options).run(None, inputs)
    assert_close(y, models.run_onnxruntime(models.convnet(), inputs)[0])
    assert y.flags.c_contiguous
    assert y.flags.writeable


@pytest.mark.parametrize("name", ["modèle 1.onnx", os.fsdecode(b"mod\xe8le.onnx")], ids=ascii)
def test_a_model_comes_from_a_path_or_from_bytes(tmp_path, name):
    contents = models.identity([2])
    path = tmp_path / name
    path.write_bytes(contents)
    for source in (path, str(path), contents, bytearray(contents), memoryview(contents)):
        assert_identical(tilewise.Model(source).run(None, {"x": random(2)})[0], random(2))


@pytest.mark.parametrize("dtype", models.ELEMENT_TYPES)
def test_every_type_is_described_as_by_onnxruntime_and_passes_through(dtype):
    def describe(model):
        return [(p.name, p.shape, p.type) for p in model.get_inputs() + model.get_outputs()]

    contents = models.identity(["batch", None, 4], dtype)
    model = tilewise.Model(contents)
    assert describe(model) == describe(onnxruntime.InferenceSession(contents))
    x = models.counting(dtype, 2, 3, 4)
    assert_identical(model.run(None, {"x": x})[0], x)


def test_outputs_can_be_chosen_by_name():
    model = tilewise.Model(models.sum_and_difference())
    a, b = random(2, 3, seed=1), random(2, 3, seed=2)
    for names, expected in [
        (None, [a + b, a - b]),
        ([], [a + b, a - b]),
        (["difference"], [a - b]),
        (["difference", "sum"], [a - b, a + b]),
    ]:
        assert_identical(model.run(names, {"a": a, "b": b}), expected)


def test_many_threads_run_one_model():
    model = tilewise.Model(models.convnet())
    feeds = [{"x": random(1 + seed % 3, 32, 24, 24, seed=seed)} for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda feed: model.run(None, feed), feeds))
    for feed, outputs in zip(feeds, together, strict=True):
        assert_identical(outputs[0], model.run(None, feed)[0])


def test_devices_lists_the_cpu_and_each_variant_runs():
    cpu = tilewise.devices()[0]
    assert cpu.name == "cpu"
    assert cpu.variant == cpu.variants[0]
    inputs = {"x": random(1, 32, 24, 24)}
    (expected,) = models.run_onnxruntime(models.convnet(), inputs)
    for variant in cpu.variants:
        model = tilewise.Model(models.convnet(), device=f"cpu:{variant}")
        assert_close(model.run(None, inputs)[0], expected)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(tilewise.Error, match=r"absent\.onnx.*No such file"):
        tilewise.Model(tmp_path / "absent.onnx")


@pytest.mark.parametrize(("contents", "cause"), models.BAD_MODELS.values(), ids=models.BAD_MODELS)
def test_a_bad_model_raises_with_the_cause(contents, cause):
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(contents)


def test_an_error_may_quote_a_name_that_is_not_utf8():
    with pytest.raises(tilewise.Error, match="Fr\ufffdbnicate"):
        tilewise.Model(models.unsupported().replace(b"Frob", b"Fr\xf6b"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"path_or_bytes": 3}, "a path or bytes, not int"),
        ({"path_or_bytes": "m.onnx\0.txt"}, r"m.onnx\\x00.txt' has a character that no path"),
        ({"path_or_bytes": "\ud800.onnx"}, "has a character that no path"),
        ({"device": "\ud800"}, "device is not valid Unicode"),
        ({"device": "abacus"}, "abacus"),
        ({"device": 0}, "device must be a string"),
        ({"threads": -1}, "threads"),
        ({"threads": 2**40}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"precision": "f8"}, "f8"),
        ({"memory_limit": -1}, "memory.limit"),
        ({"memory_limit": "2G"}, "memory_limit takes whole numbers"),
    ],
)
def test_a_wrong_option_raises_with_the_cause(options, cause):
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(**{"path_or_bytes": models.identity([2])} | options)


BAD_FEEDS = models.BAD_INPUTS | {
    "list": ({"x": [[1.0] * 3] * 2}, '"x" must be an array, not list'),
    "none": ({"x": None}, '"x" must be an array'),
    "complex": ({"x": np.zeros((2, 3), complex)}, '"x".*complex128'),
    "too many axes": ({"x": np.zeros([1] * 9)}, '"x" has 9 axes'),
    "number as name": ({0: random(2, 3)}, "name must be a string"),
    "surrogate in name": ({"\udcff": random(2, 3)}, "name is not valid Unicode"),
    "no dict": (random(2, 3), "dict of arrays"),
}


@pytest.mark.parametrize(("inputs", "cause"), BAD_FEEDS.values(), ids=BAD_FEEDS)
def test_a_wrong_input_raises_with_the_cause(inputs, cause):
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(models.identity([2, 3])).run(None, inputs)


@pytest.mark.parametrize(
    ("names", "cause"), [(["z"], 'no output "z".*"y"'), ("y", "list of names")]
)
def test_a_wrong_output_name_raises_with_the_cause(names, cause):
    with pytest.raises(tilewise.Error, match=cause):
        tilewise.Model(models.identity([2])).run(names, {"x": random(2)})


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_bfloat16_precision_keeps_the_types_and_two_digits(device):
    feed = {"x": random(1, 32, 24, 24)}
    (expected,) = tilewise.Model(models.convnet(), "cpu:reference").run(None, feed)
    (actual,) = tilewise.Model(models.convnet(), device, precision="bf16").run(None, feed)
    assert actual.dtype == np.float32
    assert np.linalg.norm(actual - expected) < 1e-2 * np.linalg.norm(expected)


@pytest.mark.parametrize("device", ["cpu", "opencl"])
def test_strict_precision_is_as_close_as_plain_floats(device):
    feed = {"x": random(1, 32, 24, 24)}
    (expected,) = tilewise.Model(models.convnet(), "cpu:reference").run(None, feed)
    strict = tilewise.Model(models.convnet(), device, precision="strict")
    (actual,) = pickle.loads(pickle.dumps(strict)).run(None, feed)
    assert np.linalg.norm(actual - expected) < 6e-7 * np.linalg.norm(expected)
