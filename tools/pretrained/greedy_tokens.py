"""Pretrained decoders with kept state must pick ONNX Runtime's tokens, one after another."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import export_smollm2
import tilewise

Feed = dict[str, NDArray[Any]]
Step = Callable[[Feed], dict[str, NDArray[Any]]]
"""Runs a decoder, and gives at least its logits. It keeps the cache that is not fed."""

STEPS = 100
WHISPER = "Xenova/whisper-tiny"
# The start of a transcript, in English, with no timestamps; and the end.
WHISPER_PROMPT, WHISPER_END = [50258, 50259, 50359, 50363], 50257


def steps_of(model: str | bytes, device: str, growing: str) -> list[Step]:
    """Ours, and ONNX Runtime's. They carry over the present outputs that have that word."""
    ours, peer = tilewise.Model(model, device), onnxruntime.InferenceSession(model)
    names = [port.name for port in ours.get_outputs()]
    carried = {
        name: name.replace("present", "past_key_values")
        for name in names
        if name.startswith("present") and growing in name
    }
    decoder, others = ours.with_state(carried), [name for name in names if name not in carried]
    cache: Feed = {}

    def our_step(feed: Feed) -> Feed:
        return dict(zip(others, decoder.run(others, feed), strict=True))

    def peer_step(feed: Feed) -> Feed:
        outputs = dict(zip(names, peer.run(names, cache | feed), strict=True))
        cache.update({past: outputs[present] for present, past in carried.items()})
        return outputs

    return [our_step, peer_step]


def vocabulary_of(repository: str) -> dict[str, int]:
    """Its words begin with Ġ in place of a space."""
    return dict(json.loads(Path(hf_hub_download(repository, "vocab.json")).read_bytes()))


def verdict(name: str, ours: list[int], theirs: list[int], repository: str) -> bool:
    words = {token: word for word, token in vocabulary_of(repository).items()}
    text = "".join(words.get(token, "") for token in ours).replace("Ġ", " ")
    print(f"{name}: {len(ours)} tokens {'agree' if ours == theirs else 'DIFFER'}: {text[:90]!r}")
    return ours == theirs


def smollm2_passes(_folder: Path, device: str) -> bool:
    repository = export_smollm2.REPOSITORY
    vocabulary = vocabulary_of(repository)
    prompt = [vocabulary[f"Ġ{word}"] for word in ("The", "history", "of", "the", "bicycle")]

    def generate(step: Step) -> list[int]:
        empty = np.zeros((1, 3, 0, 64), np.float32)
        feed = {
            f"past_key_values.{i}.{part}": empty for i in range(30) for part in ("key", "value")
        }
        tokens, new = list(prompt), prompt
        for _ in range(STEPS):
            mask = np.ones((1, len(tokens)), np.int64)
            logits = step(feed | {"input_ids": np.array([new]), "attention_mask": mask})["logits"]
            new, feed = [int(logits[0, -1].argmax())], {}
            tokens += new
        return tokens[len(prompt) :]

    ours, theirs = map(generate, steps_of(export_smollm2.pretrained("float32"), device, ""))
    return verdict("smollm2", ours, theirs, repository)


def whisper_passes(_folder: Path, device: str) -> bool:
    """It hears a made-up spectrogram, and may not end before the last step."""
    encoder = hf_hub_download(WHISPER, "onnx/encoder_model.onnx")
    decoder = hf_hub_download(WHISPER, "onnx/decoder_model_merged.onnx")
    coarse = np.random.default_rng(0).uniform(-0.6, 1, (1, 10, 200)).astype(np.float32)
    sound = {"input_features": coarse.repeat(8, 1).repeat(15, 2)}

    def generate(listener: Any, step: Step) -> list[int]:
        empty = np.zeros((1, 6, 0, 64), np.float32)
        parts = [f"{i}.{{}}.{part}" for i in range(4) for part in ("key", "value")]
        heard = {"encoder_hidden_states": listener.run(None, sound)[0]}
        sides = ("encoder", "decoder")
        feed = {f"past_key_values.{part.format(side)}": empty for part in parts for side in sides}
        tokens: list[int] = []
        for _ in range(STEPS):
            ids, has_past = tokens[-1:] or WHISPER_PROMPT, np.array([bool(tokens)])
            outputs = step(
                feed | heard | {"input_ids": np.array([ids]), "use_cache_branch": has_past}
            )
            if not tokens:
                crossed = [part.format("encoder") for part in parts]
                feed = {f"past_key_values.{name}": outputs[f"present.{name}"] for name in crossed}
            tokens.append(int(outputs["logits"][0, -1, :WHISPER_END].argmax()))
        return tokens

    listeners = tilewise.Model(encoder, device), onnxruntime.InferenceSession(encoder)
    ours, theirs = map(generate, listeners, steps_of(decoder, device, "decoder"))
    return verdict("whisper", ours, theirs, WHISPER)
