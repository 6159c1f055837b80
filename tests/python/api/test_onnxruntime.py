"""Sessions of tilewise.onnxruntime. A test that takes `ort` runs on ONNX Runtime itself too."""

import queue
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import small_models as models
import tilewise
import tilewise.onnxruntime as ours
from small_models import assert_identical, counting
from text_models import build, parse
from tilewise.onnxruntime import _providers
from tilewise.onnxruntime.capi import onnxruntime_pybind11_state as errors

on_both_runtimes = pytest.mark.parametrize("ort", [ours, onnxruntime], ids=["ours", "theirs"])
CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
TEXT = """g (float[batch, 2] x, int64[1] i, float[2] w) => (float[batch, 2] y, float[1] z)
    <float[2] w = {10, 20}> { y = Add(x, w)  z = Gather(w, i) }"""
MODEL = build(TEXT)
FEED = {"x": np.float32([[1, 2]]), "i": np.int64([1])}


@pytest.fixture
def with_gpu(monkeypatch):
    """The first OpenCL device counts as a GPU, whatever it is."""
    monkeypatch.setattr(_providers, "gpus", lambda: ("opencl:0",))


@pytest.fixture
def without_gpu(monkeypatch):
    monkeypatch.setattr(_providers, "gpus", lambda: ())


def described(arguments):
    return [(argument.name, argument.type, argument.shape) for argument in arguments]


def attributes(value):
    names = [name for name in dir(value) if not name.startswith("_")]
    return {name: getattr(value, name) for name in names if not callable(getattr(value, name))}


@on_both_runtimes
@pytest.mark.parametrize("form", [str, Path, Path.read_bytes])
def test_a_model_is_a_path_or_bytes(ort, form, tmp_path):
    path = tmp_path / "m.onnx"
    path.write_bytes(MODEL)
    session = ort.InferenceSession(form(path), sess_options=ort.SessionOptions(), providers=[CPU])
    assert [output.tolist() for output in session.run(None, FEED)] == [[[11, 22]], [20]]
    assert session._model_path == (None if form is Path.read_bytes else str(path))
    with pytest.raises(TypeError):
        ort.InferenceSession(3)


@on_both_runtimes
def test_a_session_describes_itself(ort):
    session = ort.InferenceSession(MODEL)
    floats, integers = "tensor(float)", "tensor(int64)"
    assert described(session.get_inputs()) == [("x", floats, ["batch", 2]), ("i", integers, [1])]
    assert described(session.get_outputs()) == [("y", floats, ["batch", 2]), ("z", floats, [1])]
    assert described(session.get_overridable_initializers()) == [("w", floats, [2])]
    assert session.get_providers() == [CPU]
    assert session.get_provider_options() == {CPU: {}}
    assert session.end_profiling() == ""


@on_both_runtimes
def test_an_unknown_rank_is_an_empty_shape(ort):
    session = ort.InferenceSession(build("g (float[] x) => (float[] y) { y = Neg(x) }"))
    assert session.get_inputs()[0].shape == []


@on_both_runtimes
def test_a_free_dimension_can_be_fixed(ort):
    options = ort.SessionOptions()
    options.add_free_dimension_override_by_name("batch", 4)
    assert ort.InferenceSession(MODEL, options).get_inputs()[0].shape == [4, 2]


def test_the_metadata_is_onnx_runtimes():
    model = parse(TEXT)
    model.producer_name, model.domain, model.model_version = "exporter", "org.example", 7
    model.doc_string, model.graph.doc_string = "Ein Modell für Tests", "Adds and gathers"
    onnx.helper.set_model_props(model, {"labels": "cat\ndog"})
    sessions = [ort.InferenceSession(model.SerializeToString()) for ort in (ours, onnxruntime)]
    assert attributes(sessions[0].get_modelmeta()) == attributes(sessions[1].get_modelmeta())


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_onnx_runtimes_defaults(name):
    options = getattr(ours, name)()
    for key, value in attributes(options).items():
        expected = getattr(getattr(onnxruntime, name)(), key)
        assert value == getattr(expected, "value", expected), key
    with pytest.raises(AttributeError):
        options.misspelt = 1


@pytest.mark.parametrize("name", ["GraphOptimizationLevel", "ExecutionMode", "ExecutionOrder"])
def test_enumerations_have_onnx_runtimes_values(name):
    for member in getattr(ours, name):
        assert member == int(getattr(getattr(onnxruntime, name), member.name))


