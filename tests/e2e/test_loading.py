"""Every way of getting weights into memory, and out again."""

import json
import re
import time

import pytest

import drivers
import models
from commands import complete, completion
from outrigger import through
from running import peak_bytes, run


@pytest.mark.parametrize(
    "way", ["--mmap", "--no-mmap", "--mlock", "--direct-io", "--check-tensors"]
)
def test_each_way_of_reading_the_file(driver, llama_9222, tiny, way):
    driver.expect_stock_logits(
        *completion(llama_9222, models.quantised(tiny, "Q4_0", llama_9222)), adding=[way]
    )


@pytest.mark.parametrize("way", ["--mmap", "--no-mmap"])
def test_a_model_in_several_files(driver, llama_9222, tiny, tmp_path, way):
    run(llama_9222 / "llama-gguf-split", "--split-max-tensors", 7, tiny, tmp_path / "part")
    first = tmp_path / "part-00001-of-00003.gguf"
    driver.expect_stock_logits(*completion(llama_9222, first, way))


@pytest.mark.sanitized
@pytest.mark.parametrize("mapped", [0, 1])
def test_one_model_takes_anothers_place(driver, llama_9222, tiny, model_of, mapped):
    """The second is likely to get the first's addresses, and finds its plans waiting."""
    files = ",".join(map(str, [tiny, model_of("twin"), tiny]))
    options = ["-p", 40, "-n", 2, "-r", 1, "--no-warmup", "-mmp", mapped, "-t", 1]
    result = driver.expect_stock_logits(llama_9222 / "llama-bench", "-m", files, *options)
    assert result.report["compiles"] == 2


def test_the_server_unloads_an_idle_model_and_loads_it_again(driver, llama, tiny):
    def talk(server):
        complete(server)
        deadline = time.monotonic() + 300
        while not server.ask("/props")["is_sleeping"]:
            assert time.monotonic() < deadline
            time.sleep(0.1)
        complete(server)

    driver.expect_stock_server(llama, ["-m", tiny, "-c", 256, "--sleep-idle-seconds", 1], talk)


def test_tied_embeddings_cost_no_more_than_an_output_matrix(driver, llama_9222, model_of):
    """The host looks tokens up in the table, and we multiply by it."""

    def cost(name):
        command = completion(llama_9222, model_of(name, "Q8_0"), "-v", prompt=1, n=2)
        result = driver.expect_stock_logits(*command)
        sizes = dict(re.findall(r"(\w+) model buffer size = +([\d.]+) MiB", result.err)[-2:])
        assert list(sizes) == ["CPU_Mapped", "RIG0"]
        copies = ("bytes_to_device", "weights_packed", "npu_bytes_packed", "et_weight_bytes")
        return float(sizes["RIG0"]), [result.report["counters"].get(each) for each in copies]

    (tied_size, tied_copies), (size, copies) = cost("twin"), cost("untied")
    assert tied_size <= size and tied_copies == copies


def test_a_real_tied_model_takes_no_more_memory_than_stock(llama, smollm2, tmp_path):
    command = completion(llama, models.quantised(smollm2, "Q8_0", llama), prompt=8, n=1)
    stock = peak_bytes(*command)
    ours = peak_bytes(*through("--device", "cpu", "--report", tmp_path / "report"), *command)
    print(f"{ours / 2**20:.0f} MiB at most, and {stock / 2**20:.0f} for stock")
    drivers.find("cpu").expect_work(json.loads((tmp_path / "report").read_text()))
    table = 49152 * 576 * 34 / 32
    assert ours < stock + table / 2
