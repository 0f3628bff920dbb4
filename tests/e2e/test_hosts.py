"""One plugin binary, in every kind of host."""

import json
import os
import sys
from pathlib import Path

import pytest

import hosts
from commands import completion
from logits import expect_stock_predictions
from outrigger import BUILD, PLUGIN
from running import libggml, packaged, rig, run

BRIEFLY = ["-p", "8", "-n", "2", "-r", "1"]


def check_binding(host, env=None):
    result = run(
        sys.executable, Path(__file__).with_name("binding.py"), libggml(host), PLUGIN, env=env
    )
    seen = json.loads(result.out)
    assert seen["devices"].count("RIG0") == 1
    assert seen["y"] == -81
    n_started = min(4, len(os.sched_getaffinity(0))) - 1
    assert seen["one thread"] == [0, 0] and seen["four threads"] == [0, n_started]
    assert seen["threads of a backend never told"] == 0
    assert seen["stopped"] == 1
    assert seen["unmarked"] == "-81.0"  # as in stock, where the later nodes work in place
    assert 0 < seen["memory"][0] <= seen["memory"][1]
    assert seen["memory"][1] <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGESIZE")
    assert seen["huge buffer"] is None and "cannot allocate" in result.err


def test_a_host_that_openmp_has_pinned_still_gets_its_threads(llama):
    check_binding(llama, {"LD_PRELOAD": "libgomp.so.1", "OMP_PROC_BIND": "true"})


@pytest.mark.parametrize("build", hosts.PACKAGED_BUILDS)
def test_packaged_builds(build, tiny):
    host = packaged(build)
    assert expect_stock_predictions(host, tiny).ran_whole_on("cpu")
    check_binding(host)


@pytest.mark.slow
def test_the_oldest_release(driver, tiny):
    command = [packaged(hosts.PACKAGED_BUILDS[0]) / "llama-bench", "-m", tiny, *BRIEFLY, "-t", 1]
    driver.expect_stock_logits(*command, adding=["-sm", "row"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    ["-sm row", "-sm tensor", "--load-mode none", "--cpu-moe --moe-cache-mib 4"],
)
def test_the_newest_release(driver, native, tiny, model_of, arguments):
    has_experts = "moe" in arguments
    command = completion(native, model_of("mixture") if has_experts else tiny)
    driver.expect_stock_logits(*command, adding=arguments.split())


@pytest.mark.slow
def test_source_build(native, tiny):
    assert expect_stock_predictions(native, tiny).ran_whole_on("cpu")
    check_binding(native)


def test_the_plugin_works_without_the_command(llama, tiny, tmp_path):
    report = tmp_path / "report.json"
    env = {"GGML_BACKEND_PATH": str(PLUGIN), "OUTRIGGER_REPORT": str(report)}
    command = [llama / "llama-bench", "-m", tiny, "-dev", "RIG0", *BRIEFLY]
    run(*command, env=env | {"OUTRIGGER_DEVICE": "ref"})
    assert json.loads(report.read_text())["nodes"]["ref"] > 0

    misspelt = run(*command, env=env | {"OUTRIGGER_DEVICE": "reff"}, check=False)
    assert misspelt.status > 0 and "'reff', but must be" in misspelt.err


@pytest.mark.parametrize("layout", ["2 9 14", "2 11 16", "3 11 16", "3 14 16"])
def test_a_known_layout_is_accepted(layout):
    result = run(BUILD / "tests" / "fake_host", PLUGIN, *layout.split())
    assert result.out == f"API {layout[0]}\n" * 2 and result.err == ""


@pytest.mark.parametrize(
    "layout, cause",
    [
        ("1 9 13", "API 1"),
        ("4 14 16", "API 4"),
        ("2 12 16", "12 buffer"),
        ("3 14 17", "17 backend"),
    ],
)
def test_an_unknown_layout_gets_one_sentence(layout, cause):
    result = run(BUILD / "tests" / "fake_host", PLUGIN, *layout.split())
    assert result.out == "API 0\n" * 2
    assert cause in result.err and result.err.count("\n") == 1


def test_a_real_host_that_we_decline_keeps_running(llama, tiny):
    env = {"LD_PRELOAD": str(BUILD / "tests" / "liblarger_tensors.so")}
    result = rig(llama / "llama-bench", "-m", tiny, *BRIEFLY, env=env)
    assert "tg2" in result.out and result.report["graphs"] == 0
    assert result.err.count("400 bytes a tensor") == 2  # the last line repeats it


def test_the_plugin_needs_only_the_c_library_and_exports_only_its_entry():
    needed = [
        line.split()[1]
        for line in run("objdump", "-p", PLUGIN).out.splitlines()
        if "NEEDED" in line
    ]
    assert all(
        name.startswith(("libc.", "libm.", "libpthread.", "libdl.", "ld-")) for name in needed
    )
    assert run("nm", "-D", "--defined-only", PLUGIN).out.split()[2::3] == ["ggml_backend_init"]
