"""The cpu driver repacks weights only where the copy can take the place of the file's pages."""

import pytest

import models
from commands import completion
from explaining import bench, explain
from outrigger import BUILD, through
from running import peak_bytes, rig

SMALL_BOARD = {"LD_PRELOAD": str(BUILD / "tests" / "libsmall_board.so"), "BOARD_MIB": "100"}


@pytest.fixture
def model(llama_9222, smollm2):
    if not has_repacking():
        pytest.skip("this processor's kernels read weights as they are stored")
    return models.quantised(smollm2, "Q4_0", llama_9222)


def has_repacking():
    with open("/proc/cpuinfo") as features:
        return bool({"avx2", "asimddp"} & set(features.read().split()))


@pytest.mark.parametrize(
    "options, env, reason",
    [
        ([], {}, "were repacked once"),
        (["-mmp", "0"], {}, "not mapped from a file"),
        (["-mmp", "0"], {"OUTRIGGER_REPACK": "on"}, "were repacked once"),
        ([], {"OUTRIGGER_REPACK": "off"}, "OUTRIGGER_REPACK is off"),
        ([], SMALL_BOARD, "of the free memory"),
    ],
)
def test_explain_says_whether_weights_were_repacked(llama_9222, model, options, env, reason):
    command = bench(llama_9222, model, *options)
    result, _ = explain("--device", "cpu", "--node", "ffn_up-0", command=command, env=env)
    assert reason in " ".join(result.out.split())


@pytest.mark.usefixtures("model")
def test_a_tied_output_matrix_stays_in_the_file(llama_9222, model_of):
    command = bench(llama_9222, model_of("twin", "Q4_0"))
    result, _ = explain("--device", "cpu", "--node", "result_output", command=command)
    assert "the host looks tokens up in them" in " ".join(result.out.split())


def test_a_repacked_model_is_in_memory_once(llama_9222, model):
    command = completion(llama_9222, model, prompt=8, n=1)
    assert rig(*command).report["counters"]["weights_packed"] >= 30 * 7
    mapped, repacked = (
        peak_bytes("env", f"OUTRIGGER_REPACK={setting}", *through("--device", "cpu"), *command)
        for setting in ("off", "auto")
    )
    assert repacked < mapped + model.stat().st_size / 8
