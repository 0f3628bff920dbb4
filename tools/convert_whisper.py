"""Converts Whisper from safetensors to whisper.cpp's own file format."""

import struct
from pathlib import Path

import numpy as np

from hub import Repository

# Applied in order, so that a longer name goes before one that it holds.
RENAMES = (
    ("model.", ""),
    ("encoder.layer_norm", "encoder.ln_post"),
    ("decoder.layer_norm", "decoder.ln"),
    ("embed_positions.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    ("layers", "blocks"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    ("q_proj", "query"),
    ("k_proj", "key"),
    ("v_proj", "value"),
    ("out_proj", "out"),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
)
HEADER_FIELDS = """vocab_size max_source_positions d_model encoder_attention_heads encoder_layers
    max_target_positions d_model decoder_attention_heads decoder_layers num_mel_bins""".split()
MAGIC, MOSTLY_F16 = 0x67676D6C, 1


def ints(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}i", *numbers)


def bytes_by_character() -> dict[str, int]:
    """A byte-level vocabulary shows a visible byte as itself, and the others from U+0100 on."""
    hidden = [*range(33), *range(127, 161), 173]
    visible = {chr(byte): byte for byte in range(256) if byte not in hidden}
    return visible | {chr(256 + place): byte for place, byte in enumerate(hidden)}


def tensor_record(name: str, values: np.ndarray) -> bytes:
    for theirs, ours in RENAMES:
        name = name.replace(theirs, ours)
    is_half = values.ndim > 1 and name.endswith(".weight")
    if "conv" in name and values.ndim == 1:
        values = values[:, None]
    header = ints(values.ndim, len(name), is_half, *reversed(values.shape))
    return header + name.encode() + values.astype("<f2" if is_half else "<f4").tobytes()


def write(repository: Repository, path: Path) -> None:
    config = repository.json("config.json")
    filters = np.array(repository.json("preprocessor_config.json")["mel_filters"], "<f4")
    ids = repository.json("vocab.json")
    byte_of = bytes_by_character()
    with path.open("wb") as file:
        file.write(ints(MAGIC, *(config[field] for field in HEADER_FIELDS), MOSTLY_F16))
        file.write(ints(*filters.shape) + filters.tobytes() + ints(len(ids)))
        for token in sorted(ids, key=ids.get):
            file.write(ints(len(token)) + bytes(byte_of[character] for character in token))
        for name, values in repository.weights().items():
            file.write(tensor_record(name, values))
