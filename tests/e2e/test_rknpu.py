"""The Rockchip driver under real hosts, with the software model in place of a board."""

import os
import re

import pytest

import architectures
import models
import npu_replay
import npu_timeline
from explaining import bench, explain
from logits import expect_stock_predictions, mean_divergence, predictions
from outrigger import BUILD, COMMAND
from pictures import describe
from running import rig, run, sanitizer_settings

SIM = "rknpu-sim"
EVERYTHING = {"OUTRIGGER_PLACE": "all"}


@pytest.fixture(autouse=True)
def usual_constants(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))


@pytest.fixture
def tiny_q8(llama, tiny):
    return models.quantised(tiny, "Q8_0", llama)


def share_on_npu(result):
    counters = result.report["counters"]
    assert counters["sim_misuses"] == 0 and result.report["nodes"]["host"] == 0
    return counters["weight_operations_on_device"] / counters["weight_operations"]


def most_splits(result):
    return max(int(count) for count in re.findall(r"graph.* splits += (\d+)", result.err))


@pytest.mark.sanitized
@pytest.mark.parametrize(
    "arguments", ["-fa on", "-fa off", "-fa on -ctk q8_0 -ctv q8_0", "-fa off -ub 1"]
)
def test_each_kind_of_attention(llama, tiny_q8, arguments):
    result = expect_stock_predictions(
        llama, tiny_q8, *arguments.split(), device=SIM, env=EVERYTHING
    )
    assert share_on_npu(result) == 1
    assert result.report["counters"].get("npu_attentions", 0) == (0 if "-ub" in arguments else 2)


@pytest.mark.parametrize("architecture", ["qwen3", "gemma3", "qwen3moe"])
def test_other_decoders(llama, tmp_path, architecture):
    model = tmp_path / "quantised.gguf"
    run(llama / "llama-quantize", architectures.write(architecture, tmp_path), model, "Q8_0")
    assert share_on_npu(expect_stock_predictions(llama, model, device=SIM, env=EVERYTHING)) > 0.99


def test_the_cost_model_gives_the_npu_a_real_prompt_in_two_splits(llama, smollm2):
    model = models.quantised(smollm2, "Q8_0", llama)
    options = ["-p", "512", "-n", "0", "-r", "1", "--no-warmup", "-v"]
    result = rig(llama / "llama-bench", "-m", model, *options, device=SIM)
    print(f"{share_on_npu(result):.4f} of the weights' arithmetic")
    assert share_on_npu(result) >= 0.95 and most_splits(result) <= 2
    assert "CPU_REPACK model buffer" not in result.err  # which fails for a model larger than memory


@pytest.mark.parametrize("attention", ["0", "1"])
def test_steady_decoding_makes_nothing(llama, tiny_q8, attention):
    def made(n_tokens):
        options = ["-fa", attention, "-p", "0", "-n", n_tokens, "-r", "1"]
        result = rig(llama / "llama-bench", "-m", tiny_q8, *options, device=SIM, env=EVERYTHING)
        counters = result.report["counters"]
        assert share_on_npu(result) == 1 and counters["sim_runs"] > 30 * n_tokens
        return counters["sim_contexts"], counters["sim_allocations"], result.report["compiles"]

    assert made(4) == made(300)


def test_a_generated_vision_model(llama, tiny, tmp_path):
    options = ["-p", "what", "-n", "2", "--chat-template", "smolvlm"]
    encoder = models.generated("tiny-vision")
    result, _ = describe(
        llama, tiny, encoder, tmp_path, *options, n_floats=4 * 256, device=SIM, env=EVERYTHING
    )
    assert share_on_npu(result) == 1 and result.report["counters"]["npu_attentions"] >= 2


@pytest.mark.parametrize(
    "faults, warnings",
    [
        ("bind@90+", ["the NPU has failed"]),
        ("run@39", ["the NPU has failed"]),
        ("zeros@39+", ["the NPU has failed"]),
        ("hang@39", ["the NPU has failed", "memory is left until the program ends"]),
        ("free@24", ["rknn_destroy_mem failed"]),
        ("destroy@2", ["rknn_matmul_destroy failed"]),
        ("dead-core=1,dead-core=2", ["core 1 is not used", "core 2 is not used"]),
        ("zeros=int8", ["int8 arithmetic is not used"]),
        ("domain-mib=9", ["stays on the CPU"]),
    ],
)
def test_a_fault_leaves_the_answers_right(llama, tiny_q8, faults, warnings):
    env = EVERYTHING | {"OUTRIGGER_RKNPU_SIM": faults, "RKNPU_DOMAINS": "0"}
    result = expect_stock_predictions(llama, tiny_q8, "-ub", "32", device=SIM, env=env)
    said = set(re.findall(r"outrigger: (.*)", result.err))
    assert len(said) == len(warnings) and all(any(w in line for line in said) for w in warnings)
    assert result.err.count("the NPU has failed") <= 1
    counters = result.report["counters"]
    # On a board each such call waits six seconds. Five other lanes may have begun one.
    assert counters["sim_misuses"] == 0 and counters.get("sim_calls_while_hung", 0) <= 6


