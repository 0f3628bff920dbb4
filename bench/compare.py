"""Measures the cpu driver against llama.cpp and whisper.cpp built for this CPU, and against
ik_llama.cpp if IK_LLAMA_BENCH names its llama-bench. Run it on a quiet machine.

The sides take turns on the same file with the same threads. The first round of a row tries each
side at every setting, and later rounds and later runs keep to its best. Results are saved after
every round. The tables are called `targets`, `low-bit` and `breadth`; asking for all of `targets`
also draws its chart.
"""

import argparse
import copy
import hashlib
import os
import platform
import re
from pathlib import Path

import chart
import results
import tables
from cache import CHECKOUT, Unavailable, say
from outrigger import BUILD, PLUGIN
from results import Result, Results
from sides import IK, OURS, STOCK, Side, ik_program
from trials import BYTES_FOR_A_TOKEN, HANDED_BACK, MEMORY_BOUND, Figures, read_bandwidth
from workloads import (
    BREADTH,
    TARGETS,
    Row,
    Unit,
    Workload,
    breadth_workloads,
    low_bit_workloads,
    select,
    target_workloads,
)


def describe_machine(threads: int) -> str:
    found = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return f"{found[1] if found else platform.machine()}, {threads} threads"


def best_setting(row: Row, tried: dict[str, Figures]) -> str:
    choose = max if row.unit == Unit.SPEED else min
    return choose(tried, key=lambda setting: tried[setting][row.figure])


def take_turn(workload: Workload, side: Side, found: Results, threads: int) -> None:
    known = {result.settings.get(side.name) for result in found.values()}
    settings = [each for each in side.settings if each in known] or side.settings
    tried = {setting: workload.trial(side, setting, threads) for setting in settings}
    for row in workload.rows:
        if side == IK and any(row.figure not in figures for figures in tried.values()):
            continue
        result = found[row.name]
        leader = workload.rows[0] if row.unit == Unit.SIZE else row
        figures = tried[result.settings.setdefault(side.name, best_setting(leader, tried))]
        result.rounds.setdefault(side.name, []).append(figures[row.figure])
        if side == STOCK:
            result.bytes_for_a_token = figures.get(BYTES_FOR_A_TOKEN, 0)
            result.memory_bound = figures.get(MEMORY_BOUND, 0)
        if side == OURS:
            result.handed_back = figures[HANDED_BACK]


def run_round(workload: Workload, sides: list[Side], found: Results, threads: int) -> None:
    for side in sides:
        take_turn(workload, side, found, threads)
        streaming = [row for row in workload.rows if row.streams_weights]
        if side == OURS and workload.table == TARGETS and streaming:
            bandwidth = read_bandwidth(threads)
            for row in streaming:
                found[row.name].bandwidths.append(bandwidth)
    if workload.table != BREADTH and any(result.handed_back for result in found.values()):
        raise SystemExit(f"{workload.rows[0].name}: some nodes were handed back to the host")


def starting_point(
    workload: Workload, sides: list[Side], saved: Results, arguments: argparse.Namespace
) -> Results:
    machine = describe_machine(arguments.threads)
    build = hashlib.sha256(PLUGIN.read_bytes()).hexdigest()[:12]
    fresh = {row.name: Result(machine, build) for row in workload.rows}
    before = {name: copy.deepcopy(saved[name]) for name in fresh if name in saved}
    if arguments.retune or [each.machine for each in before.values()] != [machine] * len(fresh):
        return fresh
    sides_before = {name for each in before.values() for name in each.rounds}
    is_same_build = all(each.build == build for each in before.values())
    if arguments.add and is_same_build and sides_before == {side.name for side in sides}:
        return before
    return {name: Result(machine, build, each.settings) for name, each in before.items()}


def measure(workload: Workload, saved: Results, arguments: argparse.Namespace) -> None:
    sides = [STOCK, OURS, *([IK] if workload.suits_ik and ik_program() else [])]
    found = starting_point(workload, sides, saved, arguments)
    first = workload.rows[0]
    for _ in range(arguments.rounds * workload.rounds_for_each):
        # Changing the order cancels any drift in the machine's speed.
        is_reversed = len(found[first.name].rounds.get(OURS.name, [])) % 2
        run_round(workload, sides[::-1] if is_reversed else sides, found, arguments.threads)
        saved |= copy.deepcopy(found)
        results.save(saved, arguments.results)
    for row in workload.rows:
        if row.unit != Unit.SIZE:
            say(f"{row.name}: {tables.ratio_with_spread(row, found[row.name])}")


def draw_chart(saved: Results, path: Path) -> None:
    rows = [row for each in target_workloads() for row in each.rows if row.unit != Unit.SIZE]
    missing = [row.name for row in rows if row.name not in saved]
    if missing:
        say(f"The chart is left as it was, for want of '{missing[0]}'")
    elif len({saved[row.name].machine for row in rows}) > 1:
        say("The chart is left as it was, since the rows differ in their machine or threads")
    else:
        path.write_text(chart.draw(rows, saved), encoding="utf-8")
        say(f"Drew {path}")


def count(word: str) -> int:
    if not word.isdigit() or int(word) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not '{word}'")
    return int(word)


def parse_arguments(n_cores: int) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="a row's name, or words that its table and name must all hold")
    add("--rounds", type=count, default=3)
    add("--threads", type=count, default=n_cores)
    add("--results", type=Path, default=BUILD / "bench-results.json", metavar="FILE")
    add("--chart", type=Path, default=CHECKOUT / "docs" / "speed.svg", metavar="FILE")
    modes = parser.add_mutually_exclusive_group().add_argument
    modes("--add", action="store_true", help="add rounds to those saved from this build")
    modes("--retune", action="store_true", help="find each side's best setting again")
    modes("--saved", action="store_true", help="measure nothing, and show what was saved")
    modes("--list", action="store_true", help="print the rows' names")
    return parser.parse_args()


def main() -> None:
    n_cores = len(os.sched_getaffinity(0))
    arguments = parse_arguments(n_cores)
    chosen = select(
        target_workloads() + low_bit_workloads() + breadth_workloads(n_cores), arguments.names
    )
    if not chosen:  # not an error, since `make bench` gives every script the same words
        say(f"No row of the cpu tables matches {arguments.names}; --list prints them")
        return
    if arguments.list:
        print("\n".join(f"{each.table}: {row.name}" for each in chosen for row in each.rows))
        return

    saved = results.load(arguments.results)
    skipped: set[str] = set()
    if not arguments.saved:
        ik_program()
        if not PLUGIN.exists():
            raise Unavailable(f"There is no {PLUGIN}; run `make` first")
        for workload in chosen:
            try:
                measure(workload, saved, arguments)
            except Unavailable as error:
                say(f"Skipping {workload.rows[0].name}: {error}")
                skipped |= {row.name for row in workload.rows}
    shown = {name: result for name, result in saved.items() if name not in skipped}
    print(tables.report(chosen, shown))
    if all(each in chosen for each in target_workloads()):
        draw_chart(shown, arguments.chart)


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        raise SystemExit(str(error)) from None
