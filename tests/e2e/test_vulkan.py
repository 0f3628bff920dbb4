"""What is the vulkan driver's own, on lavapipe. test_gpu.py has the rest."""

import re

import pytest

from gpus import calls_seen, on
from running import rig

pytestmark = on("vulkan")


@pytest.mark.sanitized
def test_the_drivers_own_habits(gpu):
    gpu.validated().checks("vulkan_*")


def test_the_packed_schedules_are_right_as_spirv_too(gpu, tmp_path):
    """The driver does not ask for them, since they halve lavapipe's speed."""
    gpu.validated().given(OUTRIGGER_DUMP=tmp_path).checks("packed_images_in_buffers")
    assert any("packed convolution" in path.name for path in gpu.valid_kernels(tmp_path))


def test_the_validation_layer_sees_a_missing_barrier(gpu, llama, tiny):
    result = gpu.validated().watched(DROP_BARRIERS=1).decode(llama, tiny, 1)
    assert "SYNC-HAZARD-READ-AFTER-WRITE" in result.out


def test_a_filling_cache_changes_only_the_metadata(gpu, llama, tiny):
    """The keys in use grow by 256 at a time. The first step widens the bindings of the cache."""
    short, long = (gpu.decode(llama, tiny, n).report["counters"] for n in (300, 800))
    assert long["metadata_updates"] == short["metadata_updates"] + 2
    for name in ("pipelines", "recordings", "metadata_buffers"):
        assert long[name] == short[name]


def test_the_host_is_told_what_memory_other_programs_leave(gpu, llama):
    env = gpu.validated().watched(SPARE_MIB=77).env
    result = rig(llama / "llama-bench", "--list-devices", device="vulkan", env=env)
    offered = int(77 - 77 / 32 - 32)  # the rest is kept for scratch
    assert re.search(rf"RIG0: .* {offered} MiB free", result.out + result.err)
    assert "Validation" not in result.out


def test_the_smallest_device_is_asked_for_no_more_than_it_has(gpu, llama, tiny):
    free = calls_seen(gpu.watched().decode(llama, tiny, 1))
    assert free["bindings"] > 4 and free["alignment"] < 256 and free["capabilities"] > 1
    seen = calls_seen(gpu.watched().clamped("minimum").decode(llama, tiny, 1))
    assert seen["bindings"] == 4 and seen["alignment"] == 256 and seen["capabilities"] == 1
    assert 0 < seen["threads"] <= 128
