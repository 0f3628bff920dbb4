"""llama.cpp's default --fit, on a machine with little memory that our device shares."""

import json
import re

import pytest

import drivers
import hosts
from commands import complete, completion, fitted
from outrigger import BUILD, PLUGIN
from running import packaged, rig, run, serving


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def on_board(mebibytes):
    return {"LD_PRELOAD": str(BUILD / "tests" / "libsmall_board.so"), "BOARD_MIB": str(mebibytes)}


def context_sizes(result):
    """One for each time that the model was set up."""
    return [int(size) for size in re.findall(r"llama_context: n_ctx += (\d+)", result.err)]


def has_every_layer(result, report):
    offloaded, total = re.findall(r"offloaded (\d+)/(\d+) layers", result.err)[-1]
    on_host = report["nodes"]["host"] + report["nodes"].get("kept_by_host", 0)
    return offloaded == total and report["graphs"] > 0 and not on_host


# The margin is 1,024 MiB. With the last size, there is room for a part of the context.
@pytest.mark.parametrize("mebibytes", [920, 1040, 1070])
def test_the_context_is_stocks_and_every_layer_is_ours(llama, eight_layers, mebibytes):
    command, env = fitted(llama, eight_layers, "-ub", 64), on_board(mebibytes)
    stock, ours = run(*command, env=env), rig(*command, env=env)
    assert context_sizes(ours) == context_sizes(stock) and has_every_layer(ours, ours.report)
    assert context_sizes(stock)[-1] in (range(4097, 8192) if mebibytes == 1070 else [4096])


@pytest.mark.parametrize("device", ["rknpu-sim", "cpu,rknpu-sim"])
def test_the_same_with_an_npu(llama, eight_layers, device):
    ours = rig(*fitted(llama, eight_layers), device=device, env=on_board(920))
    assert context_sizes(ours) == [8192, 4096, 4096] and has_every_layer(ours, ours.report)


def test_the_same_without_the_command(llama, eight_layers, tmp_path):
    report = tmp_path / "report.json"
    env = {"GGML_BACKEND_PATH": str(PLUGIN), "OUTRIGGER_DEVICE": "cpu"}
    env |= {"OUTRIGGER_REPORT": str(report)} | on_board(920)
    ours = run(*fitted(llama, eight_layers, "-dev", "RIG0"), env=env)
    assert context_sizes(ours) == [8192, 4096, 4096]
    assert has_every_layer(ours, json.loads(report.read_text()))


@pytest.mark.parametrize("limit, sizes", [(512, [8192]), (52, range(4097, 8192))])
def test_a_container_shrinks_only_a_context_that_it_cannot_hold(
    llama, eight_layers, tmp_path, limit, sizes
):
    group = tmp_path / "sys/fs/cgroup"
    group.mkdir(parents=True)
    (group / "memory.max").write_text(f"{limit << 20}\n")
    env = on_board(4096) | {"OUTRIGGER_SYSROOT": str(tmp_path)}
    ours = rig(*fitted(llama, eight_layers, "-ub", 64), env=env)
    assert context_sizes(ours)[-1] in sizes and has_every_layer(ours, ours.report)


@pytest.mark.slow
def test_a_server_with_a_draft_model(eight_layers, tiny):
    def sizes(device):
        arguments = ["-m", eight_layers, "-ub", 64, "-v"]
        arguments += ["-md", tiny, "--spec-type", "draft-simple"]
        with serving(hosts.native_llama(), *arguments, device=device, env=on_board(1076)) as server:
            complete(server)
        return re.findall(r"llama_context: n_ctx += (\d+)", server.log)

    ours = sizes("cpu")
    assert ours == sizes(None) and 4096 < int(ours[-1]) < 8192


def test_a_context_that_the_user_chose_needs_no_trial(llama, model_of):
    ours = rig(*completion(llama, model_of("mixture"), "-v", n=2), env=on_board(512))
    assert context_sizes(ours) == [256] and has_every_layer(ours, ours.report)


@pytest.mark.parametrize(
    "build, mebibytes",
    [(9222, 920), slow(9222, 1300), slow(7880, 920), slow(8646, 920)]
    + [slow("native", size) for size in (920, 1300, 1500)],
)
def test_a_real_model(smollm2, build, mebibytes):
    host = hosts.native_llama() if build == "native" else packaged(build)
    command, env = fitted(host, smollm2), on_board(mebibytes)
    stock, ours = run(*command, env=env), rig(*command, env=env)
    assert context_sizes(ours) == context_sizes(stock) and has_every_layer(ours, ours.report)


@pytest.mark.parametrize("n_layers", [0, 4])
def test_the_report_counts_the_layers_that_the_host_keeps(llama, eight_layers, n_layers):
    command = completion(llama, eight_layers)
    whole, part = (rig(*command, "-ngl", count).report for count in (99, n_layers))
    drivers.find("cpu").expect_work(whole)
    assert whole["nodes"]["host"] == 0 and "kept_by_host" not in whole["nodes"]
    assert part["nodes"]["host"] == 0 and part["nodes"]["kept_by_host"] > part["nodes"]["cpu"]
    assert sum(part["nodes"].values()) == whole["nodes"]["cpu"]
    shares = ("weight_operations", "weight_operations_kept_by_host")
    assert sum(map(part["counters"].get, shares)) == whole["counters"]["weight_operations"]


def test_a_context_without_our_device_is_counted_apart(llama, eight_layers):
    command = completion(llama, eight_layers)
    whole, none = rig(*command).report, rig(*command, "-dev", "none").report
    assert none["nodes"] == {"cpu": 0, "host": 0}
    assert none["counters"]["nodes_in_other_contexts"] == whole["nodes"]["cpu"]
