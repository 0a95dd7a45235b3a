"""Scenario adapters for `generate` in releases of transformers 4, which are imported whole."""

import importlib
import sys
from collections.abc import Callable
from typing import Any
from unittest.mock import Mock

import torch
from releases import download

from nucert import ScenarioRequest, TableModel

Loop = Callable[[TableModel, ScenarioRequest], Any]


def table_model(release: str) -> Any:
    # Both are pure Python, so their wheels can be imported. No tokenizer is needed.
    sys.path[:0] = [str(download(name)) for name in (release, "huggingface-hub==0.25.2")]
    sys.modules["transformers.dependency_versions_check"] = Mock()
    transformers: Any = importlib.import_module("transformers")
    transformers.logging.set_verbosity_error()

    class Table(transformers.PreTrainedModel, transformers.GenerationMixin):
        """Its cache is empty, and is there for `generate` to crop."""

        def __init__(self) -> None:
            super().__init__(transformers.PretrainedConfig())
            self.anchor = torch.nn.Parameter(torch.zeros(1))  # generate asks it for the device.

        def with_rows(self, rows: torch.Tensor) -> Any:
            self.rows, self.config.vocab_size = rows, rows.shape[1]
            return self

        def prepare_inputs_for_generation(self, input_ids: torch.Tensor, **kwargs: Any) -> Any:
            return {"input_ids": input_ids}

        def forward(
            self,
            input_ids: torch.Tensor,
            attention_mask: Any = None,
            past_key_values: Any = None,
            **_: Any,
        ) -> Any:
            cache = [[torch.zeros(1, 1, input_ids.shape[1], 0)] * 2]
            return transformers.modeling_outputs.CausalLMOutputWithPast(
                logits=self.rows[input_ids % len(self.rows)], past_key_values=cache
            )

    return Table()


def stops_of(r: ScenarioRequest) -> list[int]:
    return [token for token in (r.eos_token_id, *r.stop_token_ids) if token is not None]


def generate(table: Any, model: TableModel, r: ScenarioRequest, **options: Any) -> tuple[Any, Any]:
    """The new tokens, and all that `generate` returned."""
    if r.temperature:
        options |= {"do_sample": True, "temperature": r.temperature, "top_k": 0, "top_p": r.top_p}
    torch.manual_seed(r.seed)
    prompt = torch.tensor([r.prompt_tokens])
    output = table.with_rows(model.rows).generate(
        prompt,
        attention_mask=torch.ones_like(prompt),
        pad_token_id=0,
        max_new_tokens=r.max_new_tokens,
        min_new_tokens=r.min_tokens or None,
        eos_token_id=stops_of(r) or None,
        repetition_penalty=r.repetition_penalty,
        return_dict_in_generate=True,
        **options,
    )
    return output.sequences[0, prompt.shape[1] :], output


def raw_logits(release: str) -> Loop:
    table = table_model(release)

    def loop(model: TableModel, r: ScenarioRequest) -> Any:
        tokens, output = generate(table, model, r, output_logits=True)
        return tokens, torch.cat(output.logits).log_softmax(1).gather(1, tokens[:, None])[:, 0]

    return loop


def prompt_lookup(release: str) -> Loop:
    """This steers round three other bugs, which must not be what rejects it.

    Lookup gives nothing if the prompt ends with a stop token, can raise if there is no stop token,
    and can pass max_new_tokens.
    """
    table = table_model(release)

    def loop(model: TableModel, r: ScenarioRequest) -> Any:
        stops = stops_of(r)
        drafts = model.draft_tokens if stops and r.prompt_tokens[-1] not in stops else 0
        tokens, _ = generate(table, model, r, prompt_lookup_num_tokens=drafts or None)
        return tokens[: r.max_new_tokens]

    return loop
