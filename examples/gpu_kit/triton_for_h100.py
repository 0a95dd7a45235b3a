"""Compiles vLLM's kernels for an H100, and runs none. The interpreter never meets the compiler."""

import os
from types import SimpleNamespace
from typing import Any

import torch
import triton  # type: ignore[import-not-found]
from triton.backends.compiler import GPUTarget  # type: ignore[import-not-found]

os.environ["ENGINES_DEVICE"] = (
    "cpu:0"  # This is the CPU, by a name that leaves the interpreter off.
)
triton.runtime.driver.set_active(
    SimpleNamespace(
        get_current_device=lambda: 0,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", 90, 32),
    )
)
launch = triton.JITFunction.run


def compile_only(kernel: Any, *arguments: Any, **options: Any) -> None:
    compiled = launch(kernel, *arguments, **options | {"warmup": True})
    print(f"{compiled.name}: {len(compiled.asm['cubin']):,} bytes for sm_90", flush=True)


def main() -> None:
    import vllm_kernels as kernels
    from vllm.v1.worker.gpu.sample import gumbel, logprob, min_p

    logits, ones, slots = torch.zeros(2, 50257), torch.ones(2), torch.arange(2, dtype=torch.int32)
    kernels.add_biases(logits, [{0: 1.0}, {}])
    kernels.penalise(logits, [[0], [0]], [[1], []], ones, ones, ones)
    gumbel.apply_temperature(logits, slots, ones)
    min_p.apply_min_p(logits, slots, ones)
    kernels.cut_with_one_program(logits, slots, ones)
    kernels.cut_with_split_rows(logits, ones)
    kernels.topk_topp_triton._apply_topp_split(logits, slots, ones, -torch.inf, 132)
    kernels.draw(logits[0], 1, torch.arange(2))
    logprob.compute_token_logprobs(logits, slots[:, None])
    print("compiled")


if __name__ == "__main__":
    triton.JITFunction.run = compile_only
    main()
