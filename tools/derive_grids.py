"""Writes src/formats/grids.inc, the codebooks of the IQ types, by asking a host's decoder.

    python3 tools/derive_grids.py LIBGGML_BASE > src/formats/grids.inc

Each point comes from a block with a scale of 1, the least factor, no signs, and that first index.
"""

import ctypes
import struct
import sys
from collections.abc import Callable
from dataclasses import dataclass

BLOCK_LENGTH = 256
POINTS_IN_ROW = 16


@dataclass(frozen=True)
class Grid:
    name: str
    decoder: str
    length: int
    index_bits: int
    scale_shift: int
    high_bits_at: int  # the byte that has the bits of the first index above its low eight


GRIDS = (
    Grid("iq1", "iq1_s", 8, 11, 3, 34),
    Grid("iq2_xxs", "iq2_xxs", 8, 8, 3, 3),
    Grid("iq2_xs", "iq2_xs", 8, 9, 3, 3),
    Grid("iq2_s", "iq2_s", 8, 10, 3, 66),
    Grid("iq3_xxs", "iq3_xxs", 4, 8, 2, 3),
    Grid("iq3_s", "iq3_s", 4, 9, 0, 66),
)


def point(grid: Grid, decode: Callable[..., object], index: int) -> list[int]:
    block = bytearray(BLOCK_LENGTH)
    block[:3] = struct.pack("<eB", 1, index & 255)
    block[grid.high_bits_at] = index >> 8
    values = (ctypes.c_float * BLOCK_LENGTH)()
    decode(bytes(block), values, ctypes.c_int64(BLOCK_LENGTH))
    return [round(values[i] * 2**grid.scale_shift) for i in range(grid.length)]


def definition(grid: Grid, library: ctypes.CDLL) -> str:
    decode = library[f"dequantize_row_{grid.decoder}"]
    points = [point(grid, decode, index) for index in range(1 << grid.index_bits)]
    levels = sorted({level for each in points for level in each})
    width = 16 // grid.length
    words = [
        f"{sum(levels.index(level) << width * i for i, level in enumerate(each)):04x}"
        for each in points
    ]
    rows = [
        f"    ROW({','.join(words[first : first + POINTS_IN_ROW])})"
        for first in range(0, len(words), POINTS_IN_ROW)
    ]
    table = int.from_bytes(struct.pack(f"{len(levels)}b", *levels), "little")
    return "\n".join(
        [
            f"#define LEVELS {table:#x}ULL // {', '.join(map(str, levels))}",
            f"#define POINT POINT_OF_{grid.length}",
            f"const uint{8 * grid.length}_t rig_{grid.name}_grid[{len(points)}] = {{",
            *rows,
            "};",
            "#undef POINT",
            "#undef LEVELS",
        ]
    )


def text(library_path: str) -> str:
    library = ctypes.CDLL(library_path)
    heading = "// Written by tools/derive_grids.py. grids.c says how to read it."
    return "\n\n".join([heading, *(definition(grid, library) for grid in GRIDS)]) + "\n"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    sys.stdout.write(text(sys.argv[1]))
