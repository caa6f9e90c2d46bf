"""Converts a SmolLM2 or SmolLM3 model from Hugging Face to a GGUF file, for the tests and the benchmarks.

    python benchmarks/to_gguf.py HuggingFaceTB/SmolLM3-3B Q4_0 SmolLM3-3B-Q4_0.gguf

The file keeps the model's own chat template, as a published one would.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import EntryNotFoundError
from safetensors import deserialize

# For each `model_type`, llama.cpp's names for the architecture and for the way that text is split into words.
FAMILIES = {"llama": (gguf.MODEL_ARCH.LLAMA, "smollm"), "smollm3": (gguf.MODEL_ARCH.SMOLLM3, "smaug-bpe")}
Kind = gguf.GGMLQuantizationType


def convert(repository: str, quantization: Kind, target: Path) -> None:
    config = json.loads(read(repository, "config.json"))
    architecture, splitter = FAMILIES[config["model_type"]]
    writer = gguf.GGUFWriter(target, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])

    add_vocabulary(writer, json.loads(read(repository, "tokenizer.json")))
    writer.add_tokenizer_pre(splitter)
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    template = json.loads(read(repository, "tokenizer_config.json")).get("chat_template")
    writer.add_chat_template(template or read(repository, "chat_template.jinja").decode())

    names = gguf.get_tensor_name_map(architecture, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, weights in tensors(repository):
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # Transformers rotates a head's two halves against each other; llama.cpp rotates neighbouring rows.
            weights = weights.reshape(-1, 2, head_size // 2, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        # The embeddings also choose the next token, so published files keep more of their bits too.
        kind = Kind.F32 if weights.ndim == 1 else Kind.Q8_0 if "embed_tokens" in name else quantization
        writer.add_tensor(names.get_name(name, [".weight"]), gguf.quantize(weights, kind), raw_dtype=kind)

    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_vocabulary(writer: gguf.GGUFWriter, tokenizer: dict[str, Any]) -> None:
    added = tokenizer["added_tokens"]
    ids = tokenizer["model"]["vocab"] | {token["content"]: token["id"] for token in added}
    kinds = {
        token["content"]: gguf.TokenType.CONTROL if token["special"] else gguf.TokenType.USER_DEFINED for token in added
    }
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(tokens)
    writer.add_token_types([kinds.get(token, gguf.TokenType.NORMAL) for token in tokens])
    merges = tokenizer["model"]["merges"]
    writer.add_token_merges([merge if isinstance(merge, str) else " ".join(merge) for merge in merges])


def tensors(repository: str) -> Iterator[tuple[str, np.ndarray]]:
    try:
        shards = sorted(set(json.loads(read(repository, "model.safetensors.index.json"))["weight_map"].values()))
    except EntryNotFoundError:
        shards = ["model.safetensors"]
    for shard in shards:
        for name, tensor in deserialize(read(repository, shard)):
            # NumPy has no bfloat16, which is the upper half of a float32.
            assert tensor["dtype"] == "BF16"
            yield name, (np.frombuffer(tensor["data"], "<u2").astype("<u4") << 16).view("<f4").reshape(tensor["shape"])


def read(repository: str, name: str) -> bytes:
    return Path(hf_hub_download(repository, name)).read_bytes()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("repository")
    parser.add_argument("quantization", choices=["Q4_0", "Q8_0"])
    parser.add_argument("target", type=Path)
    arguments = parser.parse_args()
    partial = arguments.target.with_suffix(".partial")
    convert(arguments.repository, Kind[arguments.quantization], partial)
    partial.rename(arguments.target)
