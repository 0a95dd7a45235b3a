"""mlx-lm's own loops, over a table. Arguments: batch or speculative, and a dtype."""

import importlib
import sys

import mlx_lm
from mlx_scenarios import DECLARED, batch_engine, speculative_loop

import nucert

generate = importlib.import_module("mlx_lm.generate")
if sys.argv[1] == "batch":
    name = f"mlx-lm {mlx_lm.__version__}: BatchGenerator"
    engine = batch_engine(generate, mlx_lm.sample_utils)
    features = ["masks", "greedy", "stop_token_ids"]
    nucert.serve(
        engine, name=name, style="scenario", dtype=sys.argv[2], features=features, **DECLARED
    )
else:
    name = f"mlx-lm {mlx_lm.__version__}: generate_step and speculative_generate_step"
    loop = speculative_loop(generate, mlx_lm.sample_utils)
    features = ["masks", "greedy", "drafts"]
    nucert.serve(
        loop, name=name, style="generate", dtype=sys.argv[2], features=features, **DECLARED
    )
