"""Writes HuggingFaceTB/SmolLM2-135M-Instruct into a folder: model.onnx and tokenizer.json."""

import sys
from pathlib import Path

from huggingface_hub import hf_hub_download
from safetensors import safe_open

import llama
from export_resnet50 import write_atomically

REPOSITORY = "HuggingFaceTB/SmolLM2-135M-Instruct"


def pretrained(format: llama.Format) -> bytes:
    with safe_open(hf_hub_download(REPOSITORY, "model.safetensors"), "numpy") as file:
        model = llama.build(llama.Config(), lambda name, _: file.get_tensor(name), format)
    return bytes(model.SerializeToString())


def main(folder: Path) -> None:
    if (folder / "model.onnx").exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    print(f"Downloading {REPOSITORY} (270 MB) from Hugging Face", flush=True)
    tokenizer = Path(hf_hub_download(REPOSITORY, "tokenizer.json"))
    write_atomically(folder / "tokenizer.json", tokenizer.read_bytes())
    write_atomically(folder / "model.onnx", pretrained("bfloat16"))  # as its makers store it


if __name__ == "__main__":
    main(Path(sys.argv[1]))
