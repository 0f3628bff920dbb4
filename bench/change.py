"""Measures this build's cpu driver beside another build's, on the rows of compare.py. Run it on a
quiet machine.

The two take turns, with flash attention on. A figure is the median of the rounds' own ratios,
which cancels more of the machine's drift than a ratio of medians does.
"""

import argparse
import os
import statistics
from pathlib import Path

from cache import Unavailable, say
from compare import count
from results import speed_up
from sides import FLASH_ON, OURS, Side
from tables import Cells, markdown, times
from trials import Figures
from workloads import Unit, Workload, breadth_workloads, low_bit_workloads, select, target_workloads


def measure(workload: Workload, other: Side, rounds: int, threads: int) -> dict[str, Cells]:
    pairs: list[dict[Side, Figures]] = []
    for number in range(rounds * workload.rounds_for_each):
        sides = (OURS, other) if number % 2 else (other, OURS)
        pairs.append({side: workload.trial(side, FLASH_ON, threads) for side in sides})
    table = {}
    for row in workload.rows:
        if row.unit == Unit.SIZE:
            continue
        ratios = [speed_up(row, pair[OURS][row.figure], pair[other][row.figure]) for pair in pairs]
        table[row.name] = {
            "Speed over the other's": times(statistics.median(ratios)),
            "Single rounds": f"{times(min(ratios))} to {times(max(ratios))}",
        }
        say(f"{row.name}: {', '.join(table[row.name].values())}")
    return table


def main() -> None:
    n_cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("build", type=Path, help="the other build folder, or where it is installed")
    parser.add_argument("names", nargs="*", help="as for compare.py")
    parser.add_argument("--rounds", type=count, default=5)
    parser.add_argument("--threads", type=count, default=n_cores)
    arguments = parser.parse_args()
    if not (arguments.build / "bin" / "outrigger").is_file():
        raise Unavailable(f"{arguments.build} has no bin/outrigger")
    chosen = select(
        target_workloads() + low_bit_workloads() + breadth_workloads(n_cores), arguments.names
    )
    if not chosen:
        raise Unavailable(f"No row matches {arguments.names}")
    other = Side("other", OURS.settings, arguments.build.resolve())
    table: dict[str, Cells] = {}
    for workload in chosen:
        table |= measure(workload, other, arguments.rounds, arguments.threads)
    print(markdown(table))


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        raise SystemExit(str(error)) from None
