"""transformers' continuous batching, a step at a time, with a table for a model's logits."""

from collections.abc import Iterator
from typing import Any

import torch
import transformers
from device import DEVICE

import nucert

transformers.logging.set_verbosity_error()


class Model(transformers.LlamaForCausalLM):
    """Its one small layer gives the paged cache something to hold."""

    rows = torch.zeros(1, 1)

    def forward(self, input_ids: torch.Tensor, logits_to_keep: Any = 0, **options: Any) -> Any:
        output = super().forward(torch.zeros_like(input_ids), **options)
        kept = slice(-logits_to_keep, None) if isinstance(logits_to_keep, int) else logits_to_keep
        output.logits = self.rows[input_ids[:, kept] % len(self.rows)]
        return output


SIZES = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
model = Model(transformers.LlamaConfig(vocab_size=4, max_position_embeddings=4096, **SIZES)).to(
    DEVICE
)
# It builds a processor only for a setting that is on here, and each request then gives its own.
defaults = transformers.GenerationConfig(
    do_sample=True, temperature=0.9, top_k=50, top_p=0.9, eos_token_id=-1
)
config = transformers.ContinuousBatchingConfig(
    page_size=16,
    num_blocks=512,
    max_batch_tokens=256,
    per_request_processors=True,
    use_async_batching=False,
)
manager = model.init_continuous_batching(defaults, config)


class Engine:
    def __init__(self, table: nucert.TableModel) -> None:
        model.rows = table.rows
        self.given: dict[str, int] = {}
        # This is how its own thread starts.
        manager.batch_processor = manager._get_batch_processor()
        manager.current_batch = 0
        for queue in (
            manager.input_queue,
            manager.cancel_queue,
            manager.output_router.output_queue,
        ):
            queue.queue.clear()

    def add(self, r: nucert.ScenarioRequest) -> None:
        stops = [token for token in (r.eos_token_id, *r.stop_token_ids) if token is not None]
        settings = {"temperature": r.temperature, "top_k": r.top_k, "top_p": r.top_p}
        manager.add_request(
            r.prompt_tokens,
            str(r.id),
            r.max_new_tokens,
            streaming=True,
            eos_token_id=stops or -1,
            **settings,
        )

    def remove(self, id: int) -> None:
        manager.cancel_request(str(id))

    def step(self) -> Iterator[tuple[int, list[int], bool]]:
        with torch.no_grad():
            manager._generation_loop_body(manager.batch_processor, bootstrapping=False)
        while not (outputs := manager.output_router.output_queue).empty():
            one = outputs.get()
            if one.error:
                raise RuntimeError(one.error)
            new = one.generated_tokens[self.given.get(one.request_id, 0) :]
            self.given[one.request_id] = len(one.generated_tokens)
            yield int(one.request_id), new, one.is_finished()


nucert.serve(
    Engine,
    name=f"transformers {transformers.__version__} on {DEVICE}: ContinuousBatchingManager",
    style="scenario",
    device=DEVICE,
    links=["temperature", "top_k"],
    top_k_off="length",  # To a request, 0 means 1. See check_engine_findings.py.
    features=["masks", "stop_token_ids"],
    departures=["shared-generator"],
)
