"""SmolLM2-135M-Instruct, with its real weights."""

import re

import pytest

import models
from logits import mean_divergence, predictions
from running import rig, serving

QUESTION = "What is the capital of France?"


def test_llama_cli_answers_in_two_splits(llama, smollm2):
    options = ["-p", QUESTION, "--single-turn", "--temp", "0", "-n", "16", "-c", "512", "-v"]
    result = rig(llama / "llama-cli", "-m", smollm2, *options)
    assert "Paris" in result.out
    assert result.ran_whole_on("cpu")
    splits = re.findall(r"graph.* splits += (\d+)", result.err)
    assert splits and all(int(count) <= 2 for count in splits)


def test_llama_server_answers(llama, smollm2):
    chat = {"messages": [{"role": "user", "content": QUESTION}], "temperature": 0, "max_tokens": 16}
    with serving(llama, "-m", smollm2, "-c", "512") as server:
        assert (
            "Paris" in server.ask("/v1/chat/completions", chat)["choices"][0]["message"]["content"]
        )
    assert server.report["nodes"]["cpu"] > 0 and server.report["nodes"]["host"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["F16", "Q8_0", "Q4_K_M"])
def test_divergence_from_stock(native, smollm2, kind):
    model = models.quantised(smollm2, kind, native)
    size = {"context": 512, "chunks": 6}
    stock, _ = predictions(native, model, "-fa", "on", **size)
    own = mean_divergence(stock, predictions(native, model, "-fa", "off", **size)[0])
    for attention in ("on", "off"):
        ours, result = predictions(native, model, "-fa", attention, device="cpu", **size)
        divergence = mean_divergence(stock, ours)
        print(f"{kind}, flash attention {attention}: {divergence:.6f}; stock from itself {own:.6f}")
        assert result.ran_whole_on("cpu")
        assert divergence <= max(0.002, 2 * own)
