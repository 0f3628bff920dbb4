"""Runs this process's llama.cpp, whisper.cpp and other ggml libraries on Outrigger."""

from __future__ import annotations

import ctypes
import os
import subprocess
from pathlib import Path

from . import hooks

__all__ = ["enable"]

PREFIX = Path(__file__).parent / "prefix"
COMMAND = PREFIX / "bin" / "outrigger"


def enable(device: str | None = None) -> None:
    """Models that are loaded from now on run on Outrigger.

    `device` is as for `outrigger run --device`, and is settled by the first such model. A device or
    a setting that is wrong raises ValueError.
    """
    chosen = {} if device is None else {"OUTRIGGER_DEVICE": device}
    trial = subprocess.run(
        [str(COMMAND), "run", "--", str(COMMAND), "--version"],
        env={**os.environ, **chosen},
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    if trial.returncode != 0:
        raise ValueError(trial.stderr.strip())
    os.environ.update(chosen)
    library = ctypes.CDLL(str(PREFIX / "lib" / "liboutrigger-preload.so"), ctypes.RTLD_GLOBAL)
    library.rig_interpose_now()
    hooks.install()
