"""Small models give stock's answers, and Outrigger computes them."""

import numpy as np
import pytest

import architectures
import models
from commands import completion
from logits import expect_stock_predictions
from running import not_knowing, rig, serving

OUR_TYPES = ["F16", "BF16", "Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K_M", "Q5_K_M", "IQ4_NL"]
OUR_TYPES += ["Q2_K", "Q3_K_S", "IQ4_XS", "MXFP4"]


@pytest.mark.parametrize("kind", OUR_TYPES)
def test_each_weight_type(llama, tiny, kind):
    model = models.quantised(tiny, kind, llama)
    assert expect_stock_predictions(llama, model).ran_whole_on("cpu")


@pytest.mark.sanitized
@pytest.mark.parametrize("device", ["cpu", "ref"])
@pytest.mark.parametrize(
    "arguments",
    ["-fa off", "-fa on -ub 1", "-fa on -ctk q8_0 -ctv q8_0", "-fa on -ctk q4_0 -ctv q4_0"],
)
def test_each_kind_of_attention(llama, tiny, device, arguments):
    result = expect_stock_predictions(llama, tiny, *arguments.split(), device=device)
    assert result.ran_whole_on(device)


@pytest.mark.sanitized
@pytest.mark.parametrize("device", ["cpu", "ref"])
def test_an_unknown_op_is_handed_back(llama, tiny, device):
    result = expect_stock_predictions(llama, tiny, device=device, env=not_knowing("MUL_MAT"))
    assert result.report["nodes"]["host"] > 0 and result.report["nodes"][device] > 0


@pytest.mark.quick_on("cpu", "rknpu-sim", "et-sim", "vulkan")
@pytest.mark.parametrize("kind", ["TQ2_0", "IQ3_S"])
def test_a_file_of_under_four_bits_runs_on_every_driver(driver, llama, tiny, kind):
    model = models.all_of_type(tiny, kind, llama)
    driver.expect_stock_logits(*completion(llama, model, n=3))


def test_cpu_keeps_single_tokens_of_such_a_file_unasked(llama, tiny):
    model = models.all_of_type(tiny, "IQ3_S", llama)
    assert rig(llama / "llama-bench", "-m", model, "-r", 1, "-p", 0, "-n", 1).ran_whole_on("cpu")


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_our_steps_run_between_the_hosts_in_its_own_graphs(llama, eight_layers, threads):
    arguments, env = ("-ub", 16, "-t", threads), not_knowing("MUL_MAT")
    nodes = expect_stock_predictions(llama, eight_layers, *arguments, env=env).report["nodes"]
    assert nodes["host"] > 8 * 32 and nodes["cpu"] > 8 * 32


def test_a_mixture_of_experts_that_uses_them_all(llama, model_of):
    assert expect_stock_predictions(llama, model_of("qwen3moe")).ran_whole_on("cpu")


def test_two_hundred_prompt_lengths_need_few_compiles(llama, tiny):
    with serving(llama, "-m", tiny, "-c", "4352", "-np", "1") as server:
        depth, deepest = 0, 0
        for length in range(1, 201):
            depth = depth + length if depth + length <= 4096 else length
            deepest = max(deepest, depth)
            prompt = [300 + i % 200 for i in range(depth)]
            server.ask(
                "/completion", {"prompt": prompt, "n_predict": 2, "grammar": "root ::= [a-z]+"}
            )
    assert deepest > 4000 and server.report["graphs"] >= 400
    assert server.report["compiles"] <= 12


def test_new_contexts_reuse_the_plans_of_old_ones(llama, tiny):
    lengths = ["-p", "1-200", "-n", "0", "-r", "1", "--no-warmup"]
    report = rig(llama / "llama-bench", "-m", tiny, *lengths).report
    assert report["graphs"] >= 200 and report["compiles"] <= 12


@pytest.mark.parametrize("host", ["llama", pytest.param("native", marks=pytest.mark.slow)])
def test_a_graph_that_the_host_repeats_is_not_read_again(host, tiny, request):
    command = [request.getfixturevalue(host) / "llama-bench", "-m", tiny, "-p", "0", "-n", "40"]
    report = rig(*command, "-r", "1").report
    assert report["graphs"] > 40 and report["counters"]["imports"] <= 4


def test_a_decode_step_on_ref_copies_only_inputs_and_logits(llama, tiny):
    def copied(n_tokens):
        command = [llama / "llama-bench", "-m", tiny, "-fa", "1", "-p", "0", "-r", "1"]
        counters = rig(*command, "-n", n_tokens, device="ref").report["counters"]
        return np.array([counters["bytes_to_device"], counters["bytes_from_device"]])

    sent, fetched = (copied(40) - copied(8)) / 32
    embedding, mask, indices = 4 * architectures.WIDTH, 4 * 256, 32
    assert embedding < sent <= embedding + mask + indices
    assert fetched == 4 * architectures.SHAPE.vocab