@pytest.mark.slow
def test_small_domains_cost_shorter_tiles_and_not_the_npu(llama):
    model = models.quantised(models.generated("wide-hidden"), "Q8_0", llama)
    options = ["-p", "512", "-n", "0", "-r", "1", "--no-warmup"]
    env = {"OUTRIGGER_RKNPU_SIM": "domain-mib=48"}
    result = rig(llama / "llama-bench", "-m", model, *options, device=SIM, env=env)
    print(f"{share_on_npu(result):.4f} of the weights' arithmetic")
    assert share_on_npu(result) >= 0.95 and "outrigger:" not in result.err


def test_a_model_too_large_for_the_npu_keeps_the_rest_on_the_cpu(llama, eight_layers):
    env = EVERYTHING | {"OUTRIGGER_RKNPU_MEMORY": "4"}
    result = expect_stock_predictions(llama, eight_layers, device=SIM, env=env)
    assert 0.3 < share_on_npu(result) < 0.6 and "outrigger:" not in result.err
    assert result.report["counters"]["npu_bytes_packed"] <= 4 << 20


def test_a_model_that_is_unloaded_leaves_its_memory_to_the_next(llama, tiny_q8, tmp_path):
    def run_in_turn(*files, **limit):
        options = ["-p", "2", "-n", "0", "-r", "1", "--no-warmup"]
        names = ",".join(map(str, files))
        return rig(llama / "llama-bench", "-m", names, *options, device=SIM, env=EVERYTHING | limit)

    other = tmp_path / "other.gguf"
    other.symlink_to(tiny_q8)
    size = run_in_turn(tiny_q8).report["counters"]["npu_bytes_packed"]
    result = run_in_turn(tiny_q8, other, tiny_q8, OUTRIGGER_RKNPU_MEMORY=str((size >> 20) + 1))
    assert size > 1 << 20 and result.report["counters"]["npu_bytes_packed"] == 3 * size
    assert share_on_npu(result) == 1 and "outrigger:" not in result.err


@pytest.mark.sanitized
@pytest.mark.parametrize("pipeline", ["", "W4A4_HADAMARD"])
def test_verify_allows_for_the_pipelines_rounding(llama, tiny_q8, tmp_path, pipeline):
    command = [llama / "llama-bench", "-m", tiny_q8, "-p", "40", "-n", "2", "-r", "1"]
    env = EVERYTHING | {"RKNPU_HYBRID": pipeline}
    result = rig(*command, device=SIM, options=["--verify"], env=env, cwd=tmp_path)
    assert result.report["counters"]["regions_verified"] >= 30


def test_explain_says_when_the_npu_lacks_only_memory(llama, eight_layers):
    env = EVERYTHING | {"OUTRIGGER_RKNPU_MEMORY": "4"}
    _, (graph,) = explain("--device", SIM, command=bench(llama, eight_layers), env=env)
    (cause,) = [each for each in graph["causes"] if "its weight needs" in each["what"]]
    assert re.match(r"\d+ MUL_MAT in ", cause["what"]) and "more memory" in cause["advice"]


def test_explain_gives_the_pipeline_and_the_reason(llama, tiny_q8):
    options = ["--device", SIM, "--place", "all", "--node", "ffn_up-0"]
    command = [llama / "llama-bench", "-m", tiny_q8, "-p", "40", "-n", "0", "-r", "1"]
    result = run(COMMAND, "explain", *options, "--", *command)
    assert "W8A8_HADAMARD, because it is the accurate one" in " ".join(
        (result.out + result.err).split()
    )


