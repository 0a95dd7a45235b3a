"""nucert-tiny-model as docs/servers.md installs it, with whichever versions pip chooses."""

import json
import sys

import tokenizers
from conftest import BUILD, shell

STEPS = """
"$PYTHON" -m venv venv
wheels=("$BUILD"/wheel/dist/*.whl)
venv/bin/pip install --quiet "${wheels[0]}[tiny-model]"
venv/bin/nucert-tiny-model models
"""


def test_the_documented_steps_write_a_model_that_old_and_new_servers_read(tmp_path):
    shell(STEPS, tmp_path, PYTHON=sys.executable, BUILD=BUILD)
    assert (tmp_path / "models/draft.gguf").exists()
    path = tmp_path / "models/tiny/tokenizer.json"
    # transformers 5.27 holds servers to tokenizers 0.23, which cannot read version 2.0.
    assert json.loads(path.read_text())["version"] == "1.0"
    tokenizer = tokenizers.Tokenizer.from_file(str(path)).compile()
    ascii = "".join(map(chr, range(128)))
    assert tokenizer.decode(list(range(2, 130))) == ascii
    assert tokenizer.decode(tokenizer.encode(ascii).ids) == ascii
