"""Counts the instructions that upstream's CPU backend and the cpu driver run on three Arm cores.

Both run the same ggml graph in one program under qemu-user, so the machine need not be quiet. Each
figure is upstream's count over ours: above 1, we need fewer. Counts are not times.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import hosts
from cache import CHECKOUT, Unavailable, cache_dir, quietly, say
from outrigger import BUILD

TYPES = "Q4_0 Q4_1 Q5_0 Q5_1 Q8_0 IQ4_NL MXFP4 Q2_K Q3_K Q4_K Q5_K Q6_K IQ4_XS F16 BF16 F32".split()
ATTENTION, DELTA, MAMBA = OTHER_KINDS = "attention", "delta", "mamba"
TOKENS = (1, 2, 3, 4, 8, 16, 64)
LENGTH, ROWS = 2048, 512
HEAD_SIZE, KEYS = 64, 1024
STATE_SIZE, STATE_HEADS = 128, 16
MOST_NMSE = 5e-4  # as in upstream's own tests

CROSS = "aarch64-linux-gnu"
CROSS_OPTIONS = (
    "-DCMAKE_SYSTEM_NAME=Linux",
    "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
    f"-DCMAKE_C_COMPILER={CROSS}-gcc",
)
OUR_BUILD = BUILD / "aarch64"
SOURCES = CHECKOUT / "bench" / "arm"
LLVM = 19  # Debian 12's default has no model of these cores


@dataclass(frozen=True)
class Core:
    isa: str
    emulated: str
    march: str
    models: tuple[str, ...]  # llvm-mca's: one in order and one out of order


CORES = (
    Core("neon", "cortex-a53", "armv8-a", ("cortex-a53", "cortex-a72")),
    Core("neon-dot", "cortex-a76", "armv8.2-a+dotprod+fp16", ("cortex-a55", "neoverse-n1")),
    Core("neon-i8mm", "max", "armv8.6-a+dotprod+fp16+i8mm", ("cortex-a510", "neoverse-n2")),
)


@dataclass(frozen=True)
class Stretch:
    count: int
    sample: list[str]

    def cycles(self, model: str) -> float:
        """An estimate in which every load hits the nearest cache and every branch is predicted."""
        code = " ".join(f"0x{byte:x}" for word in self.sample for byte in bytes.fromhex(word)[::-1])
        target = ("-mattr=+v8.6a,+fullfp16", f"-mcpu={model}")
        text = output_of(f"llvm-mc-{LLVM}", "-triple=aarch64", "-disassemble", *target, text=code)
        # It would charge a hundred cycles for each call.
        text = re.sub(r"\bbl(r?)\b", r"b\1", text)
        options = ["-iterations=1", "-all-views=0", "-summary-view"]
        options += ["-skip-unsupported-instructions=any"]
        report = output_of(f"llvm-mca-{LLVM}", "-mtriple=aarch64", *target, *options, text=text)
        n_instructions, n_cycles = map(int, re.findall(r"(?:ions|Cycles): +(\d+)", report)[1:3])
        return self.count * n_cycles / n_instructions


@dataclass(frozen=True)
class Comparison:
    upstream: Stretch
    ours: Stretch
    is_repacked: bool


def output_of(*command: str | Path, text: str = "", env: dict[str, str] | None = None) -> str:
    done = subprocess.run(command, input=text, env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise Unavailable(f"{command[0]} failed:\n{done.stderr[-2000:]}")
    return done.stdout


def build(folder: Path, target: str) -> None:
    jobs = str(len(os.sched_getaffinity(0)))
    quietly("cmake", "--build", folder, "--parallel", jobs, "--target", target)


def cross_ggml(core: Core) -> Path:
    """The folder of ggml's libraries, built for this core alone."""
    source = hosts.llama_source()
    folder = cache_dir() / "hosts" / (core.march + str(source).replace(os.sep, "-"))
    if not (folder / "bin" / "libggml.so").exists():
        say(f"Building ggml for {core.march}")
        off = ("GGML_NATIVE", "GGML_OPENMP", "LLAMA_BUILD_COMMON", "LLAMA_BUILD_APP")
        options = [*CROSS_OPTIONS, f"-DCMAKE_CXX_COMPILER={CROSS}-g++", "-DBUILD_SHARED_LIBS=ON"]
        options += [f"-DGGML_CPU_ARM_ARCH={core.march}", *(f"-D{name}=OFF" for name in off)]
        quietly("cmake", "-S", source, "-B", folder, "-DCMAKE_BUILD_TYPE=Release", *options)
        build(folder, "ggml")
    return folder / "bin"


def case(kind: str, tokens: int) -> str:
    if kind == ATTENTION:
        return f"attention F16 {HEAD_SIZE} {KEYS} {tokens}"
    if kind in (DELTA, MAMBA):
        return f"{kind} F32 {STATE_SIZE} {STATE_HEADS} {tokens}"
    return f"matmul {kind} {LENGTH} {ROWS} {tokens}"


