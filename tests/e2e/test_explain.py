"""`outrigger explain`: ggml's scheduler, for any backend, and Outrigger's own decisions."""

import re
import shutil
from pathlib import Path

import pytest

import hosts
import models
from explaining import bench, explain, nodes_of
from outrigger import BUILD, COMMAND
from running import libggml, not_knowing, packaged, run

FOUR = {"GGML_BACKEND_PATH": str(BUILD / "tests" / "libfour_ops.so")}


def with_four(llama, model, *options, **settings):
    command = bench(llama, model, "-ngl", "0")
    result, (graph,) = explain("--device", "none", *options, command=command, env=FOUR | settings)
    assert graph["unknown"] == 0
    return result, graph


def expect_prediction(predicted, real):
    assert predicted["backends"] == [node["backend"] for node in real["nodes"]]
    assert predicted["splits"] == len(real["splits"])
    assert predicted["bytes_copied"] == real["bytes_copied"]


@pytest.mark.sanitized
def test_why_a_backend_gets_17_muls_and_1_add(llama, eight_layers):
    result, graph = with_four(llama, eight_layers)
    assert "FOUR ran 17 MUL and 1 ADD" in result.err
    assert "17 MUL following a weight, 1 ADD by spreading" in result.out
    assert {(node["backend"], node["rule"]) for node in nodes_of(graph, "MUL")} == {
        ("FOUR", "weight")
    }
    *missed, last = nodes_of(graph, "ADD")
    assert (last["backend"], last["rule"]) == ("FOUR", "spread")
    assert graph["nodes"][last["because_of"]]["name"] == "result_norm"
    assert len(missed) == 15
    for node in missed:
        assert re.search(
            r"FOUR supports it but cannot spread .* norm-\d \(pinned to CPU\)", node["reason"]
        )

    summary = result.out[result.out.index("1 run of 1 graph") :].splitlines()
    assert len(summary) <= 24 and max(map(len, summary)) <= 100
    seconds = [cause["seconds"] for cause in graph["causes"]]
    assert seconds == sorted(seconds, reverse=True)


@pytest.mark.sanitized
def test_what_if_predicts_losing_mul(llama, eight_layers):
    result, graph = with_four(llama, eight_layers, "--what-if", "-mul", "--backend", "four")
    assert re.search(r"MUL +17 +0  of 17\n +ADD +1 +0  of 16", result.out)
    assert graph["what_if"]["weights_moved"] == 17
    without, real = with_four(llama, eight_layers, FOUR_OPS="ADD,SUB,DIV")
    assert "FOUR ran 0 MUL and 0 ADD" in without.err
    expect_prediction(graph["what_if"], real)


@pytest.mark.parametrize(
    "change, settings",
    [
        ("+MUL_MAT", {"FOUR_OPS": "ADD,SUB,MUL,DIV,MUL_MAT"}),
        ("+host-buffers", {"FOUR_HOST_BUFFERS": "1"}),
    ],
)
def test_following_the_advice_gets_every_add(llama, eight_layers, change, settings):
    _, graph = with_four(llama, eight_layers, "--what-if", change)
    (cause,) = [cause for cause in graph["causes"] if cause["what"].startswith("15 ADD")]
    assert f"(--what-if {change}), it would get all 15" in cause["advice"]
    result, real = with_four(llama, eight_layers, **settings)
    assert "FOUR ran 17 MUL and 16 ADD" in result.err
    expect_prediction(graph["what_if"], real)


def every_rule_seen(host, model, device, env=None):
    """Explains full, partial and no offload, at three batch sizes. No cause may be unknown."""
    command = [host / "llama-bench", "-m", model, "-ngl", "99,3,0", "-fa", "0,1", "-nkvo", "0,1"]
    command += ["-p", "8,64", "-n", "2", "-r", "1", "--no-warmup"]
    result, graphs = explain("--device", device, command=command, env=env)
    assert sum(graph["runs"] for graph in graphs) >= 48
    assert "cause unknown" not in result.out + str(graphs)
    assert all(graph["unknown"] == 0 for graph in graphs)
    return {(n["backend"], n["rule"]) for graph in graphs for n in graph["nodes"] if n["computes"]}


