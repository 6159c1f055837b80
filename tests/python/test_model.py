"""tilewise.Model and tilewise.devices()."""

import gc
import pickle
import sys
import threading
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


def test_a_model_comes_from_a_path_or_from_bytes(tmp_path):
    contents = models.identity([2])
    path = tmp_path / "modèle 1.onnx"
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


class SpeaksOnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def field_of_records(x):
    records = np.zeros(x.shape, [("flag", "u1"), ("value", "f4")])
    records["value"] = x
    return records["value"]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[..., ::-1].copy()[..., ::-1],
    "stepped": lambda x: x.repeat(2, axis=2)[:, :, ::2],
    "broadcast": lambda x: np.broadcast_to(x[0], x.shape),
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape),
    "unaligned": lambda x: np.frombuffer(b" " + x.tobytes(), x.dtype, offset=1).reshape(x.shape),
    "big-endian": lambda x: x.astype(">f4"),
    "field of records": field_of_records,
    "dlpack": SpeaksOnlyDLPack,
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_an_input_may_lie_anyhow_in_memory(layout):
    model = tilewise.Model(models.convnet())
    x = random(1, 32, 24, 24).repeat(2, axis=0)
    assert_close(model.run(None, {"x": layout(x)})[0], model.run(None, {"x": x})[0])


@pytest.mark.parametrize("x", [np.float32(3), random(), random(0, 3)], ids=repr)
def test_scalars_and_empty_arrays_pass_through(x):
    assert_identical(tilewise.Model(models.identity(x.shape)).run(None, {"x": x})[0], x)


def test_an_output_outlives_its_input_later_runs_and_the_model():
    model = tilewise.Model(models.identity([999]))
    x = random(999)
    (y,) = model.run(None, {"x": x})
    x[:] = 0
    model.run(None, {"x": x})
    del model
    gc.collect()
    assert_identical(y, random(999))


def test_many_threads_run_one_model():
    model = tilewise.Model(models.convnet())
    feeds = [{"x": random(1 + seed % 3, 32, 24, 24, seed=seed)} for seed in range(24)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda feed: model.run(None, feed), feeds))
    for feed, outputs in zip(feeds, together, strict=True):
        assert_identical(outputs[0], model.run(None, feed)[0])


def test_a_run_releases_the_gil():
    model = tilewise.Model(models.convnet(), threads=1)
    feed = {"x": random(32, 32, 24, 24)}
    noticed = threading.Event()
    runs = []

    def run_until_noticed():
        while not noticed.is_set() and len(runs) < 100:
            runs.append(model.run(None, feed)[0].shape)

    # With no forced switches, this thread goes on only when the other gives up the GIL, or ends.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        thread = threading.Thread(target=run_until_noticed)
        thread.start()
        noticed.set()
        thread.join()
    finally:
        sys.setswitchinterval(interval)
    assert 0 < len(runs) < 100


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
        ({"device": "abacus"}, "abacus"),
        ({"device": 0}, "device must be a string"),
        ({"threads": -1}, "threads"),
        ({"threads": 2**40}, "threads"),
        ({"threads": 1.5}, "threads"),
        ({"precision": "f8"}, "f8"),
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


def test_an_error_can_cross_to_another_process():
    error = pickle.loads(pickle.dumps(tilewise.Error("why")))
    assert (type(error), str(error)) == (tilewise.Error, "why")
