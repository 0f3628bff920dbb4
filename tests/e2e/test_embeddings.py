"""Sentence embeddings."""

import json

import numpy as np
import pytest

import encoders
import models
from cache import Unavailable
from drivers import POISON, error_of, watched
from running import run, serving

SENTENCES = [
    "A canoe with a float beside it.",
    "An outrigger keeps a small boat upright.",
    "Interest rates rose again in March.",
]


def embed(runner, host, model, *arguments):
    command = [host / "llama-embedding", "-m", model, "-p", "\n".join(SENTENCES), "-t", 1]
    options = ["--embd-output-format", "array", "--no-warmup", *arguments]
    return np.array(json.loads(runner(*command, *options, env=watched() | POISON).out))


def test_minilm(driver, llama_9222):
    try:
        model = models.minilm()
    except Unavailable as error:
        pytest.skip(f"no real weights: {error}")
    stock, ours = (embed(runner, llama_9222, model) for runner in (run, driver.run))
    print(f"NMSE {error_of(stock, ours):.2g}")
    assert ours.shape == (3, 384) and error_of(stock, ours) < 1e-5
    canoe, outrigger, interest = ours
    assert canoe @ outrigger > 0.4 and abs(canoe @ interest) < 0.2


@pytest.mark.parametrize("name", encoders.MODELS)
@pytest.mark.quick_on("cpu")
def test_the_bert_family(driver, llama_9222, model_of, name):
    options = [model_of(name), "--pooling", "mean"]
    stock, ours = (embed(runner, llama_9222, *options) for runner in (run, driver.run))
    assert ours.shape == (3, encoders.WIDTH) and error_of(stock, ours) < 1e-5
    assert error_of(ours[0], ours[1]) > 1e-3


@pytest.mark.parametrize("pooling", ["mean", "cls", "none"])
def test_the_server_with_each_pooling(driver, llama, model_of, pooling):
    arguments = ["-m", model_of("bert"), "--embeddings", "--pooling", pooling, "--no-warmup"]
    answers = []
    for device in (None, driver.name):
        with serving(llama, *arguments, "-t", 1, device=device, env=driver.env) as server:
            answer = server.ask("/embedding", {"content": SENTENCES[0]})
        answers.append(np.array(answer[0]["embedding"]))
    assert error_of(*answers) < 1e-5
    driver.expect_work(server.report)
