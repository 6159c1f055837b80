"""tilewise.Model on OpenCL."""

import gc

import pytest

import small_models as models
import tilewise
from small_models import assert_close, assert_identical, random

NETWORKS = {
    "convnet": (models.convnet(), {"x": random(1, 32, 24, 24)}),
    "classifier": (models.colour_classifier(ends_in_softmax=True), {"x": random(2, 3, 32, 32)}),
    "two outputs": (models.sum_and_difference(), {"a": random(4, 3), "b": random(4, 3, seed=1)}),
    "cpu step": (models.with_cpu_step(), {"x": random(3, 8)}),
}


def test_devices_lists_those_of_opencl_after_the_cpu():
    cpu, *others = tilewise.devices()
    assert cpu.name == "cpu"
    assert others
    for index, device in enumerate(others):
        assert (device.name, device.variant) == (f"opencl:{index}", "opencl")
        assert device.description


@pytest.mark.parametrize(("contents", "feed"), NETWORKS.values(), ids=NETWORKS)
def test_it_agrees_with_onnx_runtime_wherever_the_tensors_lie(contents, feed):
    model = tilewise.Model(contents, device="opencl")
    resident = {name: tilewise.upload(array) for name, array in feed.items()}
    results = zip(
        models.run_onnxruntime(contents, feed),
        model.run(None, feed),
        model.run(None, resident),
        model.run_on_device(None, resident),
        strict=True,
    )
    for expected, from_arrays, from_tensors, tensor in results:
        assert_close(from_arrays, expected)
        assert_identical(from_tensors, from_arrays)
        assert_identical(tensor.numpy(), from_arrays)


@pytest.mark.parametrize("first_device", ["cpu", "opencl"])
@pytest.mark.parametrize("second_device", ["cpu", "opencl"])
def test_an_output_outlives_its_model_and_feeds_another(first_device, second_device):
    contents, feed = NETWORKS["two outputs"]
    first = tilewise.Model(contents, first_device)
    (difference,) = first.run_on_device(["difference"], feed)
    assert difference.device.startswith(first_device)
    first.run_on_device(None, {"a": feed["b"], "b": feed["a"]})
    del first
    gc.collect()

    second = tilewise.Model(contents, second_device)
    (total,) = second.run(["sum"], {"a": difference[::-1], "b": feed["b"]})
    assert_identical(total, (feed["a"] - feed["b"])[::-1] + feed["b"])


def test_a_tensor_of_the_wrong_shape_is_named():
    model = tilewise.Model(models.identity([2, 3]), device="opencl")
    with pytest.raises(tilewise.Error, match=r'"x".*\[2,4\]'):
        model.run_on_device(None, {"x": tilewise.upload(random(2, 4))})


def test_tune_stores_its_results_and_keeps_the_answers(tmp_path, monkeypatch):
    monkeypatch.setenv("TILEWISE_CACHE_DIR", str(tmp_path))
    feed = {"x": random(1, 8, 12, 12)}
    model = tilewise.Model(models.pooling(), device="opencl")
    model.tune(feed)
    assert len(list(tmp_path.glob("*.tuning"))) == 1
    assert_identical(model.run(None, feed)[0], models.run_onnxruntime(models.pooling(), feed)[0])


def test_a_cpu_cannot_be_tuned():
    with pytest.raises(tilewise.Error, match="only an OpenCL device"):
        tilewise.Model(models.pooling()).tune({"x": random(1, 8, 12, 12)})
