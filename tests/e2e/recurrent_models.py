"""Tiny recurrent models and hybrids, with random weights."""

import dataclasses
import functools

import make_hybrid
import make_model
from make_hybrid import Hybrid

TINY = make_model.SHAPES["tiny"]
WIDTH, HIDDEN, HEAD, RANK = TINY.width, TINY.hidden, 64, 32
BLOCKS = [f"blk.{layer}" for layer in range(3)]


def describe(writer, weights):
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(len(BLOCKS))
    writer.add_head_count(0)
    writer.add_layer_norm_eps(1e-5)
    writer.add_layer_norm_rms_eps(1e-5)
    make_model.add_byte_vocabulary(writer, TINY.vocab)
    for name in ("token_embd", "output"):
        weights.matrix(f"{name}.weight", TINY.vocab, WIDTH)


def add_mamba(writer, weights):
    describe(writer, weights)
    inner, state, taps = 2 * WIDTH, 16, make_hybrid.TAPS
    writer.add_ssm_conv_kernel(taps)
    writer.add_ssm_inner_size(inner)
    writer.add_ssm_state_size(state)
    writer.add_ssm_time_step_rank(RANK)
    weights.around("output_norm.weight", 1, WIDTH)
    for block in BLOCKS:
        weights.around(f"{block}.attn_norm.weight", 1, WIDTH)
        weights.matrix(f"{block}.ssm_in.weight", 2 * inner, WIDTH)
        writer.add_tensor(f"{block}.ssm_conv1d.weight", weights.normal(inner, taps) / 2)
        weights.around(f"{block}.ssm_conv1d.bias", 0, inner)
        weights.matrix(f"{block}.ssm_x.weight", RANK + 2 * state, inner)
        weights.linear(f"{block}.ssm_dt", inner, RANK)
        weights.around(f"{block}.ssm_a", -0.3, inner, state)
        weights.around(f"{block}.ssm_d", 1, inner)
        weights.matrix(f"{block}.ssm_out.weight", WIDTH, inner)


def add_low_rank(weights, first, second):
    weights.matrix(f"{first}.weight", RANK, WIDTH)
    weights.matrix(f"{second}.weight", WIDTH, RANK)


