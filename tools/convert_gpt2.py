"""Converts GPT-2 from safetensors to F16 GGUF."""

from pathlib import Path

import gguf

from convert_smol import add_weight, finish
from hub import Repository

PARTS = {
    "ln_1": "attn_norm",
    "attn.c_attn": "attn_qkv",
    "attn.c_proj": "attn_output",
    "ln_2": "ffn_norm",
    "mlp.c_fc": "ffn_up",
    "mlp.c_proj": "ffn_down",
}


def write(repository: Repository, path: Path) -> None:
    config, weights = repository.json("config.json"), repository.weights()
    writer = gguf.GGUFWriter(path, "gpt2")
    writer.add_name(repository.name)
    writer.add_context_length(config["n_positions"])
    writer.add_embedding_length(config["n_embd"])
    writer.add_feed_forward_length(4 * config["n_embd"])
    writer.add_block_count(config["n_layer"])
    writer.add_head_count(config["n_head"])
    writer.add_layer_norm_eps(config["layer_norm_epsilon"])

    tokenizer = repository.json("tokenizer.json")["model"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(sorted(tokenizer["vocab"], key=tokenizer["vocab"].get))
    writer.add_token_merges(tokenizer["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])

    add_weight(writer, "token_embd.weight", weights["wte.weight"])
    writer.add_tensor("position_embd.weight", weights["wpe.weight"])
    names = {"ln_f": "output_norm"} | {
        f"h.{layer}.{theirs}": f"blk.{layer}.{ours}"
        for layer in range(config["n_layer"])
        for theirs, ours in PARTS.items()
    }
    for theirs, ours in names.items():
        # Its linear layers are stored with the input first.
        add_weight(writer, f"{ours}.weight", weights[f"{theirs}.weight"].T.copy())
        add_weight(writer, f"{ours}.bias", weights[f"{theirs}.bias"])
    finish(writer)
