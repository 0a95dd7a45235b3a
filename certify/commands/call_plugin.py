"""Calls a sampler's shared library on some cases, and prints its answers. It needs only Python."""

import ctypes as c
import json
import math
import struct
from typing import Any

Case = dict[str, Any]
TYPES = {"p": c.c_void_p, "s": c.c_char_p, "n": c.c_size_t, "d": c.c_double}
TYPES |= {"q": c.c_int64, "i": c.c_int32}
DTYPES = ["f64", "f32", "bf16", "f16"]
PENALTIES = ["repetition_penalty", "presence_penalty", "frequency_penalty"]
CHAIN = ["logit_bias", *PENALTIES, "temperature", "top_k", "top_p", "min_p"]
OPS = ["nucleus", "sample", "sample_seeded", "generate", "generate_seeded"]
held: list[Any] = []  # Memory that the library has pointers to.


def layout(codes: str) -> Any:
    fields = [(f"f{at}", TYPES[code]) for at, code in enumerate(codes)]
    return type("Struct", (c.Structure,), {"_fields_": fields})


def at(value: Any) -> int:
    held.append(value)
    return c.addressof(value)


def array(code: str, values: Any) -> int | None:
    return at((TYPES[code] * len(values))(*values)) if values else None


def sized(codes: str, *values: Any) -> int:
    kind = layout("n" + codes)
    return at(kind(c.sizeof(kind), *values))


def numbers(values: Any) -> list[float]:
    return [float(value) for value in values]


def packed(values: Any, dtype: str) -> int:
    code = {"f64": "d", "f16": "e"}.get(dtype, "f")
    each = [struct.pack(code, value)[2 * (dtype == "bf16") :] for value in numbers(values)]
    return at(c.create_string_buffer(b"".join(each)))


def call(function: int, result: str, codes: str, *values: Any) -> Any:
    return c.CFUNCTYPE(TYPES.get(result), *map(TYPES.__getitem__, codes))(function)(*values)


def cuts(case: Case) -> tuple[Any, ...]:
    return float(case.get("top_p", 1)), float(case.get("temperature", 1)), case.get("top_k", 0)


def settings(case: Case) -> int:
    bias, history = case.get("logit_bias", []), case.get("history", {})
    values = [*cuts(case), float(case.get("min_p", 0))]
    values += [float(case.get(link, link == PENALTIES[0])) for link in PENALTIES]
    values += [array("q", [pair[0] for pair in bias]), array("d", numbers(p[1] for p in bias))]
    values.append(len(bias))
    for key in ("prompt_tokens", "output_tokens"):
        values += [array("q", case.get(key, [])), len(case.get(key, []))]
    chain = [link.encode() for link in case.get("chain", CHAIN)]
    values += [array("s", chain), len(chain), case.get("logprobs", "").encode() or None]
    usual = dict(zip(PENALTIES, ["all", "output", "output"], strict=True))
    values += [history.get(link, usual[link]) == "all" for link in PENALTIES]
    return sized("ddqddddppnpnpnpnsiiiq", *values, history.get("window", 0))


class Reply:
    def __init__(self, case: Case, length: int, room: int) -> None:
        self.tokens, self.kept = (c.c_int64 * (room + 64))(), (c.c_uint8 * (length + 64))()
        self.logprobs, self.values = (c.c_double * (room + 64))(), (c.c_double * length)()
        self.values[:] = [math.nan] * length
        self.row_logprobs, self.wanted = (c.c_double * length)(), "logprobs" in case
        kind, logs = layout("nispnppppi"), at(self.logprobs) if self.wanted else None
        lists = at(self.kept), at(self.values), at(self.row_logprobs) if self.wanted else None
        self.native = kind(c.sizeof(kind), 0, None, at(self.tokens), 0, logs, *lists, 0)

    def shown(self, count: int) -> Case:
        values = {id: value for id, value in enumerate(self.values) if not math.isnan(value)}
        parts = {"status": self.native.f1, "reason": self.native.f2, "values": values}
        parts |= {"ids": [id for id, stays in enumerate(self.kept) if stays]}
        parts |= {"tokens": self.tokens[:count], "logprobs": self.logprobs[: count * self.wanted]}
        return {key: value for key, value in parts.items() if value}


