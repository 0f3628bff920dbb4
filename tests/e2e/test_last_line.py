"""What `outrigger run` says at the end, and what it adds up."""

import json
import re
import shutil
from pathlib import Path

import pytest

from outrigger import BUILD, COMMAND, through
from running import libggml, not_knowing, rig, run, serving

BRIEFLY = ("-p", 8, "-n", 0, "-r", 1, "-t", 1)


def last_line(result):
    return result.err.splitlines()[-1].removeprefix("outrigger: ")


def test_nothing_is_said_when_we_ran_it_all(llama, tiny):
    assert "outrigger:" not in rig(llama / "llama-bench", "-m", tiny, *BRIEFLY).err


@pytest.mark.parametrize(
    "options, named",
    [("-ngl 3", "-ngl 3"), ("-dev none", "-dev none"), ("-ngl 99 -ot ffn=CPU", "-ot")],
)
def test_the_option_that_kept_work_from_us_is_named(llama, eight_layers, options, named):
    result = rig(llama / "llama-bench", "-m", eight_layers, *BRIEFLY, *options.split())
    counters = result.report["counters"]
    ours, kept = counters.get("weight_operations", 0), counters["weight_operations_kept_by_host"]
    assert re.fullmatch(
        rf"ran {100 * ours // (ours + kept)}% of the arithmetic: the program was given {named}, "
        r"and its \w+ backend got the work; leave that out",
        last_line(result),
    )


def test_a_variable_is_named_too_and_needs_no_report(llama, tiny):
    command = [llama / "llama-completion", "-m", tiny, "-p", "a", "-n", 1, "-no-cnv"]
    result = run(*through(), *command, env={"LLAMA_ARG_N_GPU_LAYERS": "0"})
    assert "ran 0% of the arithmetic: the program was given LLAMA_ARG_N_GPU_LAYERS=0" in result.err


def test_matmuls_that_we_hand_back_have_their_reason(llama, tiny):
    result = rig(llama / "llama-bench", "-m", tiny, *BRIEFLY, env=not_knowing("MUL_MAT"))
    assert re.match(
        "ran 0% of the arithmetic: it handed matmuls back, since .*MUL_MAT_NEW", last_line(result)
    )


def test_a_host_that_silences_us_does_not_hide_the_cause(llama, tiny):
    env = {"LD_PRELOAD": str(BUILD / "tests" / "liblarger_tensors.so")}
    result = rig(
        "sh", "-c", '"$@" 2>/dev/null', "sh", llama / "llama-bench", "-m", tiny, *BRIEFLY, env=env
    )
    assert re.fullmatch(
        r"outrigger: no graph reached Outrigger: .*400 bytes a tensor\)\n", result.err
    )


def test_a_plugin_that_will_not_load_has_the_linkers_reason(llama, tiny, tmp_path):
    run("cmake", "--install", BUILD, "--component", "running", "--prefix", tmp_path)
    (tmp_path / "lib" / "libggml-outrigger.so").write_bytes(b"damaged")
    result = run(*through(build=tmp_path), llama / "llama-bench", "-m", tiny, *BRIEFLY)
    assert re.match("no graph reached Outrigger: .*libggml-outrigger.so: ", last_line(result))


def test_each_way_of_giving_us_no_graph_has_its_own_cause(llama, tmp_path):
    linked = Path(shutil.copy(shutil.which("true"), tmp_path / "linked"))
    with linked.open("ab") as file:
        file.write(libggml(llama).with_name("libggml-base.so").read_bytes())
    assert "true never asked a shared libggml for its devices" in last_line(rig("true"))
    assert "linked has ggml linked into it" in last_line(rig(linked))
    listed = rig(llama / "llama-bench", "--list-devices")
    assert "llama-bench loaded it, but gave no graph" in last_line(listed)


@pytest.mark.parametrize("script", ["kill -SEGV $$", "exit 1", '"$@" 2>/dev/null; kill -ABRT $$'])
def test_a_program_that_fails_is_not_blamed(llama, tiny, script):
    host = [llama / "llama-bench", "-m", tiny, *BRIEFLY, "-ngl", 0]
    result = rig("sh", "-c", f"ulimit -c 0; {script}", "sh", *host, check=False)
    assert result.status != 0 and result.err == ""


@pytest.mark.sanitized
def test_several_hosts_add_up(llama, tiny):
    host = [llama / "llama-bench", "-m", tiny, *BRIEFLY]
    one = rig(*host).report
    three = rig("sh", "-c", '"$@" & "$@"; wait; "$@"', "sh", *host).report
    assert three["graphs"] == 3 * one["graphs"] and three["nodes"]["cpu"] == 3 * one["nodes"]["cpu"]


def test_a_routers_children_add_up(llama_9222, tiny, tmp_path):
    for name in ("first", "second"):
        (tmp_path / f"{name}.gguf").symlink_to(tiny)
    request = {"prompt": [5, 6, 7], "n_predict": 1, "grammar": 'root ::= "a"'}
    totals = []
    for names in (["first"], ["first", "second"]):
        options = ["--models-dir", tmp_path, "--offline", "-c", 256, "-t", 1]
        with serving(llama_9222, *options, env={"LLAMA_CACHE": str(tmp_path)}) as server:
            for name in names:
                server.ask("/completion", request | {"model": name})
        totals.append(server.report["counters"]["weight_operations"])
    assert totals[1] == 2 * totals[0] > 0


def test_a_report_with_no_host_keeps_its_form():
    assert rig("true").report == json.loads(
        '{"version": 1, "graphs": 0, "compiles": 0, "nodes": {"cpu": 0, "host": 0},'
        ' "counters": {"launches": 0}}'
    )


def test_a_model_in_place_of_a_program_is_explained(tiny):
    result = run(COMMAND, "run", tiny, check=False)
    assert result.status == 126 and f"outrigger run -- llama-cli -m {tiny}" in result.err


def test_someone_with_no_llama_is_told_where_to_get_it(tiny, tmp_path):
    for words in (["run", "--", "llama-cli"], ["compare", tiny]):
        result = run(COMMAND, *words, env={"PATH": str(tmp_path)}, check=False)
        assert result.status != 0 and "llama.cpp/releases" in result.err
