"""Scenario adapters for releases of mlx-lm and vLLM."""

import importlib
import random
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import accumulate, chain
from typing import Any

from releases import download, load

import nucert


def mlx_modules(release: str) -> tuple[Any, ...]:
    sys.path.insert(0, str(download(release)))  # It is pure Python, so the wheel can be imported.
    return tuple(importlib.import_module(f"mlx_lm.{name}") for name in ("generate", "sample_utils"))


def mlx_batch(release: str) -> type:
    from mlx_scenarios import batch_engine

    return batch_engine(*mlx_modules(release))


def mlx_loop(release: str) -> Any:
    from mlx_scenarios import speculative_loop

    return speculative_loop(*mlx_modules(release))


def mlx_old_loop(release: str) -> Any:
    """These releases keep their loops in utils.py, whose other imports no longer work."""
    import mlx.core as mx
    from mlx_scenarios import speculative_loop

    loops = "generate_step", "speculative_generate_step"
    cache = load(release, "mlx_lm/models/cache.py", "make_prompt_cache", "trim_prompt_cache")
    utils = load(release, "mlx_lm/sample_utils.py", "make_sampler", "make_logits_processors")
    processors = utils.make_logits_processors
    utils.make_logits_processors = lambda logit_bias, **_: processors(logit_bias)
    mx.metal.clear_cache = mx.clear_cache
    return speculative_loop(load(release, "mlx_lm/utils.py", *loops, cache=cache), utils)


def mlx_old_loop_tokens(release: str) -> Any:
    """Its log-probabilities have a bug of their own, which must not be what rejects it."""
    loop = mlx_old_loop(release)
    return lambda model, request: loop(model, request)[0]


@dataclass
class Running:
    request: nucert.ScenarioRequest
    generator: random.Random
    output: list[int] = field(default_factory=list)
    drafts: list[int] = field(default_factory=list)

    @property
    def tokens(self) -> list[int]:
        return self.request.prompt_tokens + self.output

    @property
    def stops(self) -> list[int]:
        given = (self.request.eos_token_id, *self.request.stop_token_ids)
        return [token for token in given if token is not None]


def host(mask: Callable[[Any, list[Running]], None]) -> type:
    """An engine that leaves its masks to `mask`, which gets a row for each draft and one more.

    vLLM's whole sampler takes minutes under Triton's interpreter, so only the function that has
    the bug is the release's own. This host draws with nucert's sampler, and keeps equal drafts.
    """

    class Engine:
        def __init__(self, model: nucert.TableModel) -> None:
            self.model, self.running = model, dict[int, Running]()

        def add(self, request: nucert.ScenarioRequest) -> None:
            self.running[request.id] = Running(request, random.Random(request.seed))

        def remove(self, id: int) -> None:
            self.running.pop(id, None)

        def step(self) -> Iterator[tuple[int, list[int], bool]]:
            batch, inputs = list(self.running.values()), []
            for one in batch:
                inputs.append(one.tokens[-1])
                one.drafts = []
                for _ in range(self.model.draft_tokens):
                    one.drafts.append(int(self.model.draft(inputs[-1]).argmax()))
                    inputs.append(one.drafts[-1])
            logits = self.model(inputs)
            mask(logits, batch)
            for one, rows in zip(batch, logits.split(self.model.draft_tokens + 1), strict=True):
                yield from self.verify(one, rows.numpy())

        def verify(self, one: Running, rows: Any) -> Iterator[tuple[int, list[int], bool]]:
            r = one.request
            for row, draft in zip(rows, [*one.drafts, None], strict=True):
                draw = one.generator.random()
                one.output.append(
                    token := nucert.sample(row, r.top_p, draw, temperature=r.temperature)
                )
                if finished := token in one.stops or len(one.output) == r.max_new_tokens:
                    self.remove(r.id)
                yield r.id, [token], finished
                if finished or token != draft:
                    return

    return Engine


def vllm_bad_words_with_drafts(release: str) -> type:
    names = "apply_bad_words", "apply_bad_words_with_drafts"
    code = load(release, "vllm/v1/sample/ops/bad_words.py", *names)

    def mask(logits: Any, batch: list[Running]) -> None:
        words = {at: one.request.bad_words for at, one in enumerate(batch) if one.request.bad_words}
        rows = len(batch[0].drafts) + 1
        outputs = [one.output + one.drafts[:at] for one in batch for at in range(rows)]
        if rows == 1:
            code.apply_bad_words(logits, words, outputs)
        else:
            code.apply_bad_words_with_drafts(logits, words, outputs, [rows] * len(batch))

    return host(mask)


def kernel(release: str, file: str, name: str) -> Any:
    importlib.import_module("triton_interpreter")
    triton = importlib.import_module("triton")
    path = f"vllm/v1/worker/gpu/sample/{file}"
    return getattr(load(release, path, name, triton=triton, tl=triton.language), name)


def integers(values: Any) -> Any:
    """A tensor of a list, or of lists that it pads to one length."""
    import torch

    if isinstance(values[0], list):
        width = max(1, *map(len, values))
        values = [row + [0] * (width - len(row)) for row in values]
    return torch.tensor(values, dtype=torch.int32)


def places(batch: list[Running]) -> list[tuple[int, int]]:
    """For each row of logits, its request and how many drafts come before it."""
    return [(slot, at) for slot, one in enumerate(batch) for at in range(len(one.drafts) + 1)]


def vllm_bias_kernel(release: str) -> type:
    apply = kernel(release, "logit_bias.py", "apply_logit_bias")

    def mask(logits: Any, batch: list[Running]) -> None:
        held = [one.stops if one.request.min_tokens else [] for one in batch]
        if not any(held):
            return
        none, unused = integers([0] * len(batch)), integers([[0]] * len(batch))
        apply(
            logits,
            integers([slot for slot, _ in places(batch)]),
            integers([len(batch[slot].tokens) - 1 + at for slot, at in places(batch)]),
            *(none, unused, none, unused, unused.float()),
            integers([len(one.request.prompt_tokens) + one.request.min_tokens for one in batch]),
            integers([len(stops) for stops in held]),
            integers(held),
        )

    return host(mask)


def vllm_bad_words_kernel(release: str) -> type:
    apply = kernel(release, "bad_words.py", "apply_bad_words")

    def mask(logits: Any, batch: list[Running]) -> None:
        words = [one.request.bad_words for one in batch]
        if not any(words):
            return
        apply(
            logits,
            integers([slot for slot, _ in places(batch)]),
            integers([list(chain(*own)) for own in words]),
            integers([[0, *accumulate(map(len, own))] for own in words]),
            integers([len(own) for own in words]),
            integers([one.tokens for one in batch]),
            integers([len(one.request.prompt_tokens) for one in batch]),
            integers([len(one.tokens) for one in batch]),
            integers([token for one in batch for token in (one.tokens[-1], *one.drafts)]),
            integers([at for _, at in places(batch)]),
            max(map(len, words)),
        )

    return host(mask)
