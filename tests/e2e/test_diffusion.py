"""stable-diffusion.cpp, whose ggml has longer names and so larger tensors."""

import numpy as np
import pytest

import hosts
from running import not_knowing, rig, run

pytestmark = pytest.mark.slow


# The copy in its Python bindings has 128, and its later releases 160.
@pytest.mark.parametrize("name_size", [128, 160])
@pytest.mark.parametrize("network, unknown", [("vae", None), ("unet", None), ("unet", "MUL_MAT")])
def test_a_network_matches_stock(name_size, network, unknown, tmp_path):
    command = [hosts.diffusion_networks(name_size), network, 8, 1]
    run(*command, tmp_path / "stock")
    result = rig(*command, tmp_path / "ours", env=unknown and not_knowing(unknown))
    stock, ours = (np.fromfile(tmp_path / name, np.float32) for name in ("stock", "ours"))
    assert stock.std() > 0.1 and np.square(ours - stock).sum() < 1e-5 * np.square(stock).sum()
    assert result.report["nodes"]["host"] > 0 if unknown else result.ran_whole_on("cpu")
