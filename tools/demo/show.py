"""Classifies a photo with the `tilewise` command, times it, and checks it against ONNX Runtime."""

import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageOps

import demo_files
import resnet50

TOLERANCE = 1e-4


def tilewise(*arguments: str | Path) -> None:
    """Shows a command as a user would type it, and runs it."""
    words = [os.path.relpath(item) if isinstance(item, Path) else item for item in arguments]
    print(f"\n$ tilewise {shlex.join(words)}", flush=True)
    subprocess.run(["tilewise", *words], check=True)


def preprocess(photo: Path) -> NDArray[np.float32]:
    with Image.open(photo) as image:
        upright = ImageOps.exif_transpose(image).convert("RGB")
    pixels = np.asarray(ImageOps.fit(upright, (256, 256)))[16:240, 16:240] / 255
    normalised = (pixels - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    return np.ascontiguousarray(normalised.transpose(2, 0, 1)[np.newaxis], np.float32)


def logits_error(model: Path, pixels: NDArray[np.float32]) -> float:
    """The relative L2 distance of our logits from ONNX Runtime's."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "pixels.npy")
        np.save(file, pixels)
        subprocess.check_output(["tilewise", "run", model, "-i", file, "-o", folder])
        ours = np.load(Path(folder, f"{resnet50.OUTPUT}.npy"))
    (theirs,) = onnxruntime.InferenceSession(model).run(None, {resnet50.INPUT: pixels})
    return float(np.linalg.norm(ours - theirs) / np.linalg.norm(theirs))


def main(folder: Path, photo: Path) -> int:
    model = folder / demo_files.PRETRAINED
    if model.exists():
        tilewise("classify", model, photo, "--labels", folder / demo_files.LABELS)
    else:
        model = folder / demo_files.SEEDED
        print(
            "\nSEEDED WEIGHTS: Hugging Face could not be reached, so this is the same network on"
            "\nrandom weights. Its time is real, but it cannot name what is in the photo."
        )
    tilewise("bench", model)

    error = logits_error(model, preprocess(photo))
    agree = error <= TOLERANCE
    verdict = "agree" if agree else "DO NOT agree"
    print(f"\nThe logits {verdict} with ONNX Runtime's: relative L2 error {error:.1e}.")
    print(f"The command is {shlex.quote(str(shutil.which('tilewise')))}")
    return 0 if agree else 1


if __name__ == "__main__":
    try:
        sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2])))
    except subprocess.CalledProcessError as failure:
        sys.exit(f"tilewise failed with status {failure.returncode}")
    except OSError as failure:
        sys.exit(str(failure))
