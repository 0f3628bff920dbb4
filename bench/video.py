"""SmolVLM2 describing a clip of six frames, one for each second. Run it on a quiet machine.

The real-time factor is the command's time, loading included, over the clip's. Lower is better.
"""

import argparse
import json
import os
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import devices
import hosts
import models
from outrigger import through
from sides import run_measured

NAME = "SmolVLM2 video"
N_FRAMES = CLIP_SECONDS = 6
N_TOKENS = 32

# Words in front of a command: none for stock.
Front = list[str | Path]


def write_frames(folder: Path) -> list[Path]:
    """A red disc that rolls across a white picture."""
    y, x = np.mgrid[:512, :512]
    frames = [folder / f"frame-{second}.ppm" for second in range(N_FRAMES)]
    for second, frame in enumerate(frames):
        inside = np.hypot(x - 100 - 60 * second, y - 256) < 80
        pixels = np.where(inside[..., None], (220, 16, 16), 247).astype(np.uint8)
        frame.write_bytes(b"P6 512 512 255\n" + pixels.tobytes())
    return frames


def describing(frames: list[Path], n_tokens: int, flash: bool, threads: int) -> list[str | Path]:
    decoder, encoder = models.smolvlm2()
    options = f"-n {n_tokens} -t {threads} -fa {'on' if flash else 'off'} -c 1024 --temp 0"
    return [
        *(hosts.native_llama() / "llama-mtmd-cli", "-m", decoder, "--mmproj", encoder),
        *("--image", ",".join(map(str, frames)), "-p", "Describe this video."),
        *("--ignore-eos", "--no-warmup", *options.split()),
    ]


def time_clip(frames: list[Path], fronts: dict[str, Front], rounds: int, threads: int) -> None:
    def factor(name: str, flash: bool) -> float:
        command = fronts[name] + describing(frames, N_TOKENS, flash, threads)
        start = time.monotonic()
        run_measured(command)
        return (time.monotonic() - start) / CLIP_SECONDS

    # The first round also finds the setting of flash attention that suits each best.
    first = {name: min((factor(name, flash), flash) for flash in (True, False)) for name in fronts}
    factors = {name: [value] for name, (value, _) in first.items()}
    for _ in range(rounds - 1):
        for name, (_, flash) in first.items():
            factors[name].append(factor(name, flash))

    print(f"\n| {NAME} | Real-time factor | Range | Speed against stock |\n|---|---|---|---|")
    for name, values in factors.items():
        median = statistics.median(values)
        speed = statistics.median(factors["stock"]) / median
        print(f"| {name} | {median:.3g} | {min(values):.3g} to {max(values):.3g} | {speed:.2f} |")


def count_one_frame(frame: Path, threads: int) -> None:
    report = frame.with_name("report.json")
    front = through("--device", "et-sim", "--report", report)
    run_measured(front + describing([frame], 1, True, threads))
    found = json.loads(report.read_text())
    counts = found["counters"]
    rows = {
        "Graphs": found["graphs"],
        "Launches": counts["et_launches"],
        "Nodes off the card": found["nodes"]["cpu"] + found["nodes"]["host"],
        "Barriers between shires": counts["et_barriers"],
        "Instructions": counts["et_instructions"],
        "Instructions on the longest path": counts["et_longest_path"],
        "Tensor multiplies": counts["et_tensor_operations"],
        "Bytes between shires and L3": counts["et_memory_bytes"],
        "Bytes to the card: packed weights": counts["et_weight_bytes"],
        "Bytes to the card: commands": counts["et_command_bytes"],
        "Bytes to the card: inputs, other weights and an empty cache": counts["bytes_to_device"],
        "Bytes from the card": counts["bytes_from_device"],
    }
    print("\n| One frame and its prompt on et-sim | Count |\n|---|---|")
    for name, count in rows.items():
        print(f"| {name} | {count:,} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"run only if '{NAME}' holds one of these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments, _ = parser.parse_known_args()  # `make bench` gives every script the same words
    if not any(name.lower() in NAME.lower() for name in arguments.names or [""]):
        return

    available = devices.available()
    fronts: dict[str, Front] = {"stock": [], "cpu": through("--device", "cpu")}
    if "et" in available:
        fronts["et"] = through("--device", "et")
    with tempfile.TemporaryDirectory() as folder:
        frames = write_frames(Path(folder))
        time_clip(frames, fronts, arguments.rounds, arguments.threads)
        if "et-sim" in available:
            count_one_frame(frames[0], arguments.threads)
        else:
            print("\net-sim is absent; `outrigger devices` says why")


if __name__ == "__main__":
    main()
