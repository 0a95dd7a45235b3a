"""Writes a tiny model whose logits ignore the context, for `nucert certify --url`.

It is a Llama of one layer. Every token has the same embedding and the layer adds nothing to it, so
the logits are the first column of the output matrix at every step. docs/servers.md shows its use.
certify/server/tiny_model.h holds what the certifier knows of it.
"""

import argparse
import itertools
import json
import string
import sys
from pathlib import Path

import numpy as np
import numpy.typing as npt

try:
    import gguf
    import safetensors.numpy
except ModuleNotFoundError as error:
    sys.exit(f"{error.name} is missing. Install it with: pip install 'nucert[tiny-model]'")

VOCAB = 768
WIDTH = 64  # One attention head, of a size that every GPU kernel takes.
CONTEXT = 2048
NORM_EPSILON = 1e-6
EOS = "<|endoftext|>"
SIGNATURE = "<nucert-tiny-model-1>"
# The first token that the certifier forces. A draft that proposes it is sometimes accepted.
DRAFT_FAVOURITE = 131

Tensor = npt.NDArray[np.float32]


def tokens_and_merges() -> tuple[list[str], list[tuple[str, str]]]:
    """ASCII and pairs of letters. A byte above 127 is not text, which some servers cannot send."""
    # A byte-level vocabulary spells the bytes that do not print, in order, from U+0100 on.
    stand_ins = {code: 256 + at for at, code in enumerate([*range(33), 127])}
    tokens = [EOS, SIGNATURE, *(chr(stand_ins.get(code, code)) for code in range(128))]
    merges = list(itertools.product(string.ascii_lowercase, string.ascii_lowercase))
    merges = merges[: VOCAB - len(tokens)]
    return tokens + ["".join(pair) for pair in merges], merges


def logits(draft: bool = False) -> Tensor:
    """Halves from -83.5 to -76, which bfloat16 holds exactly.

    They are low so that a bias of at most 100 can lift a few tokens to either side of 0, far above
    the rest. A repetition penalty treats the two sides differently.
    """
    row = -76 - (7 * (np.arange(VOCAB) - 1) % 16) / 2
    if draft:
        row[DRAFT_FAVOURITE] = -64
    return row.astype(np.float32)


def weights(draft: bool) -> dict[str, Tensor]:
    ones = np.ones(WIDTH, np.float32)
    output = np.zeros((VOCAB, WIDTH), np.float32)
    output[:, 0] = logits(draft)
    projections = [f"self_attn.{name}" for name in "qkvo"]
    projections += [f"mlp.{name}" for name in ("gate", "up", "down")]
    return {
        # Large enough for NORM_EPSILON to vanish, so that normalising gives exactly 1.
        "model.embed_tokens.weight": np.full((VOCAB, WIDTH), 16, np.float32),
        "model.layers.0.input_layernorm.weight": ones.copy(),
        "model.layers.0.post_attention_layernorm.weight": ones.copy(),
        **{
            f"model.layers.0.{name}_proj.weight": np.zeros((WIDTH, WIDTH), np.float32)
            for name in projections
        },
        "model.norm.weight": ones.copy(),
        "lm_head.weight": output,
    }


def write_gguf(path: Path, draft: bool) -> None:
    tokens, merges = tokens_and_merges()
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(path.stem)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(1)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(NORM_EPSILON)
    writer.add_file_type(gguf.LlamaFileType.ALL_F32)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (VOCAB - 1))
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 1)
    for name, tensor in weights(draft).items():
        writer.add_tensor(names[name.removesuffix(".weight")] + ".weight", tensor)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def tokenizer() -> dict[str, object]:
    """The first version of the format. tokenizers 1.0 writes a second, which 0.x cannot read."""
    tokens, merges = tokens_and_merges()
    byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
    unchanged = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized"], False)
    return {
        "version": "1.0",
        "added_tokens": [{"id": 0, "content": EOS, "special": True, **unchanged}],
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {
            "type": "BPE",
            "vocab": {token: number for number, token in enumerate(tokens)},
            "merges": [" ".join(pair) for pair in merges],
        },
    }


def write_hugging_face(folder: Path, draft: bool) -> None:
    folder.mkdir(exist_ok=True)
    safetensors.numpy.save_file(weights(draft), folder / "model.safetensors", {"format": "pt"})
    settings = {
        "tokenizer.json": tokenizer(),
        "config.json": {
            "architectures": ["LlamaForCausalLM"],
            "model_type": "llama",
            "vocab_size": VOCAB,
            "hidden_size": WIDTH,
            "intermediate_size": WIDTH,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "num_key_value_heads": 1,
            "max_position_embeddings": CONTEXT,
            "rms_norm_eps": NORM_EPSILON,
            "tie_word_embeddings": False,
            "bos_token_id": 0,
            "eos_token_id": 0,
            "torch_dtype": "float32",
        },
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": EOS,
            "eos_token": EOS,
            "model_max_length": CONTEXT,
        },
    }
    for name, values in settings.items():
        (folder / name).write_text(json.dumps(values, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="nucert-tiny-model",
        description="Write a model whose logits ignore the context, and a draft model for it.",
    )
    parser.add_argument("folder", type=Path, help="gets tiny.gguf, tiny/, draft.gguf and draft/")
    folder = parser.parse_args().folder
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name in ("tiny", "draft"):
            write_gguf(folder / f"{name}.gguf", draft=name == "draft")
            write_hugging_face(folder / name, draft=name == "draft")
            print(folder / f"{name}.gguf", folder / name, sep="\n")
    except OSError as error:
        parser.error(f"cannot write to {folder}: {error.strerror}")


if __name__ == "__main__":
    main()
