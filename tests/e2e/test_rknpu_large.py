"""A model with Llama 2 7B's shapes. The simulator keeps two copies of it, so this needs 16 GiB."""

import json
import re
import resource
import subprocess
import time
from pathlib import Path

import gguf
import pytest

import make_model
from convert_smol import finish
from outrigger import PLUGIN

SHAPE = make_model.Decoder(4096, 11008, 32, 32, 32, 32000)


def kibibytes(path, name):
    found = re.search(rf"{name}:\s+(\d+) kB", Path(path).read_text())
    return int(found[1]) if found else 0


@pytest.mark.slow
def test_it_loads_with_few_descriptors_and_one_copy_of_its_weights(native, tmp_path):
    if kibibytes("/proc/meminfo", "MemAvailable") < 16 << 20:
        pytest.skip("this needs 16 GiB of free memory")
    model, report = tmp_path / "7b.gguf", tmp_path / "report.json"
    writer = gguf.GGUFWriter(model, "llama")
    weights = make_model.RepeatedBlocks(writer, gguf.GGMLQuantizationType.Q4_0)
    make_model.add_decoder(writer, weights, SHAPE)
    finish(writer)

    env = {"GGML_BACKEND_PATH": PLUGIN, "OUTRIGGER_DEVICE": "rknpu-sim"}
    env |= {"OUTRIGGER_PLACE": "all", "OUTRIGGER_REPORT": report}
    options = ["-dev", "RIG0", "-p", "2", "-n", "0", "-r", "1", "--no-warmup"]
    process = subprocess.Popen(
        [native / "llama-bench", "-m", model, *options],
        env=env,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024)),
    )
    anonymous, mapped_at_peak, shared = 0, 0, 0
    while process.poll() is None:
        status = f"/proc/{process.pid}/status"
        anonymous = max(anonymous, kibibytes(status, "RssAnon") << 10)
        if (now := kibibytes(status, "RssShmem")) > shared:
            shared, mapped_at_peak = now, kibibytes(status, "RssFile") << 10
        time.sleep(0.05)
    model.unlink()
    assert process.returncode == 0

    counters = json.loads(report.read_text())["counters"]
    packed, on_device = counters["npu_bytes_packed"], counters["sim_peak_bytes"]
    print(
        f"packed {packed >> 20} MiB; device {on_device >> 20}; anonymous {anonymous >> 20}; "
        f"mapped {mapped_at_peak >> 20}; {counters['sim_peak_descriptors']} descriptors"
    )
    assert counters["weight_operations_on_device"] == counters["weight_operations"]
    assert packed > 6.5e9 and anonymous + on_device <= 1.1 * packed
    assert mapped_at_peak < 0.1 * packed and counters["sim_misuses"] == 0
