"""Print cases on the real rows, with the reference's answers, for replay_cases."""

import json

import numpy as np
from conftest import ROOT, run

cases = [
    {
        "op": "sample",
        "dtype": "f32",
        "logits": row.tolist(),
        "top_p": top_p,
        "scan": scan,
        "draws": [0, 0.1, 0.37, 0.5, 0.93, 1 - 2**-53],
    }
    for path in sorted((ROOT / "corpus/real").glob("*.npy"))
    for row, top_p, scan in zip(
        np.load(path), [0.9, 0.99, 1, 0.5] * 4, ["id", "id", "rank"] * 6, strict=False
    )
]
replies = run("serve", "--reference", stdin="\n".join(map(json.dumps, cases))).stdout.splitlines()
for case, reply in zip(cases, replies, strict=True):
    print(json.dumps(case | {"expect": json.loads(reply)}))
