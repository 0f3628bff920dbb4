"""The KV cache lives on the device. Here it is saved, restored, shifted and shared."""

import re

import pytest

from commands import PROMPT, complete, completion, perplexity
from drivers import QUICK, expect_close, logits_of, stock_logits
from running import run


def cache_of(kind):
    return ["-fa", "on", "-ctk", kind, "-ctv", kind] if kind != "transposed" else ["-fa", "off"]


@pytest.mark.sanitized
@pytest.mark.parametrize("kind", ["q8_0", "transposed"])
@pytest.mark.quick_on(*QUICK, "et-sim")
def test_a_saved_prompt_passes_to_and_from_stock(driver, llama, tiny, tmp_path, kind):
    def ours(*command, env):
        return driver.run(*command, env=env)

    def resume(writer, reader, following=None):
        file = tmp_path / f"{writer.__name__}-to-{reader.__name__}"
        options = [*cache_of(kind), "--prompt-cache", file, "-v"]
        writer(*completion(llama, tiny, *options, n=1), env={})
        logits, result = logits_of(reader, completion(llama, tiny, *options, prompt=44), following)
        assert re.search("session file matches 4[34] / 48 tokens", result.err)
        return logits

    stock = resume(run, run)
    expect_close(stock, resume(ours, run, following=stock))
    expect_close(stock, resume(run, ours, following=stock))


def test_upstreams_check_of_saved_state(driver, llama_9222, tiny, tmp_path, monkeypatch):
    """Stock itself fails this with a quantised cache."""
    monkeypatch.chdir(tmp_path)
    command = [
        llama_9222 / "llama-save-load-state",
        "-m",
        tiny,
        "-c",
        512,
        "-n",
        4,
        "-s",
        1,
        "-t",
        1,
    ]
    driver.expect_stock_logits(*command)


@pytest.mark.parametrize("name", ["twin", "lfm2"])
def test_the_server_saves_and_restores_a_slot(driver, llama, model_of, tmp_path, name):
    def talk(server):
        complete(server, n=1, id_slot=0)
        server.ask("/slots/0?action=save", {"filename": "slot"})
        complete(server, PROMPT[100:140], n=1, id_slot=0)
        server.ask("/slots/1?action=restore", {"filename": "slot"})
        assert complete(server, PROMPT[:44], id_slot=1)["timings"]["prompt_n"] == 4

    arguments = ["-m", model_of(name), "-c", 512, "-np", 2, "--slot-save-path", tmp_path]
    driver.expect_stock_server(llama, arguments, talk)


@pytest.mark.parametrize("kind", ["f16", "q8_0", "q4_0"])
def test_the_context_shifts(driver, llama, tiny, kind):
    """It fills after 9 tokens, and again after 128 more."""
    command = completion(llama, tiny, *cache_of(kind), "--context-shift", "-v", prompt=243, n=150)
    result = driver.expect_stock_logits(*command)
    assert result.err.count("context full, swapping") == 2


@pytest.mark.parametrize("attention", ["on", "off"])
@pytest.mark.quick_on("cpu")
def test_a_deep_context(driver, llama, tiny, attention):
    """Stock's flash attention sums in F16, which at this depth takes it beyond the bound from its
    own plain attention. So that is the reference for both, with the cache that it runs fastest."""
    command = completion(llama, tiny, "-c", 4352, prompt=4100, n=4)
    stock = stock_logits(*command, "-fa", "off", "-ctk", "f32", "-ctv", "f32")
    expect_close(stock, logits_of(driver.run, [*command, "-fa", attention], stock)[0])


@pytest.mark.parametrize("cache", ["-kvu", "-no-kvu"])
@pytest.mark.parametrize("name", ["twin", "lfm2"])
def test_four_sequences_in_one_batch(driver, llama, model_of, name, cache):
    command = perplexity(llama, model_of(name, "Q4_0"), cache, chunks=4)
    result = driver.expect_stock_logits(*command)
    assert result.report["graphs"] == 1


@pytest.mark.parametrize("cache", ["-kvu", "-no-kvu"])
@pytest.mark.quick_on("cpu")
def test_clients_come_and_go(driver, llama_9222, tiny, cache):
    """Each starts from a copy of one shared prompt."""
    options = [
        "-np",
        4,
        "-ns",
        16,
        "-pps",
        "-n",
        4,
        "-c",
        2048 if cache == "-kvu" else 10240,
        "-s",
        1,
    ]
    driver.expect_stock_logits(llama_9222 / "llama-parallel", "-m", tiny, *options, cache, "-t", 1)
