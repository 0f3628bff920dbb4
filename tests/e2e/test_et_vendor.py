"""Our kernels and shim on the vendor's software, so that et-sim cannot hide a misreading.

ET_SYS_EMU is the path of their simulator. ET_FIRMWARE is a folder of their firmware images, and
also needs a build that found their SDK.
"""

import os
import re

import pytest

from outrigger import BUILD, COMMAND
from running import run

pytestmark = pytest.mark.slow

HELPERS = BUILD / "tests" / "drivers" / "et"
SHIM = BUILD / "lib" / "liboutrigger-et.so"
# How many tests each has for any card.
PROGRAMS = {"test_et": 3, "test_et_experts": 2, "test_et_kernels": 4, "test_et_types": 7}


@pytest.fixture
def sys_emu():
    if not os.environ.get("ET_SYS_EMU"):
        pytest.skip("ET_SYS_EMU does not name the vendor's simulator")
    return str(HELPERS / "libet_sys_emu.so")


@pytest.fixture
def firmware():
    if not os.environ.get("ET_FIRMWARE"):
        pytest.skip("ET_FIRMWARE does not name a folder of the vendor's firmware")
    assert SHIM.exists(), "the shim was not built; set ET_PLATFORM to the SDK's folder"
    return {"OUTRIGGER_ET_FIRMWARE": os.path.abspath(os.environ["ET_FIRMWARE"])}


def expect_tests_to_pass(program, pattern, at_least, **more):
    result = run(BUILD / "tests" / program, pattern, timeout=3600, **more)
    assert int(re.search(r"PASSED +\] (\d+)", result.err).group(1)) >= at_least


def test_sys_emu_gives_the_recorded_results_and_catches_the_same_mistakes(sys_emu):
    expect_tests_to_pass("test_et_transport", "any_*", 8, env={"ET_TRANSPORT": sys_emu})


def test_the_kernels_conform_on_sys_emu(sys_emu):
    env = {"OUTRIGGER_ET_TRANSPORT": sys_emu}
    page = run(
        COMMAND,
        "check",
        "--device",
        "et",
        "--filter",
        "/fixed/",
        "--timeout",
        3600,
        env=env,
        timeout=7200,
    ).out
    print(page)
    assert "sys_emu" in page
    assert int(re.search(r"in all +(\d+) passed, \d+ declined, 0 failed", page).group(1)) >= 1016


@pytest.mark.parametrize(("program", "at_least"), PROGRAMS.items())
def test_dependent_layers_keep_the_caches_rules_on_sys_emu(sys_emu, program, at_least):
    expect_tests_to_pass(program, "any_card_*", at_least, env={"OUTRIGGER_ET_TRANSPORT": sys_emu})


def test_the_shim_reports_faults_and_memory(firmware, tmp_path):
    env = firmware | {"ET_TRANSPORT": str(SHIM)}
    expect_tests_to_pass("test_et_transport", "any_card_*", 5, env=env, cwd=tmp_path)


@pytest.mark.parametrize("program", ["test_et", "test_et_experts", "test_et_kernels"])
def test_dependent_layers_run_through_the_runtime_and_firmware(firmware, tmp_path, program):
    env = firmware | {"OUTRIGGER_ET_TRANSPORT": str(SHIM)}
    expect_tests_to_pass(program, "any_card_*", PROGRAMS[program], env=env, cwd=tmp_path)


@pytest.mark.parametrize(
    ("nodes", "reason"),
    [([], "there is no ET-SoC1 card"), (["et0_ops", "et0_mgmt"], "in use by another process")],
)
def test_the_shim_says_why_it_has_no_card(nodes, reason, tmp_path):
    if not SHIM.exists():
        pytest.skip("the build found no ET SDK")
    for node in nodes:
        (tmp_path / node).touch()
    env = {"LD_PRELOAD": str(HELPERS / "libet_mock_dev.so"), "MOCK_DEV": str(tmp_path)}
    assert re.search(f"^et +absent: .*{reason}", run(COMMAND, "devices", env=env).out, re.M)