@pytest.fixture
def board(tmp_path):
    """The settings under which the software model passes for an RK3576 and its library."""
    tree = tmp_path / "proc" / "device-tree"
    tree.mkdir(parents=True)
    (tree / "compatible").write_bytes(b"maker,board\0rockchip,rk3576\0")
    (tmp_path / "librknnrt.so").symlink_to(BUILD / "lib" / "librknnrt-sim.so")
    return {
        "OUTRIGGER_SYSROOT": str(tmp_path),
        "LD_LIBRARY_PATH": f"{tmp_path}:{os.environ.get('LD_LIBRARY_PATH', '')}",
        "OUTRIGGER_RKNPU_SIM": "chip=RK3576",
    }


@pytest.mark.parametrize("binds, bound_per_second", [("", 13e9), ("quick-binds", 4e12)])
def test_a_board_measures_itself_once(llama, tiny_q8, board, tmp_path, binds, bound_per_second):
    def prompt():
        env = board | {"OUTRIGGER_RKNPU_SIM": f"chip=RK3576,{binds}"}
        options = ["-p", "128", "-n", "0", "-r", "1"]
        result = rig(llama / "llama-bench", "-m", tiny_q8, *options, device="auto", env=env)
        assert "outrigger:" not in result.err
        return result

    counters = prompt().report["counters"]
    saved = tmp_path / "config" / "outrigger" / "rknpu-RK3576-x2.txt"
    costs = {name: int(n) for name, n in map(str.split, saved.read_text().splitlines()[1:])}
    assert costs["bound_bytes_per_second"] == pytest.approx(bound_per_second, rel=0.1)
    assert costs["synced_bytes_per_second"] == pytest.approx(13e9, rel=0.1)
    assert costs["bytes_per_second"] == pytest.approx(22e9, rel=0.1)
    assert costs["int4_context_nanoseconds"] == pytest.approx(32e6, rel=0.1)
    assert counters["sim_nanoseconds"] < 1e9  # by the model's clock

    for cpu_speed, share in ((10**9, 1), (10**14, 0)):
        edited = re.sub(r"(cpu_\w+) \d+", rf"\1 {cpu_speed}", saved.read_text())
        saved.write_text(edited)
        assert round(share_on_npu(prompt())) == share and saved.read_text() == edited


def test_a_board_that_cannot_save_its_constants_still_runs(llama, tiny_q8, board):
    env = board | {"XDG_CONFIG_HOME": "/dev/null"}
    result = expect_stock_predictions(llama, tiny_q8, device="auto", env=env)
    assert result.err.count("rknpu will measure its speed again next time") == 1


def test_the_clock_agrees_with_a_published_run_of_another_driver():
    shapes, published = npu_timeline.REPLAYED["Qwen2.5-1.5B"]
    assert npu_replay.tokens_per_second(shapes, 128) == pytest.approx(published[128], rel=0.15)


def test_auto_finds_a_board_and_its_library(llama, tiny_q8, board):
    env = EVERYTHING | board
    result = expect_stock_predictions(llama, tiny_q8, device="auto", env=env)
    assert result.report["nodes"]["rknpu"] > 0 and share_on_npu(result) == 1
    assert "the RK3576's NPU, with 2 cores" in run(COMMAND, "devices", env=env).out


@pytest.mark.sanitized
def test_check_makes_one_page():
    env = sanitizer_settings() | {"OUTRIGGER_RKNPU_SIM": "dead-core=2"}
    page = run(COMMAND, "check", "--device", SIM, "--filter", "alone,model-sized", env=env).out
    assert "core 2: rknn_matmul_run failed" in page and "stated error of 1.5%" in page
    assert page.endswith(" 0 failed\n") and len(page.splitlines()) <= 50


@pytest.mark.parametrize(
    "cases",
    ["epilogues,stores,strides,data,random", pytest.param("/", marks=pytest.mark.slow)],
)
def test_generated_cases_pass(cases):
    page = run(COMMAND, "check", "--device", SIM, "--filter", cases).out
    assert int(re.search(r"in all +(\d+) passed, \d+ declined, 0 failed", page)[1]) > 400


def test_bench_makes_one_page_and_saves_its_constants(tmp_path):
    page = run(COMMAND, "bench", "--device", SIM, "--save").out
    assert "software model" in page and len(page.splitlines()) <= 50
    assert len(re.findall(r"\d\.\d\dx$", page, re.MULTILINE)) == 9
    saved = tmp_path / "config" / "outrigger" / "rknpu-sim-RK3588-x3.txt"
    assert f"saved in {saved}" in page and "int8_operations_per_second" in saved.read_text()
    assert "ignored" not in run(COMMAND, "devices").err
    refused = run(COMMAND, "bench", "--device", "cpu", "--save", check=False)
    assert refused.status == 2 and "cpu has no constants to save" in refused.err


