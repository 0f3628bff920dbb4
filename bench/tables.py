"""The results as Markdown."""

import math
import statistics

from results import Result, Results
from sides import IK, OURS, STOCK, Side
from workloads import BREADTH, Row, Unit, Workload, batch

Cells = dict[str, str]  # by heading


def times(ratio: float) -> str:
    """Rounded down, so that 0.999 never reads as level."""
    return f"{math.floor(100 * ratio + 1e-9) / 100:.2f}"


def figure(result: Result, side: Side) -> str:
    if not result.has(side):
        return ""
    value = result.median(side)
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}"


def ratio_with_spread(row: Row, result: Result) -> str:
    low, high = result.spread(row)
    return f"{times(result.speed_up(row))} ({times(low)} to {times(high)})"


def share_of_bandwidth(result: Result) -> str:
    """Over 100% means that the weights stayed in a cache or the bandwidth drifted: no figure."""
    if not result.bandwidths or result.share_of_bandwidth() > 1:
        return ""
    return f"{int(100 * result.share_of_bandwidth())}%"


def speed_cells(row: Row, result: Result) -> Cells:
    return {
        "Unit": row.unit.value,
        "Stock": figure(result, STOCK),
        "ik_llama.cpp": figure(result, IK),
        "Outrigger": figure(result, OURS),
        "Against stock (single rounds)": ratio_with_spread(row, result),
        "Against ik": times(result.speed_up(row, base=IK)) if result.has(IK) else "",
        "Of bandwidth": share_of_bandwidth(result),
    }


def memory_cells(result: Result) -> Cells:
    return {
        "Stock, MiB": figure(result, STOCK),
        "ik_llama.cpp": figure(result, IK),
        "Outrigger": figure(result, OURS),
        "Bound": f"{result.memory_bound:.0f}",
    }


def breadth_cells(workload: Workload, results: Results) -> Cells:
    measured = [(row, results[row.name]) for row in workload.rows]
    cells = {}
    for row, result in measured:
        cells[f"Stock {row.figure}"] = figure(result, STOCK)
        cells[f"Outrigger {row.figure}"] = figure(result, OURS)
        cells[f"Ratio, {row.figure}"] = ratio_with_spread(row, result)
    handed_back = max(result.handed_back for _, result in measured)
    cells["Nodes handed back"] = f"{math.ceil(100 * handed_back)}%" if handed_back else ""
    return cells


def cost_of_a_batch(results: Results, size: int) -> str:
    """Speculation gains only as far as a batch costs what one token does."""
    if not all(batch(each).name in results for each in (1, size)):
        return ""
    one, several = (results[batch(each).name] for each in (1, size))
    parts = []
    for side in filter(one.has, (OURS, STOCK, IK)):
        pairs = zip(one.rounds[side.name], several.rounds[side.name], strict=True)
        costs = [size * alone / together for alone, together in pairs]
        spread = f"{min(costs):.2f} to {max(costs):.2f}"
        parts.append(f"{side.name} {statistics.median(costs):.2f} ({spread})")
    return f"Time for a batch of {size}, over the same side's for 1: {', '.join(parts)}."


def markdown(rows: dict[str, Cells]) -> str:
    """Leaves out empty columns. A row without cells was not measured."""
    every = dict.fromkeys(heading for cells in rows.values() for heading in cells)
    headings = [each for each in every if any(cells.get(each) for cells in rows.values())] or [""]
    lines = [["Work", *headings], ["---"] * (1 + len(headings))]
    for name, cells in rows.items():
        blanks = ["not measured"] + [""] * (len(headings) - 1)
        lines.append([name, *([cells.get(each, "") for each in headings] if cells else blanks)])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def conditions(measured: list[Result]) -> str:
    counts = sorted({len(result.rounds[OURS.name]) for result in measured})
    machines = "; ".join(sorted({result.machine for result in measured}))
    text = f"{machines}. Rounds for each median: {' or '.join(map(str, counts))}."
    bandwidths = [each / 1e9 for result in measured for each in result.bandwidths]
    if bandwidths:
        text += f" Reading memory: {statistics.median(bandwidths):.1f} GB/s"
        text += f" ({min(bandwidths):.1f} to {max(bandwidths):.1f})."
    n_builds = len({result.build for result in measured})
    return text + (f" These rows are from {n_builds} different builds." if n_builds > 1 else "")


def report(workloads: list[Workload], results: Results) -> str:
    speeds: dict[str, Cells] = {}
    sizes: dict[str, Cells] = {}
    breadth: dict[str, Cells] = {}
    for workload in workloads:
        is_measured = all(row.name in results for row in workload.rows)
        if workload.table == BREADTH:
            name = workload.rows[0].name.rpartition(",")[0]
            breadth[name] = breadth_cells(workload, results) if is_measured else {}
            continue
        for row in workload.rows:
            if row.unit == Unit.SIZE:
                sizes[row.name] = memory_cells(results[row.name]) if is_measured else {}
            else:
                speeds[row.name] = speed_cells(row, results[row.name]) if is_measured else {}
    measured = [results[row.name] for each in workloads for row in each.rows if row.name in results]
    parts = [markdown(table) for table in (speeds, sizes, breadth) if table]
    if batch(4).name in speeds:
        parts.append(cost_of_a_batch(results, 4))
    return "\n\n".join(filter(None, [*parts, conditions(measured) if measured else ""]))
