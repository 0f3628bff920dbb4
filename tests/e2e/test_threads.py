"""How many threads work, on which cores, and after a fork.

The programs are in tests/ggml/contexts.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest

import hosts
from outrigger import BUILD, through
from processes import children_of, status_of, until
from running import libggml, run, sanitizer_settings

CORES = sorted(core for core in os.sched_getaffinity(0) if core < 64)[:2]
pytestmark = pytest.mark.skipif(len(CORES) < 2, reason="it needs two cores")
FIRST, SECOND = 1 << CORES[0], 1 << CORES[-1]
BOTH = FIRST | SECOND
ON_TWO_CORES = ["taskset", f"{BOTH:x}"]
WORK = pytest.mark.parametrize("work", ["ours", "handed-back"])


@pytest.fixture(params=["packaged", "wheel"])
def library(request, llama):
    """The first has LLVM's OpenMP, and the second a renamed copy of GNU's."""
    if request.param == "packaged":
        return libggml(llama)
    return next(hosts.wheels().glob("pywhispercpp.libs/libggml-????????.so*"))


def run_program(name, *arguments, **variables):
    env = {"OUTRIGGER_DEVICE": "cpu", "ASAN_OPTIONS": "detect_leaks=0", "OPENBLAS_NUM_THREADS": "1"}
    return run(*ON_TWO_CORES, BUILD / "tests" / name, *arguments, env=env | variables)


def masks_of_threads(library, work, n_threads, *pools, **variables):
    """For each pool, which is a mask and whether it is strict."""
    words = [word for mask, is_strict in pools for word in (f"{mask:x}", int(is_strict))]
    out = run_program("threads", library, work, n_threads, *words, **variables).out
    return [sorted(int(mask, 16) for mask in line.split()) for line in out.splitlines()]


@WORK
def test_there_is_at_most_one_thread_for_each_core(library, work):
    assert len(masks_of_threads(library, work, 16)[0]) == 2


@WORK
def test_openmps_places_count_as_cores(library, work):
    assert len(masks_of_threads(library, work, 16, OMP_PROC_BIND="true")[0]) == 2


@WORK
@pytest.mark.parametrize("quota, n_threads", [(100_000, 1), (150_000, 2)])
def test_a_cpu_quota_limits_the_threads(llama, tmp_path, work, quota, n_threads):
    files = {"proc/self/cgroup": "0::/pod/app\n", "sys/fs/cgroup/pod/cpu.max": f"{quota} 100000\n"}
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    (masks,) = masks_of_threads(libggml(llama), work, 16, OUTRIGGER_SYSROOT=str(tmp_path))
    assert len(masks) == n_threads


@WORK
def test_a_mask_limits_the_threads_and_their_cores(library, work):
    assert masks_of_threads(library, work, 16, (SECOND, False)) == [[SECOND]]


@WORK
def test_each_graph_follows_the_mask_of_its_own_pool(library, work):
    pools = [(BOTH, True), (BOTH, False), (BOTH, True), (0, False)]
    assert masks_of_threads(library, work, 2, *pools) == [[FIRST, SECOND], [BOTH, BOTH]] * 2


@pytest.mark.skipif(os.cpu_count() >= 64, reason="it needs a core that does not exist")
def test_cores_that_do_not_exist_are_passed_over(llama):
    pools = [(1 << 63, False), (1 << 63 | BOTH, True)]
    found = masks_of_threads(libggml(llama), "ours", 16, *pools)
    assert len(found[0]) == 2 and found[1] == [FIRST, SECOND]


@pytest.mark.parametrize(
    "options, expected",
    [
        pytest.param(f"--cpu-mask {SECOND:x}", {SECOND}, marks=pytest.mark.slow),
        (f"--cpu-mask {BOTH:x} --cpu-strict 1", {FIRST, SECOND}),
        pytest.param(
            f"--cpu-mask {FIRST:x} --cpu-mask-batch {BOTH:x} --cpu-strict-batch 1",
            {FIRST},
            marks=pytest.mark.slow,
        ),
    ],
    ids=["mask", "strict", "batch"],
)
def test_llamas_own_options(llama, tiny, tmp_path, options, expected):
    """It is looked at while it waits for a second turn, with its threads as they were."""
    words = ["-m", tiny, "-no-cnv", "-i", "-p", "Hello", "-n", 4, "--ignore-eos", "-c", 256]
    words += ["--no-warmup", "-t", 2, "-tb", 2, *options.split()]
    report = tmp_path / "report.json"
    front = [*ON_TWO_CORES, *through("--device", "cpu", "--report", report)]
    with subprocess.Popen(
        [str(word) for word in (*front, llama / "llama-completion", *words)],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env=os.environ | sanitizer_settings(),
    ) as process:
        try:
            until(lambda: report.exists() and json.loads(report.read_text())["graphs"] > 1)
            (host,) = (
                child
                for child in children_of(process.pid)
                if status_of(child)["Name"].startswith("llama")
            )
            threads = [entry.name for entry in Path(f"/proc/{host}/task").iterdir()]
            masks = {int(status_of(each)["Cpus_allowed"].replace(",", ""), 16) for each in threads}
        finally:
            process.terminate()
    assert masks - {BOTH} == expected  # such threads as the logger's are never pinned


@pytest.mark.sanitized
def test_a_forked_child_can_hand_nodes_back(library):
    assert "outrigger:" not in run_program("forks", library).err
