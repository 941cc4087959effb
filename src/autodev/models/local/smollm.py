"""Converts SmolLM2's safetensors to an 8-bit GGUF file."""

import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 - importing it gives NumPy the bfloat16 type
import numpy as np
from safetensors import safe_open

from autodev.core.errors import UsageError

CONFIG_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json")
TENSORS_FILE = "model.safetensors"
_VOCABULARY_SIZE = 49152


def require_smollm(folder: Path, repository: str) -> None:
    """Raise unless `folder` describes a SmolLM2 Instruct model. Any other would convert, and then write nonsense."""
    config = _read_json(folder / "config.json")
    tokenizer_config = _read_json(folder / "tokenizer_config.json")
    is_smollm = config.get("model_type") == "llama" and config.get("vocab_size") == _VOCABULARY_SIZE
    if not is_smollm or "chat_template" not in tokenizer_config:
        raise UsageError(
            f"{repository} holds safetensors, which AutoDev converts only for SmolLM2's Instruct models. "
            "Pass a GGUF file, or a repository of them."
        )


def convert(folder: Path, target: Path, on_progress: Callable[[float], None]) -> None:
    """Write the model in `folder` to the GGUF file `target`. `on_progress` receives the fraction that is done."""
    config = _read_json(folder / "config.json")
    tokenizer = _read_json(folder / "tokenizer.json")
    tokenizer_config = _read_json(folder / "tokenizer_config.json")
    unfinished = target.with_suffix(f".{os.getpid()}.part")
    writer = gguf.GGUFWriter(unfinished, "llama", use_temp_file=True)
    try:
        _describe_network(writer, config)
        _describe_tokenizer(writer, config, tokenizer)
        writer.add_chat_template(tokenizer_config["chat_template"])
        _add_tensors(writer, config, folder / TENSORS_FILE, on_progress)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)


def _read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def _describe_tokenizer(writer: gguf.GGUFWriter, config: dict[str, Any], tokenizer: dict[str, Any]) -> None:
    byte_pair_model = tokenizer["model"]
    tokens = {number: token for token, number in byte_pair_model["vocab"].items()}
    kinds = {token["id"]: gguf.TokenType.CONTROL for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list([tokens[number] for number in range(len(tokens))])
    writer.add_token_types([kinds.get(number, gguf.TokenType.NORMAL) for number in range(len(tokens))])
    merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in byte_pair_model["merges"]]
    writer.add_token_merges(merges)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def _add_tensors(
    writer: gguf.GGUFWriter, config: dict[str, Any], source: Path, on_progress: Callable[[float], None]
) -> None:
    """Add each tensor under its GGUF name. Matrices are quantized to 8 bits, and vectors stay as floats."""
    gguf_names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    rotary_heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    with safe_open(source, "numpy") as checkpoint:
        names = checkpoint.keys()
        for done, name in enumerate(names, 1):
            tensor = checkpoint.get_tensor(name).astype(np.float32)
            if heads := rotary_heads.get(name.split(".")[-2]):
                # llama.cpp rotates neighbouring rows, where the checkpoint pairs the two halves of a head.
                rows = np.arange(len(tensor)).reshape(heads, 2, -1).transpose(0, 2, 1).ravel()
                tensor = tensor[rows]
            kind = gguf.GGMLQuantizationType.Q8_0 if tensor.ndim > 1 else gguf.GGMLQuantizationType.F32
            gguf_name = gguf_names[name.removesuffix(".weight")] + ".weight"
            writer.add_tensor(gguf_name, gguf.quantize(tensor, kind), raw_dtype=kind)
            on_progress(done / len(names))
