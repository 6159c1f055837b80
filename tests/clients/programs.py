"""Ordinary uses of packages that are built on ONNX Runtime. Each takes prepare.py's folder.

Each imports its package itself, so that the runtime can be chosen first.
"""

import io
import json
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

SAMPLE_RATE = 16000
SENTENCES = ["The weather is cold today.", "Please close the window before you leave."]
LINES = ["Invoice number 2048", "Three boxes of green tea", "Total due: 57.90"]


def draw_page():
    page = Image.new("RGB", (640, 300), "white")
    for index, line in enumerate(LINES):
        position = (30, 30 + 90 * index)
        ImageDraw.Draw(page).text(position, line, "black", ImageFont.load_default(40))
    return page


def magika(folder):
    from magika import Magika

    png = io.BytesIO()
    draw_page().save(png, "PNG")
    records = json.dumps([{"line": line, "length": len(line)} for line in LINES], indent=2)
    contents = [Path(__file__).read_bytes(), png.getvalue(), records.encode()]
    results = list(map(Magika().identify_bytes, contents))
    return {
        "labels": [str(result.output.label) for result in results],
        "scores": [result.score for result in results],
    }


def rapidocr(folder):
    from rapidocr import RapidOCR

    result = RapidOCR()(draw_page())
    return {"lines": result.txts, "boxes": result.boxes, "scores": result.scores}


def silero_vad(folder):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    audio = torch.from_numpy(np.load(folder / "speech" / "speech.npy"))
    model = load_silero_vad(onnx=True)
    return {
        "spans": [[span["start"], span["end"]] for span in get_speech_timestamps(audio, model)],
        "probabilities": model.audio_forward(audio, SAMPLE_RATE).numpy(),
    }


def whisper(folder, use_io_binding=False):
    from optimum.onnxruntime import ORTModelForSpeechSeq2Seq
    from transformers import AutoProcessor

    files = folder / "whisper"
    processor = AutoProcessor.from_pretrained(files)
    model = ORTModelForSpeechSeq2Seq.from_pretrained(files, use_io_binding=use_io_binding)
    audio = np.load(folder / "speech" / "speech.npy")
    features = processor(audio, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features
    tokens = model.generate(features, language="en")
    return {
        "text": processor.batch_decode(tokens, skip_special_tokens=True)[0],
        "tokens": tokens.numpy(),
        "logits": model(input_features=features, decoder_input_ids=tokens).logits.numpy(),
    }


def whisper_with_io_binding(folder):
    return whisper(folder, use_io_binding=True)


def fastembed(folder):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name, cache_dir=str(folder), specific_model_path=str(folder / "minilm"))
    return {"embeddings": list(model.embed(SENTENCES + LINES))}