@pytest.mark.parametrize("build", hosts.PACKAGED_BUILDS)
def test_no_cause_is_unknown_with_cpu_blas_or_outrigger(build, eight_layers):
    stock = every_rule_seen(packaged(build), eight_layers, "none")
    assert ("CPU", "weight") in stock and "BLAS" in {backend for backend, _ in stock}
    assert ("RIG0", "weight") in every_rule_seen(packaged(build), eight_layers, "cpu")


@pytest.mark.slow
def test_no_cause_is_unknown_in_the_source_build(native, eight_layers):
    assert ("CPU", "weight") in every_rule_seen(native, eight_layers, "none")
    assert ("FOUR", "weight") in every_rule_seen(native, eight_layers, "none", FOUR)
    assert ("RIG1", "weight") in every_rule_seen(native, eight_layers, "cpu,ref")


@pytest.mark.slow
@pytest.mark.parametrize("build", hosts.PACKAGED_BUILDS)
def test_no_cause_is_unknown_with_vulkan(build, eight_layers):
    host = packaged(build)
    env = {"GGML_VK_VISIBLE_DEVICES": "0"}  # or a software GPU is passed over
    if not libggml(host).with_name("libggml-vulkan.so").exists():
        pytest.skip(f"conda-forge's llama.cpp {build} has no Vulkan backend")
    if not any(Path("/usr/share/vulkan/icd.d").glob("*.json")):
        pytest.skip("there is no Vulkan driver; Mesa's lavapipe would do")
    rules = every_rule_seen(host, eight_layers, "none", env)
    assert {("Vulkan0", "weight"), ("Vulkan0", "offloaded"), ("CPU", "weight")} <= rules


@pytest.mark.sanitized
def test_a_nodes_story_has_our_own_decisions(llama, eight_layers):
    command = bench(llama, models.quantised(eight_layers, "Q4_0", llama))
    result, (graph,) = explain("--node", "ffn_up-0", command=command)
    story = " ".join(result.out[result.out.index("ffn_up-0: node") :].split())
    for part in (
        "backend RIG0: it follows its weight blk.0.ffn_up.weight",
        "device cpu: it is the chosen device",
        "kernel q4_0 ",
        "each matrix meets 8 rows, and panels pay from",
        "layout the weights were repacked once",
        "precision activations rounded to 8 bits",
        "fusion one matmul for ffn_up-0 (MUL_MAT), ffn_swiglu-0 (SWIGLU)",
    ):
        assert part in story
    assert all(kernel["seconds"] > 0 for kernel in graph["kernels"])
    assert sum(kernel["seconds"] for kernel in graph["kernels"]) < graph["seconds"]


def test_a_node_that_is_handed_back_says_why(llama, tiny):
    result, _ = explain(command=bench(llama, tiny), env=not_knowing("MUL_MAT"))
    assert "on host: Outrigger has no MUL_MAT_NEW" in " ".join(result.out.split())


@pytest.mark.parametrize(
    "option, value, cause",
    [
        ("--node", "ffn_u", "no node is called 'ffn_u'; try ffn_up-0"),
        ("--backend", "CUDA0", "'CUDA0', but must be RIG0"),
        ("--what-if", "+MULL", "no graph has an op called MULL"),
    ],
)
def test_a_wrong_question_loses_nothing(llama, tiny, option, value, cause):
    result, graphs = explain(option, value, command=bench(llama, tiny), check=False)
    assert result.status == 1 and cause in result.err
    assert graphs and "For more:" in result.out


def test_a_host_that_cannot_be_seen_gets_a_sentence_and_old_files_stay(tmp_path):
    (tmp_path / "old.json").write_text("precious")
    result = run(
        COMMAND, "explain", "--json", tmp_path / "old.json", "--", shutil.which("true"), check=False
    )
    assert result.status == 1 and "links ggml statically" in result.err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["precious"]
