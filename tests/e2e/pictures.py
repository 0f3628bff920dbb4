import numpy as np


def red_disc(path, width, height):
    """Writes a PPM of a red disc on white with a little noise, and returns its pixels."""
    y, x = np.mgrid[:height, :width]
    inside = np.hypot(x - width / 2, y - height / 2) < min(width, height) / 3
    noise = np.random.default_rng(0).integers(0, 8, (height, width, 3))
    pixels = (np.where(inside[..., None], (220, 16, 16), 247) + noise).astype(np.uint8)
    path.write_bytes(f"P6 {width} {height} 255\n".encode() + pixels.tobytes())
    return pixels
