"""llama-server with four slots under mixed requests, with a large context, and out of memory."""

import functools
import resource
import time

import numpy as np
import pytest

import drivers
import models
import traffic
from processes import children_of, status_of, until
from running import serving

# In a token's log-probability. Two unrelated requests differ by over ten times as much.
TOLERANCE = 0.025
N_ROUNDS = 4
CONTEXT = traffic.N_SLOTS * traffic.SLOT_LENGTH
USUAL_CONTEXT = 4096
OWN_SIZE = 6  # MiB of code, plans and scratch memory, at any context
HUGE_PAGES = 4  # MiB, by which rounding up to them can move a figure


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def server_for(host, driver=None, *arguments, env=None):
    """The server's cache of prompts would itself grow to 8 GiB."""
    model = ["-m", models.generated("tiny"), "--mmproj", models.generated("tiny-vision")]
    common = ["--chat-template", "smolvlm", "-np", traffic.N_SLOTS, "--cache-ram", 2]
    env = (
        {"LLAMA_MEDIA_MARKER": traffic.MEDIA_MARKER} | (driver.env if driver else {}) | (env or {})
    )
    return serving(host, *model, *common, *arguments, device=driver and driver.name, env=env)


def pid_of(server):
    return next(iter(children_of(server.process.pid)), server.process.pid)


