"""A ggml that we do not serve gets every call that it would have had without us, and no other.

The libraries are in tests/ggml/private.
"""

import sys
from pathlib import Path

import pytest

from outrigger import BUILD, COMMAND
from running import libggml, run, sanitizer_settings


def opening(steps, **others):
    def step(words):
        action, _, name = words.partition(":")
        return f"{action}:{others.get(name, BUILD / f'tests/private/libprivate_{name}.so')}"

    return [sys.executable, Path(__file__).with_name("opening.py"), *map(step, steps.split())]


def under(verb, command):
    words = [COMMAND, verb, "--device", "cpu", "--", *command]
    result = run(*words, env=sanitizer_settings(), check=False)
    assert result.status == (verb == "explain"), result.err  # which has seen no graph
    return result


STEPS = {
    "renamed": "local:renamed use_ggml:renamed count_devices:renamed",
    "static": "local:static use_ggml:static count_devices:static",
    "no loader": "local:closed use_ggml:closed",
    "underlinked": "local:static local:underlinked local:renamed use_ggml:underlinked",
    "two": "local:renamed local:static use_ggml:static use_ggml:renamed use_ggml:static",
    "global after": "local:renamed global:static use_ggml:renamed use_ggml:static",
    "global before": "global:static local:renamed use_ggml:renamed",
    "replaced": "local:static use_ggml:static close:static local:closed use_ggml:closed",
}


@pytest.mark.sanitized
@pytest.mark.parametrize("verb", ["run", "explain"])
@pytest.mark.parametrize("steps", STEPS.values(), ids=STEPS)
def test_it_behaves_as_it_does_alone(verb, steps):
    command = opening(steps)
    stock = run(*command, env=sanitizer_settings()).out
    assert "placed 1" in stock and under(verb, command).out == stock


def test_each_is_told_once_why_it_goes_without():
    assert under("run", opening(STEPS["two"])).err.count("goes on without Outrigger") == 2


def test_a_real_ggml_is_served_after_one_that_is_not(llama):
    steps = STEPS["static"] + " local:real llama_supports_gpu_offload:real use_ggml:static"
    command = opening(steps, real=libggml(llama).with_name("libllama.so"))
    stock = run(*command, env=sanitizer_settings()).out
    assert "offload 0" in stock
    assert under("run", command).out == stock.replace("offload 0", "offload 1")
