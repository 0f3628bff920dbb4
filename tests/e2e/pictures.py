import numpy as np

import dumps
from outrigger import BUILD
from running import rig, run


def red_disc(path, width, height):
    """Writes a PPM of a red disc on white with a little noise, and returns its pixels."""
    y, x = np.mgrid[:height, :width]
    inside = np.hypot(x - width / 2, y - height / 2) < min(width, height) / 3
    noise = np.random.default_rng(0).integers(0, 8, (height, width, 3))
    pixels = (np.where(inside[..., None], (220, 16, 16), 247) + noise).astype(np.uint8)
    path.write_bytes(f"P6 {width} {height} 255\n".encode() + pixels.tobytes())
    return pixels


def describe(host, decoder, encoder, folder, *arguments, n_floats, device="cpu", env=None):
    """Checks the image's embedding against stock's, and returns Outrigger's result."""
    red_disc(folder / "disc.ppm", 512, 512)
    command = [host / "llama-mtmd-cli", "-m", decoder, "--mmproj", encoder, "--no-warmup"]
    command += ["--image", folder / "disc.ppm", "-c", "1024", "--temp", "0", *arguments]
    env = (env or {}) | {"LD_PRELOAD": str(BUILD / "tests" / "libsave_results.so")}
    run(*command, env=env | {"SAVE_RESULTS": str(folder / "stock")})
    env |= {"SAVE_RESULTS": str(folder / "ours"), "OUTRIGGER_DUMP": str(folder)}
    result = rig(*command, device=device, env=env | {"OUTRIGGER_POISON": "1"})

    stock, ours = (np.fromfile(folder / name, "f4", n_floats) for name in ("stock", "ours"))
    error = np.sum((stock - ours) ** 2) / np.sum(stock**2)
    print(f"NMSE of the embedding: {error:.2g}")
    assert stock.size == n_floats and error <= 1e-4

    (encoding,) = [each for each in dumps.compiles(folder) if each.has("unfold")]
    print(f"{encoding.kernels} kernels for {len(encoding.before)} nodes")
    assert not any(" = unfold " in line for line in encoding.after)
    return result, encoding
