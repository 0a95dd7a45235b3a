"""vLLM's request states, its sampler and its rejection sampler, with their Triton kernels.

This stands in for its scheduler and its model runner: it gives each request a slot, lays out the
batch, and drafts the best token of the draft table. Top-k and top-p take its PyTorch path, since
vllm_sampler.py covers their kernels.
"""

from collections.abc import Iterator
from itertools import accumulate
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch
from device import DEVICE
from histories import ALL_LINKS
from triton_interpreter import INTERPRETED

import nucert

# isort: split
if INTERPRETED:
    import vllm.platforms

    vllm.platforms.current_platform.device_type = "cpu"
    import vllm.v1.worker.cpu.shm  # Its CPU build's stand-ins for streams and pinned memory.

import vllm
from vllm.sampling_params import SamplingParams
from vllm.v1.core.sched.utils import check_stop
from vllm.v1.request import Request
from vllm.v1.sample.ops.topk_topp_sampler import apply_top_k_top_p_pytorch
from vllm.v1.worker.gpu.input_batch import post_update
from vllm.v1.worker.gpu.sample import sampler, states
from vllm.v1.worker.gpu.spec_decode.rejection_sampler import RejectionSampler
from vllm.v1.worker.gpu.states import RequestState

SLOTS, LONGEST = 16, 2048
sampler.apply_top_k_top_p = states.apply_top_k_top_p = lambda logits, top_k, top_p, **_: (
    apply_top_k_top_p_pytorch(logits, top_k, top_p)
)


def request_for(r: nucert.ScenarioRequest) -> Any:
    params = SamplingParams(
        **{link: getattr(r, link) for link in [*ALL_LINKS, "top_p"]},
        seed=r.seed,
        max_tokens=r.max_new_tokens,
        min_tokens=r.min_tokens,
        stop_token_ids=r.stop_token_ids,
    )
    params.update_from_generation_config({}, r.eos_token_id)
    params._bad_words_token_ids = r.bad_words  # Its tokenizer would make these from text.
    return Request(str(r.id), r.prompt_tokens, params, None)


def integers(values: Any, dtype: torch.dtype = torch.int32) -> torch.Tensor:
    return torch.tensor(values, dtype=dtype, device=DEVICE)


def input_batch(slots: list[int], inputs: list[list[int]], starts: list[int]) -> Any:
    """The positions that need logits: each request's last token, and its drafts."""
    ends = [0, *accumulate(map(len, inputs))]
    places = [(row, at) for row, tokens in enumerate(inputs) for at in range(len(tokens))]
    lengths = [start + len(tokens) for start, tokens in zip(starts, inputs, strict=True)]
    return SimpleNamespace(
        num_reqs=len(slots),
        idx_mapping=integers(slots),
        idx_mapping_np=np.array(slots),
        expanded_idx_mapping=integers([slots[row] for row, _ in places]),
        expanded_local_pos=integers([at for _, at in places]),
        input_ids=integers([inputs[row][at] for row, at in places]),
        positions=integers([starts[row] + at for row, at in places], torch.int64),
        logits_indices=torch.arange(len(places), device=DEVICE),
        cu_num_logits=integers(ends),
        cu_num_logits_np=np.array(ends),
        seq_lens=integers(lengths),
        seq_lens_cpu_upper_bound=torch.tensor(lengths),
    )


class Engine:
    def __init__(self, model: nucert.TableModel) -> None:
        self.model, drafts, device = model, model.draft_tokens, torch.device(DEVICE)
        self.states = RequestState(SLOTS, LONGEST, LONGEST, drafts, model.vocab, device)
        config = SimpleNamespace(reasoning_config=None)
        self.sampler = sampler.Sampler(
            config, SLOTS, model.vocab, device, self.states, num_speculative_tokens=drafts + 1
        )
        speculation = SimpleNamespace(
            num_speculative_tokens=drafts,
            enable_adaptive_verification=False,
            rejection_sample_method="standard",
            fly_entropy_threshold=0.0,
            fly_entropy_top_k=1,
        )
        self.verifier = RejectionSampler(self.sampler, speculation, device)
        self.waiting: list[Any] = []
        self.running: dict[str, Any] = {}

    def add(self, r: nucert.ScenarioRequest) -> None:
        self.waiting.append(request_for(r))

    def remove(self, id: int) -> None:
        self.waiting = [one for one in self.waiting if one.request_id != str(id)]
        self.running.pop(str(id), None)
        self.states.remove_request(str(id))

    def preempt(self, id: int) -> None:
        if one := self.running.get(str(id)):
            self.remove(id)
            self.waiting.insert(0, one)

    def admit(self) -> set[str]:
        new = set()
        while self.waiting and len(self.running) < SLOTS:
            one = self.waiting.pop(0)
            tokens = list(one.all_token_ids)
            self.states.add_request(
                one.request_id, one.num_prompt_tokens, tokens, 0, one.max_tokens
            )
            self.sampler.add_request(
                self.states.req_id_to_index[one.request_id], one.sampling_params
            )
            self.running[one.request_id] = one
            new.add(one.request_id)
        if new:
            self.states.apply_staged_writes()
            self.sampler.apply_staged_writes()
        return new

    def step(self) -> Iterator[tuple[int, list[int], bool]]:
        prefilling, batch = self.admit(), list(self.running.values())
        inputs = [[one.all_token_ids[-1]] for one in batch]
        for one, tokens in zip(batch, inputs, strict=True):
            for _ in range(0 if one.request_id in prefilling else self.model.draft_tokens):
                tokens.append(int(self.model.draft(tokens[-1]).argmax()))
        slots = [self.states.req_id_to_index[one.request_id] for one in batch]
        laid_out = input_batch(slots, inputs, [one.num_tokens - 1 for one in batch])
        has_drafts = len(laid_out.input_ids) > len(batch)
        output = (self.verifier if has_drafts else self.sampler)(
            self.model(laid_out.input_ids), laid_out
        )
        post_update(
            laid_out.idx_mapping,
            self.states.num_computed_tokens.gpu,
            self.states.last_sampled_tokens,
            self.sampler.penalties_state.output_bin_counts,
            output.sampled_token_ids,
            output.num_sampled,
            output.num_rejected,
            laid_out.cu_num_logits,
            self.states.all_token_ids.gpu,
            self.states.total_len.gpu,
        )
        for one, tokens, count in zip(
            batch, output.sampled_token_ids.tolist(), output.num_sampled.tolist(), strict=True
        ):
            for token in tokens[:count]:
                one.append_output_token_ids(token)
                finished = check_stop(one, LONGEST)
                yield int(one.request_id), [token], finished
                if finished:
                    self.remove(int(one.request_id))
                    break


nucert.serve(
    Engine,
    name=f"vLLM {vllm.__version__} on {DEVICE}: RequestState, Sampler and RejectionSampler",
    style="scenario",
    device=DEVICE,
    links=ALL_LINKS,
    ranges={"presence_penalty": (-2, 2), "frequency_penalty": (-2, 2)},
    features=["greedy", "stop_token_ids", "min_tokens", "bad_words", "drafts", "unseeded"],
)
