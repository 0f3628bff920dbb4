"""docs/tutorial.md, and the advice of `outrigger explain` that it follows."""

import re

import pytest

import models
from cache import CHECKOUT
from explaining import explain
from outrigger import BUILD, COMMAND
from own_drivers import EXAMPLES, built, declining
from running import not_knowing, rig, run

FIRST = BUILD / "lib" / "libexample-driver.so"
FINISHED = BUILD / "lib" / "libexample-transformer.so"
STEPS = re.findall(r"^## \d\. (\w+)", (CHECKOUT / "docs" / "tutorial.md").read_text(), re.M)
HAS_FUNCTION = """({ bool has = false; for (int i = 0; i < node->n_terms; i++)
    has |= node->terms[i].kind == RIG_TERM_CALL && node->terms[i].fn > RIG_FN_DIV; has; })"""


def lacking(folder, *features):
    """The finished driver without those."""

    def condition(feature):
        op, _, kind = feature.upper().partition(":")
        test = f"node->op == RIG_OP_{op}" + (
            f" && node->src[0]->type == RIG_TYPE_{kind}" if kind else ""
        )
        return HAS_FUNCTION if feature == "silu" else test

    return built(folder, "transformer.c", declining(*map(condition, features)))


def generating(llama, model, device, *options, place="all", env=None):
    command = [llama / "llama-bench", "-m", model, "-p", 0, "-n", 3, "-r", 1, "-fa", 1]
    result, graphs = explain(
        "--device", device, "--place", place, *options, command=command, env=env
    )
    return result, graphs[0]


def counts(estimate):
    return estimate["copies"], estimate["bytes_copied"], estimate["launches"]


def after(device, saved):
    return tuple(
        now - less for now, less in zip(counts(device["measured"]), counts(saved), strict=True)
    )


def follow_advice(llama, model, folder):
    """Adds what comes first, until nothing is lacking. Returns what was added."""
    added, before = [], generating(llama, model, FIRST)[1]["device"]
    planned = {gap["add"]: gap["saves_in_order"] for gap in before["next"]}
    while before["next"]:
        top = before["next"][0]
        added.append(top["add"])
        then = generating(llama, model, lacking(folder, *set(STEPS) - set(added)))[1]["device"]
        assert after(before, top["saves_alone"]) == counts(then["measured"])
        if added == list(planned)[: len(added)]:
            assert after(before, planned[top["add"]]) == counts(then["measured"])
        before = then
    assert before["measured"]["launches"] == 1 and set(added) == set(planned)
    return added


def test_each_piece_of_advice_saves_the_copies_that_were_predicted(llama, eight_layers, tmp_path):
    assert len(follow_advice(llama, eight_layers, tmp_path)) == 7


@pytest.mark.slow
def test_the_steps_are_in_the_order_that_is_advised_for_smollm2(llama, smollm2, tmp_path):
    assert follow_advice(llama, smollm2, tmp_path) == STEPS


@pytest.mark.parametrize("place", ["all", "cost"])
@pytest.mark.parametrize("features", [["matmul:q6_k"], ["rope", "norm"], ["attention"]])
def test_the_prediction_holds_for_other_partial_drivers(llama, tiny, features, place, tmp_path):
    model = models.quantised(tiny, "Q4_K_M", llama)
    before = generating(llama, model, lacking(tmp_path, *features), place=place)[1]["device"]
    top = before["next"][0]
    assert {gap["add"] for gap in before["next"]} == set(features) and top["reason"] == "not yet"
    rest = lacking(tmp_path, *(each for each in features if each != top["add"]))
    then = generating(llama, model, rest, place=place)[1]["device"]
    assert (
        after(before, top["saves_alone"]) == counts(then["measured"]) != counts(before["measured"])
    )


def test_a_hybrids_estimate_is_of_a_token_that_does_not_clear_its_state(native):
    model = models.generated("qwen35-tiny")
    command = [native / "llama-bench", "-m", model, "-p", 0, "-n", 4, "-r", 1, "-fa", 1]
    _, graphs = explain("--device", FINISHED, "--place", "all", command=command)
    device = max(graphs, key=lambda graph: graph["runs"])["device"]
    assert counts(device["estimated"]) == counts(device["measured"])
    assert {"recurrence", "ssm_conv"} <= {gap["add"] for gap in device["next"]}


