"""On heavy-tailed, sparse, sink-like and extreme data, no op has over twice stock's error.

ACCURACY_SEEDS=N tries that many seeds.
"""

import json
import os
import sys
from pathlib import Path

import pytest

import gpus
from accuracy_cases import FAMILIES
from running import libggml, rig

SEEDS = range(int(os.environ.get("ACCURACY_SEEDS", "1")))
DEVICES = ["cpu", "cpu-portable", "ref", "vulkan", "vulkan-mali-g610", "opencl", "et-sim"]
LONG_FAMILIES = ["long_rows", "other_matmuls"]


def is_quick(device, family):
    return device == "cpu" or (device in ("ref", "vulkan") and family not in LONG_FAMILIES)


@pytest.mark.parametrize(
    ("device", "family"),
    [
        pytest.param(device, family, marks=[] if is_quick(device, family) else pytest.mark.slow)
        for device in DEVICES
        for family in FAMILIES
    ],
)
def test_error_is_within_twice_stocks(llama, device, family):
    clamp = "none"
    if device.startswith("vulkan-"):  # a phone's clamp brings integer dot products
        device, clamp = device.split("-", 1)
    env = gpus.find(device).clamped(clamp).env if device in gpus.DRIVERS else {}
    if device.startswith("cpu-"):
        device, env["OUTRIGGER_CPU"] = device.split("-")
    command = sys.executable, Path(__file__).with_name("accuracy.py"), libggml(llama), family
    result = rig(*command, *SEEDS, device=device, options=["--strict"], env=env, timeout=3600)
    seen = json.loads(result.out)
    assert not seen["faults"], "\n".join(seen["faults"])
    assert seen["passed"] and result.ran_whole_on(device)
    # The 50 million elements are more than one of lavapipe's bindings holds.
    too_large = {"sum", "mean"} if (device, family) == ("vulkan", "long_rows") else set()
    assert device == "et-sim" or set(seen["declined"]) == too_large
