"""Recurrent models run whole, and their state stays in the cache on the device."""

import json
import sys
from pathlib import Path

import pytest

import dumps
import recurrent_models
from commands import completion, perplexity
from drivers import POISON, QUICK, expect_close, logits_of, stock_logits
from running import libggml, packaged, rig

HYBRIDS = ["qwen35-odd", "granite-h-odd"]
PURE = ["mamba", "rwkv6", "rwkv7", "rwkv6qwen2", "arwkv7"]
# The NPU leaves it the narrow matmuls, of which these models have many.
NARROW = {"declined_by": ["rknpu-sim"]}


def expect_one_launch_a_graph(driver, result):
    if driver.name == "et-sim":
        assert result.report["counters"]["launches"] == result.report["graphs"]


def walk(driver, host, model, n_snapshots=0, n_steps=4):
    script = Path(__file__).with_name("sequences.py")
    command = sys.executable, script, libggml(host), model, n_snapshots, n_steps
    result = driver.expect_stock_logits(*command, env=POISON, **NARROW)
    done = json.loads(result.out)
    assert all(done[each] for each in ("speculate", "copy", "remove", "save_and_restore"))
    expect_one_launch_a_graph(driver, result)


@pytest.mark.parametrize("name", HYBRIDS + PURE)
@pytest.mark.quick_on("cpu", "vulkan")
def test_sequences_are_copied_removed_and_restored(driver, llama, model_of, name):
    walk(driver, llama, model_of(name))


@pytest.mark.sanitized
@pytest.mark.quick_on(*QUICK, "et-sim")
def test_speculation_rolls_back(driver, llama, model_of):
    walk(driver, llama, model_of("qwen35-odd"), n_snapshots=3, n_steps=5)


# llama.cpp keeps no snapshots for Granite-H, but does for the same layers in Nemotron-H.
@pytest.mark.slow
@pytest.mark.parametrize(
    "name, n_snapshots",
    [(name, 0) for name in ("qwen35", "granite-h", *HYBRIDS)]
    + [(name, 3) for name in ("qwen35", "qwen35-odd", "nemotron-h")],
)
def test_hybrids_on_the_newest_release(driver, native, model_of, name, n_snapshots):
    walk(driver, native, model_of(name), n_snapshots, n_steps=9)


@pytest.mark.slow
@pytest.mark.parametrize("name", PURE)
def test_the_others_on_the_newest_release(driver, native, model_of, name):
    walk(driver, native, model_of(name))


@pytest.mark.parametrize("name", HYBRIDS)
@pytest.mark.quick_on("cpu")
def test_two_long_prompts_at_once(driver, llama, model_of, name):
    command = perplexity(llama, model_of(name), context=160, chunks=2)
    expect_one_launch_a_graph(driver, driver.expect_stock_logits(*command, env=POISON, **NARROW))


# Build 6999 has no Qwen3-Next. In 7880 it is a graph of chunks, with no op of its own. The layout
# of 8646's delta rule cannot be told from an earlier one, so its three nodes are handed back.
@pytest.mark.parametrize(("build", "n_handed_back"), [(7880, 0), (8646, 3)])
@pytest.mark.quick_on("cpu")
def test_qwen3next_on_older_hosts(driver, model_of, build, n_handed_back):
    host, model = packaged(build), model_of("qwen3next")
    for command in (perplexity(host, model, context=160, chunks=2), completion(host, model)):
        stock = stock_logits(*command)
        ours, result = logits_of(rig, command, stock, driver.env | POISON, device=driver.name)
        expect_close(stock, ours)
        nodes = result.report["nodes"]
        assert nodes[driver.name] > 0 and nodes["host"] == n_handed_back * result.report["graphs"]


@pytest.mark.parametrize("name", recurrent_models.MODELS)
@pytest.mark.parametrize("driver", ["cpu"], indirect=True)
def test_every_state_is_updated_in_place(driver, llama, model_of, tmp_path, name):
    driver.run(*completion(llama, model_of(name), n=2), env={"OUTRIGGER_DUMP": str(tmp_path)})
    for each in dumps.compiles(tmp_path):
        ops = [line for line in each.after if " = recurrence " in line or " = ssm_conv " in line]
        assert len(ops) == sum(" = reorder " in line for line in each.after) > 0
        assert not any("state held back" in line for line in ops)


@pytest.mark.parametrize("driver", ["et-sim", "vulkan", "opencl"], indirect=True)
def test_a_token_moves_no_state(driver, llama, model_of):
    def moved(n_tokens):
        report = driver.run(*completion(llama, model_of("qwen35"), prompt=4, n=n_tokens)).report
        return sum(report["counters"][f"bytes_{way}_device"] for way in ("to", "from"))

    assert (moved(6) - moved(2)) / 4 < 16_000
