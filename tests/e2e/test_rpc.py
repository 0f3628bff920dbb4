"""One model split over llama.cpp's RPC servers, on loopback, each with a different driver."""

import contextlib
import json
import socket
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

import hosts
import models
from logits import mean_divergence, predictions
from outrigger import BUILD, through
from running import rig, run


@dataclass
class Board:
    address: str
    report_file: Path

    def report(self):
        """A server never exits, so this waits for its report to settle."""
        while True:
            before = self.report_file.read_text()
            time.sleep(2.5)
            if self.report_file.read_text() == before:
                return json.loads(before)


@contextlib.contextmanager
def board(folder, device):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    report = folder / f"{device}.json"
    front = through("--device", device, "--place", "all", "--report", report)
    command = [*front, hosts.native_rpc() / "ggml-rpc-server", "-p", str(port), "-t", "1"]
    log = folder / f"{device}.log"
    with log.open("w") as file, subprocess.Popen(command, stdout=file, stderr=file) as server:
        try:
            deadline = time.monotonic() + 120
            while not is_listening(port):
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.05)
            yield Board(f"127.0.0.1:{port}", report)
            assert server.poll() is None and "outrigger:" not in log.read_text(), log.read_text()
        finally:
            server.terminate()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture
def boards(tmp_path, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(hosts.native_rpc()))
    with board(tmp_path, "cpu") as first, board(tmp_path, "rknpu-sim") as second:
        yield first, second


def over(boards, shares="1,1"):
    return ["--rpc", ",".join(each.address for each in boards), "-ngl", 99, "-ts", shares]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["F16", "Q8_0"])
def test_a_split_model_predicts_as_stock_does(native, eight_layers, boards, kind):
    model = models.quantised(eight_layers, kind, native)
    stock, _ = predictions(native, model, chunks=2)
    ours, _ = predictions(native, model, *over(boards), chunks=2)
    assert mean_divergence(stock, ours) <= 0.002
    cpu, npu = (each.report() for each in boards)
    assert cpu["nodes"]["cpu"] > 0 and npu["nodes"]["rknpu-sim"] > 0
    assert cpu["nodes"]["host"] == npu["nodes"]["host"] == 0
    assert npu["counters"]["weight_operations_on_device"] == npu["counters"]["weight_operations"]


@pytest.mark.slow
def test_real_weights_give_stocks_words(native, smollm2, boards):
    command = [native / "llama-completion", "-m", smollm2, "-p", "The capital of France is"]
    command += ["-n", 12, "--temp", 0, "-no-cnv", "-c", 256]
    stock, ours = run(*command), run(*command, *over(boards))
    assert "Paris" in stock.out and ours.out == stock.out
    cpu, npu = (each.report() for each in boards)
    assert cpu["nodes"]["cpu"] > 0 and npu["nodes"]["rknpu-sim"] > 0


@pytest.mark.slow
def test_weights_are_packed_once_for_a_client_and_plans_outlast_it(native, eight_layers, boards):
    command = [native / "llama-bench", "-m", eight_layers, "-r", 1, "-p", "40,70,100", "-n", 300]
    matrices_on_npu = 3 * 7 + 1  # three layers and the output
    for n_clients in (1, 2):
        run(*command, "-rpc", ",".join(each.address for each in boards), "-ts", "1/1")
        cpu, npu = (each.report() for each in boards)
        assert npu["counters"]["weights_packed"] == n_clients * matrices_on_npu
        for report in (cpu, npu):
            assert report["graphs"] > n_clients * 300 and report["compiles"] == 2
        assert cpu["counters"]["kernels"] < cpu["nodes"]["cpu"] / 2  # results are private


@pytest.mark.slow
def test_the_client_can_take_a_share_too(native, eight_layers, boards):
    stock, _ = predictions(native, eight_layers)
    ours, client = predictions(native, eight_layers, *over(boards, "1,1,1"), device="cpu")
    assert mean_divergence(stock, ours) <= 0.002 and client.ran_whole_on("cpu")
    assert all(each.report()["graphs"] > 0 for each in boards)


@pytest.mark.parametrize("device", ["cpu", "rknpu-sim"])
def test_a_host_that_hides_what_its_buffers_are_for_gets_the_same_plans(llama, tiny, device):
    command = [llama / "llama-bench", "-m", tiny, "-r", 1, "-p", 40, "-n", 8, "-t", 1]
    hiding = {"LD_PRELOAD": str(BUILD / "tests" / "libno_usage.so")}
    usual, hidden = (
        rig(*command, device=device, options=["--place", "all"], env=env).report
        for env in ({}, hiding)
    )
    assert usual["nodes"][device] > 0
    assert hidden["compiles"] == usual["compiles"] and hidden["nodes"] == usual["nodes"]
    for counter in ("kernels", "weights_packed", "folds"):
        assert hidden["counters"].get(counter) == usual["counters"].get(counter)