@on_both_runtimes
def test_tuning_options_are_kept_and_change_no_result(ort):
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.enable_cpu_mem_arena = False
    options.intra_op_num_threads = -1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = ort.InferenceSession(MODEL, options)
    options.enable_cpu_mem_arena = True
    kept = session.get_session_options()
    assert not kept.enable_cpu_mem_arena
    assert kept.get_session_config_entry("session.intra_op.allow_spinning") == "0"
    with pytest.raises(RuntimeError, match="absent"):
        kept.get_session_config_entry("absent")
    assert session.run(["z"], FEED)[0] == [20]


def test_the_thread_count_takes_effect():
    session = ours.InferenceSession(MODEL, ours.SessionOptions(intra_op_num_threads=3))
    assert session._model._options["threads"] == 3


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda options: options.register_custom_ops_library("ops.so"), "custom operators"),
        (lambda options: options.add_initializer("w", None), "initialisers"),
        (lambda options: options.add_external_initializers(["w"], [None]), "initialisers"),
        (
            lambda options: options.add_session_config_entry("session.load_model_format", "ORT"),
            "ORT",
        ),
        (lambda _: ours.RunOptions().add_active_adapter(None), "LoRA"),
        (lambda _: ours.set_seed(1), "seed"),
    ],
)
def test_an_option_that_would_change_results_is_refused(call, cause):
    with pytest.raises(errors.NotImplemented, match=cause):
        call(ours.SessionOptions())


@pytest.mark.parametrize("option", [{"optimized_model_filepath": "o"}, {"enable_profiling": True}])
def test_a_file_that_will_not_be_written_is_warned_of(option):
    with pytest.warns(UserWarning, match="writes no"):
        ours.InferenceSession(MODEL, ours.SessionOptions(**option))


@on_both_runtimes
@pytest.mark.parametrize("dtype", models.ELEMENT_TYPES)
def test_lists_take_the_type_of_their_input(ort, dtype):
    array = counting(dtype, 2, 3)
    session = ort.InferenceSession(models.identity([2, 3], dtype))
    assert_identical(session.run(None, {"x": array.tolist()})[0], array)


@on_both_runtimes
def test_an_initialiser_can_be_fed_or_left_out(ort):
    session = ort.InferenceSession(MODEL)
    value = ort.OrtValue.ortvalue_from_numpy(np.float32([3, 4]))
    assert session.run(["z"], FEED | {"w": value})[0] == [4]
    assert session.run(["z", "z"], FEED | {"w": None}) == [[20], [20]]


@on_both_runtimes
@pytest.mark.parametrize(
    ("names", "change"),
    [
        (["q"], {}),
        (None, {"q": FEED["x"]}),
        (None, {"x": np.zeros((1, 2))}),
        (None, {"x": np.zeros((1, 3), "f")}),
        (None, {"i": np.int64([5])}),
    ],
)
def test_a_bad_input_is_an_invalid_argument(ort, names, change):
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.InvalidArgument):
        ort.InferenceSession(MODEL).run(names, FEED | change)


@on_both_runtimes
def test_missing_and_ragged_inputs_raise_built_in_classes(ort):
    session = ort.InferenceSession(MODEL)
    with pytest.raises(ValueError, match=r"['\"]i['\"]"):
        session.run(None, {"x": FEED["x"]})
    with pytest.raises(RuntimeError):
        session.run(None, FEED | {"x": [[1, 2], [3]]})


@on_both_runtimes
@pytest.mark.parametrize(
    ("contents", "name"),
    [
        (None, "NoSuchFile"),
        (b"This is a shopping list.\n", "InvalidProtobuf"),
        (MODEL[:40], "InvalidProtobuf"),
        (build("g (float[2] x) => (float[2] y) { y = Add(x) }"), "InvalidGraph"),
    ],
    ids=["missing", "text", "truncated", "wrong"],
)
def test_a_bad_file_raises_onnx_runtimes_class(ort, contents, name, tmp_path):
    if contents:
        (tmp_path / "m.onnx").write_bytes(contents)
    with pytest.raises(getattr(ort.capi.onnxruntime_pybind11_state, name)):
        ort.InferenceSession(tmp_path / "m.onnx")