def compare(core: Core, kind: str, tokens: list[int], tools: Path) -> list[Comparison]:
    counts, report = (tools / f"{core.isa}-{kind}.{suffix}" for suffix in ("txt", "json"))
    libraries = f"LD_LIBRARY_PATH={cross_ggml(core)}"
    command: list[str | Path] = ["qemu-aarch64", "-cpu", core.emulated, "-L", f"/usr/{CROSS}"]
    command += ["-E", "LD_BIND_NOW=1", "-E", libraries]
    command += ["-plugin", f"{tools}/counter.so,out={counts}", tools / "workload"]
    command += [OUR_BUILD / "lib" / "libggml-outrigger.so", *(case(kind, n) for n in tokens)]
    # In a model, later layers overwrite a recurrence's result, which is what makes it private.
    settings = {"DEVICE": "cpu", "CPU": core.isa, "REPORT": str(report), "PRIVATE": "any"}
    env = os.environ | {f"OUTRIGGER_{name}": value for name, value in settings.items()}
    verdicts = [line.split() for line in output_of(*command, env=env).splitlines()]
    nodes = json.loads(report.read_text())["nodes"]
    if nodes["cpu"] < 2 * len(tokens) or nodes["cpu"] != sum(nodes.values()):
        raise Unavailable(f"the cpu driver did not run every case of {kind}")
    if not all(float(nmse) <= MOST_NMSE for _, nmse in verdicts):
        raise Unavailable(f"{kind} in {core.isa} disagrees with upstream: {verdicts}")
    lines = map(str.split, counts.read_text().splitlines())
    stretches = [Stretch(int(count), sample) for count, *sample in lines]
    return [
        Comparison(upstream, ours, buffer != "CPU")
        for upstream, ours, (buffer, _) in zip(
            stretches[::2], stretches[1::2], verdicts, strict=True
        )
    ]


def row(core: Core, kind: str, options: argparse.Namespace, tools: Path) -> str:
    comparisons = compare(core, kind, options.tokens, tools)
    cells = [kind + "*" * comparisons[0].is_repacked]
    for each in comparisons:
        ratios = [each.upstream.count / each.ours.count]
        if options.cycles:
            ratios = [each.upstream.cycles(name) / each.ours.cycles(name) for name in core.models]
        cells.append(" / ".join(f"{ratio:.2f}" for ratio in ratios))
        if options.counts:
            cells[-1] += f" ({each.upstream.count:,}; {each.ours.count:,})"
    return f"| {' | '.join(cells)} |"


def prepare(tools: Path, options: argparse.Namespace) -> None:
    programs = ["qemu-aarch64", f"{CROSS}-g++"] + [f"llvm-mca-{LLVM}"] * options.cycles
    if missing := [name for name in programs if not shutil.which(name)]:
        raise Unavailable(f"this needs {' and '.join(missing)} on PATH")
    if not (OUR_BUILD / "CMakeCache.txt").exists():
        quietly("cmake", "-S", CHECKOUT, "-B", OUR_BUILD, *CROSS_OPTIONS)
    build(OUR_BUILD, "ggml-outrigger")
    libraries = [cross_ggml(core) for core in CORES if core.isa in options.isas][0]
    quietly("cc", "-O2", "-shared", "-fPIC", SOURCES / "counter.c", "-o", tools / "counter.so")
    headers = hosts.llama_source() / "ggml" / "include"
    links = (f"-L{libraries}", f"-Wl,-rpath-link,{libraries}", "-lggml", "-lggml-base")
    source = SOURCES / "workload.c"
    quietly(f"{CROSS}-gcc", "-O2", f"-I{headers}", source, *links, "-o", tools / "workload")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    isas, kinds = [core.isa for core in CORES], [*TYPES, *OTHER_KINDS]
    parser.add_argument("--isas", nargs="+", choices=isas, default=isas)
    parser.add_argument("--kinds", nargs="+", choices=kinds, default=kinds)
    parser.add_argument("--tokens", nargs="+", type=int, default=TOKENS)
    parser.add_argument("--counts", action="store_true", help="also show both sides' counts")
    parser.add_argument("--cycles", action="store_true", help="compare llvm-mca's estimates")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        tools = Path(folder)
        prepare(tools, options)
        for core in (core for core in CORES if core.isa in options.isas):
            models = f"; cycles on {' / '.join(core.models)}" if options.cycles else ""
            print(f"\n{core.isa}, against {core.march}{models}; * marks what upstream repacks\n")
            print(f"| Tokens | {' | '.join(map(str, options.tokens))} |")
            print("|---" * (len(options.tokens) + 1) + "|")
            with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
                rows = [pool.submit(row, core, kind, options, tools) for kind in options.kinds]
                for each in rows:
                    print(each.result(), flush=True)


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        raise SystemExit(str(error)) from None
