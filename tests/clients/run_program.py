"""Runs one of programs.py offline: run_program.py tilewise|onnxruntime PROGRAM FOLDER OUTPUT.npz"""

import os
import sys
from pathlib import Path

import numpy as np

import programs


def forbid_network(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.gethostbyname", "socket.sendto"):
        raise OSError(f"the clients must run offline, but one called {event}")


def main(runtime, program, folder, output):
    os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1")
    sys.addaudithook(forbid_network)
    if runtime == "tilewise":
        import tilewise.onnxruntime

        tilewise.onnxruntime.install()
    results = getattr(programs, program)(Path(folder))
    has_loaded_onnxruntime = "onnxruntime_pybind11_state" in Path("/proc/self/maps").read_text()
    assert has_loaded_onnxruntime == (runtime == "onnxruntime")
    np.savez(output, **results)


if __name__ == "__main__":
    main(*sys.argv[1:])
