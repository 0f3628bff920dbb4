"""Every type is read as the host reads it, and every cache type written as it writes it."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest

import architectures
import derive_grids
import gpus
from commands import completion
from converting import SHAPE
from running import libggml, rig

ROOT = Path(__file__).parents[2]


# How many numbers the host's ggml has for types, and how many of those are weights and caches.
@pytest.mark.parametrize(
    ("host", "n_numbers", "n_weights", "n_caches"),
    [("llama", 42, 26, 8), pytest.param("native", 44, 28, 9, marks=pytest.mark.slow)],
)
@pytest.mark.parametrize("device", ["ref", "cpu"])
def test_conversions_equal_the_hosts(request, device, host, n_numbers, n_weights, n_caches):
    script = Path(__file__).with_name("converting.py")
    library = libggml(request.getfixturevalue(host))
    result = rig(sys.executable, script, library, n_numbers, device=device, options=["--strict"])
    seen = json.loads(result.out)
    assert result.ran_whole_on(device)
    assert list(seen["unpacked"].values()) == [0] * n_weights, seen
    assert len(seen["stored"]) == n_caches
    # The host's compiler may fuse a multiply and an add, which moves a rare tie.
    assert max(seen["stored"].values()) <= SHAPE[0] * SHAPE[1] // 1000, seen


@pytest.mark.parametrize(
    ("host", "kind"),
    [("llama", "iq4_nl"), pytest.param("native", "f8_e4m3", marks=pytest.mark.slow)],
)
@gpus.on("vulkan", pytest.param("opencl", marks=pytest.mark.slow))
def test_a_cache_stays_on_the_gpu(request, gpu, tiny, host, kind):
    """A token sends its inputs, and brings back its logits."""

    def traffic(cache, n_tokens):
        options = "-fa", "on", "-ctk", cache, "-ctv", cache
        command = completion(request.getfixturevalue(host), tiny, *options, prompt=1, n=n_tokens)
        result = rig(*command, device=gpu.name, env=gpu.env)
        assert result.ran_whole_on(gpu.name)
        return np.array(
            [result.report["counters"][f"bytes_{way}_device"] for way in ("to", "from")]
        )

    sent, fetched = (traffic(kind, 12) - traffic(kind, 4)) / 8
    # llama.cpp rotates a quantised cache's keys and values, by matrices that it sets each time.
    embedding, mask, indices, rotations = 4 * architectures.WIDTH, 4 * 256, 32, 2 * 4 * 64 * 64
    assert embedding < sent <= embedding + mask + indices + rotations
    assert fetched == 4 * architectures.SHAPE.vocab


def test_the_grids_are_what_their_script_derives(llama):
    text = derive_grids.text(str(libggml(llama).with_name("libggml-base.so")))
    assert text == (ROOT / "src/formats/grids.inc").read_text()
