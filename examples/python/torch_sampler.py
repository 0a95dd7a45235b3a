"""A batched PyTorch sampler with all the links and a seed for each request."""

import torch
from torch import Tensor


def edit(
    logits: Tensor,
    bias: Tensor,
    prompt_counts: Tensor,
    output_counts: Tensor,
    repetition: Tensor,
    presence: Tensor,
    frequency: Tensor,
) -> Tensor:
    logits = logits + bias
    penalised = torch.where(logits > 0, logits / repetition[:, None], logits * repetition[:, None])
    logits = torch.where(prompt_counts + output_counts > 0, penalised, logits)
    logits = logits - presence[:, None] * (output_counts > 0)
    return logits - frequency[:, None] * output_counts


def sample(
    logits: Tensor,
    temperature: Tensor,
    top_k: Tensor,
    top_p: Tensor,
    min_p: Tensor,
    generators: list[torch.Generator | None],
) -> tuple[Tensor, Tensor, Tensor]:
    """Return each row's token, its log-probability among the tokens that stay, and their mask."""
    ranked, order = logits.sort(descending=True, stable=True)
    greedy = temperature == 0
    ranked = (ranked - ranked[:, :1]) / temperature.masked_fill(greedy, 1)[:, None]
    places = torch.arange(logits.shape[1], device=logits.device)
    ranked.masked_fill_(places >= top_k.masked_fill(greedy, 1)[:, None], -torch.inf)
    probs = ranked.softmax(-1)
    reached = probs.cumsum(-1) >= torch.where(top_p < 1, top_p, torch.inf)[:, None]
    ranked[:, 1:].masked_fill_(reached[:, :-1], -torch.inf)
    ranked.masked_fill_(probs < min_p[:, None] * probs[:, :1], -torch.inf)
    sums = ranked.softmax(-1).cumsum(-1)
    draws = torch.stack(
        [torch.rand(1, generator=each, device=logits.device) for each in generators]
    )
    ranks = torch.searchsorted(sums, draws * sums[:, -1:])
    stays = torch.empty_like(reached).scatter_(1, order, ranked > -torch.inf)
    return order.gather(1, ranks), ranked.log_softmax(-1).gather(1, ranks), stays
