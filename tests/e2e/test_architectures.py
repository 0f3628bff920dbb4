"""Models that other backends have loaded and then got wrong."""

import re
import sys
from pathlib import Path

import pytest

from commands import completion, perplexity
from drivers import POISON, QUICK
from running import libggml

UNUSUAL = "bloom deepseek2 gemma3n gemma4 gpt-oss mamba2 qwen35moe qwen3vl".split()


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "lfm2"])
def test_other_decoders(driver, llama, model_of, name):
    command = completion(llama, model_of(name))
    driver.expect_stock_logits(*command, env=POISON)


# cpu and rknpu-sim run all of upstream's architectures, among their own tests.
@pytest.mark.slow
@pytest.mark.parametrize("driver", ["et-sim", "vulkan", "opencl"], indirect=True)
def test_upstreams_more_unusual_architectures(driver, native):
    options = ["--arch", f"^({'|'.join(UNUSUAL)})$", "--backend", "RIG0", "--seed", 1]
    result = driver.run(native / "test-llama-archs", *options, env=POISON)
    table = re.sub(r"\x1b\[[0-9;]*m", "", result.out + result.err)
    assert "nan)" not in table and "FAIL" not in table
    assert set(re.findall(r"\| *([\w-]+)\|.*RIG0.*\| *OK \(", table)) == set(UNUSUAL)


@pytest.mark.parametrize("batch", [1, 64])
@pytest.mark.parametrize("kind", ["F16", "Q4_0"])
def test_a_mixture_of_experts(driver, llama, model_of, kind, batch):
    command = perplexity(llama, model_of("mixture", kind), "-ub", batch)
    driver.expect_stock_logits(*command, env=POISON)


@pytest.mark.parametrize("n_tokens", [1, 40])
def test_a_token_may_name_one_expert_many_times(driver, llama, n_tokens):
    script = Path(__file__).with_name("repeated_experts.py")
    result = driver.run(sys.executable, script, libggml(llama), n_tokens)
    assert float(result.out) <= 5e-4  # what upstream's op tests allow


@pytest.mark.parametrize("attention", ["on", "off"])
@pytest.mark.parametrize("name, kind", [("loud-products", "F16"), ("loud-activations", "Q8_0")])
@pytest.mark.quick_on(*QUICK, "et-sim")
def test_values_too_large_for_f16(driver, llama, model_of, name, kind, attention):
    driver.expect_stock_logits(*completion(llama, model_of(name, kind), "-fa", attention))
