"""Tiny models of the BERT family, with random weights."""

import functools

import make_model

TINY = make_model.SHAPES["tiny"]
WIDTH, HIDDEN = TINY.width, TINY.hidden
BLOCKS = [f"blk.{layer}" for layer in range(4)]


def describe(writer, weights):
    writer.add_context_length(512)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(HIDDEN)
    writer.add_block_count(len(BLOCKS))
    writer.add_head_count(TINY.heads)
    writer.add_layer_norm_eps(1e-12)
    writer.add_layer_norm_rms_eps(1e-6)
    writer.add_causal_attention(False)
    writer.add_token_type_count(2)
    make_model.add_byte_vocabulary(writer, TINY.vocab)
    weights.matrix("token_embd.weight", TINY.vocab, WIDTH)


def add_post_norm(writer, weights, positions=False, gated=False, n_experts=0):
    """BERT itself has a table of positions, and the others RoPE or ALiBi."""
    describe(writer, weights)
    weights.around("token_types.weight", 0, 2, WIDTH)
    weights.layer_norm("token_embd_norm", WIDTH)
    if positions:
        weights.around("position_embd.weight", 0, 512, WIDTH)
    if n_experts:
        writer.add_moe_every_n_layers(2)
        writer.add_expert_count(n_experts)
        writer.add_expert_used_count(n_experts)  # so that rounding cannot change the choice
    for layer, block in enumerate(BLOCKS):
        for projection in ("q", "k", "v", "output"):
            weights.linear(f"{block}.attn_{projection}", WIDTH, WIDTH)
        weights.layer_norm(f"{block}.attn_output_norm", WIDTH)
        weights.layer_norm(f"{block}.layer_output_norm", WIDTH)
        if n_experts and layer % 2:
            weights.around(f"{block}.ffn_gate_inp.weight", 0, n_experts, WIDTH)
            weights.experts(f"{block}.ffn_up_exps.weight", n_experts, HIDDEN, WIDTH)
            weights.experts(f"{block}.ffn_down_exps.weight", n_experts, WIDTH, HIDDEN)
            continue
        weights.linear(f"{block}.ffn_up", HIDDEN, WIDTH)
        weights.linear(f"{block}.ffn_down", WIDTH, HIDDEN)
        if gated:
            weights.matrix(f"{block}.ffn_gate.weight", HIDDEN, WIDTH)


def add_pre_norm(writer, weights, norms, fused=True):
    """`norms` are those outside the blocks."""
    describe(writer, weights)
    for norm in norms:
        weights.around(f"{norm}.weight", 1, WIDTH)
    for block in BLOCKS:
        for norm in ("attn_norm", "ffn_norm"):
            weights.around(f"{block}.{norm}.weight", 1, WIDTH)
        rows = {"attn_qkv": 3 * WIDTH, "ffn_up": 2 * HIDDEN}
        if not fused:
            rows = {f"attn_{part}": WIDTH for part in "qkv"} | {
                "ffn_up": HIDDEN,
                "ffn_gate": HIDDEN,
            }
        for name, count in (rows | {"attn_output": WIDTH}).items():
            weights.matrix(f"{block}.{name}.weight", count, WIDTH)
        weights.matrix(f"{block}.ffn_down.weight", WIDTH, HIDDEN)


def add_modern_bert(writer, weights):
    add_pre_norm(writer, weights, ["token_embd_norm", "output_norm"])
    writer.add_sliding_window(8)
    writer.add_sliding_window_pattern(3)


WRITERS = {
    "bert": functools.partial(add_post_norm, positions=True),
    "nomic-bert": functools.partial(add_post_norm, gated=True),
    "nomic-bert-moe": functools.partial(add_post_norm, n_experts=4),
    "jina-bert-v2": functools.partial(add_post_norm, gated=True),
    "jina-bert-v3": add_post_norm,
    "modern-bert": add_modern_bert,
    "neo-bert": functools.partial(add_pre_norm, norms=["enc.output_norm"]),
    "eurobert": functools.partial(add_pre_norm, norms=["output_norm"], fused=False),
}
MODELS = {name: (name, add) for name, add in WRITERS.items()}
