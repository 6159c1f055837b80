"""The command and the DLL that `./dev test --windows` has built, in Wine, on paths in Unicode."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest
from onnx import numpy_helper
from PIL import Image

BUILD = Path(__file__).resolve().parents[2] / "build" / "windows"
NAME = "модель 模型 🐈"

CLASSIFIER = """
<ir_version: 8, opset_import: ["" : 17]>
classifier (float[1, 3, 224, 224] image) => (float[1, 10] logits) {
    coarse = Conv <strides = [4, 4]> (image, stem)
    active = Relu (coarse)
    features = Conv <pads = [1, 1, 1, 1]> (active, body)
    means = ReduceMean <axes = [2, 3], keepdims = 0> (features)
    logits = MatMul (means, head)
}
"""
WEIGHTS = {"stem": (64, 3, 4, 4), "body": (64, 64, 3, 3), "head": (64, 10)}


def run(program, *arguments, status=0):
    result = subprocess.run(
        ["wine", BUILD / program, *arguments], capture_output=True, encoding="utf-8", timeout=120
    )
    assert result.returncode == status, result.stderr
    return result.stdout if status == 0 else result.stderr


def tilewise(*arguments, status=0):
    return run("cli/tilewise.exe", *arguments, status=status)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path(NAME).mkdir()
    return Path(NAME)


def save_classifier(path):
    model = onnx.parser.parse_model(CLASSIFIER)
    random = np.random.default_rng(0)
    for name, shape in WEIGHTS.items():
        weights = 0.1 * random.standard_normal(shape, np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weights, name))
    onnx.save(model, path, save_as_external_data=True, location=f"{NAME}.data")
    return path


def logits_of(model, image):
    return onnxruntime.InferenceSession(model).run(None, {"image": image.astype("f4")})[0][0]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_the_command_classifies_a_photo(folder, suffix):
    model = save_classifier(folder / f"{NAME}.onnx")
    photo = folder / f"{NAME}.{suffix}"
    Image.new("RGB", (224, 224), (200, 30, 90)).save(photo)
    labels = folder / "labels.txt"
    labels.write_text("".join(f"{NAME} {index}\r\n" for index in range(10)), "utf-8")
    options = ["--labels", labels, "--top", "1", "--mean", "0", "--std", "1"]

    pixels = np.asarray(Image.open(photo)).transpose(2, 0, 1)[None] / 255
    best = logits_of(model, pixels).argmax()
    assert f"{NAME} {best}" in tilewise("classify", model, photo, *options)

    photo.write_bytes(photo.read_bytes()[:100])
    assert f"{photo.name}: cannot decode" in tilewise("classify", model, photo, status=1)


@pytest.mark.parametrize("device", ["cpu", "cpu:baseline"])
def test_the_command_runs_a_model_and_replaces_its_last_outputs(folder, device):
    model = save_classifier(folder / "model.onnx")
    for seed in range(2):
        image = np.random.default_rng(seed).random((1, 3, 224, 224), np.float32)
        np.save(folder / "in.npy", image)
        tilewise("run", model, "-i", folder / "in.npy", "-o", folder / NAME, "--device", device)
        logits = np.load(folder / NAME / "logits.npy")[0]
        np.testing.assert_allclose(logits, logits_of(model, image), atol=1e-5)
    assert [file.name for file in (folder / NAME).iterdir()] == ["logits.npy"]


def test_each_output_gets_a_file_whatever_its_name(folder):
    text = """<ir_version: 8, opset_import: ["" : 17]>
    names (float[1] x) => (float[1] y, float[1] Y, float[1] NUL) {
        y = Neg (x)
        Y = Identity (x)
        NUL = Add (x, x)
    }"""
    onnx.save(onnx.parser.parse_model(text), folder / "names.onnx")
    np.save("x.npy", np.ones(1, np.float32))
    tilewise("run", folder / "names.onnx", "-i", "x.npy", "-o", "out")
    values = {file.name: np.load(file).item() for file in Path("out").iterdir()}
    assert values == {"y.npy": -1, "Y-2.npy": 1, "_NUL.npy": 2}


@pytest.mark.parametrize("location", ["..\\secret", "C:secret", "\\secret", "NUL"])
def test_external_data_is_a_file_in_the_models_folder(folder, location):
    path = save_classifier(folder / "model.onnx")
    Path("secret").write_bytes((folder / f"{NAME}.data").read_bytes())
    model = onnx.load(path, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location
    path.write_bytes(model.SerializeToString())
    error = tilewise("inspect", path, status=1)
    assert "the model's folder" in error or "not a regular file" in error


def test_the_command_lists_the_cpu():
    assert '"cpu"' in tilewise("devices", "--json")


def test_the_dll_serves_c_and_cpp(folder, monkeypatch):
    model = save_classifier(folder / "model.onnx")
    expected = logits_of(model, np.full((1, 3, 224, 224), 0.5)).argmax()
    monkeypatch.chdir(folder)  # The examples take their arguments in the code page.
    from_c = run("tests/examples/run_model_c.exe", model.name)
    assert from_c == "10 classes, and the first scores 0\n"
    assert run("tests/examples/run_model_cpp.exe", model.name) == f"class {expected}\n"
    assert "No such file" in run("tests/examples/run_model_cpp.exe", "missing.onnx", status=1)
