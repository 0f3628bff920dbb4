"""Runs host programs with and without Outrigger."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

import hosts
from cache import Unavailable
from outrigger import BUILD, PLUGIN, through


@dataclass
class Result:
    status: int
    out: str
    err: str
    report: dict | None = None

    def ran_whole_on(self, device):
        others = sum(count for name, count in self.report["nodes"].items() if name != device)
        return self.report["nodes"][device] > 0 and others == 0


def packaged(build):
    try:
        return hosts.packaged_llama(build)
    except Unavailable as error:
        pytest.skip(str(error))


def libggml(host):
    return next(
        path for folder in (host, host.parent / "lib") for path in folder.glob("libggml.so")
    )


def sanitizer_settings():
    """A plugin built with AddressSanitizer needs its runtime loaded before anything else."""
    linked = subprocess.run(["ldd", PLUGIN], capture_output=True, text=True).stdout
    runtimes = [line.split()[2] for line in linked.splitlines() if "libasan" in line]
    if not runtimes:
        return {}
    # The runtime looks for C++'s at start, and the hosts have leaks of their own.
    return {"LD_PRELOAD": f"{runtimes[0]}:libstdc++.so.6", "ASAN_OPTIONS": "detect_leaks=0"}


def not_knowing(op):
    """The environment in which one of ggml's ops looks new to the plugin."""
    libraries = [sanitizer_settings().get("LD_PRELOAD"), str(BUILD / "tests" / "librenamed_op.so")]
    return {"LD_PRELOAD": ":".join(filter(None, libraries)), "RENAMED_OP": op}


def run(*command, env=None, check=True, stdin="", timeout=600, cwd=None):
    done = subprocess.run(
        [str(word) for word in command],
        env=os.environ | (env or {}),
        input=stdin,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=timeout,
        cwd=cwd,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return Result(done.returncode, done.stdout, done.stderr)


def peak_bytes(*command):
    measure = "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:], check=True)"
    measure += "; print('', r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
    return 1024 * int(run(sys.executable, "-c", measure, *command).out.split()[-1])


def rig(*command, device="cpu", options=(), env=None, **more):
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder, "report.json")
        front = through("--device", device, "--report", report, *options)
        result = run(*front, *command, env=sanitizer_settings() | (env or {}), **more)
        result.report = json.loads(report.read_text())
    return result


@dataclass
class Server:
    port: int
    folder: Path
    process: subprocess.Popen | None = None  # `outrigger run`, unless the server is stock
    report: dict | None = None
    log: str = ""

    def connection(self, path, body=None):
        """Has sent the request. Closing it early cancels that."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=600)
        method, data = ("GET", None) if body is None else ("POST", json.dumps(body))
        connection.request(method, path, data, {"Content-Type": "application/json"})
        return contextlib.closing(connection)

    def ask(self, path, body=None):
        with self.connection(path, body) as connection:
            response = connection.getresponse()
            text = response.read()
        if response.status != 200:
            raise OSError(f"{path} gave {response.status}: {text}")
        return json.loads(text)

    def is_ready(self):
        try:
            return self.ask("/health")["status"] == "ok"
        except OSError:
            return False

    def report_so_far(self):
        return json.loads((self.folder / "report.json").read_text())

    def log_so_far(self):
        return (self.folder / "log").read_text(errors="replace")


@contextlib.contextmanager
def serving(host, *arguments, device="cpu", options=(), env=None, status=0, front=None):
    """A llama-server on loopback: stock if `device` is None. Once stopped it has a report and a
    log."""
    with tempfile.TemporaryDirectory() as folder:
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            server = Server(probe.getsockname()[1], Path(folder))
        front = front or through("--device", device, *options)
        env = (env or {}) | (
            {"OUTRIGGER_REPORT": str(server.folder / "report.json")} if device else {}
        )
        command = [*(front if device else []), host / "llama-server", "--port", server.port]
        with open(server.folder / "log", "w") as log:
            server.process = subprocess.Popen(
                [str(word) for word in (*command, *arguments)],
                stdout=log,
                stderr=log,
                env=os.environ | (sanitizer_settings() if device else {}) | (env or {}),
            )
        try:
            deadline = time.monotonic() + 300
            while not server.is_ready():
                is_starting = server.process.poll() is None and time.monotonic() < deadline
                assert is_starting, server.log_so_far()[-3000:]
                time.sleep(0.05)
            yield server
        finally:
            server.process.terminate()
            try:
                server.process.wait(200)
            finally:
                server.process.kill()
        server.log = server.log_so_far()
        assert server.process.returncode == status, server.log[-3000:]
        if device:
            server.report = server.report_so_far()
