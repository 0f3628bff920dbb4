"""Prints what real GPUs' compilers make of our kernels and of upstream's. Nothing is executed.

Debian sid's llama-bench runs two layers of a model over each of Mesa's drivers, with a layer that
logs the submissions, the dispatches and each kernel's statistics.
"""

import argparse
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import hosts
import mesa
import models
from assembly import HotLoop, hot_loop
from cache import CHECKOUT, Unavailable, quietly, say
from outrigger import BUILD, PLUGIN

LLAMA, QWEN = ("llama-1b-slice", "Q4_0"), ("qwen35-slice", "Q4_K_M")
PROMPT = "-p 512 -n 0"
# The markers name its kernels. The device is chosen because the tests hide all of them by default.
UPSTREAM_SETTINGS = {"GGML_VK_DEBUG_MARKERS": "1", "GGML_VK_VISIBLE_DEVICES": "0"}
HEAVY = re.compile(
    r"matmul|matrix-vector|mul_mat|^(matrix )?attention$|flash_attn(?!.*(reduce|mask))|recurrence"
)

# Each compiler's names for the same things.
REGISTERS = ("Registers used", "VGPRs", "Number of GPRs")
SPILLS = ("STP Count", "Spilled VGPRs", "Spills to memory", "Spills", "TMU Spills")
OCCUPANCY = ("Max Waves Per Core", "Subgroups per SIMD", "Max warps/SM", "Threads", "Thread Count")


@dataclass
class Kernel:
    name: str
    seconds: float
    loop: HotLoop | None
    statistics: dict[str, float] = field(default_factory=dict)
    groups: list[int] = field(default_factory=list)

    def statistic(self, names: tuple[str, ...]) -> list[float]:
        return [self.statistics[name] for name in names if name in self.statistics]


@dataclass
class Log:
    kernels: list[Kernel]  # the heavy ones that were dispatched
    submissions: int
    fenced: int


def read_log(folder: Path) -> Log:
    names: dict[str, str] = {}
    kernels: dict[str, Kernel] = {}
    submissions = []
    for line in (folder / "events").read_text().splitlines():
        event, handle, *rest = line.split("\t")
        if event == "name":
            names[handle] = rest[0]
        if event == "name" and handle in kernels:
            kernels[handle].name = rest[0]
        elif event == "pipeline":
            assembly = (folder / handle).read_text() if (folder / handle).exists() else ""
            kernels[handle] = Kernel(names[rest[0]], float(rest[1]), hot_loop(assembly))
        elif event == "statistic":
            kernels[handle].statistics[rest[0]] = float(rest[1])
        elif event == "dispatch":
            kernels[handle].groups.append(int(rest[0]))
        elif event == "submission":
            submissions.append(handle)
    heavy = [each for each in kernels.values() if each.groups and HEAVY.search(each.name)]
    return Log(heavy, len(submissions), submissions.count("fenced"))


def lay_out(folder: Path, gpu: mesa.Gpu, is_ours: bool) -> None:
    """The layer, and the backends that llama.cpp is to find in its working folder."""
    source = CHECKOUT / "bench" / "shader_layer"
    shutil.copy(source / "layer.json", folder)
    compiler = f"{mesa.TRIPLETS[gpu.architecture]}-gcc"
    headers = ("-idirafter", "/usr/include")
    quietly(compiler, "-shared", "-fPIC", *headers, "-o", folder / "layer.so", source / "layer.c")
    processor = "cpu-haswell" if gpu.architecture == "amd64" else "cpu-armv8.0_1"
    for backend in [processor] if is_ours else [processor, "vulkan"]:
        found = next(mesa.libraries(gpu.architecture).glob(f"ggml/*/libggml-{backend}.so"))
        (folder / found.name).symlink_to(found)


def our_settings(gpu: mesa.Gpu, folder: Path) -> dict[str, str]:
    plugin = PLUGIN if gpu.architecture == "amd64" else BUILD / "deb/arm64/lib" / PLUGIN.name
    return {
        "GGML_BACKEND_PATH": str(plugin),
        "OUTRIGGER_DEVICE": "vulkan",
        "OUTRIGGER_CACHE": str(folder),
        "OUTRIGGER_SELF_TEST": "0",
        "OUTRIGGER_AUTOTUNE": "off",
    }


