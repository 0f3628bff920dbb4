"""Tiny models of other architectures, with random weights."""

import dataclasses

import gguf

import make_model
from convert_smol import finish

# Only every sixth layer of Gemma 3 sees the whole context.
SHAPE = dataclasses.replace(make_model.SHAPES["tiny"], layers=6)
WIDTH, HIDDEN, HEAD = SHAPE.width, SHAPE.hidden, SHAPE.width // SHAPE.heads
BLOCKS = [f"blk.{layer}" for layer in range(SHAPE.layers)]


def add_qwen3(writer, weights):
    make_model.add_decoder(writer, weights, SHAPE)
    for block in BLOCKS:
        weights.around(f"{block}.attn_q_norm.weight", 1, HEAD)
        weights.around(f"{block}.attn_k_norm.weight", 1, HEAD)


def add_gemma3(writer, weights):
    add_qwen3(writer, weights)
    writer.add_sliding_window(32)
    for block in BLOCKS:
        weights.around(f"{block}.post_attention_norm.weight", 1, WIDTH)
        weights.around(f"{block}.post_ffw_norm.weight", 1, WIDTH)


def add_qwen3moe(writer, weights):
    add_qwen3(writer, weights)
    writer.add_expert_count(4)
    writer.add_expert_used_count(4)  # all of them, so that rounding cannot change the choice
    writer.add_expert_feed_forward_length(HIDDEN)
    for block in BLOCKS:
        for part in ("gate", "up", "down"):
            del writer.tensors[0][f"{block}.ffn_{part}.weight"]
        weights.around(f"{block}.ffn_gate_inp.weight", 0, 4, WIDTH)
        weights.matrix(f"{block}.ffn_gate_exps.weight", 4, HIDDEN, WIDTH)
        weights.matrix(f"{block}.ffn_up_exps.weight", 4, HIDDEN, WIDTH)
        weights.around(f"{block}.ffn_down_exps.weight", 0, 4, WIDTH, HIDDEN)


def add_bert(writer, weights):
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(SHAPE.layers)
    writer.add_head_count(SHAPE.heads)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_token_type_count(2)
    make_model.add_byte_vocabulary(writer, SHAPE.vocab)
    weights.matrix("token_embd.weight", SHAPE.vocab, WIDTH)
    weights.around("token_types.weight", 0, 2, WIDTH)
    weights.around("position_embd.weight", 0, 512, WIDTH)
    weights.layer_norm("token_embd_norm", WIDTH)
    for block in BLOCKS:
        for projection in ("q", "k", "v", "output"):
            weights.linear(f"{block}.attn_{projection}", WIDTH, WIDTH)
        weights.layer_norm(f"{block}.attn_output_norm", WIDTH)
        weights.linear(f"{block}.ffn_up", HIDDEN, WIDTH)
        weights.linear(f"{block}.ffn_down", WIDTH, HIDDEN)
        weights.layer_norm(f"{block}.layer_output_norm", WIDTH)


def write(architecture, folder):
    path = folder / f"{architecture}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    globals()[f"add_{architecture}"](writer, make_model.Weights(writer, seed=0))
    finish(writer)
    return path
