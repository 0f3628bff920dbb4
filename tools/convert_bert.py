"""Converts a BERT sentence encoder from safetensors to F16 GGUF."""

from pathlib import Path

import gguf

from convert_smol import add_weight, finish, start_transformer
from hub import Repository

LAYER_PARTS = {
    "attention.self.query": "attn_q",
    "attention.self.key": "attn_k",
    "attention.self.value": "attn_v",
    "attention.output.dense": "attn_output",
    "attention.output.LayerNorm": "attn_output_norm",
    "intermediate.dense": "ffn_up",
    "output.dense": "ffn_down",
    "output.LayerNorm": "layer_output_norm",
}


def add_tokenizer(writer: gguf.GGUFWriter, repository: Repository) -> None:
    tokenizer = repository.json("tokenizer.json")
    ids: dict[str, int] = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(ids, key=ids.__getitem__)

    # WordPiece marks the pieces that continue a word, and llama.cpp those that start one.
    def respelt(text: str) -> str:
        return text if text in special else text[2:] if text.startswith("##") else f"\u2581{text}"

    kind = gguf.TokenType
    writer.add_tokenizer_model("bert")
    writer.add_token_list([respelt(text) for text in tokens])
    writer.add_token_types([kind.CONTROL if text in special else kind.NORMAL for text in tokens])
    writer.add_bos_token_id(ids["[CLS]"])
    writer.add_sep_token_id(ids["[SEP]"])
    writer.add_unk_token_id(ids["[UNK]"])
    writer.add_pad_token_id(ids["[PAD]"])


def write(repository: Repository, path: Path) -> None:
    config, weights = repository.json("config.json"), repository.weights()
    writer = start_transformer(path, "bert", repository.name, config)
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.MEAN)
    writer.add_token_type_count(config["type_vocab_size"])
    add_tokenizer(writer, repository)

    add_weight(writer, "token_embd.weight", weights["embeddings.word_embeddings.weight"])
    writer.add_tensor("token_types.weight", weights["embeddings.token_type_embeddings.weight"])
    writer.add_tensor("position_embd.weight", weights["embeddings.position_embeddings.weight"])
    parts = {"embeddings.LayerNorm": "token_embd_norm"}
    for layer in range(config["num_hidden_layers"]):
        for theirs, ours in LAYER_PARTS.items():
            parts[f"encoder.layer.{layer}.{theirs}"] = f"blk.{layer}.{ours}"
    for theirs, ours in parts.items():
        for kind in ("weight", "bias"):
            add_weight(writer, f"{ours}.{kind}", weights[f"{theirs}.{kind}"])
    finish(writer)
