"""Capture the real logits in corpus/real. Needs torch, transformers and the model hub.

    python tools/capture_logits.py corpus/real

Each model reads the prompts below. Of all the next-token rows that it produces, those at evenly
spaced quantiles of entropy are kept, so the rows run from the most peaked to the flattest.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
import transformers

MODELS = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}
ROWS_PER_MODEL = 16
PROMPTS = [
    "The capital of the United States of America is Washington, and the capital of France is",
    "one, two, three, four, five, six, seven, eight, nine, ten, eleven,",
    "def mean(values):\n    return sum(values) / len(values)\n\n\ndef",
    "She opened the door, looked at the strange parcel on the step, and said that it was a",
    "A list of unrelated words: lantern, otter, quartz, velvet,",
    "Der Zug nach Hamburg hatte gestern zwanzig Minuten Verspätung, weil",
    "My new password is xq7 zv",
]


def capture(model_name: str) -> tuple[torch.Tensor, list[dict[str, object]]]:
    """Return the chosen float32 rows, and the text and entropy that go with each."""
    tokenizer = transformers.AutoTokenizer.from_pretrained(model_name)
    model = transformers.AutoModelForCausalLM.from_pretrained(model_name, dtype=torch.float32)
    rows, contexts = [], []
    for prompt in PROMPTS:
        ids = tokenizer(prompt, return_tensors="pt").input_ids
        with torch.no_grad():
            rows.append(model(ids).logits[0])
        contexts += [tokenizer.decode(ids[0, : end + 1]) for end in range(ids.shape[1])]
    logits = torch.cat(rows)
    entropy = torch.distributions.Categorical(logits=logits.double()).entropy()
    quantiles = torch.linspace(0, len(logits) - 1, ROWS_PER_MODEL).round().long()
    chosen = entropy.argsort()[quantiles]
    notes = [
        {"context": contexts[row], "entropy_nats": round(float(entropy[row]), 4)}
        for row in chosen.tolist()
    ]
    return logits[chosen], notes


def main() -> None:
    parser = argparse.ArgumentParser(description="Capture real logits for the corpus.")
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    manifest = {}
    for stem, model_name in MODELS.items():
        logits, notes = capture(model_name)
        np.save(folder / f"{stem}.npy", logits.numpy())
        manifest[f"{stem}.npy"] = {
            "model": model_name,
            "torch": torch.__version__,
            "transformers": transformers.__version__,
            "rows": notes,
        }
    text = json.dumps(manifest, indent=1, ensure_ascii=False)
    (folder / "manifest.json").write_text(text + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
