"""The ops that the front end composes out of others, on infinities, NaN and changing sizes."""

import json
import sys
from pathlib import Path

import pytest

import drivers
import gpus
import hosts
from composed_ops import CASES
from running import libggml, packaged, rig

ALL_VERIFIED = "outrigger: every region that the device ran was verified"

GONE_FROM_THE_NEWEST = {"diag_mask_inf", "diag_mask_zero"}


def expect_stock_results(host, driver, *options):
    """Gives the cases that the host can build."""
    command = sys.executable, Path(__file__).with_name("composed_ops.py"), libggml(host)
    result = rig(*command, device=driver.name, options=options, env=driver.env | drivers.POISON)
    seen, report = json.loads(result.out), result.report
    result.err = result.err.replace(ALL_VERIFIED, "")
    gpus.expect_silence(result)
    assert not seen["faults"], "\n".join(seen["faults"])
    assert len(seen["ran"]) >= 25 and report["compiles"] < report["graphs"] / 2
    if "--strict" in options:
        assert result.ran_whole_on(driver.name)
    return set(seen["ran"])


def strictness_for(driver):
    """The NPU shares its plans with the CPU."""
    return [] if driver.name == "rknpu-sim" else ["--strict"]


@pytest.mark.sanitized
@pytest.mark.quick_on(*drivers.QUICK, "et-sim")
def test_with_the_pinned_host(driver, llama):
    assert expect_stock_results(llama, driver, *strictness_for(driver)) >= GONE_FROM_THE_NEWEST


@pytest.mark.parametrize("build", hosts.PACKAGED_BUILDS[:-1])
def test_with_older_hosts(build):
    expect_stock_results(packaged(build), drivers.find("cpu"), "--strict")


@pytest.mark.slow
def test_with_the_newest_host(driver, native):
    ran = expect_stock_results(native, driver, *strictness_for(driver))
    assert ran == set(CASES) - GONE_FROM_THE_NEWEST


@pytest.mark.parametrize("driver", ["cpu"], indirect=True)
def test_verifying_finds_no_fault_in_a_right_result(driver, llama):
    expect_stock_results(llama, driver, "--verify")
