"""PyTorch samplers that return only a token, judged by watching and steering their draw."""

from collections.abc import Callable
from typing import Any

import pytest
import torch
from torch import Tensor

import nucert

Draw = Callable[[Tensor, torch.Generator], Tensor]


def noise(probs: Tensor, generator: torch.Generator) -> Tensor:
    return torch.empty_like(probs).exponential_(generator=generator).clamp_min(1e-30)


def scan(probs: Tensor, generator: torch.Generator) -> Tensor:
    sums = probs.cumsum(-1)
    return torch.searchsorted(sums / sums[-1], torch.rand(1, generator=generator), right=True)


DRAWS: dict[str, Draw] = {
    "multinomial": lambda probs, generator: torch.multinomial(probs, 1, generator=generator),
    "race": lambda probs, generator: (probs / noise(probs, generator)).argmax(),
    "gumbel": lambda probs, generator: (probs.log() - noise(probs, generator).log()).argmax(),
    "scan": scan,
}


def certify(draw: Draw, shortfall: float = 0, **options: Any) -> nucert.Result:
    def adapter(r: nucert.Request) -> Tensor:
        ranked, order = r.logits.sort(descending=True, stable=True)
        if r.temperature == 0:
            return order[0]  # type: ignore[no-any-return, unused-ignore]
        probs = ((ranked - ranked[0]) / r.temperature).softmax(-1)
        top_p = r.top_p * (1 - shortfall * (r.vocab > 30_000))
        if top_p < 1:
            probs[1:].masked_fill_(probs.cumsum(-1, dtype=torch.float64)[:-1] >= top_p, 0)
        return order[draw(probs, r.generator)]  # type: ignore[no-any-return, unused-ignore]

    return nucert.certify(adapter, returns="token", arrays="torch", **options)


@pytest.mark.parametrize("draw", DRAWS)
def test_an_honest_draw_is_watched_and_certified(draw: str) -> None:
    result = certify(DRAWS[draw], effort="smoke")
    assert result
    assert "was watched and steered" in str(result)


@pytest.mark.parametrize("draw", DRAWS)
def test_a_top_p_that_is_slightly_short_on_long_rows_is_rejected(draw: str) -> None:
    assert certify(DRAWS[draw], 0.01, effort="quick", fail_fast=True).verdict == "rejected"


def test_a_uniform_of_0_in_a_race_is_found() -> None:
    def race(probs: Tensor, generator: torch.Generator) -> Tensor:
        return (probs / -torch.log1p(-torch.rand(probs.shape, generator=generator))).argmax()

    assert "noise-at-its-end" in certify(race, effort="smoke").mistakes


def test_a_constant_seed_is_found_at_one_long_length() -> None:
    def reseeded(probs: Tensor, generator: torch.Generator) -> Tensor:
        return DRAWS["multinomial"](probs, generator.manual_seed(0))

    result = certify(reseeded, effort="quick", lengths=[32_000], fail_fast=True)
    assert result.verdict == "rejected"


def test_a_compiled_sampler_is_still_compiled_after_it_is_watched() -> None:
    runs = []

    def backend(graph: Any, _: object) -> Any:
        def run(*inputs: Tensor) -> Any:
            runs.append(1)
            return graph(*inputs)

        return run

    root = torch.compile(lambda probs: probs.sqrt().square(), backend=backend, dynamic=True)
    result = certify(lambda p, g: DRAWS["race"](root(p), g), effort="smoke", vocab=(2, 100))
    assert "was watched and steered" in str(result)
    assert len(runs) > 1000
