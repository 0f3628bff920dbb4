#!/usr/bin/env python3
"""Write an F16 GGUF of a recurrent hybrid, with real shapes and seeded random weights.

As with make_model.py, the text that it generates is noise.

    make_hybrid.py qwen35-0.8b qwen35-f16.gguf
"""

from dataclasses import dataclass

import gguf

from make_model import Weights, add_byte_vocabulary, write_as_asked


@dataclass(frozen=True)
class Hybrid:
    architecture: str
    width: int
    hidden: int
    layers: int
    attention_every: int
    heads: int
    kv_heads: int
    head: int
    state_heads: int
    vocab: int
    state: int = 128
    groups: int = 0  # of state heads that share their keys; 0 for the architecture's usual number

    @property
    def key_heads(self) -> int:
        return self.groups or (self.state_heads if self.architecture == "qwen35" else 1)


SHAPES = {
    "qwen35-0.8b": Hybrid("qwen35", 1024, 3584, 24, 4, 8, 2, 256, 16, 248320),
    "qwen35-slice": Hybrid("qwen35", 1024, 3584, 8, 4, 8, 2, 256, 16, 32064),
    "qwen35-tiny": Hybrid("qwen35", 256, 512, 4, 4, 2, 1, 128, 2, 512),
    "granite-h-350m": Hybrid("granitehybrid", 768, 2048, 32, 8, 12, 4, 64, 48, 100352),
    "granite-h-slice": Hybrid("granitehybrid", 768, 2048, 8, 8, 12, 4, 64, 48, 16384),
    "granite-h-tiny": Hybrid("granitehybrid", 256, 512, 4, 4, 4, 2, 64, 16, 512),
}
TAPS = 4


def add_attention(weights: Weights, block: str, shape: Hybrid) -> None:
    is_gated = shape.architecture == "qwen35"
    queries = shape.heads * shape.head
    weights.matrix(f"{block}.attn_q.weight", queries * (1 + is_gated), shape.width)
    for part in "kv":
        weights.matrix(f"{block}.attn_{part}.weight", shape.kv_heads * shape.head, shape.width)
    weights.matrix(f"{block}.attn_output.weight", shape.width, queries)
    for part in "qk" if is_gated else "":
        weights.around(f"{block}.attn_{part}_norm.weight", 1, shape.head)


def add_delta_net(weights: Weights, block: str, shape: Hybrid) -> None:
    inner = shape.state_heads * shape.state
    channels = inner + 2 * shape.key_heads * shape.state
    weights.matrix(f"{block}.attn_qkv.weight", channels, shape.width)
    weights.matrix(f"{block}.attn_gate.weight", inner, shape.width)
    weights.writer.add_tensor(f"{block}.ssm_conv1d.weight", weights.normal(channels, TAPS) / 2)
    weights.around(f"{block}.ssm_dt.bias", -2, shape.state_heads)
    weights.around(f"{block}.ssm_a", -0.5, shape.state_heads)
    for part in ("alpha", "beta"):
        weights.matrix(f"{block}.ssm_{part}.weight", shape.state_heads, shape.width)
    weights.around(f"{block}.ssm_norm.weight", 1, shape.state)
    weights.matrix(f"{block}.ssm_out.weight", shape.width, inner)


def add_mamba2(weights: Weights, block: str, shape: Hybrid) -> None:
    inner = 2 * shape.width
    channels = inner + 2 * shape.key_heads * shape.state
    weights.matrix(f"{block}.ssm_in.weight", inner + channels + shape.state_heads, shape.width)
    weights.writer.add_tensor(f"{block}.ssm_conv1d.weight", weights.normal(channels, TAPS) / 2)
    weights.around(f"{block}.ssm_conv1d.bias", 0, channels)
    weights.around(f"{block}.ssm_dt.bias", -2, shape.state_heads)
    weights.around(f"{block}.ssm_a", -0.5, shape.state_heads, 1)
    weights.around(f"{block}.ssm_d", 1, shape.state_heads, 1)
    weights.around(f"{block}.ssm_norm.weight", 1, shape.key_heads, inner // shape.key_heads)
    weights.matrix(f"{block}.ssm_out.weight", shape.width, inner)


def describe(writer: gguf.GGUFWriter, shape: Hybrid, attends: list[bool]) -> None:
    writer.add_context_length(8192)
    writer.add_embedding_length(shape.width)
    writer.add_feed_forward_length(shape.hidden)
    writer.add_block_count(shape.layers)
    writer.add_head_count(shape.heads)
    writer.add_key_length(shape.head)
    writer.add_value_length(shape.head)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_ssm_conv_kernel(TAPS)
    writer.add_ssm_state_size(shape.state)
    writer.add_ssm_group_count(shape.key_heads)
    writer.add_ssm_time_step_rank(shape.state_heads)
    if shape.architecture == "qwen35":
        writer.add_head_count_kv(shape.kv_heads)
        writer.add_full_attention_interval(shape.attention_every)
        writer.add_rope_dimension_count(64)
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_inner_size(shape.state_heads * shape.state)
    else:
        writer.add_head_count_kv([shape.kv_heads * each for each in attends])
        writer.add_rope_dimension_count(shape.head)
        writer.add_ssm_inner_size(2 * shape.width)
    add_byte_vocabulary(writer, shape.vocab)


def add_hybrid(writer: gguf.GGUFWriter, weights: Weights, shape: Hybrid) -> None:
    attends = [(layer + 1) % shape.attention_every == 0 for layer in range(shape.layers)]
    describe(writer, shape, attends)
    is_qwen = shape.architecture == "qwen35"
    add_recurrence = add_delta_net if is_qwen else add_mamba2
    weights.matrix("token_embd.weight", shape.vocab, shape.width)
    weights.around("output_norm.weight", 1, shape.width)
    for layer, is_attention in enumerate(attends):
        block = f"blk.{layer}"
        for norm in ("attn_norm", "post_attention_norm" if is_qwen else "ffn_norm"):
            weights.around(f"{block}.{norm}.weight", 1, shape.width)
        (add_attention if is_attention else add_recurrence)(weights, block, shape)
        for part in ("gate", "up"):
            weights.matrix(f"{block}.ffn_{part}.weight", shape.hidden, shape.width)
        weights.matrix(f"{block}.ffn_down.weight", shape.width, shape.hidden)


def main() -> None:
    write_as_asked(
        __doc__,
        {name: shape.architecture for name, shape in SHAPES.items()},
        lambda writer, weights, name: add_hybrid(writer, weights, SHAPES[name]),
    )


if __name__ == "__main__":
    main()
