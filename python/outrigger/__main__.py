"""Becomes the `outrigger` command."""

import os
import signal
import sys

from . import COMMAND


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["outrigger", *sys.argv[1:]])


if __name__ == "__main__":
    main()
