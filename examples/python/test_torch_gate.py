from torch_sampler import edit, sample

import nucert


def adapter(r):
    penalties = r.repetition_penalty, r.presence_penalty, r.frequency_penalty
    logits = edit(r.logits, r.bias, r.prompt_counts, r.output_counts, *penalties)
    return sample(logits, r.temperature, r.top_k, r.top_p, r.min_p, r.generator)


def test_sampler():
    options = {"arrays": "torch", "batched": "per-row", "top_k_off": "length", "logprobs": "final"}
    assert nucert.certify(adapter, returns=("token", "logprob", "mask"), effort="quick", **options)
