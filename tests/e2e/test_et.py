"""Real hosts on et-sim, whose cache checker ends any run that breaks the chip's rules."""

import csv
import re

import numpy as np
import pytest

import drivers
import models
from commands import completion
from logits import mean_divergence, predictions
from outrigger import BUILD
from pictures import red_disc
from running import rig, run


def expect_one_launch_a_graph(result):
    counters = result.report["counters"]
    assert result.ran_whole_on("et-sim")
    assert counters["et_launches"] == counters["launches"] == result.report["graphs"]


def describe(host, decoder, encoder, folder, *arguments, n_floats):
    """Checks the image's embedding against stock's."""
    red_disc(folder / "disc.ppm", 512, 512)
    command = [host / "llama-mtmd-cli", "-m", decoder, "--mmproj", encoder, "--no-warmup"]
    command += ["--image", folder / "disc.ppm", "-c", "256", "--temp", "0", *arguments]
    env = {"LD_PRELOAD": str(BUILD / "tests" / "libsave_results.so")}
    run(*command, env=env | {"SAVE_RESULTS": str(folder / "stock")})
    result = rig(*command, device="et-sim", env=env | {"SAVE_RESULTS": str(folder / "ours")})

    stock, ours = (np.fromfile(folder / name, "f4", n_floats) for name in ("stock", "ours"))
    error = np.sum((stock - ours) ** 2) / np.sum(stock**2)
    print(f"NMSE of the embedding: {error:.2g}; {result.report}")
    assert stock.size == n_floats and error <= 1e-4
    expect_one_launch_a_graph(result)
    assert result.report["counters"]["et_tensor_operations"] > 0
    return result


@pytest.mark.parametrize("attention", ["on", "off"])
def test_generated_vision_model(llama, tiny, tmp_path, attention):
    options = ["-fa", attention, "-p", "what", "-n", "2", "--chat-template", "smolvlm"]
    describe(llama, tiny, models.generated("tiny-vision"), tmp_path, *options, n_floats=4 * 256)


@pytest.mark.slow
def test_smolvlm2(native, tmp_path):
    options = ["-fa", "on", "-p", "What shape is this?", "-n", "12"]
    result = describe(native, *models.smolvlm2(), tmp_path, *options, n_floats=64 * 576)
    assert "circle" in result.out.lower()


def divergence_from(stock, host, model, *arguments, context):
    ours, result = predictions(host, model, *arguments, device="et-sim", context=context)
    expect_one_launch_a_graph(result)
    return mean_divergence(stock, ours)


@pytest.mark.parametrize("batch", [1, 3, 64])
@pytest.mark.parametrize("attention", ["on", "off"])
def test_generated_decoder(llama, tiny, attention, batch):
    options = ["-fa", attention, "-ub", batch]
    stock, _ = predictions(llama, tiny, *options, context=64)
    assert divergence_from(stock, llama, tiny, *options, context=64) <= 1e-5


def test_a_mixture_of_experts_is_one_launch(llama, model_of):
    """The prompt is sorted by expert, and the single tokens are not."""
    command = completion(llama, model_of("mixture", "Q4_0"))
    expect_one_launch_a_graph(drivers.find("et-sim").expect_stock_logits(*command))


@pytest.mark.parametrize(
    ("keys", "values"), [("q8_0", "q4_0"), ("q4_1", "q5_0"), ("iq4_nl", "q5_1")]
)
def test_quantised_caches_stay_on_the_card(llama, tiny, keys, values):
    """A prompt, and then single tokens."""
    command = completion(llama, tiny, "-fa", "on", "-ctk", keys, "-ctv", values)
    expect_one_launch_a_graph(drivers.find("et-sim").expect_stock_logits(*command))


# The tensor unit takes the batch, and the vector unit the single tokens.
@pytest.mark.slow
@pytest.mark.parametrize(("context", "batch"), [(256, 256), (64, 1)])
@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_real_weights_stay_within_the_bound_for_cpu(native, smollm2, kind, context, batch):
    model = models.quantised(smollm2, kind, native)
    stock, unfused = (
        predictions(native, model, "-fa", attention, "-ub", batch, context=context)[0]
        for attention in ("on", "off")
    )
    own = mean_divergence(stock, unfused)
    divergence = divergence_from(stock, native, model, "-fa", "on", "-ub", batch, context=context)
    print(f"{kind}, batches of {batch}: {divergence:.6f}; stock from itself {own:.6f}")
    assert divergence <= max(0.002, 2 * own)


def test_a_decode_step_is_one_launch_and_moves_only_its_inputs_and_logits(llama, tiny):
    def counters(n_tokens):
        options = ["-p", "0", "-n", n_tokens, "-r", "1", "-fa", "1", "--no-warmup"]
        result = rig(llama / "llama-bench", "-m", tiny, *options, device="et-sim")
        expect_one_launch_a_graph(result)
        return result.report["counters"]

    few, many = counters(2), counters(12)
    step = {name: (many[name] - few[name]) / 10 for name in many}
    width, vocabulary, cells = 256, 512, 256
    # An embedding, a row of the mask, a position, the output's number, and a cell for K and for V.
    # The mask is F16 or F32, depending on the host.
    assert step["bytes_to_device"] - (4 * width + 4 + 4 + 2 * 8) in (2 * cells, 4 * cells)
    assert step["bytes_from_device"] == 4 * vocabulary
    assert step["et_launches"] == 1
    assert step["et_command_bytes"] == step["et_weight_bytes"] == 0


# ---- Upstream's op suite ----


def strictly(native, *arguments):
    command = [native / "test-backend-ops", *arguments, "-b", "RIG0"]
    return rig(*command, device="et-sim", options=["--strict"], timeout=7200)


def expect_all_to_pass(result, at_least):
    passed, total = map(int, re.search(r"(\d+)/(\d+) tests passed", result.out).groups())
    print(f"{passed} of {total} passed")
    assert passed == total >= at_least
    assert result.ran_whole_on("et-sim")


@pytest.mark.slow
def test_every_case_of_the_vision_ops_is_supported(native):
    cases = list(csv.DictReader(strictly(native, "support", "--output", "csv").out.splitlines()))
    for op, at_least in (("NORM", 20), ("GELU", 4), ("IM2COL", 54)):
        verdicts = [case["supported"] for case in cases if case["op_name"] == op]
        print(f"{op}: {verdicts.count('1')} of {len(verdicts)} supported")
        assert len(verdicts) >= at_least and set(verdicts) == {"1"}


@pytest.mark.slow
def test_backend_ops(native):
    """The largest attention cases, gated matmuls and recurrences would take minutes each."""
    affordable = r"^(?!hsk=256,.*,kv=(4096|16384),nb=512,)(?!.*,n=\d{5,},.*with_gate=)"
    affordable += r"(?!.*n_seq_tokens=\d{4})"
    expect_all_to_pass(strictly(native, "test", "-p", affordable), at_least=8000)
