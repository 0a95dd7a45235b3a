"""Writes a tiny model whose logits are known, for `nucert certify --url`.

It is a Llama of one layer that adds nothing. A token's embedding is one-hot, so it picks a column
of the output matrix: the logits depend on the last token alone. docs/servers.md shows its use, and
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

VOCAB = 3200
WIDTH = 64  # The most rows that the model can hold.
HEADS = 4  # They can be split over as many GPUs.
HEAD_SIZE = 64  # Every GPU kernel takes this size.
CONTEXT = 131072
NORM_EPSILON = 1e-6
EOS = "<|endoftext|>"
SIGNATURE = "<nucert-tiny-model-2>"
CHAT_TEMPLATE = "{% for message in messages %}{{ message['content'] }}{% endfor %}"
FIRST_TABLE_TOKEN = 768
# The logit of a token that must not come. No penalty or bias that is sent makes up for it.
ABSENT = -8192
# The first token that the certifier forces. A draft that proposes it is sometimes accepted.
DRAFT_FAVOURITE = 131

Tensor = npt.NDArray[np.float32]


def tokens_and_merges() -> tuple[list[str], list[tuple[str, str]]]:
    """ASCII, and words such as "Abc". A text of words splits into them in only one way.

    A byte above 127 is not text, which some servers cannot send.
    """
    # A byte-level vocabulary spells the bytes that do not print, in order, from U+0100 on.
    stand_ins = {code: 256 + at for at, code in enumerate([*range(33), 127])}
    tokens = [EOS, SIGNATURE, *(chr(stand_ins.get(code, code)) for code in range(128))]
    letters = string.ascii_lowercase[:16]
    stems = list(itertools.product(string.ascii_uppercase[:12], letters))
    words = list(itertools.product(map("".join, stems), letters))
    words = words[: VOCAB - len(tokens) - len(stems)]
    return tokens + ["".join(pair) for pair in words + stems], stems + words


def low_row(draft: bool) -> Tensor:
    """Halves from -83.5 to -76, which bfloat16 holds exactly.

    They are low so that a bias of at most 100 can lift a few tokens to either side of 0, far above
    the rest. A repetition penalty treats the two sides differently.
    """
    row = -76 - (7 * (np.arange(FIRST_TABLE_TOKEN) - 1) % 16) / 2
    if draft:
        row[DRAFT_FAVOURITE] = -64
    return row.astype(np.float32)


def wide_row() -> Tensor:
    """Each of the 2,048 values of bfloat16 whose size is from 2^-8 up to 1, in a mixed order."""
    code = np.arange(2048) * 1237 % 2048
    size = np.ldexp(128.0 + code % 128, code // 128 % 8 - 15)
    return np.asarray(np.where(code < 1024, size, -size), np.float32)


def logits(draft: bool) -> tuple[Tensor, npt.NDArray[np.intp]]:
    """The model's rows, and the number of the one that comes after each token."""
    rows = np.full((WIDTH, VOCAB), ABSENT, np.float32)
    after = np.zeros(VOCAB, np.intp)
    rows[0, :FIRST_TABLE_TOKEN] = low_row(draft)
    rows[1, 1] = 0
    after[2 + ord("?")] = 1
    tables = json.loads(Path(__file__).with_name("tiny_tables.json").read_text())
    tables.append({"rows": [wide_row()], "draft_rows": [wide_row()]})
    # Each table has tokens of its own, and leads to no others. Only EOS is shared.
    first_row, first_token = 2, FIRST_TABLE_TOKEN
    for table in tables:
        values = np.array(table["draft_rows" if draft else "rows"])
        count, length = values.shape
        tokens = first_token + np.arange(length)
        after[tokens] = first_row + np.arange(length) % count
        if "eos" in table:
            tokens[table["eos"]] = 0
        rows[first_row : first_row + count, tokens] = values
        first_row, first_token = first_row + count, first_token + length
    return rows, after


def weights(draft: bool) -> dict[str, Tensor]:
    rows, after = logits(draft)
    ones = np.ones(WIDTH, np.float32)
    shapes = {f"self_attn.{name}": (HEADS * HEAD_SIZE, WIDTH) for name in "qkv"}
    shapes["self_attn.o"] = (WIDTH, HEADS * HEAD_SIZE)
    shapes |= {f"mlp.{name}": (WIDTH, WIDTH) for name in ("gate", "up", "down")}
    return {
        # Large enough for NORM_EPSILON to vanish, so that normalising gives exactly 8.
        "model.embed_tokens.weight": 128 * np.eye(WIDTH, dtype=np.float32)[after],
        "model.layers.0.input_layernorm.weight": ones.copy(),
        "model.layers.0.post_attention_layernorm.weight": ones.copy(),
        **{
            f"model.layers.0.{name}_proj.weight": np.zeros(shape, np.float32)
            for name, shape in shapes.items()
        },
        "model.norm.weight": ones.copy(),
        "lm_head.weight": np.ascontiguousarray(rows.T / 8),
    }


def write_gguf(path: Path, draft: bool) -> None:
    tokens, merges = tokens_and_merges()
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_name(path.stem)
    writer.add_context_length(CONTEXT)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(WIDTH)
    writer.add_block_count(1)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_key_length(HEAD_SIZE)
    writer.add_value_length(HEAD_SIZE)
    writer.add_rope_dimension_count(HEAD_SIZE)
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
    writer.add_chat_template(CHAT_TEMPLATE)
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
            "num_attention_heads": HEADS,
            "num_key_value_heads": HEADS,
            "head_dim": HEAD_SIZE,
            "max_position_embeddings": CONTEXT,
            "rms_norm_eps": NORM_EPSILON,
            "tie_word_embeddings": False,
            "bos_token_id": 0,
            "eos_token_id": 0,
            "torch_dtype": "float32",
        },
        # Without this, transformers decodes greedily at every temperature.
        "generation_config.json": {"do_sample": True, "eos_token_id": 0},
        "tokenizer_config.json": {
            "tokenizer_class": "PreTrainedTokenizerFast",
            "bos_token": EOS,
            "eos_token": EOS,
            "model_max_length": CONTEXT,
            "chat_template": CHAT_TEMPLATE,
        },
    }
    for name, values in settings.items():
        (folder / name).write_text(json.dumps(values, indent=2) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="nucert-tiny-model",
        description="Write a model whose logits are known, and a draft model for it.",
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
