"""Makes the archive that tests and times the vulkan driver on a machine with no network."""

import argparse
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf

import hosts
import models
from cache import CHECKOUT, Unavailable, quietly, say
from outrigger import BUILD, COMMAND, PLUGIN

NAME = "outrigger-kit"
USUAL = (
    ("llama-1b", "Q4_0"),
    ("llama-1b", "Q4_K_M"),
    ("llama-1b", "Q8_0"),
    ("llama-1b", "F16"),
    ("qwen35-0.8b", "Q4_K_M"),
)
FOR_SOFTWARE = ("eight-layers", "Q4_0")
PROGRAMS = ("llama-bench", "llama-perplexity")
SAMPLE_BYTES = 1 << 17


def copy_stripped(source: Path, folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    quietly("strip", "--strip-debug", "-o", folder / source.name, source)


def add_llama(folder: Path) -> None:
    """The programs, and those of their libraries that came with them, which include the loader."""
    host = hosts.packaged_llama()
    for program in PROGRAMS:
        copy_stripped(host / program, folder / "bin")
    listed = subprocess.check_output(["ldd", *(host / each for each in PROGRAMS)], text=True)
    for library in set(re.findall(rf"=> ({re.escape(str(host))}\S+)", listed)):
        copy_stripped(Path(library), folder / "lib")


def add_model(model: Path, folder: Path) -> None:
    """Keeps the header, and a sample of each kind of tensor for bench/kit/run to repeat.

    A sample is an odd number of blocks, so neighbouring rows differ.
    """
    reader = gguf.GGUFReader(model)
    folder.mkdir(parents=True)
    ends = [each.data_offset for each in reader.tensors[1:]] + [model.stat().st_size]
    lines = []
    with model.open("rb") as file:
        (folder / "header").write_bytes(file.read(reader.tensors[0].data_offset))
        for tensor, end in zip(reader.tensors, ends, strict=True):
            part = re.sub(r"^blk\.\d+\.", "", f"{tensor.name}.{tensor.tensor_type.name}")
            block_size = gguf.GGML_QUANT_SIZES[tensor.tensor_type][1]
            if not (folder / part).exists():
                file.seek(tensor.data_offset)
                size = min((SAMPLE_BYTES // block_size | 1) * block_size, tensor.n_bytes)
                (folder / part).write_bytes(file.read(size))
            count, rest = divmod(end - tensor.data_offset, (folder / part).stat().st_size)
            lines.append(f"{part} {count} {rest}\n")
    (folder / "tensors").write_text("".join(lines))


def fill(kit: Path) -> None:
    shutil.copytree(CHECKOUT / "bench" / "kit", kit)
    copy_stripped(COMMAND, kit / "bin")
    for library in (PLUGIN, PLUGIN.with_name("liboutrigger-preload.so")):
        copy_stripped(library, kit / "lib")
    add_llama(kit / "llama")
    for shape, kind in (*USUAL, FOR_SOFTWARE):
        model = models.quantised(models.generated(shape), kind, hosts.packaged_llama())
        add_model(model, kit / "models" / model.stem)
    (kit / "models" / "usual").write_text(" ".join("-".join(each) for each in USUAL))
    ours = subprocess.check_output([COMMAND, "--version"], text=True)
    (kit / "versions.txt").write_text(f"{ours}llama.cpp b{hosts.PACKAGED_BUILDS[-1]}\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("archive", nargs="?", type=Path, default=BUILD / f"{NAME}.tar.gz")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        fill(Path(folder, NAME))
        quietly("tar", "-czf", arguments.archive, "-C", folder, NAME)
    say(f"{arguments.archive} is {arguments.archive.stat().st_size / 2**20:.0f} MiB")


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        sys.exit(f"The kit cannot be made: {error}")
