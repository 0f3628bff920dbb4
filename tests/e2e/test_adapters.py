"""LoRA adapters and control vectors, whose tensors land in Outrigger's buffers."""

import gguf
import pytest

import models
from architectures import BLOCKS, HIDDEN, TINY, WIDTH
from commands import complete, completion
from convert_smol import finish
from drivers import QUICK, expect_far, stock_logits
from make_model import Weights

RANK = 32
ADAPTED = {"attn_q": (WIDTH, WIDTH), "ffn_gate": (HIDDEN, WIDTH), "ffn_down": (WIDTH, HIDDEN)}


def write_adapter(path, seed):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", RANK / 2)
    weights = Weights(writer, seed)
    for block in BLOCKS[: TINY.layers]:
        for part, (rows, columns) in ADAPTED.items():
            weights.matrix(f"{block}.{part}.weight.lora_a", RANK, columns)
            weights.matrix(f"{block}.{part}.weight.lora_b", rows, RANK)
    finish(writer)
    return path


@pytest.fixture(scope="module")
def adapters(tmp_path_factory):
    """Two of the same shape, so that one plan serves both."""
    folder = tmp_path_factory.mktemp("adapters")
    return [write_adapter(folder / f"{seed}.gguf", seed) for seed in (1, 2)]


@pytest.mark.parametrize("kind", ["Q4_0", "Q4_K_M"])
def test_an_adapter_on_quantised_weights(driver, llama, tiny, adapters, kind):
    plain = completion(llama, models.quantised(tiny, kind, llama))
    adapted = [*plain, "--lora", adapters[0]]
    driver.expect_stock_logits(*adapted)
    expect_far(stock_logits(*plain)[:1], stock_logits(*adapted)[:1])


@pytest.mark.sanitized
@pytest.mark.quick_on(*QUICK, "et-sim")
def test_adapters_are_switched_at_run_time(driver, llama, tiny, adapters):
    scales = [(0, 0), (1, 0), (0, 1), (0, 0.5), (1, 1), (1, 0), (0, 0)]
    n_tokens = 2

    def talk(server):
        for pair in scales:
            chosen = [{"id": index, "scale": scale} for index, scale in enumerate(pair)]
            complete(server, n=n_tokens, lora=chosen, cache_prompt=False)

    arguments = ["-m", tiny, "-c", 256, "-np", 1, "--lora", ",".join(map(str, adapters))]
    logits, _ = driver.expect_stock_server(llama, arguments, talk)
    firsts = logits[-n_tokens * len(scales) :: n_tokens]  # the server also decodes as it starts
    for index in range(1, len(scales)):
        expect_far(firsts[index - 1 : index], firsts[index : index + 1])
    assert (firsts[0] == firsts[6]).all() and (firsts[1] == firsts[5]).all()


def test_a_new_scale_needs_no_new_plan(driver, llama, tiny, adapters):
    def talk(server):
        for step in range(1, 7):
            complete(server, n=2, lora=[{"id": 0, "scale": step / 7}], cache_prompt=False)

    arguments = ["-m", tiny, "-c", 256, "-np", 1, "--lora", adapters[0]]
    report = driver.expect_stock_server(llama, arguments, talk)[1].report
    assert report["graphs"] >= 12 and report["compiles"] <= 3


def test_a_control_vector(driver, llama, tiny, tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "direction.gguf", "controlvector")
    writer.add_tensor("direction.1", Weights(writer, seed=1).normal(WIDTH))
    finish(writer)
    plain = completion(llama, tiny)
    steered = [*plain, "--control-vector", tmp_path / "direction.gguf"]
    driver.expect_stock_logits(*steered)
    expect_far(stock_logits(*plain)[:1], stock_logits(*steered)[:1])