@functools.cache
def stock_answers(host, count, longest):
    requests = traffic.mixed_requests(count, longest)
    with server_for(host, None, "-c", CONTEXT, "-t", 1) as server:
        answers = traffic.send_all(server, [each for each in requests if not each.cancelled])
    firsts = [answer[:1] for answer in answers]
    unlike = sorted(map(traffic.distance, firsts, firsts[1:]))
    assert unlike[len(unlike) // 20] > 10 * TOLERANCE
    return answers


def fresh_report(server):
    """It is written every two seconds, and the server is idle."""
    path = server.folder / "report.json"
    asked = time.time()
    until(lambda: path.stat().st_mtime > asked or time.time() > asked + 2.5)
    return server.report_so_far()


@pytest.mark.parametrize(
    "name, count, longest, options",
    [
        ("cpu", 240, 60, "-t 2"),
        ("rknpu-sim", 240, 60, "-t 1 -kvu"),
        slow("cpu", 1000, 200, "-t 2"),
        slow("cpu", 1000, 200, "-t 2 -kvu -fa off"),
        slow("rknpu-sim", 1000, 200, "-t 1"),
        slow("vulkan", 1000, 200, "-t 1 -kvu"),
        slow("opencl", 1000, 200, "-t 1"),
        slow("et-sim", 240, 60, "-t 1"),
    ],
)
def test_mixed_requests(llama, name, count, longest, options):
    driver, requests = drivers.find(name), traffic.mixed_requests(count, longest)
    answers, held, size = [], [], count // N_ROUNDS
    with server_for(llama, driver, "-c", CONTEXT, *options.split()) as server:
        traffic.send_each_shape_of_batch(server)
        for first in range(0, count, size):
            answers += filter(None, traffic.send_all(server, requests[first : first + size]))
            held.append(traffic.holdings(pid_of(server)))
            if first + size == count // 2:
                halfway = fresh_report(server)
    trusted = stock_answers(llama, count, longest)
    worst = np.max([traffic.distance(*pair) for pair in zip(answers, trusted, strict=True)])
    print(f"worst {worst:.3f}; {server.report['compiles']} compiles;", *held, sep="\n")
    assert worst <= TOLERANCE
    driver.expect_work(server.report)
    assert "outrigger:" not in server.log and "cancel task" in server.log

    # How requests fall into batches is chance, so a rare shape may still be new. The NPU keeps a
    # working buffer, with its descriptor, for each of a limited number of sizes.
    assert server.report["compiles"] <= min(halfway["compiles"] + 1, 8)
    kernels = [each["counters"].get("pipelines", 0) for each in (halfway, server.report)]
    assert kernels[1] <= 1.25 * kernels[0]
    before, after = held[-2:]
    assert after["MiB"] <= before["MiB"] + 4
    assert after["descriptors"] <= before["descriptors"] + (10 if name == "rknpu-sim" else 0)


def peak_mebibytes(host, driver, context, n_tokens, attention):
    """Two prompts, so that the server saves the first's cache, and then restores it."""
    sizes = ["-c", context, "-np", 1, "-fa", attention, "-t", 1, "--cache-ram", 64]
    sizes += ["--override-kv", f"llama.context_length=int:{context}"]
    device, env = (driver.name, driver.env) if driver else (None, None)
    with serving(host, "-m", models.generated("tiny"), *sizes, device=device, env=env) as server:
        for prompt in ([300] * n_tokens, [301] * 8, [300] * (n_tokens + 1)):
            server.ask(
                "/completion", {"prompt": prompt, "n_predict": 2, "grammar": 'root ::= "ab"'}
            )
        peak = int(status_of(pid_of(server))["VmHWM"].split()[0]) / 1024
    if driver:
        driver.expect_work(server.report)
    return peak


@functools.cache
def peaks(host, name, share_used, attention):
    driver = name and drivers.find(name)
    if name in ("vulkan", "opencl"):  # so that neither figure includes compiling kernels
        peak_mebibytes(host, driver, USUAL_CONTEXT, 40, attention)
    return [
        peak_mebibytes(host, driver, size, max(40, int(share_used * size)), attention)
        for size in (USUAL_CONTEXT, 10 * USUAL_CONTEXT)
    ]


def expect_no_more_than_stock(host, name, share_used, attention):
    stock, ours = (peaks(host, each, share_used, attention) for each in (None, name))
    print(f"stock {stock[0]:.1f} to {stock[1]:.1f} MiB, {name} {ours[0]:.1f} to {ours[1]:.1f}")
    assert stock[1] - stock[0] > 30
    assert ours[1] - ours[0] <= stock[1] - stock[0] + HUGE_PAGES
    assert name != "cpu" or ours[1] <= stock[1] + OWN_SIZE


@pytest.mark.parametrize("name", ["cpu", "vulkan", *map(slow, ["rknpu-sim", "opencl"])])
def test_ten_times_the_context_costs_no_more_than_it_costs_stock(llama, name):
    """A software device's own memory is in the process, so it is counted."""
    expect_no_more_than_stock(llama, name, 0, "on")


@pytest.mark.slow
@pytest.mark.parametrize("attention", ["on", "off"])
def test_nor_when_a_quarter_of_it_is_used(native, attention):
    expect_no_more_than_stock(native, "cpu", 0.25, attention)


def test_a_server_with_no_memory_for_an_arena_still_answers(llama, tiny):
    def body(n_tokens):
        return {"prompt": [300] * n_tokens, "n_predict": 1, "grammar": 'root ::= "a"', "n_probs": 8}

    sizes = ["-c", 4096, "-b", 4096, "-ub", 4096, "-np", 1, "-t", 1, "--cache-ram", 0]
    with serving(llama, "-m", tiny, *sizes) as server:
        pid = pid_of(server)
        before = traffic.send(server, traffic.Request(body(40)))
        size = int(status_of(pid)["VmSize"].split()[0]) << 10
        limits = resource.prlimit(pid, resource.RLIMIT_AS)
        resource.prlimit(pid, resource.RLIMIT_AS, (size + (8 << 20), limits[1]))
        cramped = traffic.send(server, traffic.Request(body(4000)))
        assert traffic.distance(traffic.send(server, traffic.Request(body(40))), before) < 1e-3
        resource.prlimit(pid, resource.RLIMIT_AS, limits)
        roomy = traffic.send(server, traffic.Request(body(4000) | {"cache_prompt": False}))
        assert traffic.distance(cramped, roomy) < 1e-3
    assert server.report["counters"]["graphs_without_arena"] == 1 and "outrigger:" not in server.log