def test_the_finished_driver_is_short_and_passes_check():
    assert len((EXAMPLES / "transformer.c").read_text().splitlines()) < 400
    out = run(COMMAND, "check", "--device", FINISHED).out
    assert out.endswith(" 0 failed\n")
    for op in ("map", "copy", "matmul", "attention", "norm", "rope", "gather", "random"):
        assert re.search(rf"\n  {op} +[1-9]\d+ passed", out)


def test_it_runs_smollm2_whole(llama, smollm2):
    command = [llama / "llama-completion", "-m", smollm2, "-no-cnv", "-c", 256, "--temp", 0]
    command += ["-p", "One, two, three,", "-n", 4, "--no-warmup"]
    result = rig(*command, device=FINISHED)
    assert "four, five," in result.out and result.ran_whole_on("example")


@pytest.mark.sanitized
def test_what_if_replays_our_own_placement(llama, eight_layers, tmp_path):
    result, graph = generating(llama, eight_layers, FIRST, "--what-if", "+MUL_MAT,+silu")
    assert "on example, now and with" in result.out
    assert re.search(r"MUL_MAT +0 +57 +of 57\n.*SWIGLU +0 +8 +of 8", result.out, re.S)
    assert "RMS_NORM" not in result.out
    grown = lacking(tmp_path, *set(STEPS) - {"matmul", "silu"})
    assert counts(graph["device"]["what_if"]) == counts(
        generating(llama, eight_layers, grown)[1]["device"]["measured"]
    )

    result, graph = generating(llama, eight_layers, FINISHED, "--what-if", "-RMS_NORM")
    assert re.search(r"RMS_NORM +17 +0 +of 17", result.out)
    shrunk = generating(llama, eight_layers, lacking(tmp_path, "norm"))[1]
    assert counts(graph["device"]["what_if"]) == counts(shrunk["device"]["measured"])


def test_what_if_grants_no_more_than_was_asked(llama, tiny, tmp_path):
    command = [llama / "llama-bench", "-m", tiny, "-p", 0, "-n", 3, "-r", 1, "-fa", 0]

    def device_of(driver, changes):
        result, graphs = explain(
            "--device", driver, "--place", "all", "--what-if", changes, command=command
        )
        return result.out, graphs[0]["device"]

    _, before = device_of(FIRST, "+MUL_MAT")
    _, then = device_of(lacking(tmp_path, *set(STEPS) - {"matmul"}), "+matmul")
    assert counts(before["what_if"]) == counts(then["measured"])
    out, _ = device_of(lacking(tmp_path, "matmul:f16"), "+matmul:f32")
    assert out.endswith("Nothing would change.\n")


def test_of_several_devices_the_advice_is_for_the_one_that_is_named(llama, eight_layers):
    result, graph = generating(llama, eight_layers, f"cpu,{FIRST}", "--backend", "example")
    assert "RIG1, which is example (" in result.out and "What example should do next" in result.out
    _, graph = generating(llama, eight_layers, f"cpu,{FIRST}")
    assert not any("Copies" in cause["what"] for cause in graph["causes"])


def test_what_if_cannot_win_a_node_that_is_handed_back(llama, tiny):
    result, _ = generating(llama, tiny, FIRST, "--what-if", "+MUL_MAT_NEW", env=not_knowing("ROPE"))
    assert re.search(r"MUL_MAT_NEW +0 +0 +of 4\n.*hands 4 of those back", result.out, re.S)


def test_a_simulators_times_are_the_cost_models(llama, tiny):
    result, graph = generating(llama, tiny, FINISHED)
    device = graph["device"]
    assert graph["modelled"] and "by the cost model" in result.out and device["bad_quotes"] == ""
    assert device["measured"]["seconds"] == pytest.approx(device["estimated"]["seconds"], rel=1e-3)


@pytest.mark.parametrize("quote, is_flagged", [("1e-9", True), ("3", True), ("0.03", False)])
def test_a_quote_that_is_far_off_is_flagged(llama, tiny, quote, is_flagged, tmp_path):
    """The card's clock is a sleep, beside which its real work is nothing."""
    driver = built(
        tmp_path,
        "transformer.c",
        ("#include <string.h>", "#include <string.h>\n#include <unistd.h>"),
        declining("node->op != RIG_OP_ATTENTION"),
        ("info->simulated = true;", ""),
        ("operations_of(node) / 4e11", quote),
        ("    job work = {", "    usleep(20000);\n    job work = {"),
    )
    result, graph = generating(llama, tiny, driver)
    assert ("ten times off, so placement may be wrong: attention took" in result.out) == is_flagged
    assert bool(graph["device"]["bad_quotes"]) == is_flagged and not graph["modelled"]
