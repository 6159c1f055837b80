"""Writes microsoft/resnet-50 as ONNX, with its labels; or, if it cannot be had, a seeded one."""

import json
import logging
import sys
import threading
from concurrent.futures import Future, wait
from pathlib import Path

from huggingface_hub import hf_hub_download
from huggingface_hub.utils.tqdm import disable_progress_bars
from safetensors.numpy import load_file

import demo_files
import resnet50

REPOSITORY = "microsoft/resnet-50"


class DownloadError(Exception):
    pass


def download(name: str, seconds: int) -> Path:
    """The client retries a silent server for many minutes, so it runs in a thread to abandon."""
    result: Future[str] = Future()

    def fetch() -> None:
        try:
            result.set_result(hf_hub_download(REPOSITORY, name))
        except Exception as error:  # of the hub, of its HTTP library or of the system
            result.set_exception(DownloadError(f"{type(error).__name__}: {error}"))

    threading.Thread(target=fetch, daemon=True).start()
    if not wait([result], seconds).done:
        raise DownloadError(f"{name} did not arrive within {seconds} s")
    return Path(result.result())


def write_atomically(path: Path, contents: bytes) -> None:
    partial = path.with_suffix(".partial")
    partial.write_bytes(contents)
    partial.replace(path)


def export_pretrained(folder: Path) -> None:
    print(f"Downloading {REPOSITORY} (100 MB) from Hugging Face", flush=True)
    names = json.loads(download("config.json", seconds=30).read_bytes())["id2label"]
    weights = load_file(download("model.safetensors", seconds=200))
    labels = "".join(f"{names[str(index)]}\n" for index in range(resnet50.CLASSES))
    model = resnet50.build(lambda name, shape: weights[name].reshape(shape))
    # The model comes last, because it is the sign that the export is complete.
    write_atomically(folder / demo_files.LABELS, labels.encode())
    write_atomically(folder / demo_files.PRETRAINED, model.SerializeToString())


def export_seeded(folder: Path) -> None:
    model = resnet50.build(resnet50.seeded_weights())
    write_atomically(folder / demo_files.SEEDED, model.SerializeToString())


def main(folder: Path) -> None:
    if (folder / demo_files.PRETRAINED).exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    # The build is writing to the same terminal.
    disable_progress_bars()
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    try:
        export_pretrained(folder)
    except DownloadError as error:
        print(f"Hugging Face cannot be reached: {error}", flush=True)
        export_seeded(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
