"""Runs programs through the build of Outrigger in this checkout."""

import os
from pathlib import Path

from cache import CHECKOUT

BUILD = Path(os.environ.get("OUTRIGGER_BUILD") or CHECKOUT / "build")
COMMAND = BUILD / "bin" / "outrigger"
PLUGIN = BUILD / "lib" / "libggml-outrigger.so"


def through(*options: str | Path, build: Path = BUILD) -> list[str | Path]:
    """The words to put in front of a command."""
    return [build / "bin" / "outrigger", "run", *options, "--"]
