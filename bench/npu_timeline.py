"""Estimates an RK3588's speeds by the clock of the NPU's software model. No board is involved."""

import argparse
import json
import os
import tempfile
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np

import hosts
import npu_replay
from cache import quietly
from convert_smol import finish
from make_hybrid import SHAPES as HYBRIDS
from make_hybrid import Hybrid, add_hybrid
from make_model import Decoder, RepeatedBlocks, add_decoder
from npu_replay import Shapes, attention, delta_net
from outrigger import through

ESTIMATED: dict[str, Decoder | Hybrid] = {
    "Qwen2.5-1.5B": Decoder(1536, 8960, 28, 12, 2, 151936),
    "LFM2-8B-A1B": Decoder(2048, 1792, 24, 32, 8, 65536, experts=32, experts_used=4),
    "Qwen3.5-0.8B": HYBRIDS["qwen35-0.8b"],
    "Qwen3.5-9B": Hybrid("qwen35", 4096, 12288, 32, 4, 16, 4, 256, 32, 248320, groups=16),
}

# With the tokens a second that rk-llama.cpp's users have published, by the size of the batch.
REPLAYED = {
    "Gemma3-1B": (
        Shapes((attention(26, 1152, 6912, 1024, 256),), (1152, 262144)),
        {512: 378.6, 1: 16.5},
    ),
    "Qwen2.5-1.5B": (Shapes((attention(28, 1536, 8960, 1536, 256),), (1536, 151936)), {128: 280.8}),
    "Ministral3-3B": (
        Shapes((attention(26, 3072, 9216, 4096, 1024),), (3072, 131072)),
        {512: 120.9, 1: 6.9},
    ),
    "Qwen3.5-9B": (
        Shapes(
            (attention(8, 4096, 12288, 4096, 1024, 4096), delta_net(24, 4096, 12288, 4096, 8192)),
            (4096, 248320),
        ),
        {512: 44.6, 1: 3.2},
    ),
}

# llama-bench's options for a shorter run and a longer, and the tokens by which they differ. The
# difference leaves out what happens once.
WORKLOADS = {
    "pp128": ("-p 128 -n 0 -r 1", "-p 128 -n 0 -r 2", 128),
    "pp512": ("-p 512 -n 0 -r 1", "-p 512 -n 0 -r 2", 512),
    "tg": ("-p 0 -n 4 -r 1", "-p 0 -n 6 -r 1", 2),
}
CLOCKS = ("sim_nanoseconds", "sim_core_nanoseconds", "sim_cpu_nanoseconds")


def write_model(shape: Decoder | Hybrid, path: Path) -> None:
    writer = gguf.GGUFWriter(path, shape.architecture if isinstance(shape, Hybrid) else "llama")
    weights = RepeatedBlocks(writer, gguf.GGMLQuantizationType.Q8_0)
    if isinstance(shape, Hybrid):
        add_hybrid(writer, weights, shape)
    else:
        add_decoder(writer, weights, shape)
    finish(writer)


def board_seconds(model: Path, options: str) -> np.ndarray:
    report = model.with_suffix(".json")
    front = through("--device", "rknpu-sim", "--report", report)
    bench = hosts.native_llama() / "llama-bench"
    quietly(*front, bench, "-m", model, "-fa", "1", "--no-warmup", *options.split())
    counters = json.loads(report.read_text())["counters"]
    return np.asarray(1e-9 * np.array([counters[name] for name in CLOCKS], float))


def estimate(shape: Decoder | Hybrid, workloads: list[str], folder: Path) -> dict[str, np.ndarray]:
    """A token's seconds by each clock. Two depths give the cost of a layer, and so of them all."""
    depths = (4, 8) if isinstance(shape, Hybrid) else (2, 3)
    times: dict[str, list[np.ndarray]] = {name: [] for name in workloads}
    model = folder / "model.gguf"
    for depth in depths:
        write_model(replace(shape, layers=depth), model)
        for name in workloads:
            shorter, longer, n_tokens = WORKLOADS[name]
            seconds = board_seconds(model, longer) - board_seconds(model, shorter)
            times[name].append(seconds / n_tokens)
    reach = (shape.layers - depths[0]) / (depths[1] - depths[0])
    return {name: shallow + reach * (deep - shallow) for name, (shallow, deep) in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replays", nargs="*", choices=REPLAYED, default=list(REPLAYED))
    parser.add_argument("--models", nargs="*", choices=ESTIMATED, default=list(ESTIMATED))
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    arguments = parser.parse_args()
    for name in arguments.replays:
        shapes, published = REPLAYED[name]
        for n_tokens, theirs in published.items():
            replayed = npu_replay.tokens_per_second(shapes, n_tokens)
            print(
                f"rk-llama.cpp, {name}, batches of {n_tokens}: {replayed:.1f} tokens/s replayed, "
                f"{theirs} published ({replayed / theirs - 1:+.0%})",
                flush=True,
            )
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CONFIG_HOME"] = folder  # so that no saved constants are read
        for name in arguments.models:
            times = estimate(ESTIMATED[name], arguments.workloads, Path(folder))
            for workload, (whole, cores, cpu) in times.items():
                npu = cores / npu_replay.N_CORES
                print(
                    f"Outrigger, {name}, {workload}: {1 / whole:.1f} tokens/s, with the NPU busy "
                    f"{npu / whole:.0%} of the time and the CPU {cpu / whole:.0%}",
                    flush=True,
                )


if __name__ == "__main__":
    main()
