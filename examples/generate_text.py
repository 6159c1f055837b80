"""Answers a question with SmolLM2-Instruct, and prints the tokens as they come.

It needs version 1 or later of the package tokenizers.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import tilewise

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("folder", type=Path, help="with model.onnx and tokenizer.json")
parser.add_argument("question", nargs="?", default="Why is the sky blue?")
parser.add_argument("--device", default="cpu")
parser.add_argument("--tokens", type=int, default=200, help="the most to generate")
arguments = parser.parse_args()

tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).compile()
model = tilewise.Model(arguments.folder / "model.onnx", arguments.device)
inputs: dict[str, Any] = {port.name: port.shape for port in model.get_inputs()}
past = [name for name in inputs if name.startswith("past_key_values")]

# The KV cache stays on the device, and grows in place. The first call feeds it, empty.
decoder = model.with_state({name.replace("past_key_values", "present"): name for name in past})
_, heads, _, head_size = inputs[past[0]]
feed: dict[str, Any] = dict.fromkeys(past, np.zeros((1, heads, 0, head_size), np.float32))

chat = f"<|im_start|>user\n{arguments.question}<|im_end|>\n<|im_start|>assistant\n"
tokens, length, stream = tokenizer.encode(chat).ids, 0, tokenizer.decode_stream()
times = []
for _ in range(arguments.tokens):
    if "position_ids" in inputs:
        feed["position_ids"] = length + np.arange(len(tokens))[None]
    length += len(tokens)
    feed |= {"input_ids": np.array([tokens]), "attention_mask": np.ones((1, length), np.int64)}
    (logits,) = decoder.run(["logits"], feed)
    tokens, feed = [int(logits[0, -1].argmax())], {}
    times.append(time.perf_counter())
    if tokenizer.decode_tokens(tokens) == ["<|im_end|>"]:
        break
    print(stream.step(tokens[0]) or "", end="", flush=True)

if len(times) > 1:
    print(f"\n\n{len(times)} tokens, {(len(times) - 1) / (times[-1] - times[0]):.0f} a second")
