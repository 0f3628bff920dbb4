"""Where downloads and host builds are kept, outside the checkout."""

import contextlib
import fcntl
import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent


class Unavailable(Exception):
    """Something cannot be had on this machine; the message says why."""


def cache_dir() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "outrigger"
    path = Path(os.environ.get("OUTRIGGER_CACHE") or default)
    path.mkdir(parents=True, exist_ok=True)
    return path


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextlib.contextmanager
def making(path: Path) -> Iterator[Path]:
    """Yields a place to make `path`, so that an interrupted run leaves nothing half made.

    Checkouts share the cache, so two that want the same thing take turns.
    """
    partial = path.with_name(f"partial-{path.name}")
    path.parent.mkdir(parents=True, exist_ok=True)
    locks = cache_dir() / "locks"
    locks.mkdir(exist_ok=True)
    with (locks / path.name).open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        remove(partial)
        try:
            yield partial
            if not path.is_dir():  # which the other may already be using
                partial.rename(path)
        finally:
            remove(partial)


def quietly(*command: str | Path, timeout: float | None = None) -> None:
    """Runs a command, showing its output only if it fails."""
    words = [str(word) for word in command]
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            timeout=timeout,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Unavailable(f"{words[0]}: {error}") from error
    if done.returncode != 0:
        raise Unavailable(f"{' '.join(words)} failed:\n{done.stdout[-2000:]}")
