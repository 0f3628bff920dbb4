"""Tables of one side's figures against another's, taken in the same rounds."""

import statistics


def print_heading(theirs: str, mine: str) -> None:
    print(f"| Work | {theirs} | {mine} | Ratio | Range of ratios |\n|---|---|---|---|---|")


def print_row(name: str, theirs: list[float], mine: list[float]) -> None:
    base, value = statistics.median(theirs), statistics.median(mine)
    ratios = [a / b for a, b in zip(mine, theirs, strict=True)]
    print(
        f"| {name} | {base:.5g} | {value:.5g} | {value / base:.2f} "
        f"| {min(ratios):.2f} to {max(ratios):.2f} |",
        flush=True,
    )
