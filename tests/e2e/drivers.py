"""Every driver, for the tests that ask for the `driver` fixture, and a comparison with stock that
works for any of llama.cpp's programs."""

import functools
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import gpus
from architectures import SHAPE
from logits import BOUND, divergences
from outrigger import BUILD
from running import rig, run, sanitizer_settings, serving

NAMES = ["cpu", "rknpu-sim", "et-sim", "vulkan", "opencl"]
# et-sim is slow to run, and PoCL to compile.
QUICK = ["cpu", "rknpu-sim", "vulkan"]
POISON = {"OUTRIGGER_POISON": "1"}


def watched():
    """The environment that preloads tests/ggml/save_results.c."""
    env = sanitizer_settings()
    libraries = [env.get("LD_PRELOAD"), str(BUILD / "tests" / "libsave_results.so")]
    return env | {"LD_PRELOAD": ":".join(filter(None, libraries))}


def saving_logits(path, replayed=None):
    """The environment in which a program saves each row of logits, and then goes on with those in
    the file `replayed`, so that it chooses the same tokens as the run that wrote them."""
    env = watched() | {"SAVE_RESULTS": str(path), "SAVE_ONLY": "result_output"}
    return env | ({"REPLAY_RESULTS": str(replayed)} if replayed else {})


def read_logits(path):
    return np.fromfile(path, "f4").reshape(-1, SHAPE.vocab)


def logits_of(runner, command, following=None, env=None, **more):
    """Every row of logits of a tiny model, and the run's result."""
    with tempfile.TemporaryDirectory() as folder:
        saved, replayed = Path(folder, "saved"), None
        if following is not None:
            following.tofile(replayed := Path(folder, "replayed"))
        result = runner(*command, env=saving_logits(saved, replayed) | (env or {}), **more)
        return read_logits(saved), result


@functools.cache
def stock_logits(*command):
    """Kept, since every driver asks for the same."""
    return logits_of(run, command)[0]


def expect_close(stock, ours):
    """The worst row counts, since a mean would hide one wrong token among hundreds."""
    assert ours.shape == stock.shape and stock.size > 0
    worst = divergences(stock, ours).max()
    print(f"{len(stock)} rows, of which the worst diverges by {worst:.2g}")
    assert worst <= BOUND


def error_of(stock, ours):
    """The normalised mean square error."""
    return np.sum((stock - ours) ** 2) / max(np.sum(stock**2), 1e-30)


def expect_far(one, other):
    """Shows that a feature changes the answer by much more than a comparison lets pass."""
    divergence = divergences(one, other).mean()
    assert divergence > 10 * BOUND, divergence


@dataclass(frozen=True)
class Driver:
    name: str
    env: dict

    def expect_work(self, report, declined_by=()):
        """`declined_by` names the drivers that leave a part of this work to `cpu` by design."""
        nodes, counters = report["nodes"], report["counters"]
        share = counters["weight_operations_on_device"] / counters["weight_operations"]
        assert nodes[self.name] > 0 and share > 0, report
        assert nodes["host"] == 0 and not counters.get("sim_misuses"), report
        if self.name in declined_by:
            return
        if self.name == "rknpu-sim":  # which takes only matmuls, and not the narrowest
            assert share >= 0.95, report
        else:
            assert share == 1 and (self.name == "cpu" or not nodes.get("cpu")), report

    def run(self, *command, env=None, beside=None, **exceptions):
        """Fails unless the driver did the work, without a warning. `beside` is a second device."""
        devices = f"{self.name},{beside}" if beside else self.name
        result = rig(*command, device=devices, env=self.env | (env or {}))
        kept = result.report["counters"].get("weight_operations_kept_by_host", 0)
        gpus.expect_silence(result, is_shared=kept > 0)
        self.expect_work(result.report, **exceptions)
        assert not beside or result.report["nodes"][beside] > 0
        return result

    def expect_stock_logits(self, *command, adding=(), **more):
        """`adding` holds arguments that stock is not given."""
        stock = stock_logits(*command)
        ours, result = logits_of(self.run, [*command, *adding], following=stock, **more)
        expect_close(stock, ours)
        return result

    def expect_stock_server(self, host, arguments, talk, **exceptions):
        """Calls talk(server) on stock and then on the driver. Returns the logits and our server."""
        with tempfile.TemporaryDirectory() as folder:
            stock, ours = Path(folder, "stock"), Path(folder, "ours")
            ours_env = self.env | saving_logits(ours, replayed=stock)
            for device, env in ((None, saving_logits(stock)), (self.name, ours_env)):
                with serving(
                    host, *arguments, "--no-warmup", "-t", 1, device=device, env=env
                ) as server:
                    talk(server)
            logits = read_logits(ours)
            expect_close(read_logits(stock), logits)
        assert "outrigger:" not in server.log
        self.expect_work(server.report, **exceptions)
        return logits, server


def find(name):
    """The cost model would keep a tiny model on the CPU."""
    env = gpus.find(name).env if name in gpus.DRIVERS else {}
    return Driver(name, env | {"OUTRIGGER_PLACE": "all"})