def test_an_error_is_tilewises_too():
    with pytest.raises(errors.NotImplemented, match="Frobnicate") as caught:
        ours.InferenceSession(models.unsupported())
    assert isinstance(caught.value, tilewise.Error)
    assert caught.value.kind == "unsupported"


@on_both_runtimes
def test_terminate_refuses_runs_until_it_is_cleared(ort):
    session, options = ort.InferenceSession(MODEL), ort.RunOptions()
    options.terminate = True
    with pytest.raises(ort.capi.onnxruntime_pybind11_state.Fail):
        session.run(None, FEED, options)
    options.terminate = False
    assert session.run(["z"], FEED, run_options=options)[0] == [20]


def test_terminate_stops_a_run_from_another_thread():
    endless = """g (float[2] x) => (float[] y) {
        y = Loop("", "", x) <body = b (int64 i, bool c, float[] h) => (bool c, float[] h2) {
            h2 = Sin(h) }>
    }"""
    session, options = ours.InferenceSession(build(endless)), ours.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    with pytest.raises(errors.Fail, match="cancelled"):
        session.run(None, {"x": [1, 2]}, options)


def test_run_async_reports_outputs_and_errors():
    session, reports = ours.InferenceSession(MODEL), queue.Queue()
    session.run_async(["z"], FEED, lambda *report: reports.put(report), "first")
    assert reports.get(timeout=60) == ([[20]], "first", "")
    session.run_async(["q"], FEED, lambda *report: reports.put(report), "second")
    outputs, user_data, message = reports.get(timeout=60)
    assert (outputs, user_data) == ([], "second")
    assert 'no output "q"' in message


def test_opencl_on_a_cpu_is_no_gpu():
    cpu, *others = tilewise.devices()
    on_cpu = [device for device in others if cpu.description in device.description]
    assert not any(device.is_gpu for device in [cpu, *on_cpu])
    assert (CUDA in ours.get_available_providers()) == any(device.is_gpu for device in others)


@pytest.mark.usefixtures("without_gpu")
@pytest.mark.parametrize("providers", [[CUDA], [CUDA, CPU], ["CoreMLExecutionProvider", CPU]])
def test_an_absent_provider_falls_back_to_the_cpu_with_a_warning(providers):
    assert (ours.get_device(), ours.get_available_providers()) == ("CPU", [CPU])
    with pytest.warns(UserWarning, match=f"{providers[0]} is not available") as caught:
        session = ours.InferenceSession(MODEL, providers=providers)
    assert caught[0].filename == __file__
    assert session.get_providers() == [CPU]
    options = ours.SessionOptions()
    options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
    with pytest.raises(errors.EPFail, match="forbids the CPU"):
        ours.InferenceSession(MODEL, options, providers)


def test_a_cpu_session_opens_no_opencl_driver(monkeypatch):
    monkeypatch.setattr(_providers, "gpus", lambda: pytest.fail("it listed the devices"))
    for providers in (None, [CPU], [CPU, CUDA]):
        assert ours.InferenceSession(MODEL, providers=providers).get_providers() == [CPU]


@pytest.mark.usefixtures("with_gpu")
def test_a_gpu_provider_is_opencl():
    assert (ours.get_device(), ours.get_available_providers()) == ("GPU", [CUDA, CPU])
    session = ours.InferenceSession(MODEL, None, [CUDA, CPU], [{"gpu_mem_limit": 9}, {}])
    options = {"device_id": "0", "gpu_mem_limit": "9"}
    assert session.get_provider_options() == {CUDA: options, CPU: {}}
    assert session._model._device == "opencl:0"
    assert session.run(["y"], FEED)[0].tolist() == [[11, 22]]

    session.set_providers([("TensorrtExecutionProvider", {"trt_fp16_enable": True})])
    assert session._model._options["precision"] == "f16"

    with pytest.warns(UserWarning, match="no GPU 1"):
        session.set_providers([(CUDA, {"device_id": 1})])
    assert (session.get_providers(), session._model._device) == ([CPU], "cpu")


@pytest.mark.parametrize(
    ("providers", "options", "cause"),
    [
        ([CPU], [{}, {}], "one dict for each"),
        ([3], None, "must be a name"),
        ([(CUDA, {"device_id": "first"})], None, "whole number"),
    ],
)
def test_malformed_providers_are_refused(providers, options, cause):
    with pytest.raises(errors.InvalidArgument, match=cause):
        ours.InferenceSession(MODEL, None, providers, options)
