"""Measures Outrigger against llama.cpp built for this CPU. Run it on a quiet machine.

Both run in the same program, on the same file and threads, turn and turn about. Each has flash
attention on or off as suits it best. Figures are medians.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import hosts
import models
from cache import say
from outrigger import through

# What was measured, such as "pp512" in tokens a second, and its value.
Figures = dict[str, float]
MEMORY = "peak MiB"


@dataclass(frozen=True)
class Workload:
    name: str
    # Given the words that go in front of the command, and whether flash attention is on.
    measure: Callable[[list[str | Path], bool], Figures]


def run_measured(command: list[str | Path]) -> tuple[str, str, float]:
    """A command's output, its errors and its peak resident memory in MiB."""
    with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+", errors="replace") as err:
        process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        out.seek(0)
        err.seek(0)
        output, errors = out.read(), err.read()
    if status != 0 or "outrigger:" in errors:
        raise SystemExit(f"{command} failed:\n{errors[-2000:]}")
    return output, errors, usage.ru_maxrss / 1024


def decoder(shape: str, kind: str, threads: int) -> Workload:
    def measure(front: list[str | Path], flash: bool) -> Figures:
        host = hosts.native_llama()
        model = models.quantised(models.generated(shape), kind, host)
        options = f"-p 512 -n 32 -r 1 -t {threads} -fa {int(flash)} -o json".split()
        output, _, memory = run_measured([*front, host / "llama-bench", "-m", model, *options])
        prompt, generation = (test["avg_ts"] for test in json.loads(output))
        return {"pp512": prompt, "tg32": generation, MEMORY: memory}

    return Workload(f"{shape} {kind}", measure)


def workloads(threads: int) -> list[Workload]:
    # The last two are types that Outrigger hands back to the host.
    kinds = ("Q4_0", "Q4_K_M", "Q8_0", "F16", "IQ4_XS", "MXFP4")
    return [decoder("llama-1b", kind, threads) for kind in kinds]


def best_runs(runs: dict[bool, list[Figures]], figure: str) -> list[float]:
    """The values of one figure at whichever setting has the better median."""
    choose = min if figure == MEMORY else max
    return choose(([each[figure] for each in at] for at in runs.values()), key=statistics.median)


def compare(workload: Workload, rounds: int) -> None:
    stock: dict[bool, list[Figures]] = {True: [], False: []}
    ours: dict[bool, list[Figures]] = {True: [], False: []}
    for _ in range(rounds):
        for flash in (True, False):
            stock[flash].append(workload.measure([], flash))
            ours[flash].append(workload.measure(through("--device", "cpu"), flash))
    for figure in stock[True][0]:
        theirs, mine = best_runs(stock, figure), best_runs(ours, figure)
        base, value = statistics.median(theirs), statistics.median(mine)
        ratios = [a / b for a, b in zip(mine, theirs, strict=True)]
        print(
            f"| {workload.name}, {figure} | {base:.4g} | {value:.4g} | {value / base:.2f} "
            f"| {min(ratios):.2f} to {max(ratios):.2f} |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="run only the work whose name holds one of these")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    arguments = parser.parse_args()

    say(f"{arguments.threads} threads, {arguments.rounds} rounds")
    print("| Work | Stock | Outrigger | Ratio | Range of ratios |\n|---|---|---|---|---|")
    for workload in workloads(arguments.threads):
        if any(name.lower() in workload.name.lower() for name in arguments.names or [""]):
            compare(workload, arguments.rounds)


if __name__ == "__main__":
    main()
