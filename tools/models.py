"""The models that the demo, the tests and the benchmarks use, made once and cached."""

import sys
from collections.abc import Callable
from pathlib import Path

import convert_smol
from cache import CHECKOUT, cache_dir, making, quietly, say
from hub import Repository

SMOLLM2 = Repository(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "5af571cbf074e6d21a03528d2330792e532ca608f24ac70a143f6b369968ab8c",
)


def made(name: str, write: Callable[[Path], None]) -> Path:
    path = cache_dir() / "models" / name
    if not path.exists():
        say(f"Making {name}")
        with making(path) as partial:
            write(partial)
    return path


def generated(shape: str) -> Path:
    """A model with real shapes and random weights; make_model.py lists the shapes."""
    script = CHECKOUT / "tools" / "make_model.py"
    return made(f"{shape}-F16.gguf", lambda path: quietly(sys.executable, script, shape, path))


def smollm2() -> Path:
    return made("SmolLM2-135M-Instruct-F16.gguf", lambda p: convert_smol.write_decoder(SMOLLM2, p))


def quantised(model: Path, kind: str, host: Path) -> Path:
    """`model` is F16, and `host` is a folder of llama.cpp's programs."""
    if kind == "F16":
        return model
    # llama-quantize has a preset for MXFP4 only in experts.
    options, preset = (["--tensor-type", "blk=mxfp4"], "Q8_0") if kind == "MXFP4" else ([], kind)
    command: list[str | Path] = [host / "llama-quantize", *options, model]
    return made(model.name.replace("F16", kind), lambda path: quietly(*command, path, preset))
