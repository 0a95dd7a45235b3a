"""Uses each part of an installed wheel once. check-wheel.sh runs it in a clean environment."""

import platform
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import nucert

COMMAND = Path(sys.executable).with_name("nucert")
ROWS = np.array([[2.0, 1.0, 0.5], [0.0, 0.0, 3.0]], dtype=np.float32)

assert nucert.sample_batch(ROWS, 0.9, [0.2, 0.7]).tolist() == [0, 2]

# An exception must cross from the module's C++ into that of nanobind-backend.
try:
    nucert.sample([0.0, float("nan")], 0.9, 0.5)
    sys.exit("a row with NaN was accepted")
except ValueError:
    pass

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder, "rows.npz")
    np.savez_compressed(path, logits=ROWS)
    flags = ["--top-p", "0.9", "--draws", "0.2,0.7"]
    assert subprocess.check_output([COMMAND, "sample", path, *flags], text=True) == "[0, 2]\n"

# The sampler as this compiler built it, and this CPU runs it, against the exact reference.
subprocess.run([COMMAND, "certify", "--effort", "quick"], check=True, stdout=subprocess.DEVNULL)

greedy = nucert.certify(lambda logits, top_p, draw: int(np.argmax(logits)), effort="smoke")
assert not greedy
print(f"Python {platform.python_version()}: the wheel works.")
