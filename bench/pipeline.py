"""Measures opencl's F32 matmul against CLBlast's, and ResNet-18 with the pipeline on and off.

The device is this machine's, or else PoCL. bench/gpu.py runs these.
"""

import os
import random
import re
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

import devices
import models
import opencl
from cache import say
from outrigger import BUILD
from ratios import print_heading, print_row

# The weight's role, the length of a row, the rows and the tokens.
MATMULS = (
    ("const", 256, 256, 256),
    ("const", 576, 1536, 512),
    ("const", 1024, 1024, 512),
    ("input", 1024, 1024, 512),
    ("const", 2048, 2048, 512),
)
PIPELINES = {
    "off": {"OUTRIGGER_SKIP": "dispatch,layout,scope", "OUTRIGGER_TEXTURES": "off"},
    "in buffers": {"OUTRIGGER_TEXTURES": "off"},
    "in textures": {"OUTRIGGER_TEXTURES": "on"},
}


def find_device() -> dict[str, str]:
    env = {} if devices.description("opencl", {}) else opencl.pocl()
    say(f"On {devices.description('opencl', env)}")
    return env


def output_of(program: str, *arguments: object, env: dict[str, str]) -> str:
    command = [str(word) for word in (BUILD / "bin" / program, *arguments)]
    done = subprocess.run(command, env=os.environ | env, capture_output=True, text=True)
    if done.returncode != 0 or "outrigger:" in done.stderr:
        raise SystemExit(f"{command} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def compare_matmuls(rounds: int) -> None:
    env = find_device()
    opencl.need_clblast()
    print_heading("CLBlast, GFLOP/s", "Outrigger")
    for role, length, rows, tokens in MATMULS:
        lines = output_of("bench-matmul", role, length, rows, tokens, rounds, env=env).splitlines()
        theirs, mine = ([float(line.split()[side]) for line in lines] for side in (0, 1))
        changing = ", changing" if role == "input" else ""
        print_row(f"{rows} rows of {length}{changing}, {tokens} tokens", theirs, mine)


def pictures_a_second(picture: Path, env: dict[str, str]) -> float:
    weights = models.RESNET18.weights_file()
    out = output_of("example-resnet18", weights, picture, "opencl", 4, env=env)
    if "  # cpu" in out:
        raise SystemExit(f"some of ResNet-18 ran on the CPU:\n{out}")
    return 1 / float(re.findall(r"^seconds a picture: (.*)", out, re.M)[0])


def compare_pipelines(rounds: int) -> None:
    env = find_device()
    speeds: dict[str, list[float]] = {name: [] for name in PIPELINES}
    with tempfile.TemporaryDirectory() as folder:
        picture = Path(folder, "noise.ppm")
        picture.write_bytes(b"P6 224 224 255\n" + random.Random(0).randbytes(3 * 224 * 224))
        for _ in range(rounds):
            for name, settings in PIPELINES.items():
                speeds[name].append(pictures_a_second(picture, env | settings))
    print_heading("Pipeline off, pictures a second", "On")
    for name in list(PIPELINES)[1:]:
        print_row(f"ResNet-18, packed {name}", speeds["off"], speeds[name])


COMPARISONS: dict[str, Callable[[int], None]] = {
    "opencl matmul": compare_matmuls,
    "opencl resnet": compare_pipelines,
}
