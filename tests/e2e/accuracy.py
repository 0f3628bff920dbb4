"""Holds RIG0 to twice the error of the host's CPU backend, and prints what it finds as JSON.

accuracy.py LIBGGML FAMILY SEED...
"""

import json
import sys

import numpy as np

import evaluating
from accuracy_cases import FAMILIES


def units(case, array):
    """A row for each set of elements that has an error of its own."""
    return array.reshape(-1, {"element": 1, "row": array.shape[-1], "all": array.size}[case.over])


def errors(case, result, reference, counted):
    """The RMS of the difference over the RMS of the reference, among the counted elements."""
    difference, size = (
        np.sqrt(np.mean(units(case, np.where(counted, each, 0)) ** 2, -1))
        for each in (result - reference, reference)
    )
    return difference / np.maximum(size, case.least_size)


def fault_in(case, ours, stock):
    """A sentence, or None. A result may be stock's, or finite just where float64's is."""
    overflows = np.isinf(case.reference.astype(np.float32))
    reference = np.where(overflows, np.copysign(np.inf, case.reference), case.reference)
    ours, stock = ours.reshape(reference.shape), stock.reshape(reference.shape)
    is_due, is_finite = np.isfinite(reference), np.isfinite(ours)
    as_stock = np.isclose(ours, stock, rtol=case.floor, atol=0) | ~(is_finite | np.isfinite(stock))
    if (wrong := (is_finite != is_due) & ~as_stock).any():
        at = np.unravel_index(wrong.argmax(), wrong.shape)
        place = tuple(map(int, at))
        return f"{ours[at]} at {place}, where stock has {stock[at]} and float64 {reference[at]}"
    found = errors(case, ours, reference, is_due & is_finite)
    stocks = errors(case, stock, reference, is_due & np.isfinite(stock))
    allowed = np.maximum(2 * stocks * (not case.beats_stock), case.floor)
    # Where stock overflows it sets no bar. This one is about twice the error of 8-bit activations.
    allowed[units(case, is_due & ~np.isfinite(stock)).any(-1)] += 12 * case.floor
    worst = (found / allowed).argmax()
    if found[worst] <= allowed[worst]:
        return None
    return f"{case.over} {worst} errs by {found[worst]:.3g}, and stock's by {stocks[worst]:.3g}"


def main(library, family, *seeds):
    evaluating.load(library)
    device, host = evaluating.Device("RIG0"), evaluating.Device("CPU")
    seen = {"passed": 0, "declined": [], "faults": []}
    for seed in seeds:
        for case in FAMILIES[family](np.random.default_rng(int(seed))):
            if (ours := device.evaluate(case.build)) is None:
                seen["declined"].append(case.name)
            elif fault := fault_in(case, ours, host.evaluate(case.build)):
                seen["faults"].append(f"seed {seed}, {case.name}: {fault}")
            else:
                seen["passed"] += 1
    print(json.dumps(seen))


if __name__ == "__main__":
    with np.errstate(all="ignore"):
        main(*sys.argv[1:])
