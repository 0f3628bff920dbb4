"""The programs that are compared, and how one run of each is made and checked."""

import json
import os
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from cache import Unavailable
from outrigger import BUILD, through

Command = list[str | Path]


@dataclass(frozen=True)
class Side:
    name: str
    settings: tuple[str, ...]  # as llama-bench's options; each row keeps to its best
    build: Path | None = None  # of Outrigger, if this side uses it


FLASH_ON, FLASH_OFF = "-fa 1", "-fa 0"
STOCK = Side("stock", (FLASH_ON, FLASH_OFF))
OURS = Side("outrigger", STOCK.settings, BUILD)
IK = Side("ik", tuple(f"{flash} -rtr {repack}" for repack in (1, 0) for flash in STOCK.settings))


@dataclass
class Run:
    output: str
    errors: str
    peak_mebibytes: float
    seconds_to_output: float  # from the start of the process to its first byte
    handed_back: float = 0  # the share of the nodes that Outrigger left to the host


def ik_program() -> Path | None:
    given = os.environ.get("IK_LLAMA_BENCH")
    if given and not (Path(given).is_file() and os.access(given, os.X_OK)):
        raise Unavailable(f"IK_LLAMA_BENCH is {given}, which is not a program")
    return Path(given).resolve() if given else None


def run_measured(command: Command) -> Run:
    # Either of these would put the plugin into a run that is meant to be without it.
    ignored = ("GGML_BACKEND_PATH", "OUTRIGGER_DEVICE")
    env = {name: value for name, value in os.environ.items() if name not in ignored}
    with tempfile.TemporaryFile("w+", errors="replace") as err:
        start = time.monotonic()
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=err, env=env
        ) as process:
            assert process.stdout
            output = process.stdout.read(1)
            seconds = time.monotonic() - start
            output += process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        err.seek(0)
        errors = err.read()
    if status != 0 or "outrigger:" in errors:
        raise SystemExit(f"{' '.join(map(str, command))} failed:\n{errors[-2000:]}")
    return Run(output.decode(errors="replace"), errors, usage.ru_maxrss / 1024, seconds)


def run_as(side: Side, command: Command, device: str = "cpu") -> Run:
    """For Outrigger, also reads its report to see that the cpu driver did the work."""
    if not side.build:
        return run_measured(command)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "report.json")
        run = run_measured(
            through("--device", device, "--report", path, build=side.build) + command
        )
        report = json.loads(path.read_text())
    workers = {name for name, count in report["nodes"].items() if count}
    if workers - {"host", "kept_by_host"} != {"cpu"}:
        raise SystemExit(f"{command[0]} was meant to run on cpu, and ran on {report['nodes']}")
    run.handed_back = 1 - report["nodes"]["cpu"] / sum(report["nodes"].values())
    return run