def observe(gpu: mesa.Gpu, is_ours: bool, model: tuple[str, str], work: str) -> Log:
    file = models.quantised(models.generated(model[0]), model[1], hosts.pinned_llama())
    command = [*gpu.front(), mesa.root(gpu.architecture) / "usr/bin/llama-bench", "-m", file]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        lay_out(folder, gpu, is_ours)
        env = os.environ | gpu.env() | {"SHADER_LOG": name, "VK_ADD_LAYER_PATH": name}
        env["VK_INSTANCE_LAYERS"] = "VK_LAYER_OUTRIGGER_shaders"
        env |= our_settings(gpu, folder) if is_ours else UPSTREAM_SETTINGS
        command += f"-fa 1 -ngl 99 -r 1 {work}".split()
        done = subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)
        if done.returncode != 0 or " and its like " in done.stderr:
            raise SystemExit(f"{gpu.name} failed:\n{done.stderr[-2000:]}")
        return read_log(folder)


def waits_for_a_token(gpu: mesa.Gpu, is_ours: bool) -> float:
    few, more = (observe(gpu, is_ours, LLAMA, f"-p 0 -n {count}") for count in (4, 12))
    return (more.fenced - few.fenced) / 8


def span(figures: Iterable[float], form: str = ".0f") -> str:
    ordered = sorted(figures)
    return " to ".join(dict.fromkeys(format(end, form) for end in ordered[:1] + ordered[-1:]))


def print_kernels(side: str, work: str, log: Log) -> None:
    """A row for all the kernels of one name, which differ in their types, tiles and epilogues."""
    for name in dict.fromkeys(each.name for each in log.kernels):
        alike = [each for each in log.kernels if each.name == name]
        loops = [each.loop for each in alike if each.loop]
        cells = [side, work, name, span(count for each in alike for count in each.groups)]
        for names in (REGISTERS, SPILLS, OCCUPANCY):
            cells.append(span(figure for each in alike for figure in each.statistic(names)))
        cells.append(span((loop.slots / loop.multiply_adds for loop in loops), ".2f"))
        cells.append(" and ".join(sorted({loop.kind for loop in loops})))
        print(f"| {' | '.join(cells)} | {max(each.seconds for each in alike):.1f} |", flush=True)


def report(gpu: mesa.Gpu) -> None:
    """Upstream's backend is run only where it needs no emulator."""
    print(f"\n### {gpu.name}\n")
    print("| Side | Work | Kernel | Groups | Registers | Spills | Occupancy ", end="")
    print("| Slots for a multiply-add | Made of | Seconds to compile |\n" + "|---" * 10 + "|")
    sentences = []
    for is_ours in (True, False) if gpu.architecture == "amd64" else (True,):
        side = "Ours" if is_ours else "Upstream"
        prompt = observe(gpu, is_ours, LLAMA, PROMPT)
        print_kernels(side, "Prompt", prompt)
        print_kernels(side, "Token", observe(gpu, is_ours, LLAMA, "-p 0 -n 1"))
        if is_ours:
            print_kernels(side, "Qwen3.5", observe(gpu, is_ours, QWEN, "-p 512 -n 1"))
        waits = waits_for_a_token(gpu, is_ours)
        sentences.append(
            f"{side}: {prompt.submissions} submissions to load and read the prompt twice, "
            f"{prompt.fenced} of them fenced. Waits for a token: {waits:g}."
        )
    print("", *sentences, sep="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the GPUs whose names hold one of these")
    parts = [name.lower() for name in parser.parse_args().names] or [""]
    chosen = [gpu for gpu in mesa.GPUS if any(part in gpu.name.lower() for part in parts)]
    if not chosen:
        parser.error(f"the GPUs are {', '.join(gpu.name for gpu in mesa.GPUS)}")
    if any(gpu.architecture == "arm64" for gpu in chosen):
        say("Building the plugin for Arm")
        quietly(CHECKOUT / "tools" / "need-packages", "qemu-user")
        quietly("make", "-C", CHECKOUT, "deb", "ARCH=arm64", f"BUILD={BUILD}")
    for gpu in chosen:
        report(gpu)


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        raise SystemExit(str(error)) from None
