"""A correctly rounded top-p (nucleus) sampler, and a certifier for yours.

>>> import nucert
>>> nucert.top_p_sampling([[0.0, 0.0, 0.0, 0.0]], [0.5], 0.5, eos_token_id=9, max_new_tokens=1)
[1]
"""

from importlib.metadata import version

from ._batches import BatchError, DetailedBatch, nucleus_mask, sample_batch, sample_batch_in_detail
from ._certify import HarnessError, Options, certify, fuzz, replay, serve
from ._chains import Links
from ._core import PrecisionLimit, WorkLimit
from ._protocol import Unsupported
from ._request import Request
from ._result import Failure, Mistake, Result
from ._sampling import (
    DetailedSample,
    Generation,
    generate,
    nucleus,
    sample,
    sample_in_detail,
    top_p_sample,
    top_p_sampling,
)
from ._scenario import ScenarioRequest, TableModel

__version__ = version("nucert")
__all__ = [
    "BatchError",
    "DetailedBatch",
    "DetailedSample",
    "Failure",
    "Generation",
    "HarnessError",
    "Links",
    "Mistake",
    "Options",
    "PrecisionLimit",
    "Request",
    "Result",
    "ScenarioRequest",
    "TableModel",
    "Unsupported",
    "WorkLimit",
    "certify",
    "fuzz",
    "generate",
    "nucleus",
    "nucleus_mask",
    "replay",
    "sample",
    "sample_batch",
    "sample_batch_in_detail",
    "sample_in_detail",
    "serve",
    "top_p_sample",
    "top_p_sampling",
]
