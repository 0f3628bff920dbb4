"""Each way of measuring. A trial is one side at one setting, and gives some named figures."""

import contextlib
import functools
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import devices
import hosts
import models
import video
from make_model import SHAPES, Decoder
from outrigger import BUILD
from sides import FLASH_ON, IK, STOCK, Command, Run, Side, ik_program, run_as, run_measured

Figures = dict[str, float]
MILLISECONDS = "ms"
MEMORY = "peak memory"
MEMORY_BOUND = "memory bound"
BYTES_FOR_A_TOKEN = "bytes for a token"
HANDED_BACK = "handed back"


class Trial(Protocol):
    def __call__(self, side: Side, setting: str, threads: int) -> Figures: ...


@dataclass(frozen=True)
class Model:
    shape: str
    kind: str
    is_pure: bool = False  # every matrix has this type; otherwise `kind` is a preset

    def __str__(self) -> str:
        return f"{self.shape} {self.kind}"

    def path(self) -> Path:
        """Makes the file if need be, and brings it into the page cache."""
        quantise = models.all_of_type if self.is_pure else models.quantised
        path = quantise(models.generated(self.shape), self.kind, hosts.native_llama())
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
        return path

    def check_types(self, run: Run) -> None:
        """llama-quantize may put another type in place of the one that it was asked for."""
        found = {name.upper() for name in re.findall(r"- type +(\w+): +\d+ tensors", run.errors)}
        if self.is_pure and found | {"F32"} != {self.kind, "F32"}:
            raise SystemExit(f"{self} has tensors of types {sorted(found)}")

    def cache_bytes(self, n_tokens: int) -> int:
        """What attention reads of the cache. Only the plain decoders are timed at depth."""
        if n_tokens == 0:
            return 0
        shape = SHAPES[self.shape]
        assert isinstance(shape, Decoder)
        keys_and_values = 2 * shape.layers * shape.kv_heads * (shape.width // shape.heads)
        return 2 * keys_and_values * n_tokens


def read_bandwidth(threads: int) -> float:
    return float(run_measured([BUILD / "bin" / "bench-bandwidth", str(threads)]).output)


def numbers_in(run: Run, pattern: str) -> list[float]:
    found = [float(number) for number in re.findall(pattern, run.errors)]
    if not found:
        raise SystemExit(f"Found no '{pattern}' in:\n{run.errors[-2000:]}")
    return found


@dataclass(frozen=True)
class Tokens:
    """Tokens a second in llama-bench, named as it names them: the median of the repetitions."""

    model: Model
    prompts: tuple[int, ...] = ()
    n_generated: int = 0
    depth: int = 0
    # With only one, a short prompt warms up in place of llama-bench's rehearsal of each test.
    repetitions: int = 1

    def options(self, side: Side) -> str:
        prompts = ",".join(map(str, self.prompts or (0,)))
        if side == IK and self.depth:  # it can time only generation after a prompt
            return f"-p 0 -n 0 -gp {self.depth},{self.n_generated} -r 1"
        if side == IK:  # it rehearses with one token
            return f"-p {prompts} -n {self.n_generated} -r {self.repetitions}"
        tests = f"-n {self.n_generated} -d {self.depth} -r {self.repetitions} -v"
        if self.repetitions == 1:
            return f"-p 16,{prompts} --no-warmup {tests}"
        return f"-p {prompts} {tests}"

    def __call__(self, side: Side, setting: str, threads: int) -> Figures:
        program = ik_program() if side == IK else hosts.native_llama() / "llama-bench"
        assert program
        path = self.model.path()
        options = f"{self.options(side)} {setting} -t {threads} -o json".split()
        run = run_as(side, [program, "-m", path, *options])

        figures = {MEMORY: run.peak_mebibytes, HANDED_BACK: run.handed_back}
        for test in json.loads(run.output):
            count = test["n_gen"] or test["n_prompt"]
            name = f"{'tg' if test['n_gen'] else 'pp'}{count}"
            figures[name] = 1e9 * count / statistics.median(test["samples_ns"])
            # The embedding is also the output matrix, so a token reads every tensor.
            figures[BYTES_FOR_A_TOKEN] = test["model_size"] + self.model.cache_bytes(self.depth)
        if side == STOCK:
            self.model.check_types(run)
            sizes = (rf"CPU {name} buffer size = *([\d.]+) MiB" for name in ("KV", "compute"))
            buffers = sum(max(numbers_in(run, size)) for size in sizes)
            figures[MEMORY_BOUND] = 1.1 * path.stat().st_size / 2**20 + buffers
        return figures


@dataclass(frozen=True)
class WithThreads:
    trial: Trial
    threads: int

    def __call__(self, side: Side, setting: str, threads: int) -> Figures:
        return self.trial(side, setting, self.threads)


@contextlib.contextmanager
def busy_loop() -> Iterator[None]:
    script = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100000))"
    with subprocess.Popen([sys.executable, "-c", script]) as loop:
        try:
            os.sched_setaffinity(loop.pid, {max(os.sched_getaffinity(0))})
            yield
        finally:
            loop.kill()


@dataclass(frozen=True)
class WithSlowCore:
    """Another process wants all of one core."""

    trial: Trial

    def __call__(self, side: Side, setting: str, threads: int) -> Figures:
        with busy_loop():
            return self.trial(side, setting, threads)


def median_time(run: Run, milliseconds: list[float]) -> Figures:
    return {MILLISECONDS: statistics.median(milliseconds), HANDED_BACK: run.handed_back}


def encode_images(side: Side, setting: str, threads: int) -> Figures:
    """Three images of one 512x512 tile each."""
    with tempfile.TemporaryDirectory() as folder:
        frames = video.write_frames(Path(folder))[:3]
        run = run_as(side, video.describing(frames, 1, setting == FLASH_ON, threads))
    return median_time(run, numbers_in(run, r"encoding done in (\d+) ms"))


def encode_speech(side: Side, setting: str, threads: int) -> Figures:
    """Thirty seconds of sound."""
    command: Command = [hosts.native_whisper() / "whisper-bench", "-m", models.whisper()]
    run = run_as(side, [*command, "-t", str(threads), "-fa" if setting == FLASH_ON else "-nfa"])
    return median_time(run, numbers_in(run, r"encode time = *([\d.]+) ms"))


@functools.cache
def default_device() -> str:
    """`auto`, so that its search is paid for, unless it would find something better than cpu."""
    return "auto" if devices.available()["cpu"]["auto"] else "cpu"


@dataclass(frozen=True)
class FirstToken:
    """A start of llama-completion. The prompt is one word, so a fast prompt hides little."""

    model: Model

    def __call__(self, side: Side, setting: str, threads: int) -> Figures:
        command: Command = [hosts.native_llama() / "llama-completion", "-m", self.model.path()]
        options = "-p Hello -n 1 -c 2048 --temp 0 --ignore-eos --no-display-prompt -no-cnv"
        command += f"{options} {setting} -t {threads}".split()
        run = run_as(side, command, default_device() if side.build else "cpu")
        return median_time(run, [1e3 * run.seconds_to_output])
