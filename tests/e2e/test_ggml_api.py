"""ggml's API beyond llama.cpp's habits: the programs in ggml_programs.py, against stock."""

import functools
import sys
from pathlib import Path

import pytest

import drivers
import gpus
from ggml_programs import PROGRAMS
from outrigger import PLUGIN
from running import libggml, rig

# Stock rounds the activations that meet F16 weights. A stale or misplaced value is off by about 1.
TOLERANCE = 3e-3

pytestmark = pytest.mark.quick_on(*drivers.QUICK, "ref", "et-sim")
on_every_driver = pytest.mark.parametrize("driver", [*drivers.NAMES, "ref"], indirect=True)


def run_programs(host, device, *names):
    """Gives each one's difference from stock, and the result."""
    script = Path(__file__).with_name("ggml_programs.py")
    # Stock leaves a norm unwritten when it fuses that with a product.
    env = drivers.find(device).env | {"GGML_CPU_DISABLE_FUSION": "1"}
    result = rig(sys.executable, script, libggml(host), PLUGIN, *names, device=device, env=env)
    return {name: float(value) for name, value in map(str.split, result.out.splitlines())}, result


@functools.cache
def run_silently(*arguments):
    differences, result = run_programs(*arguments)
    gpus.expect_silence(result, is_shared=True)  # each program also runs on stock
    return differences, result.report


@on_every_driver
@pytest.mark.sanitized
@pytest.mark.parametrize("name", PROGRAMS)
def test_a_program_reads_what_it_would_from_stock(driver, llama, name):
    differences, report = run_silently(llama, driver.name)
    assert differences[name] <= TOLERANCE
    assert report["nodes"][driver.name] > 0


@pytest.mark.parametrize("driver", ["rknpu-sim", "vulkan"], indirect=True)
def test_the_device_gets_all_the_work_on_an_input_with_no_flag(driver, llama):
    names = [name for name in PROGRAMS if name.startswith("unflagged")]
    report = run_silently(llama, driver.name, *names)[1]
    counters = report["counters"]
    n_weights = 3 * len(names)
    assert counters["weight_operations_on_device"] == counters["weight_operations"] > 0
    assert counters["weights_packed"] == n_weights and "folds" not in counters


@pytest.mark.parametrize("driver", ["rknpu-sim"], indirect=True)
def test_lent_weights_are_packed_again_only_when_they_change(driver, llama):
    """Each of two weights is packed, and again for its first change. Then it counts as an input."""
    counters = run_silently(llama, driver.name, "lent_weight_rewritten")[1]["counters"]
    assert counters["weights_packed"] == 2 * 2


@on_every_driver
def test_new_scalars_need_no_new_plan_fold_or_kernel(driver, llama):
    report = run_silently(llama, driver.name, "a_new_step_size_on_each_run")[1]
    assert report["graphs"] == 12 and report["compiles"] == 2  # the first merges two nodes
    assert report["counters"]["folds"] == 1 and report["counters"].get("pipelines", 0) < 12


@pytest.mark.parametrize("device", ["cpu", "ref"])
def test_a_read_of_withheld_scores_is_noticed_and_they_are_stored_from_then_on(llama, device):
    differences, result = run_programs(llama, device, "attention_weights_of_a_network")
    assert differences["attention_weights_of_a_network"] <= TOLERANCE
    assert result.err.count("had not marked as an output") == 1


def test_a_callback_that_stops_at_every_node_does_not_thrash_the_cache(llama):
    """Each kind of piece is compiled before and after its state is first written."""
    differences, report = run_silently(llama, "cpu", "callbacks_on_a_recurrent_network")
    assert differences["callbacks_on_a_recurrent_network"] <= TOLERANCE
    assert report["graphs"] >= 10 * 160 and 80 <= report["compiles"] < 90
