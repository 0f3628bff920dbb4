"""Measures the vulkan driver against upstream's Vulkan backend. Run it on a quiet machine.

Both run in the same program, on the same device and file, turn and turn about. The device is this
machine's GPU, or else lavapipe with a smaller model. Each has flash attention on or off as suits it
best. Figures are medians. The opencl driver's comparisons, in pipeline.py, follow.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import devices
import hosts
import models
import pipeline
import vulkan
from cache import Unavailable, quietly, say
from outrigger import PLUGIN, through
from ratios import print_heading, print_row

KINDS = ("Q4_0", "Q4_K_M", "Q8_0", "F16")
COLD = "first token from cold"


@dataclass(frozen=True)
class Side:
    front: list[str | Path]  # the words before the command
    device: str
    env: dict[str, str]

    def bench(self, model: Path, options: str, env: dict[str, str] | None = None) -> str:
        command = [*self.front, hosts.packaged_llama() / "llama-bench", "-m", model]
        command += f"-dev {self.device} -ngl 99 -o json {options}".split()
        done = subprocess.run(
            command, env=os.environ | self.env | (env or {}), capture_output=True, text=True
        )
        if done.returncode != 0 or re.search("outrigger: (?!.* timing kernels)", done.stderr):
            raise SystemExit(f"{command} failed:\n{done.stderr[-2000:]}")
        return done.stdout


@dataclass(frozen=True)
class Setting:
    upstream: Side
    ours: Side
    shape: str
    work: str


def find_setting() -> Setting:
    is_real = vulkan.has_real_gpu()
    env = {} if is_real else vulkan.lavapipe()
    say(f"On {devices.description('vulkan', env)}")
    # Upstream passes over lavapipe unless told, and its emulated matrix units slow it sixfold.
    software = {
        "GGML_VK_VISIBLE_DEVICES": "0",
        "GGML_VK_DISABLE_COOPMAT": "1",
        "GGML_VK_DISABLE_COOPMAT2": "1",
    }
    return Setting(
        Side([], "Vulkan0", env if is_real else env | software),
        Side(through("--device", "vulkan"), "RIG0", env | {"GGML_VK_VISIBLE_DEVICES": ""}),
        "llama-1b" if is_real else "smollm2-135m",
        "-p 512 -n 128 -r 3" if is_real else "-p 64 -n 4 -r 1",
    )


def compare_speeds(setting: Setting, model: Path, name: str, rounds: int) -> None:
    # By work, device and whether flash attention is on.
    speeds: dict[tuple[str, str, bool], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for side in (setting.upstream, setting.ours):
            for test in json.loads(side.bench(model, f"{setting.work} -fa 0,1")):
                work = f"pp{test['n_prompt']}" if test["n_prompt"] else f"tg{test['n_gen']}"
                speeds[work, side.device, bool(test["flash_attn"])].append(test["avg_ts"])
    for work in sorted({key[0] for key in speeds}):
        theirs, mine = (
            max((speeds[work, side.device, on] for on in (True, False)), key=statistics.median)
            for side in (setting.upstream, setting.ours)
        )
        print_row(f"{name}, {work}", theirs, mine)


def seconds_from_cold(side: Side, model: Path) -> float:
    """The whole process, for a prompt of 32 tokens and one more, with every cache empty."""
    caches = ("OUTRIGGER_CACHE", "MESA_SHADER_CACHE_DIR", "__GL_SHADER_DISK_CACHE_PATH")
    with tempfile.TemporaryDirectory() as empty:
        start = time.monotonic()
        side.bench(model, "-p 0 -n 0 -pg 32,1 -r 1 -fa 1 --no-warmup", dict.fromkeys(caches, empty))
        return time.monotonic() - start


def compare_starts(setting: Setting, model: Path, name: str, rounds: int) -> None:
    sides = (setting.upstream, setting.ours)
    times = [[seconds_from_cold(side, model) for side in sides] for _ in range(rounds)]
    print_row(f"{name}, {COLD}, seconds", [each[0] for each in times], [each[1] for each in times])


def stripped_megabytes(library: Path) -> float:
    with tempfile.TemporaryDirectory() as folder:
        quietly("strip", "-o", Path(folder, "stripped"), library)
        return Path(folder, "stripped").stat().st_size / 1e6


def compare_all(wanted: list[str], rounds: int) -> None:
    host = hosts.packaged_llama()
    setting = find_setting()
    print_heading("Upstream", "Outrigger")
    for kind in wanted:
        compare, kind = (compare_starts, "Q4_K_M") if kind == COLD else (compare_speeds, kind)
        model = models.quantised(models.generated(setting.shape), kind, host)
        compare(setting, model, f"{setting.shape} {kind}", rounds)
    backend = host.parent / "lib" / "libggml-vulkan.so"
    print_row("Stripped library, MB", [stripped_megabytes(backend)], [stripped_megabytes(PLUGIN)])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the work whose name holds one of these")
    parser.add_argument("--rounds", type=int, default=3)
    arguments, _ = parser.parse_known_args()

    def is_wanted(work: str) -> bool:
        return any(name.lower() in work.lower() for name in arguments.names or [""])

    on_vulkan = [work for work in (*KINDS, COLD) if is_wanted(f"vulkan {work}")]
    comparisons = {name: each for name, each in pipeline.COMPARISONS.items() if is_wanted(name)}
    if on_vulkan:
        comparisons = {"vulkan": lambda rounds: compare_all(on_vulkan, rounds), **comparisons}
    for name, compare in comparisons.items():
        try:
            compare(arguments.rounds)
        except Unavailable as error:
            say(f"Skipping the {name} benchmark: {error}")


if __name__ == "__main__":
    main()
