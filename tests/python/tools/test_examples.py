"""The Python programs in examples/. That of optical flow is in test_vision.py."""

import os
import runpy
import subprocess
import sys
import tempfile
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from onnx import helper
from PIL import Image
from tokenizers import Tokenizer
from tokenizers.models import WordLevel
from tokenizers.pre_tokenizers import Whitespace

import small_models as models

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


def run_example(name, *arguments, **options):
    command = [sys.executable, EXAMPLES / name, *arguments]
    return subprocess.check_output(command, text=True, timeout=300, **options)


@pytest.mark.parametrize("name", ["run_model.py", "replace_onnxruntime.py"])
def test_an_example_prints_the_likeliest_class(name, tmp_path):
    nodes = [
        helper.make_node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        helper.make_node("Add", ["means", "bias"], ["y"]),
    ]
    ports = [models.port("x", [1, 3, 224, 224])], [models.port("y", [1, 3])]
    bias = models.counting("float32", 3)
    (tmp_path / "m.onnx").write_bytes(models.serialize(nodes, *ports, {"bias": bias}))
    assert run_example(name, tmp_path / "m.onnx") == "The likeliest class is 2\n"


@pytest.mark.parametrize("number_format", ["float32", "bfloat16"])
def test_generate_text_prints_the_tokens_of_onnxruntime(tmp_path, number_format):
    llama = runpy.run_path(EXAMPLES.parent / "tools/demo/llama.py")
    config = llama["Config"](2, 64, 96, heads=4, key_heads=2, vocabulary=80, positions=64)
    contents = llama["build"](config, llama["seeded_weights"](), number_format).SerializeToString()
    (tmp_path / "model.onnx").write_bytes(contents)
    tokenizer = Tokenizer(WordLevel({f"w{index}": index for index in range(80)}, "w0"))
    tokenizer.pre_tokenizer = Whitespace()
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    tokenizer = tokenizer.compile()
    printed = run_example("generate_text.py", tmp_path, "w5 w9", "--tokens=6")

    tokens = tokenizer.encode("<|im_start|>user w5 w9<|im_end|> <|im_start|>assistant").ids
    past = [name for layer in (0, 1) for name in llama["cache_names"]("past_key_values", layer)]
    feed = dict.fromkeys(past, np.zeros((1, 2, 0, 16), np.float32))
    for _ in range(6):
        ids = np.array([tokens])
        feed |= {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        tokens.append(int(models.run_onnxruntime(contents, feed)[0][0, -1].argmax()))
    assert printed.startswith(f"{tokenizer.decode(tokens[-6:])}\n\n6 tokens, ")


@pytest.fixture
def private_ray():
    """The environment for a new cluster that talks to nothing but the loopback address."""
    # Not in tmp_path, which is too long for the names of Ray's sockets.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        # Without this file, Ray asks the clouds' metadata services where it is, statistics or no.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        yield os.environ | {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_ADDRESS": "local",
            "RAY_USAGE_STATS_ENABLED": "0",
            # On Linux too, this is what keeps a node to the loopback address.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }


@pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
def test_classify_folder_names_each_photo(tmp_path, private_ray):
    (tmp_path / "m.onnx").write_bytes(models.colour_classifier(size=(224, 224)))
    (tmp_path / "labels.txt").write_text("red\ngreen\nblue\ncyan\nmagenta\nyellow\n")
    photos = tmp_path / "photos"
    photos.mkdir()
    (photos / "notes.txt").write_text("not a photo")
    Image.new("RGB", (70, 50), (250, 90, 90)).save(photos / "a.png")
    Image.new("RGBA", (300, 400), (90, 250, 90)).save(photos / "b.png")
    Image.new("RGB", (9, 90), (90, 90, 250)).save(photos / "día 3.JPG")

    printed = run_example(
        "classify_folder.py", "m.onnx", "labels.txt", "photos", cwd=tmp_path, env=private_ray
    )
    for line in ("a.png: red (", "b.png: green (", "día 3.JPG: blue ("):
        assert line in printed
    assert printed.count("%)\n") == 3
