"""SGLang's requests, its pool of sampling state and its sampling pipeline, on its PyTorch backend.

This stands in for its scheduler alone: it gives each request a row of the pool, and runs them all.
"""

import random
import sys
from array import array
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import torch
from device import DEVICE
from histories import ALL_LINKS
from sglang_on_cpu import RANGES, sampler

# isort: split
import sglang
from sglang.srt import runtime_context
from sglang.srt.layers.logits_processor import LogitsProcessorOutput
from sglang.srt.managers.req import Req
from sglang.srt.model_executor.forward_batch_info import ForwardMode
from sglang.srt.sampling.sampling_batch_info import SamplingBatchInfo
from sglang.srt.sampling.sampling_params import SamplingParams
from sglang.srt.sampling.sampling_params_pool import SamplingParamsPool
from sglang.srt.sampling.sampling_pipeline import SamplingPipeline

import nucert

ROWS = 64
runtime_context.get_context().override_server_args(
    sampling_backend="pytorch", device=DEVICE
).install()
sampler.get_parallel = lambda: SimpleNamespace(tp_group=SimpleNamespace(device_group=None))
PIPELINE = SamplingPipeline(sampler.Sampler(), None)
NO_TOKENIZER = SimpleNamespace(eos_token_id=None, additional_stop_token_ids=None)


def request_for(r: nucert.ScenarioRequest, vocab: int) -> Any:
    params = SamplingParams(
        **{link: getattr(r, link) for link in [*ALL_LINKS, "top_p"] if link != "logit_bias"},
        logit_bias={str(id): bias for id, bias in r.logit_bias.items()} or None,
        max_new_tokens=r.max_new_tokens,
        min_new_tokens=r.min_tokens,
        stop_token_ids=set(r.stop_token_ids),
        sampling_seed=r.seed,
    )
    params.normalize(NO_TOKENIZER)
    eos = {r.eos_token_id} - {None}
    prompt = array("q", r.prompt_tokens)
    request = Req(
        str(r.id),
        "",
        prompt,
        params,
        eos_token_ids=eos,
        vocab_size=vocab,
        filler_seed=random.getrandbits(63),
    )
    request.tokenizer = NO_TOKENIZER
    return request


class Engine:
    def __init__(self, model: nucert.TableModel) -> None:
        self.model, self.pool = model, SamplingParamsPool(ROWS + 1, model.vocab, DEVICE)
        self.free = list(range(1, ROWS + 1))  # Row 0 is for padding.
        self.waiting: list[Any] = []
        self.running: list[Any] = []

    def add(self, r: nucert.ScenarioRequest) -> None:
        self.waiting.append(request_for(r, self.model.vocab))

    def release(self, id: int) -> list[Any]:
        found = [one for one in self.running if one.rid == str(id)]
        for one in found:
            self.pool.release(one)
            self.running.remove(one)
            self.free.append(one.kv.req_pool_idx)
        return found

    def remove(self, id: int) -> None:
        self.release(id)
        self.waiting = [one for one in self.waiting if one.rid != str(id)]

    def preempt(self, id: int) -> None:
        for one in self.release(id):
            one.kv.req_pool_idx = None
            one.reset_for_retract()
            self.waiting.append(one)

    def step(self) -> Iterator[tuple[int, list[int], bool]]:
        new, self.waiting = self.waiting[: len(self.free)], self.waiting[len(self.free) :]
        for one in new:
            one.kv.req_pool_idx = self.free.pop()
        if new:
            self.pool.admit(new)
        self.running += new
        batch = list(self.running)
        rows = torch.tensor([one.kv.req_pool_idx for one in batch])
        info = SamplingBatchInfo(self.model.vocab, DEVICE)
        info.set_launch_state(batch, self.pool.gather(rows.to(DEVICE), rows), num_prefill_rows=0)
        forward = SimpleNamespace(
            sampling_info=info,
            return_logprob=False,
            top_logprobs_nums=None,
            token_ids_logprobs=None,
            forward_mode=ForwardMode.DECODE,
            positions=torch.tensor([one.seqlen - 1 for one in batch], device=DEVICE),
        )
        logits = self.model([(one.output_ids or one.origin_input_ids)[-1] for one in batch]).float()
        tokens = PIPELINE.sample(
            LogitsProcessorOutput(logits), forward, observer=None, graph_token_ids=None
        )
        for one, token in zip(batch, tokens.tolist(), strict=True):
            one.output_ids.append(token)
            one.update_finish_state()
            if one.finished():
                self.release(int(one.rid))
            yield int(one.rid), [token], one.finished()


nucert.serve(
    Engine,
    name=f"SGLang {sglang.__version__} on {DEVICE}: Req, SamplingParamsPool and SamplingPipeline",
    style="scenario",
    device=DEVICE,
    dtype=sys.argv[1],
    links=ALL_LINKS,
    ranges=RANGES,
    top_k_off=-1,
    features=["masks", "greedy", "stop_token_ids", "min_tokens", "unseeded"],
)
