"""Converts SmolLM2 and SmolVLM2 from safetensors to F16 GGUF."""

from pathlib import Path
from typing import Any

import gguf
import numpy as np

import make_model
from hub import Repository

DECODER_PARTS = {
    "input_layernorm": "attn_norm",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.o_proj": "attn_output",
    "post_attention_layernorm": "ffn_norm",
    "mlp.gate_proj": "ffn_gate",
    "mlp.up_proj": "ffn_up",
    "mlp.down_proj": "ffn_down",
}


ENCODER_PARTS = {
    "layer_norm1": "ln1",
    "self_attn.q_proj": "attn_q",
    "self_attn.k_proj": "attn_k",
    "self_attn.v_proj": "attn_v",
    "self_attn.out_proj": "attn_out",
    "layer_norm2": "ln2",
    "mlp.fc1": "ffn_up",
    "mlp.fc2": "ffn_down",
}


def add_weight(writer: gguf.GGUFWriter, name: str, values: np.ndarray) -> None:
    writer.add_tensor(name, values.astype(np.float16) if values.ndim > 1 else values)


def start_transformer(
    path: Path, architecture: str, name: str, config: dict[str, Any]
) -> gguf.GGUFWriter:
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(name)
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    return writer


def finish(writer: gguf.GGUFWriter) -> None:
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_F16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_tokenizer(writer: gguf.GGUFWriter, repository: Repository, size: int) -> None:
    tokenizer = repository.json("tokenizer.json")
    settings = repository.json("tokenizer_config.json")
    added = {token["content"]: token["id"] for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | added
    texts = {number: text for text, number in ids.items()}
    tokens = [texts.get(number, f"[PAD{number}]") for number in range(size)]
    merges = tokenizer["model"]["merges"]

    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kind = gguf.TokenType
    writer.add_token_types([kind.CONTROL if text in added else kind.NORMAL for text in tokens])
    writer.add_token_merges([pair if isinstance(pair, str) else " ".join(pair) for pair in merges])
    writer.add_bos_token_id(ids[settings["bos_token"]])
    writer.add_eos_token_id(ids[settings["eos_token"]])
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings["chat_template"])


def pair_for_rope(matrix: np.ndarray, head_size: int) -> np.ndarray:
    """Transformers rotates each head's two halves; llama.cpp rotates neighbouring rows."""
    halves = matrix.reshape(-1, 2, head_size // 2, matrix.shape[1])
    return halves.swapaxes(1, 2).reshape(matrix.shape)


def write_decoder(repository: Repository, path: Path) -> None:
    config: dict[str, Any] = repository.json("config.json")
    config = config.get("text_config", config)
    weights = {name.replace("text_model.", ""): w for name, w in repository.weights().items()}
    head_size = config["hidden_size"] // config["num_attention_heads"]

    writer = start_transformer(path, "llama", repository.name, config)
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_dimension_count(head_size)
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    add_tokenizer(writer, repository, config["vocab_size"])

    add_weight(writer, "token_embd.weight", weights["model.embed_tokens.weight"])
    add_weight(writer, "output_norm.weight", weights["model.norm.weight"])
    if "lm_head.weight" in weights:
        add_weight(writer, "output.weight", weights["lm_head.weight"])
    for layer in range(config["num_hidden_layers"]):
        for theirs, ours in DECODER_PARTS.items():
            values = weights[f"model.layers.{layer}.{theirs}.weight"]
            if ours in ("attn_q", "attn_k"):
                values = pair_for_rope(values, head_size)
            add_weight(writer, f"blk.{layer}.{ours}.weight", values)
    finish(writer)


def write_vision(repository: Repository, path: Path) -> None:
    """The image encoder and projector, which llama.cpp calls the mmproj."""
    weights = {
        name.replace("model.vision_model.", ""): w for name, w in repository.weights().items()
    }
    shape = make_model.SHAPES["smolvlm2-256m-vision"]
    assert isinstance(shape, make_model.Vision)
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_name(repository.name)
    # An image is scaled to one tile, where the original would cut up to 16 more from it.
    make_model.describe_vision(writer, shape)

    parts = {"embeddings.patch_embedding": "v.patch_embd", "post_layernorm": "v.post_ln"}
    for layer in range(shape.layers):
        for theirs, ours in ENCODER_PARTS.items():
            parts[f"encoder.layers.{layer}.{theirs}"] = f"v.blk.{layer}.{ours}"
    for theirs, ours in parts.items():
        for kind in ("weight", "bias"):
            add_weight(writer, f"{ours}.{kind}", weights[f"{theirs}.{kind}"])
    writer.add_tensor("v.position_embd.weight", weights["embeddings.position_embedding.weight"])
    add_weight(
        writer, "mm.model.fc.weight", weights["model.connector.modality_projection.proj.weight"]
    )
    finish(writer)
