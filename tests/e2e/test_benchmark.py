"""The benchmarks. bench/compare.py is given made-up figures in place of timings."""

import dataclasses
import json
import re
import sys
from xml.etree import ElementTree

import pytest

from cache import CHECKOUT, Unavailable
from outrigger import COMMAND
from running import run

sys.path.append(str(CHECKOUT / "bench"))
import compare  # noqa: E402
import ops  # noqa: E402
import results  # noqa: E402
import sides  # noqa: E402
import tables  # noqa: E402
import trials  # noqa: E402
import workloads  # noqa: E402

BEST = {"stock": "-fa 0", "outrigger": "-fa 1", "ik": "-fa 1 -rtr 0"}
SPEEDS = {"stock": 10, "outrigger": 21.999, "ik": 15}


@pytest.fixture
def bench(tmp_path, monkeypatch, capsys):
    """Runs the command, and returns its rows by name and the trials that it made."""
    calls = []

    def trial(side, setting, threads):
        calls.append((side.name, setting))
        speed = SPEEDS[side.name] / (1 if setting == BEST[side.name] else 2)
        figures = {row.figure: speed for each in real for row in each.rows}
        return figures | {
            trials.MILLISECONDS: 1000 / speed,
            trials.MEMORY: 10 * speed,
            trials.MEMORY_BOUND: 200,
            trials.BYTES_FOR_A_TOKEN: 1e9,
            trials.HANDED_BACK: 0,
        }

    def command(*words):
        calls.clear()
        files = ["--results", str(tmp_path / "saved.json"), "--chart", str(tmp_path / "chart.svg")]
        monkeypatch.setattr(sys, "argv", ["compare.py", *files, *words])
        compare.main()
        lines = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines()]
        return {cells[0]: cells[1:] for cells in lines if len(cells) > 1}, list(calls)

    real = workloads.target_workloads()
    made_up = [dataclasses.replace(each, trial=trial) for each in real]
    monkeypatch.setattr(compare, "target_workloads", lambda: made_up)
    monkeypatch.setattr(compare, "read_bandwidth", lambda threads: 25e9)
    monkeypatch.delenv("IK_LLAMA_BENCH", raising=False)
    return command


def test_each_side_finds_its_best_setting_once(bench):
    _, calls = bench("1b Q4_0 pp512")
    stock, ours = (("stock", BEST["stock"]), ("outrigger", BEST["outrigger"]))
    assert len(set(calls[:4])) == 4 and calls[4:] == [ours, stock, stock, ours]
    assert bench("1b Q4_0 pp512", "--rounds", "1")[1] == [stock, ours]
    assert len(bench("1b Q4_0 pp512", "--rounds", "1", "--retune")[1]) == 4


def test_ratios_are_rounded_down_and_no_share_is_over_the_whole(bench, monkeypatch):
    monkeypatch.setenv("IK_LLAMA_BENCH", sys.executable)
    rows, _ = bench("1b Q4_0", "whisper")
    figures = ["tokens/s", "10.0", "15.0", "22.0", "2.19 (2.19 to 2.19)", "1.46"]
    assert rows["llama-1b Q4_0, pp512"] == [*figures, ""]
    assert rows["llama-1b Q4_0, tg32"] == [*figures, "87%"]
    assert rows["llama-1b Q4_0, peak memory"] == ["100", "150", "220", "200"]
    assert rows["whisper-tiny, encode"][:5] == ["ms", "100", "", "45.5", "2.19 (2.19 to 2.19)"]
    monkeypatch.setattr(compare, "read_bandwidth", lambda threads: 20e9)
    assert bench("1b Q4_0 tg32")[0]["llama-1b Q4_0, tg32"] == figures


def test_pieces_add_up_and_only_the_whole_table_draws_the_chart(bench, tmp_path):
    chart = tmp_path / "chart.svg"
    bench("targets llama-1b", "--rounds", "1")
    rows, calls = bench("targets", "--saved")
    assert rows["whisper-tiny, encode"][0] == "not measured" and not calls
    bench("targets smol", "targets small", "qwen", "granite", "whisper", "--rounds", "1")
    bench("whisper", "--rounds", "2", "--add")
    saved = json.loads((tmp_path / "saved.json").read_text())
    assert len(saved["whisper-tiny, encode"]["rounds"]["stock"]) == 3 and not chart.exists()
    bench("targets", "--saved")
    words = list(ElementTree.parse(chart).getroot().itertext())
    assert "whisper-tiny, encode" in words and "2.19\u00d7" in words


def test_a_batch_is_priced_in_single_tokens(bench, tmp_path):
    bench("batch of", "--rounds", "1")
    saved = results.load(tmp_path / "saved.json")
    assert "outrigger 4.00 (4.00 to 4.00)" in tables.cost_of_a_batch(saved, 4)


def test_the_op_sweep_names_the_cases_that_are_slower():
    said = ops.summary({"level": 0.9, "slow": 0.8, "fast": 3})
    assert said == "3 cases, with a median of 0.90. Over 15% slower than stock: slow (0.80)."


def test_bad_input_is_named(bench, tmp_path, monkeypatch):
    monkeypatch.setenv("IK_LLAMA_BENCH", str(tmp_path))
    with pytest.raises(Unavailable, match="IK_LLAMA_BENCH is .* not a program"):
        bench("whisper")
    (tmp_path / "saved.json").write_text("[1]")
    with pytest.raises(Unavailable, match="does not hold saved results"):
        bench("--saved")


def test_a_run_that_never_reaches_the_driver_is_refused():
    with pytest.raises(SystemExit, match="no graph reached Outrigger"):
        sides.run_as(sides.OURS, ["true"])


@pytest.mark.slow
def test_the_cpus_page_holds_every_kernel_to_a_ceiling():
    page = run(COMMAND, "bench", "--device", "cpu").out
    ceilings = set(re.findall(r"^  (\S+) +[\d.]+ G\S+/s +[a-z]", page, re.MULTILINE))
    assert {"memory", "f32", "i16", "i8"} <= ceilings and len(page.splitlines()) <= 50
    for kernel in ("f16", "q4_0", "q6_k", "attention", "convolution", "RMS norm", "softmax", "add"):
        line = re.search(rf"^  {kernel}\b.*", page, re.MULTILINE)[0]
        bounds = re.findall(r"\d+% (\S+)", line)
        assert bounds and set(bounds) <= ceilings, line
