"""However a model is shared between Outrigger and the host, the answers are stock's."""

import re

import pytest

from commands import complete, completion, fitted
from drivers import POISON, QUICK
from running import rig


def most_splits(result):
    return max(int(count) for count in re.findall(r"graph.* splits += (\d+)", result.err))


def last_number(pattern, result):
    return int(re.findall(pattern, result.err)[-1])


def layers_offloaded(result):
    return last_number(r"offloaded (\d+)/\d+ layers", result)


def memory_of(driver, host):
    """Total and free MiB, as the host is told them."""
    listing = rig(host / "llama-completion", "--list-devices", device=driver.name, env=driver.env)
    return map(int, re.search(r"RIG0.*\((\d+) MiB, (\d+) MiB free", listing.out).groups())


def test_more_layers_make_no_more_splits(driver, llama, tiny, eight_layers):
    for model in (tiny, eight_layers):
        result = driver.expect_stock_logits(*completion(llama, model, "-v", n=2))
        assert most_splits(result) == 2


@pytest.mark.parametrize("attention", ["on", "off"])
@pytest.mark.quick_on(*QUICK, "et-sim")
def test_the_cache_stays_with_the_host(driver, llama, tiny, attention):
    command = completion(llama, tiny, "-nkvo", "-fa", attention, "-v")
    result = driver.expect_stock_logits(*command, env=POISON)
    assert "CPU KV buffer" in result.err and "RIG0 KV buffer" not in result.err


@pytest.mark.parametrize("cache", ["-kvo", "-nkvo"])
def test_the_server(driver, llama, tiny, cache):
    driver.expect_stock_server(llama, ["-m", tiny, cache], complete)


@pytest.mark.parametrize("n_layers", [1, 2])
def test_some_layers_stay_with_the_host(driver, llama, tiny, n_layers):
    command = completion(llama, tiny, "-v")
    result = driver.expect_stock_logits(*command, adding=["-ngl", n_layers], env=POISON)
    assert layers_offloaded(result) == n_layers
    # In a batch, the host's layers are also split with its BLAS.
    assert re.search(r"splits = 2\b|, 2 \(with bs=1\)", result.err)


@pytest.mark.parametrize("arguments", ["-ot ffn_up=CPU", "--cpu-moe"])
def test_some_weights_stay_with_the_host(driver, llama, tiny, model_of, arguments):
    model = model_of("mixture") if "moe" in arguments else tiny
    command = completion(llama, model, "-v")
    result = driver.expect_stock_logits(*command, adding=arguments.split(), env=POISON)
    assert most_splits(result) == 6


@pytest.mark.parametrize("mode", ["layer -ts 1,2", "row -ts 1,2", "tensor"])
def test_two_devices_share_a_model(driver, llama, tiny, mode):
    command = completion(llama, tiny, "-fa", "on")
    driver.expect_stock_logits(*command, adding=["-sm", *mode.split()], beside="ref")


def test_fit_changes_nothing_if_there_is_room(driver, llama, tiny):
    result = driver.expect_stock_logits(*fitted(llama, tiny))
    assert layers_offloaded(result) == 3 and last_number(r"n_ctx += (\d+)", result) == 8192


@pytest.mark.parametrize("driver", ["cpu", "rknpu-sim"], indirect=True)
def test_fit_keeps_every_layer_on_a_device_that_shares_the_hosts_memory(
    driver, llama, eight_layers
):
    """The margin leaves room for the model, but not for all of its context."""
    total, _ = memory_of(driver, llama)
    command = fitted(llama, eight_layers, "-ub", 64)
    result = driver.expect_stock_logits(*command, adding=["--fit-target", total - 38])
    assert layers_offloaded(result) == 9 and 4096 < last_number(r"n_ctx += (\d+)", result) < 8192


# The software GPUs' free memory changes with whatever else the machine is doing.
@pytest.mark.parametrize("driver", ["et-sim"], indirect=True)
@pytest.mark.quick_on("et-sim")
def test_fit_takes_layers_from_a_device_that_is_short_of_memory(driver, llama, eight_layers):
    _, free = memory_of(driver, llama)
    command = fitted(llama, eight_layers, "-ub", 64)
    result = driver.expect_stock_logits(*command, adding=["--fit-target", free - 16])
    assert 0 < layers_offloaded(result) < 9
    assert "-ngl 999" not in result.err
