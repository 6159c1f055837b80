"""Real packages give the same results on tilewise.onnxruntime as on ONNX Runtime.

`./dev test --clients` installs them, and runs prepare.py first.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from programs import LINES, SENTENCES

HERE = Path(__file__).resolve().parent
FOLDER = HERE.parents[1] / "build" / "clients"
# Of the largest magnitude in a result, as for the other pretrained models.
TOLERANCE = 1e-4


@pytest.fixture
def agreed_results(tmp_path):
    """Runs a program in a process on each runtime, compares them, and gives Tilewise's results."""

    def run(runtime, program):
        output = tmp_path / f"{runtime}.npz"
        command = [sys.executable, HERE / "run_program.py", runtime, program, FOLDER, output]
        subprocess.run(command, check=True, cwd=tmp_path, timeout=600)
        return dict(np.load(output))

    def compare(program):
        actual = run("tilewise", program)
        for name, expected in run("onnxruntime", program).items():
            if expected.dtype.kind == "f":
                bound = TOLERANCE * np.abs(expected).max()
                np.testing.assert_allclose(
                    actual[name], expected, 0, bound, equal_nan=False, err_msg=name, strict=True
                )
            else:
                np.testing.assert_array_equal(actual[name], expected, name, strict=True)
        return actual

    return compare


def test_magika_identifies_files(agreed_results):
    assert list(agreed_results("magika")["labels"]) == ["python", "png", "json"]


def test_rapidocr_reads_a_page(agreed_results):
    assert list(agreed_results("rapidocr")["lines"]) == LINES


def test_silero_vad_finds_each_sentence(agreed_results):
    assert len(agreed_results("silero_vad")["spans"]) == len(SENTENCES)


@pytest.mark.parametrize("program", ["whisper", "whisper_with_io_binding"])
def test_optimum_transcribes_speech(agreed_results, program):
    assert str(agreed_results(program)["text"]).strip() == " ".join(SENTENCES)


def test_fastembed_embeds_sentences(agreed_results):
    assert agreed_results("fastembed")["embeddings"].shape == (len(SENTENCES + LINES), 384)
