"""Puts the models and the recording that the clients need in a folder: prepare.py FOLDER

This is the only step that uses the network. It runs on ONNX Runtime itself.
"""

import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download, snapshot_download
from piper import PiperVoice, SynthesisConfig

from programs import SAMPLE_RATE, SENTENCES

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def fetch_minilm(target):
    files = ["*.json", "onnx/model.onnx"]
    snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=files, local_dir=target)


def export_whisper(target):
    from optimum.exporters.onnx import main_export

    task = "automatic-speech-recognition-with-past"
    main_export("openai/whisper-tiny", target, task=task, do_validation=False)


def record_speech(target):
    """Two sentences, with a second of silence around each."""
    files = [hf_hub_download("rhasspy/piper-voices", VOICE + suffix) for suffix in ("", ".json")]
    # So that every machine gets the same recording.
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    silence = np.zeros(SAMPLE_RATE)
    parts = [silence]
    for chunk in PiperVoice.load(*files).synthesize(" ".join(SENTENCES), without_noise):
        samples = chunk.audio_float_array
        times = np.arange(0, len(samples), chunk.sample_rate / SAMPLE_RATE)
        parts += [np.interp(times, np.arange(len(samples)), samples), silence]
    np.save(target / "speech.npy", np.concatenate(parts).astype(np.float32))


def main(folder):
    steps = {"minilm": fetch_minilm, "whisper": export_whisper, "speech": record_speech}
    for name, step in steps.items():
        if not (folder / name).exists():
            print("Preparing", folder / name)
            # Renamed when complete, so that an interrupted step is done again.
            partial = folder / f"{name}.partial"
            partial.mkdir(parents=True, exist_ok=True)
            step(partial)
            partial.rename(folder / name)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