# Each bound is a little above what docs/rknpu.md gives.
DIVERGENCES = {
    "smollm2": {
        "W16A16_STANDARD": 0.004,
        "W16A16_HADAMARD": 0.004,
        "W8A8_HADAMARD": 0.005,
        "W8A8_STANDARD": 0.04,
        "W4_MIXED": 0.25,
        "W4A8_HADAMARD": 0.35,
        "W4A8_STANDARD": 2.5,
        "W4A4_HADAMARD": 0.6,
    },
    "smollm2_360m": {"W16A16_STANDARD": 0.004, "W8A8_HADAMARD": 0.004, "W4_MIXED": 0.15},
    "gpt2": {"W16A16_STANDARD": 0.045, "W8A8_HADAMARD": 0.045, "W4_MIXED": 0.2},
}


@pytest.mark.slow
@pytest.mark.parametrize("name", DIVERGENCES)
def test_divergence_of_each_pipeline_from_stock(native, name):
    model = models.quantised(getattr(models, name)(), "Q8_0", native)
    size = {"context": 512, "chunks": 6}
    stock, _ = predictions(native, model, **size)
    for pipeline, bound in DIVERGENCES[name].items():
        env = EVERYTHING | {"RKNPU_HYBRID": pipeline}
        ours, result = predictions(native, model, device=SIM, env=env, **size)
        divergence, packed = (
            mean_divergence(stock, ours),
            result.report["counters"]["npu_bytes_packed"],
        )
        print(f"{name}, {pipeline}: {divergence:.4f}, with {packed >> 20} MiB of weights")
        assert share_on_npu(result) == 1 and divergence <= bound


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["on", "off"])
@pytest.mark.parametrize("env, attends_on", [({}, "cpu"), (EVERYTHING, SIM)], ids=["cost", "all"])
def test_smolvlm2(native, tmp_path, attention, env, attends_on):
    """Its encoder's heads are too short for the cost model to give them to the NPU."""
    options = ["-fa", attention, "-p", "What shape is this?", "-n", "24", "-v"]
    result, encoding = describe(
        native, *models.smolvlm2(), tmp_path, *options, n_floats=64 * 576, device=SIM, env=env
    )
    print(f"{share_on_npu(result):.4f} of the weights' arithmetic")
    assert "circle" in result.out.lower()
    assert share_on_npu(result) >= 0.95 and most_splits(result) <= 2
    products = re.findall(r" = (attention|conv) .*?# ([\w-]+)", "\n".join(encoding.after))
    assert products == [("conv", SIM)] + 12 * [("attention", attends_on)]
    assert (result.report["counters"].get("npu_attentions", 0) >= 12) == (attends_on == SIM)


@pytest.mark.slow
def test_backend_ops(native):
    """Its inputs are not seeded, so a failure counts if it repeats in two runs of three."""
    command = [native / "test-backend-ops", "test", "-b", "RIG0", "-o", "MUL_MAT,MUL_MAT_ID"]
    failures = []
    for _ in range(3):
        result = rig(*command, device=SIM, options=["--strict"], check=False, timeout=3600)
        passed, total = map(int, re.search(r"(\d+)/(\d+) tests passed", result.out).groups())
        print(f"{passed} of {total} passed")
        assert total >= 500 and result.ran_whole_on(SIM)
        failed = set(re.findall(r"(MUL_MAT\w*\(.*\)): .*FAIL", result.out))
        assert len(failed) == total - passed and not any(failed & each for each in failures)
        failures.append(failed)
        if len(failures) == 2 and not any(failures):
            break


@pytest.mark.slow
def test_llama_archs(native):
    result = rig(native / "test-llama-archs", device=SIM, env=EVERYTHING, timeout=3600)
    table = re.sub(r"\x1b\[[0-9;]*m", "", result.out + result.err)
    n_passed = len(re.findall(r"RIG0.*\| *OK", table))
    print(f"{n_passed} rows passed")
    assert "nan)" not in table and "FAIL" not in table and n_passed >= 126
    counters = result.report["counters"]
    assert counters["weight_operations_on_device"] > 0.9 * counters["weight_operations"]
    assert counters["sim_misuses"] == 0
