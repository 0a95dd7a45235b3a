"""Scenario adapters for mlx-lm. Each is given its modules, so that any release will do."""

from collections.abc import Callable, Iterator
from typing import Any

import mlx.core as mx
from histories import ALL_LINKS, EDITS

from nucert import ScenarioRequest, TableModel

mx.disable_compile()  # On a CPU it would run a C++ compiler for each new setting.

DECLARED: Any = {
    "arrays": "mlx",
    "links": ALL_LINKS,
    "logprobs": "frequency_penalty",
    "departures": ["shared-generator"],
}


class Model:
    """It has no layers, and so no cache."""

    layers = ()

    def __init__(self, rows: mx.array) -> None:
        self.rows = rows

    def make_cache(self) -> list[Any]:
        return []

    def __call__(self, tokens: mx.array, **_: Any) -> mx.array:
        return self.rows[tokens % len(self.rows)]


def sampling(utils: Any, r: ScenarioRequest, vocab: int) -> tuple[Any, Any]:
    top_k = r.top_k if r.top_k < vocab else 0
    edits = {edit: getattr(r, edit) for edit in EDITS}
    edits["repetition_penalty"] = r.repetition_penalty if r.repetition_penalty != 1 else None
    sampler = utils.make_sampler(r.temperature, r.top_p, r.min_p, top_k=top_k)
    return sampler, utils.make_logits_processors(**edits)


def batch_engine(generate: Any, utils: Any) -> type:
    class Engine:
        """Its IDs count the requests in their order of arrival."""

        def __init__(self, model: TableModel) -> None:
            self.batch = generate.BatchGenerator(Model(model.rows))
            self.vocab, self.ids = model.vocab, list[int]()

        def add(self, r: ScenarioRequest) -> None:
            sampler, processors = sampling(utils, r, self.vocab)
            stops = [[token] for token in (r.eos_token_id, *r.stop_token_ids) if token is not None]
            if hasattr(generate, "StopSequences"):
                options = {"stop_sequences": [generate.StopSequences(stops)]}
            else:
                stopping = {"normal": [(stop, None) for stop in stops]} if stops else {}
                options = {"state_machines": [generate.SequenceStateMachine(stopping, "normal")]}
            options |= {"samplers": [sampler], "logits_processors": [processors]}
            self.batch.insert([r.prompt_tokens], [r.max_new_tokens], **options)
            self.ids.append(r.id)

        def remove(self, id: int) -> None:
            self.batch.remove([self.ids.index(id)])

        def step(self) -> Iterator[tuple[int, list[int], bool, Any]]:
            for one in self.batch.next()[1]:
                finished = one.finish_reason is not None
                yield self.ids[one.uid], [one.token], finished, one.logprobs[one.token].item()

    return Engine


def speculative_loop(generate: Any, utils: Any) -> Callable[[TableModel, ScenarioRequest], Any]:
    def loop(model: TableModel, r: ScenarioRequest) -> tuple[list[int], list[float]]:
        sampler, processors = sampling(utils, r, model.vocab)
        options = {
            "max_tokens": r.max_new_tokens,
            "sampler": sampler,
            "logits_processors": processors,
        }
        prompt, target = mx.array(r.prompt_tokens), Model(model.rows)
        if model.draft_tokens:
            options["num_draft_tokens"] = model.draft_tokens
            steps = generate.speculative_generate_step(
                prompt, target, Model(model.draft_rows), **options
            )
        else:
            steps = generate.generate_step(prompt, target, **options)
        tokens, logprobs = [], []
        for token, row, *_ in steps:
            tokens.append(token)
            logprobs.append(row[token].item())
            if token == r.eos_token_id:  # As stream_generate does, which needs a tokenizer.
                break
        return tokens, logprobs

    return loop
