"""Tiny models of other architectures and habits, with random weights."""

import dataclasses
import functools

import gguf
import numpy as np

import encoders
import make_model
import recurrent_models
from convert_smol import finish

TINY = make_model.SHAPES["tiny"]
# Only every sixth layer of Gemma 3 sees the whole context.
SHAPE = dataclasses.replace(TINY, layers=6)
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


def values_of(writer, name):
    return writer.tensors[0][f"{name}.weight"].tensor


def add_lfm2(writer, weights):
    """A hybrid, whose first layer has a short convolution in place of attention."""
    make_model.add_decoder(writer, weights, TINY)
    del writer.kv_data[0]["lfm2.attention.head_count_kv"]
    writer.add_head_count_kv([0, TINY.kv_heads])
    writer.add_shortconv_l_cache(3)
    tensors = writer.tensors[0]
    tensors["token_embd_norm.weight"] = tensors.pop("output_norm.weight")
    for projection in ("q", "k", "v", "output"):
        del tensors[f"blk.0.attn_{projection}.weight"]
    weights.matrix("blk.0.shortconv.in_proj.weight", 3 * WIDTH, WIDTH)
    writer.add_tensor("blk.0.shortconv.conv.weight", weights.normal(WIDTH, 3) / 2)
    weights.matrix("blk.0.shortconv.out_proj.weight", WIDTH, WIDTH)
    weights.around("blk.1.attn_q_norm.weight", 1, HEAD)
    weights.around("blk.1.attn_k_norm.weight", 1, HEAD)


def add_mixture(writer, weights):
    """Each token goes to two experts of eight. Its embedding ranks them in elements that no layer
    writes, by margins that no rounding can upset."""
    n = 8
    make_model.add_decoder(writer, weights, dataclasses.replace(TINY, experts=n, experts_used=2))
    ranks = np.tile(np.linspace(-0.1, 0.1, n), (TINY.vocab, 1))
    values_of(writer, "token_embd")[:, :n] = weights.rng.permuted(ranks, axis=1)
    for block in BLOCKS[: TINY.layers]:
        values_of(writer, f"{block}.attn_output")[:n] = 0
        values_of(writer, f"{block}.ffn_down_exps")[:, :n] = 0
        values_of(writer, f"{block}.ffn_norm")[:n] = 1
        values_of(writer, f"{block}.ffn_gate_inp")[:] = 4 * weights.rng.permutation(
            np.eye(n, WIDTH)
        )


def add_loud_qwen2(writer, weights, hidden_gain):
    """As in DeepScaleR, biases put every product of a query and a key above 300,000. They are in
    the element that RoPE turns least. The residual stream is about 200,000 too."""
    make_model.add_decoder(writer, weights, TINY)
    writer.add_rope_freq_base(1e9)
    gains = {"attn_v": 128, "attn_output": 2048, "ffn_up": hidden_gain}
    gains["ffn_down"] = 2**18 // hidden_gain
    for block in BLOCKS[: TINY.layers]:
        for part, gain in gains.items():
            values_of(writer, f"{block}.{part}")[:] *= gain
        for part, loudest in {"attn_q": 640, "attn_k": 512, "attn_v": 0}.items():
            matrix = values_of(writer, f"{block}.{part}")
            matrix[HEAD - 1 :: HEAD] = 0
            bias = np.zeros(len(matrix), np.float32)
            bias[HEAD - 1 :: HEAD] = loudest
            writer.add_tensor(f"{block}.{part}.bias", bias)


def add_twin(writer, weights):
    """The tiny model with other weights, so that only their values tell the two apart."""
    make_model.add_decoder(writer, make_model.Weights(writer, seed=1), TINY)


def add_untied(writer, weights):
    weights.matrix("output.weight", TINY.vocab, WIDTH)
    make_model.add_decoder(writer, weights, TINY)


def add_image_encoder(writer, weights):
    """It gives 36 tokens, so that the picture has a large part in the answer."""
    shape = dataclasses.replace(make_model.SHAPES["tiny-vision"], image=192, shuffle=2)
    make_model.add_vision(writer, weights, shape)


def add_draft(writer, weights):
    """The tiny model with a little noise, so that it guesses most of that one's tokens."""
    make_model.add_decoder(writer, weights, TINY)
    for block in BLOCKS[: TINY.layers]:
        matrix = values_of(writer, f"{block}.ffn_down")
        matrix += weights.normal(*matrix.shape) / 100


# For each name, its architecture and what writes it.
MODELS = {
    "qwen3": ("qwen3", add_qwen3),
    "gemma3": ("gemma3", add_gemma3),
    "qwen3moe": ("qwen3moe", add_qwen3moe),
    "lfm2": ("lfm2", add_lfm2),
    "mixture": ("llama", add_mixture),
    "loud-products": ("qwen2", functools.partial(add_loud_qwen2, hidden_gain=2**10)),
    # Even a matmul's inputs are too large for F16, so stock can run this only once it is quantised.
    "loud-activations": ("qwen2", functools.partial(add_loud_qwen2, hidden_gain=2**15)),
    "twin": ("llama", add_twin),
    "untied": ("llama", add_untied),
    "image-encoder": ("clip", add_image_encoder),
    "draft": ("llama", add_draft),
    **encoders.MODELS,
    **recurrent_models.MODELS,
}


def write(name, folder):
    architecture, add = MODELS[name]
    path = folder / f"{name}.gguf"
    writer = gguf.GGUFWriter(path, architecture)
    add(writer, make_model.Weights(writer, seed=0))
    finish(writer)
    return path