def play(ops: Any, case: Case) -> list[Case]:
    def table(key: str) -> tuple[Any, int]:
        rows = case.get(key, [])
        return array("p", [array("d", numbers(row)) for row in rows]), len(rows)

    def lists(each: list[list[int]]) -> tuple[Any, int]:
        return array("n", [n for ids in each for n in (array("q", ids) or 0, len(ids))]), len(each)

    requests, replies = [], []
    for one in case["requests"]:
        stops, limit = one.get("stop_token_ids", []), one["max_new_tokens"]
        ends = limit, one.get("eos_token_id", -1), one.get("min_tokens", 0)
        masks = *lists(one.get("bad_words", [])), *lists(one.get("grammar", []))
        head = settings(case | one), one.get("seed", -1)
        requests.append(sized("pqqqqpnpnpn", *head, *ends, array("q", stops), len(stops), *masks))
        replies.append(Reply(case, 0, limit))
    kinds = ["add", "step", "remove", "preempt"]
    events = [n for e in case["script"] for kind in e for n in (kinds.index(kind), e[kind])]
    model = *table("rows"), len(case["rows"][0]), DTYPES.index(case.get("dtype", "f64"))
    drafts = case.get("draft_tokens", 0), *table("draft_rows")
    script = array("p", requests), len(requests), array("n", events), len(case["script"])
    whole = sized("pnninpnpnpn", *model, *drafts, *script)
    call(ops.f11, "", "pp", whole, array("p", [at(reply.native) for reply in replies]))
    return [reply.shown(reply.native.f4) for reply in replies]


class Rows:
    """A request on rows, or a batch of them, in the terms that both versions of the ABI share."""

    def __init__(self, case: Case) -> None:
        self.members = members = case.get("requests", [case])
        self.first = first = members[0]
        dtype, key = first.get("dtype", "f64"), "probs" if "probs" in first else "logits"
        self.form = DTYPES.index(dtype), key == "probs", first.get("scan") == "rank"
        self.draws = [numbers(one.get("draws", one.get("random_values", []))) for one in members]
        self.length, self.count = len(first.get(key, [])), first.get("count", len(self.draws[0]))
        self.data = packed([value for one in members for value in one.get(key, [])], dtype)
        steps = first.get("step_logits", [])
        rows = array("p", [packed(row, dtype) for row in steps])
        self.steps = rows, array("n", [*map(len, steps)]), len(steps)
        self.ends = first.get("eos_token_id", 0), first.get("max_new_tokens", 0)
        room = max(self.count * len(members), len(steps))
        self.replies = [Reply(one, self.length * len(members), room) for one in members]

    def answer_v2(self, function: int) -> list[Case]:
        requests, is_loop = [], self.first["op"].startswith("generate")
        for place, one in enumerate(self.members):
            start = self.data + place * self.length * [8, 4, 2, 2][self.form[0]]
            head = settings(one), *self.form, one.get("seed", 0), start, self.length, self.length
            unseeded = one["op"] == "sample_seeded" and "seed" not in one
            rest = array("d", self.draws[place]), self.count, *self.steps, *self.ends, unseeded
            requests.append(sized("piiiipnnpnppnqqi", *head, *rest))
        natives = array("p", [at(one.native) for one in self.replies])
        call(function, "", "ppn", array("p", requests), natives, len(requests))
        return [one.shown(one.native.f4 if is_loop else self.count) for one in self.replies]

    def answer_v1(self, function: int) -> list[Case]:
        """The answers to the rows of a batch come one after another."""
        op, size, reply = self.first["op"], len(self.members), self.replies[0]
        status, tokens = array("i", [0] * size), at(reply.tokens)
        draws = array("d", [draw for row in self.draws for draw in row])
        if op.startswith("generate"):
            head = *self.steps, *self.form[::2], *cuts(self.first), *self.ends, status
            steps = at(layout("ppniiddqqqp")(*head))
            if op == "generate":
                return [reply.shown(call(function, "n", "ppnp", steps, draws, self.count, tokens))]
            return [reply.shown(call(function, "n", "pip", steps, self.first["seed"], tokens))]
        each = at((layout("ddq") * size)(*map(cuts, self.members)))
        shape = size, self.length, self.length
        batch = at(layout("pnnniiipp")(self.data, *shape, *self.form, each, status))
        if op == "nucleus":
            call(function, "", "pp", batch, at(reply.kept))
        else:
            chance = draws or array("i", [one.get("seed", 0) for one in self.members])
            call(function, "", "ppnp", batch, chance, self.count, tokens)
        return [reply.shown(self.count * size)]


def answer(ops: Any, version: int, case: Case) -> list[Case]:
    if case["op"] == "scenario":
        return play(ops, case)
    rows = Rows(case)
    function = getattr(ops, f"f{OPS.index(rows.first['op']) + 2 * version}")
    return rows.answer_v2(function) if version == 2 else rows.answer_v1(function)


def main(path: str, cases: str, right: str) -> None:
    library = c.CDLL(path)
    version = 2 if hasattr(library, "nucert_plugin_v2") else 1
    entry = library[f"nucert_plugin_v{version}"]
    entry.restype = c.c_void_p
    ops = layout("npiipppppiip" if version == 2 else "pippppp").from_address(entry())
    print("The right answer:", right, flush=True)
    for case in json.loads(cases):
        print("It answers:", *answer(ops, version, case), flush=True)
