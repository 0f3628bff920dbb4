"""Times single ops on the cpu driver and on the host's CPU backend, built for this CPU.

The two take turns in one process, on one thread by default, and a turn's figure is its best run.
"""

import argparse
import os
import statistics
import subprocess
import sys
import time

import numpy as np

import ggml_graph
import hosts
from cache import Unavailable, say
from compare import count
from ggml_graph import Array, Build, Graph
from op_cases import CASES
from outrigger import through
from tables import Cells, markdown, times

TABLE = "ops"
SECONDS_A_TURN = 0.01
LEVEL = 1 / 1.15  # two runs of the same code can differ by this much


def agree(ours: Array, stock: Array) -> bool:
    """Loose, since it only shows that both did the work. TOP_K's indices come in any order."""
    if ours.dtype.kind == "i":
        return np.array_equal(np.sort(ours), np.sort(stock))
    is_finite = np.isfinite(stock)
    if not np.array_equal(ours[~is_finite], stock[~is_finite]):
        return False
    ours, stock = (each[is_finite].astype(np.float64) for each in (ours, stock))
    return bool(np.sum((ours - stock) ** 2) <= 0.05**2 * np.sum(stock**2))


def take_turn(graph: Graph, threads: int) -> float:
    if threads > 1:
        time.sleep(0.005)  # the other side's threads stop spinning
    best, end = float("inf"), time.perf_counter() + SECONDS_A_TURN
    while best == float("inf") or time.perf_counter() < end:
        start = time.perf_counter()
        graph.run()
        best = min(best, time.perf_counter() - start)
    return best


def measure(name: str, build: Build, rounds: int, threads: int) -> tuple[float, Cells]:
    graphs = [Graph(device, build, threads) for device in ("RIG0", "CPU")]
    for graph in graphs:
        graph.run()
    if not agree(*(graph.outputs[0].read() for graph in graphs)):
        raise SystemExit(f"{name}: the results differ")
    turns = [[take_turn(graph, threads) for graph in graphs] for _ in range(rounds)]
    for graph in graphs:
        graph.free()
    ratios = [stock / ours for ours, stock in turns]
    ratio, spread = statistics.median(ratios), f"{times(min(ratios))} to {times(max(ratios))}"
    our_time, stock_time = 1e6 * np.median(turns, axis=0)
    return ratio, {
        "Stock, us": f"{stock_time:.0f}",
        "Outrigger": f"{our_time:.0f}",
        "Against stock (single rounds)": f"{times(ratio)} ({spread})",
    }


def summary(ratios: dict[str, float]) -> str:
    slower = [f"{name} ({times(ratio)})" for name, ratio in ratios.items() if ratio < LEVEL]
    text = f"{len(ratios)} cases, with a median of {times(statistics.median(ratios.values()))}."
    return f"{text} Over 15% slower than stock: {'; '.join(slower) or 'none'}."


def select(names: list[str]) -> list[str]:
    def is_picked(case: str, name: str) -> bool:
        return all(word in f"{TABLE} {case.lower()}" for word in name.lower().split())

    return [case for case in CASES if any(is_picked(case, name) for name in names or [""])]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"words that '{TABLE}' and a case's name hold")
    parser.add_argument("--rounds", type=count, default=7)
    parser.add_argument("--threads", type=count, default=1)
    parser.add_argument("--list", action="store_true", help="print the cases' names")
    arguments, _ = parser.parse_known_args()  # `make bench` gives every script the same words
    chosen = select(arguments.names)
    if not chosen:
        say(f"No case of the op sweep matches {arguments.names}")
    elif arguments.list:
        print("\n".join(f"{TABLE}: {name}" for name in chosen))
    elif "OUTRIGGER_STRICT" not in os.environ:
        command = [*through("--device", "cpu", "--strict"), sys.executable, *sys.argv]
        sys.exit(subprocess.run(command).returncode)
    else:
        ggml_graph.load(hosts.native_llama())
        found = {
            name: measure(name, CASES[name], arguments.rounds, arguments.threads) for name in chosen
        }
        print(markdown({name: cells for name, (_, cells) in found.items()}), end="\n\n")
        print(summary({name: ratio for name, (ratio, _) in found.items()}))


if __name__ == "__main__":
    try:
        main()
    except Unavailable as error:
        raise SystemExit(str(error)) from None