def add_time_mix_6(writer, weights, mix, is_qwen):
    weights.matrix(f"{mix}_w1.weight", 5 * RANK, WIDTH)
    weights.around(f"{mix}_w2.weight", 0, 5, WIDTH, RANK)
    weights.around(f"{mix}_lerp_x.weight", 0.5, 1, 1, WIDTH)
    weights.around(f"{mix}_lerp_fused.weight", 0.5, 5, 1, 1, WIDTH)
    weights.around(f"{mix}_decay.weight", -2, WIDTH)
    add_low_rank(weights, f"{mix}_decay_w1", f"{mix}_decay_w2")
    weights.matrix(f"{mix}_gate.weight", WIDTH, WIDTH)
    if not is_qwen:  # which then has gated linear attention
        writer.add_tensor(f"{mix}_first.weight", weights.normal(WIDTH // HEAD, HEAD))


def add_time_mix_7(writer, weights, mix, is_qwen):
    for part in "wav":
        weights.around(f"{mix}_{part}0.weight", -2 if part == "w" else 0, WIDTH)
    for part in "wavg":
        add_low_rank(weights, f"{mix}_{part}1", f"{mix}_{part}2")
    weights.around(f"{mix}_lerp_fused.weight", 0.5, 6, 1, 1, WIDTH)
    for part, centre in {"k_k": 1, "k_a": 1, "r_k": 0}.items():
        weights.around(f"{mix}_{part}.weight", centre, WIDTH)


def add_rwkv(writer, weights, version, is_qwen=False):
    """With `is_qwen`, the norms and the feed-forward layers are Qwen's."""
    describe(writer, weights)
    writer.add_wkv_head_size(HEAD)
    writer.add_token_shift_count(1 if is_qwen else 2)
    ranks = "time_mix_extra_dim time_decay_extra_dim decay_lora_rank iclr_lora_rank gate_lora_rank"
    for rank in (*ranks.split(), "value_residual_mix_lora_rank"):
        getattr(writer, f"add_{rank}")(RANK)

    def add_norm(name):
        if is_qwen:
            weights.around(f"{name}.weight", 1, WIDTH)
        else:
            weights.layer_norm(name, WIDTH)

    add_norm("output_norm")
    if not is_qwen:
        add_norm("token_embd_norm")
    for block in BLOCKS:
        add_norm(f"{block}.attn_norm")
        add_norm(f"{block}.{'ffn_norm' if is_qwen else 'attn_norm_2'}")
        add_time_mix = add_time_mix_6 if version == 6 else add_time_mix_7
        add_time_mix(writer, weights, f"{block}.time_mix", is_qwen)
        for part in ("key", "value", "receptance", "output"):
            weights.matrix(f"{block}.time_mix_{part}.weight", WIDTH, WIDTH)
        if is_qwen:
            make_model.add_feed_forward(weights, block, TINY)
            continue
        weights.layer_norm(f"{block}.time_mix_ln", WIDTH)
        for part in "kr" if version == 6 else "k":
            weights.around(f"{block}.channel_mix_lerp_{part}.weight", 0.5, 1, 1, WIDTH)
        weights.matrix(f"{block}.channel_mix_key.weight", HIDDEN, WIDTH)
        weights.matrix(f"{block}.channel_mix_value.weight", WIDTH, HIDDEN)
        if version == 6:
            weights.matrix(f"{block}.channel_mix_receptance.weight", WIDTH, WIDTH)


def add_nemotron_h(writer, weights):
    """Each layer is Mamba 2, attention or feed-forward alone."""
    shape, kinds = make_hybrid.SHAPES["granite-h-tiny"], "MFMAM"
    make_hybrid.describe(writer, dataclasses.replace(shape, layers=5), [k == "A" for k in kinds])
    writer.add_layer_norm_eps(1e-6)
    del writer.kv_data[0]["nemotron_h.feed_forward_length"]
    writer.add_feed_forward_length([HIDDEN * (kind == "F") for kind in kinds])
    weights.matrix("token_embd.weight", shape.vocab, WIDTH)
    weights.around("output_norm.weight", 1, WIDTH)
    for layer, kind in enumerate(kinds):
        block = f"blk.{layer}"
        weights.around(f"{block}.attn_norm.weight", 1, WIDTH)
        if kind == "F":
            weights.matrix(f"{block}.ffn_up.weight", HIDDEN, WIDTH)
            weights.matrix(f"{block}.ffn_down.weight", WIDTH, HIDDEN)
        else:
            add = make_hybrid.add_mamba2 if kind == "M" else make_hybrid.add_attention
            add(weights, block, shape)


def add_qwen3next(writer, weights):
    """Qwen3.5's layers, with alpha and beta in one matrix, and experts that every token uses."""
    shape, n_experts = make_hybrid.SHAPES["qwen35-tiny"], 2
    make_hybrid.add_hybrid(writer, weights, shape)
    writer.add_expert_count(n_experts)
    writer.add_expert_used_count(n_experts)
    writer.add_expert_feed_forward_length(HIDDEN)
    writer.add_expert_shared_feed_forward_length(HIDDEN)
    tensors = writer.tensors[0]
    for block in (f"blk.{layer}" for layer in range(shape.layers)):
        if tensors.pop(f"{block}.ssm_alpha.weight", None):
            del tensors[f"{block}.ssm_beta.weight"]
            weights.matrix(f"{block}.ssm_ba.weight", 2 * shape.state_heads, WIDTH)
        weights.around(f"{block}.ffn_gate_inp.weight", 0, n_experts, WIDTH)
        weights.around(f"{block}.ffn_gate_inp_shexp.weight", 0, WIDTH)
        for part in ("gate", "up", "down"):
            dense = tensors.pop(f"{block}.ffn_{part}.weight")
            tensors[f"{block}.ffn_{part}_shexp.weight"] = dense
            weights.experts(f"{block}.ffn_{part}_exps.weight", n_experts, *dense.shape)


def hybrid(shape):
    return shape.architecture, functools.partial(make_hybrid.add_hybrid, shape=shape)


MODELS = {
    "qwen35": hybrid(make_hybrid.SHAPES["qwen35-tiny"]),
    "granite-h": hybrid(make_hybrid.SHAPES["granite-h-tiny"]),
    # Other sizes, in which heads share their keys.
    "qwen35-odd": hybrid(Hybrid("qwen35", 192, 320, 6, 3, 3, 1, 128, 6, 512, state=48, groups=2)),
    "granite-h-odd": hybrid(
        Hybrid("granitehybrid", 192, 320, 5, 3, 3, 1, 64, 12, 512, state=24, groups=2)
    ),
    "qwen3next": ("qwen3next", add_qwen3next),
    "nemotron-h": ("nemotron_h", add_nemotron_h),
    "mamba": ("mamba", add_mamba),
    "rwkv6": ("rwkv6", functools.partial(add_rwkv, version=6)),
    "rwkv7": ("rwkv7", functools.partial(add_rwkv, version=7)),
    "rwkv6qwen2": ("rwkv6qwen2", functools.partial(add_rwkv, version=6, is_qwen=True)),
    "arwkv7": ("arwkv7", functools.partial(add_rwkv, version=7, is_qwen=True)),
}
