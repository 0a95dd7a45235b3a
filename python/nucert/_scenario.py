"""What an engine is given in a scenario: its model, and its requests."""

from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import to_numpy
from ._protocol import Case
from ._request import Form


class TableModel:
    """A language model whose next logits depend only on the last token."""

    def __init__(self, form: Form, scenario: Case) -> None:
        self._form, self._dtype = form, scenario.get("dtype", "f64")
        self._rows = np.array(scenario["rows"])
        self._draft_rows = np.array(scenario.get("draft_rows", scenario["rows"]))
        self.vocab: int = self._rows.shape[1]
        """The length of a row."""
        self.draft_tokens: int = scenario.get("draft_tokens", 0)
        """How many tokens to draft in a step. With 0, there is no speculation."""

    def __call__(self, tokens: Any) -> Any:
        """A new array with the logits that follow a token, or each of an array of them."""
        return self._after(self._rows, tokens)

    def draft(self, tokens: Any) -> Any:
        """The same from the draft model."""
        return self._after(self._draft_rows, tokens)

    @cached_property
    def rows(self) -> Any:
        """The table itself. After token `t` comes `rows[t % len(rows)]`."""
        return self._form.arrays.make(self._rows, self._dtype)

    @cached_property
    def draft_rows(self) -> Any:
        return self._form.arrays.make(self._draft_rows, self._dtype)

    def _after(self, table: NDArray[np.float64], tokens: Any) -> Any:
        ids = tokens if isinstance(tokens, int) else to_numpy(tokens)
        return self._form.arrays.make(table[ids % len(table)], self._dtype)


@dataclass
class ScenarioRequest:
    """One request to an engine. Whatever it does not use has the value that turns it off."""

    id: int
    prompt_tokens: list[int]
    max_new_tokens: int
    seed: int | None = None
    eos_token_id: int | None = None
    stop_token_ids: list[int] = field(default_factory=list)
    min_tokens: int = 0
    bad_words: list[list[int]] = field(default_factory=list)
    grammar: list[list[int]] = field(default_factory=list)
    top_p: float = 1.0
    temperature: float = 1.0
    top_k: int = 0
    min_p: float = 0.0
    logit_bias: dict[int, float] = field(default_factory=dict)
    repetition_penalty: float = 1.0
    presence_penalty: float = 0.0
    frequency_penalty: float = 0.0


def request_at(scenario: Case, index: int, form: Form) -> ScenarioRequest:
    given = scenario["requests"][index]
    known = {one.name: given[one.name] for one in fields(ScenarioRequest) if one.name in given}
    known["logit_bias"] = {token: float(bias) for token, bias in given.get("logit_bias", ())}
    off = len(scenario["rows"][0]) if form.top_k_off == "length" else form.top_k_off
    known["top_k"] = given.get("top_k") or off
    request = ScenarioRequest(index, **known)
    if scenario.get("notes_reads"):
        request.__class__ = _noting_reads(form.read)
    return request


def _noting_reads(read: set[str]) -> type[ScenarioRequest]:
    class Noting(ScenarioRequest):
        def __getattribute__(self, name: str) -> Any:
            read.add(name)
            return super().__getattribute__(name)

    return Noting
