"""Fusion and the reuse of plans, on real graphs, in which ggml reuses the bytes of dead tensors."""

import re

import pytest

from commands import PROMPT, completion
from drivers import POISON, expect_close, logits_of, stock_logits, watched
from running import run


@pytest.mark.parametrize("batch", [1, 7, 64])
def test_fusion_changes_no_answer(driver, llama, model_of, batch):
    command = completion(llama, model_of("gemma3"), "-ub", batch, prompt=batch + 4, n=2)
    fused, unfused = (
        driver.expect_stock_logits(*command, env=POISON | {"OUTRIGGER_SKIP": skipped}).report
        for skipped in ("", "fuse,join")
    )
    assert fused["counters"]["kernels"] < 0.75 * unfused["counters"]["kernels"]


@pytest.mark.parametrize("attention", ["on", "off"])
@pytest.mark.quick_on("cpu")
def test_a_plan_follows_the_cache_as_it_grows(driver, llama, tiny, attention):
    """ggml's view of the cache grows at 256 and at 512 cells."""
    command = completion(llama, tiny, "-c", 768, "-fa", attention, prompt=240, n=280)
    stock = stock_logits(*command)
    reused, first = logits_of(driver.run, command, stock)
    rebuilt, second = logits_of(driver.run, command, stock, {"LLAMA_GRAPH_REUSE_DISABLE": "1"})
    expect_close(stock, reused)
    assert (reused == rebuilt).all()
    assert first.report["counters"]["imports"] < 10 < 280 <= second.report["counters"]["imports"]
    assert first.report["compiles"] == second.report["compiles"] == 2


@pytest.mark.parametrize("program", ["speculative", "speculative-simple"])
@pytest.mark.quick_on("cpu", "rknpu-sim")
def test_speculative_decoding(driver, llama_9222, tiny, model_of, program):
    def speculate(n_tokens):
        options = [
            "-md",
            model_of("draft"),
            "-p",
            PROMPT[:40],
            "-n",
            n_tokens,
            "-c",
            256,
            "--temp",
            0,
        ]
        options += [
            "--spec-draft-n-max",
            4,
            "--spec-draft-p-min",
            0,
            "--ignore-eos",
            "-t",
            1,
            "--spec-type",
            "draft-simple",
        ]
        return driver.expect_stock_logits(llama_9222 / f"llama-{program}", "-m", tiny, *options)

    short, long = speculate(20), speculate(60)
    drafted, accepted = (
        int(re.search(rf"n_{each} += (\d+)", long.err)[1]) for each in ("drafted", "accept")
    )
    assert 0 < accepted < drafted
    assert long.report["compiles"] == short.report["compiles"]


def test_sampling_in_the_graph(driver, llama, tiny):
    command = completion(llama, tiny, "--backend-sampling", "--top-k", 3, "--temp", 0.5)
    result = driver.run(*command, env=watched())
    assert result.out == run(*command, env=watched()).out
