"""What scenarios found, with each engine alone. A check fails once its fault is mended."""

from types import SimpleNamespace

import mlx.core as mx
import torch
from sglang_on_cpu import sampler

# isort: split
from mlx_lm.generate import generate_step, speculative_generate_step
from mlx_lm.sample_utils import make_logits_processors
from mlx_scenarios import Model
from transformers import TopKLogitsWarper
from transformers.generation.continuous_batching import cb_logits_processors
from transformers_tables import Gemma4AssistantTable, Gemma4Table


def test_mlx_forgets_the_prompt_when_it_drafts() -> None:
    # Both tokens are in the prompt, so the penalty must keep their order.
    model, prompt = Model(mx.array([[4, 3.5]])), mx.array([1, 0])
    options = {"max_tokens": 1, "logits_processors": make_logits_processors(repetition_penalty=1.3)}
    assert next(generate_step(prompt, model, **options))[0] == 0
    assert next(speculative_generate_step(prompt, model, model, **options))[0] == 1


def test_gemma_4_drafts_change_the_distribution_in_transformers() -> None:
    rows = torch.tensor([[0.1, 0.0]])
    target, assistant = Gemma4Table().with_rows(rows), Gemma4AssistantTable().with_rows(rows)
    assistant.generation_config.num_assistant_tokens = 6

    def share_of_first(**options: object) -> float:
        torch.manual_seed(1)
        output = target.generate(torch.tensor([[0]]), do_sample=True, max_new_tokens=400, **options)
        return float((output == 0).float().mean())

    assert share_of_first() < 0.6  # The true share is 0.525.
    assert share_of_first(assistant_model=assistant) > 0.9


def test_a_top_k_of_0_is_greedy_in_continuous_batching() -> None:
    # To `generate`, 0 turns top-k off.
    warper = cb_logits_processors.ContinuousBatchingTopKLogitsWarper(TopKLogitsWarper(50))
    request = SimpleNamespace(state=SimpleNamespace(logit_processor_kwargs={"top_k": 0}))
    kept = warper(torch.tensor([[0.1, 0.0]]), warper.prepare_tensor_args([request])).isfinite()
    assert kept.tolist() == [[True, False]]


def test_an_sglang_seed_gives_another_token_beside_a_request_with_a_cut() -> None:
    # Its sampler calls the first function if no row has a cut, and the second if any has.
    probs = torch.tensor([[3, -torch.inf, 2, 4]]).softmax(-1)
    seeded = {"sampling_seeds": torch.tensor([1]), "positions": torch.tensor([0])}
    no_cuts = torch.tensor([4]), torch.ones(1), torch.zeros(1), False
    alone = sampler.sampling_from_probs_torch(probs.clone(), **seeded)
    beside = sampler.top_k_top_p_min_p_sampling_from_probs_torch(probs, *no_cuts, **seeded)
    assert (alone.item(), beside.item()) == (0, 3)
