"""Runs the `tilewise` command on the PATH, in a folder of the test's own."""

import json
import subprocess

import numpy as np


class Command:
    def __init__(self, folder):
        self.folder = folder

    def write(self, name, contents):
        """Writes bytes as they are, or an array as .npy, and gives the name back."""
        if isinstance(contents, bytes):
            (self.folder / name).write_bytes(contents)
        else:
            np.save(self.folder / name, contents)
        return name

    def call(self, arguments, status, timeout=60, **options):
        result = subprocess.run(
            ["tilewise", *arguments],
            cwd=self.folder,
            capture_output=True,
            timeout=timeout,
            **options,
        )
        assert result.returncode == status, result.stderr
        return result

    def text(self, *arguments):
        result = self.call(arguments, status=0)
        assert not result.stderr
        return result.stdout.decode()

    def json(self, *arguments):
        return json.loads(self.text(*arguments, "--json"))

    def error(self, *arguments, status=1, **options):
        result = self.call(arguments, status, **options)
        assert not result.stdout
        return result.stderr.decode(errors="replace")

    def run(self, model, *arguments):
        """Gives the outputs of `tilewise run` on a model's bytes, by name."""
        report = self.json("run", self.write("model.onnx", model), "-o", "out", *arguments)
        return {item["name"]: np.load(self.folder / item["file"]) for item in report["outputs"]}
