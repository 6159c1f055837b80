"""The `tilewise` command: a native program that lives in the package."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores SIGPIPE. The program would inherit that, and complain when piped into `head`.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(Path(__file__).with_name("tilewise"), ["tilewise", *sys.argv[1:]])


if __name__ == "__main__":
    main()
