"""Where the PyTorch adapters run: ENGINES_DEVICE if it is set, or else a GPU if there is one."""

import os

import torch

DEVICE = os.environ.get("ENGINES_DEVICE") or ("cuda" if torch.cuda.is_available() else "cpu")
