"""The production sampler through the Python package."""

import collections.abc
import ctypes
import decimal
import itertools
import json
import math
import os
import signal
import subprocess
import sys
import threading
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
from conftest import ROOT

import nucert

DTYPES = [np.float64, np.float32, np.float16, ml_dtypes.bfloat16]
ROWS = np.random.default_rng(1).normal(size=(6, 300)) * 3


class Tensor:
    """Offers only DLPack. NumPy cannot export bfloat16, so the type code is written in."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return 1, 0

    def __dlpack__(self, **_):
        if self.array.dtype != ml_dtypes.bfloat16:
            return self.array.__dlpack__()
        capsule = self.array.view(np.uint16).__dlpack__()
        pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = pointer_of(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        ctypes.c_uint8.from_address(tensor + 20).value = 4  # dtype.code = kDLBfloat
        return capsule


def stored_cases(name):
    cases = map(json.loads, (ROOT / f"corpus/cases/{name}.jsonl").read_text().splitlines())
    return [case for case in cases if case["op"] in ("nucleus", "sample", "generate")]


def floats(row):
    return [float(value) for value in row]


def settings_of(case):
    names = {"top_p", "temperature", "top_k", *nucert.Links.__annotations__} & case.keys()
    settings = {key: float(case[key]) if isinstance(case[key], str) else case[key] for key in names}
    settings["logit_bias"] = [(token, float(bias)) for token, bias in case.get("logit_bias", [])]
    return settings


def answer(case):
    settings = settings_of(case)
    if case["op"] != "nucleus":
        settings |= {"scan": case.get("scan", "id"), "logprobs": case.get("logprobs", "final")}
    if case["op"] == "generate":
        rows, draws = [floats(row) for row in case["step_logits"]], floats(case["random_values"])
        stops = {key: case[key] for key in ("eos_token_id", "max_new_tokens")}
        tokens, logs = nucert.generate(rows, draws, **stops, **settings)
        return {"tokens": tokens, "logprobs": logs}
    settings["input"] = "probs" if "probs" in case else "logits"
    row = floats(case[settings["input"]])
    if case["op"] == "nucleus":
        return {"ids": nucert.nucleus(row, **settings).tolist()}
    details = [nucert.sample_in_detail(row, draw=u, **settings) for u in floats(case["draws"])]
    del settings["logprobs"]
    tokens = [nucert.sample(row, draw=u, **settings) for u in floats(case["draws"])]
    assert tokens == [detail.token for detail in details]
    return {"tokens": tokens, "logprobs": [detail.log_probability for detail in details]}


@pytest.mark.parametrize(("name", "least"), [("contract", 180), ("chains", 116)])
def test_the_stored_cases(name, least):
    cases = stored_cases(name)
    assert len(cases) >= least
    for case in cases:
        if "error" in case["expect"]:
            with pytest.raises(ValueError, match=r"must|empty|masked|overflows|twice|applies"):
                answer(case)
            continue
        given = answer(case)
        for key, expected in case["expect"].items():
            assert given[key] == pytest.approx(floats(expected), rel=0, abs=1.1e-11), case


def test_each_row_of_a_batch_has_its_own_chain():
    cases = [
        case
        for case in stored_cases("chains")
        if "logprobs" in case["expect"] and "logits" in case and "scan" not in case
    ]
    assert len(cases) > 5
    each = [{"temperature": 1, "top_k": 0, **settings_of(case)} for case in cases]
    columns = {key: [row.get(key) for row in each] for key in set().union(*each)}
    rows, draws = [floats(case["logits"]) for case in cases], [case["draws"][1] for case in cases]
    points = [case["logprobs"] for case in cases]
    tokens, logs = nucert.sample_batch_in_detail(
        rows, draws=draws, logprobs=points, threads=2, **columns
    )
    assert tokens.tolist() == [case["expect"]["tokens"][1] for case in cases]
    assert logs == pytest.approx([case["expect"]["logprobs"][1] for case in cases], abs=1.1e-11)
    assert nucert.sample_batch(rows, draws=draws, **columns).tolist() == tokens.tolist()
    assert nucert.nucleus_mask(rows, **columns)[range(len(rows)), tokens].all()


def test_a_batch_may_share_its_links_and_take_histories_as_an_array():
    kept = nucert.nucleus_mask(
        np.zeros((2, 4)),
        1,
        min_p=1,
        logit_bias={3: -math.inf},
        presence_penalty=1,
        prompt_tokens=np.array([[2, 0], [2, 1]], np.int32),
        history={"presence_penalty": "all", "window": 1},
        chain=["presence_penalty", "logit_bias", "min_p"],
    )
    assert kept.tolist() == [[0, 1, 1, 0], [1, 0, 1, 0]]
    with pytest.raises(nucert.BatchError, match="row 0: min_p must be") as refusal:
        nucert.sample_batch_in_detail(np.zeros((2, 1)), 1, [0, 0], min_p=[2, 1])
    assert str(refusal.value.result.log_probabilities.tolist()) == "[nan, 0.0]"
    with pytest.raises(TypeError, match="output_tokens must be a list of token IDs"):
        nucert.sample_batch(np.zeros((2, 4)), 1, [0, 0], output_tokens=[1, 2])


@pytest.mark.parametrize(
    ("keywords", "error", "message"),
    [
        ({"minp": 0.1}, TypeError, "unexpected keyword 'minp'"),
        ({"min_p": "0.1"}, TypeError, "min_p must be a real number"),
        ({"min_p": 1.5}, ValueError, "min_p must be at least 0 and at most 1, but is 1.5"),
        ({"repetition_penalty": 0}, ValueError, "repetition_penalty must be finite and above 0"),
        ({"logit_bias": [0.5, 0.5]}, TypeError, "logit_bias must map token IDs to biases"),
        ({"logit_bias": {"1": 2}}, TypeError, "a token ID in logit_bias must be an integer"),
        ({"logit_bias": {1: math.nan}}, ValueError, "logit_bias of token 1 must be"),
        ({"output_tokens": [0.5]}, TypeError, "a token ID in output_tokens must be an integer"),
        ({"prompt_tokens": "text"}, TypeError, "prompt_tokens must be a list of token IDs"),
        ({"chain": "top_p"}, TypeError, "chain must be a list"),
        ({"chain": ["top-p"]}, ValueError, "a link in chain must be .* but is 'top-p'"),
        ({"chain": ["top_p", "logit_bias"]}, ValueError, "edits must come first"),
        ({"chain": ["top_p"], "logprobs": "min_p"}, ValueError, "min_p, which is not in the chain"),
        ({"logprobs": "last"}, ValueError, "logprobs must be"),
        ({"history": {"last_n": 3}}, ValueError, "a key of history must be"),
        ({"history": {"presence_penalty": "prompt"}}, ValueError, "must be 'all' or 'output'"),
        ({"history": {"window": -1}}, ValueError, "window must be at least 0"),
        ({"work_limit": -1}, ValueError, "work_limit must be at least 0"),
    ],
)
def test_a_bad_link_is_named(keywords, error, message):
    with pytest.raises(error, match=message):
        nucert.sample_in_detail([0, 0], 0.9, 0.5, **keywords)


def crafted_row():
    """A long row, and a top_p whose midpoint is some 2^-1800 from the first token's probability."""
    with decimal.localcontext() as context:
        context.prec = 700
        exact = decimal.Decimal
        top_p, tail, copies = 0.75, [-20.0, -21.0], 1 << 20
        missing = 2 / (exact(top_p) + exact(math.nextafter(top_p, 0))) - 1
        missing -= copies * sum(exact(logit).exp() for logit in tail)
        head = [0.0]
        while missing > exact(2) ** -1800:
            with decimal.localcontext() as rough:
                rough.prec = 30
                head.append(math.nextafter(float((+missing).ln()), -math.inf))
            missing -= exact(head[-1]).exp()
    return np.concatenate([head, np.tile(tail, copies)]), top_p


def test_a_work_limit_gives_an_error_and_lasts_for_one_call():
    row, top_p = crafted_row()
    with pytest.raises(nucert.WorkLimit, match="the limit is 1000"):
        nucert.sample(row, top_p, 0.5, work_limit=1000)
    with pytest.raises(nucert.BatchError, match=r"row 0: .* the limit is 0$"):
        nucert.sample_batch([row, [0.0]], top_p, [0.5, 0.5], work_limit=0)
    assert issubclass(nucert.WorkLimit, nucert.PrecisionLimit)
    on_a_midpoint = [0.5 - 2**-54, 2**-55, 0.5, 2**-55], 1, 0.5 - 2**-54
    with pytest.raises(nucert.WorkLimit):
        nucert.sample(*on_a_midpoint, input="probs", work_limit=0)
    assert nucert.sample(*on_a_midpoint, input="probs") == 1


@pytest.mark.parametrize(
    "call",
    [
        lambda row, top_p, **limit: nucert.sample(row, top_p, 0.5, **limit),
        lambda row, top_p, **limit: nucert.generate([row], [0.5], top_p, -1, 1, **limit),
        lambda row, top_p, **limit: nucert.nucleus_mask([row] * 3, top_p, threads=2, **limit),
    ],
)
def test_a_signal_ends_a_long_call(call):
    """A call that ignored the signal would run on to its work limit, and raise that first."""
    row, top_p = crafted_row()
    handled = []

    def handler(*_):
        handled.append(nucert.sample_batch([[0, 9]], 0.5, [0])[0] + nucert.sample([0, 9], 0.5, 0))
        if len(handled) == 3:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    usual = signal.signal(signal.SIGVTALRM, handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            call(row, top_p, work_limit=20 * len(row))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, usual)
    assert handled == [2, 2, 2]
    assert nucert.sample_batch([[0, 9]] * 3, 0.5, [0] * 3, threads=2).tolist() == [1, 1, 1]


def test_the_presets_take_their_arguments_by_name():
    tokens = nucert.top_p_sampling(
        step_logits=[[0, 0], [0, 0, 0, 0]],
        random_values=[0, 0.75],
        top_p=0.5,
        eos_token_id=10**30,
        max_new_tokens=10**30,
    )
    assert (tokens, type(tokens[0])) == ([0, 1], int)
    assert nucert.top_p_sample(probs=[0.95, 0.05], p=0.5, rng=np.random.default_rng()) == 0


def test_top_p_sample_gives_the_tokens_and_state_of_the_usual_numpy_code():
    ours, theirs = np.random.default_rng(5), np.random.default_rng(5)
    for probs in np.random.default_rng(6).dirichlet(np.ones(50), size=200):
        order = np.argsort(-probs, kind="stable")
        kept = order[: np.searchsorted(np.cumsum(probs[order]), 0.9) + 1]
        expected = theirs.choice(kept, p=probs[kept] / probs[kept].sum())
        assert nucert.top_p_sample(probs, 0.9, ours) == expected
    with pytest.raises(ValueError, match="look like logits"):
        nucert.top_p_sample([3.0, -1.0], 0.9, ours)
    assert ours.bit_generator.state == theirs.bit_generator.state


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wrap", [np.asarray, Tensor])
@pytest.mark.parametrize(
    "layout",
    [np.asarray, np.asfortranarray, lambda a: a[::-1], lambda a: a[:, ::-2], lambda a: a[1:, 7:90]],
)
def test_every_kind_of_array_gives_the_answer_of_a_list(dtype, wrap, layout):
    rows = layout(ROWS.astype(dtype))
    lists, draws = rows.astype(float).tolist(), np.linspace(0.1, 0.95, len(rows))
    expected = nucert.top_p_sampling(lists, draws.tolist(), 0.9, -1, 9)
    assert nucert.top_p_sampling(wrap(rows), wrap(draws), 0.9, -1, 9) == expected
    assert nucert.sample_batch(wrap(rows), 0.9, draws, threads=2).tolist() == expected
    kept = nucert.nucleus(lists[2], 0.9).tolist()
    assert nucert.nucleus(wrap(rows[2]), 0.9).tolist() == kept
    assert np.flatnonzero(nucert.nucleus_mask(wrap(rows), 0.9)[2]).tolist() == kept


@pytest.mark.parametrize("dtype", DTYPES)
def test_byte_order_changes_nothing(dtype):
    rows = ROWS.astype(dtype)
    swapped = rows.byteswap().view(rows.dtype.newbyteorder())
    assert np.array_equal(nucert.nucleus_mask(swapped, 0.9), nucert.nucleus_mask(rows, 0.9))
    assert np.array_equal(nucert.nucleus(swapped[0], 0.9), nucert.nucleus(rows[0], 0.9))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wrap", [np.asarray, Tensor])
def test_draws_may_be_of_any_dtype(dtype, wrap):
    draws = np.array([0, 0.25, 0.5, 0.875], dtype)
    assert nucert.top_p_sampling(np.zeros((4, 8)), wrap(draws), 1, -1, 9) == [0, 2, 4, 7]


def test_odd_arrays_are_read_by_value():
    unaligned = np.frombuffer(b"\0" + np.array([1.0, 9, 2]).tobytes(), offset=1)
    kinds = [">f4", np.uint16, np.int8, object]
    for row in [
        unaligned,
        (1, 9, 2),
        [1, 10**30, 2],
        *(np.array([1, 9, 2], kind) for kind in kinds),
    ]:
        assert nucert.nucleus(row, 0.9).tolist() == [1]
    assert nucert.nucleus(np.array([40000, 50000], np.uint16), 0.9).tolist() == [1]
    assert nucert.nucleus(np.broadcast_to(1.0, 4), 0.5).tolist() == [0, 1]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wrap", [np.asarray, Tensor])
def test_a_contiguous_row_is_not_copied(dtype, wrap):
    rows = np.zeros((4, 200_000), dtype)

    def peak(rows):
        tracemalloc.start()
        nucert.sample(wrap(rows[0]), 0.9, 0.5)
        nucert.sample_batch(wrap(rows), 0.9, [0.5] * len(rows))
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    assert peak(rows[::2, 5:]) < 50_000 < peak(rows[:, ::2])


@pytest.mark.parametrize(
    "call",
    [
        lambda row: nucert.sample(row, 0.9, 0.5),
        lambda row: nucert.sample_in_detail(row, 0.9, 0.5),
        lambda row: nucert.nucleus(row, 0.9),
        lambda row: nucert.top_p_sampling([row], [0.5], 0.9, -1, 1),
        lambda row: nucert.sample_batch([row], 0.9, [0.5]),
    ],
)
def test_the_gil_is_released(call):
    row, go, ran = np.zeros(1 << 20), threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # So the other thread runs only if this one lets it.
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if not ran:
                call(row)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_rows_are_asked_for_only_as_they_are_needed():
    rows = iter([[9, 0], [0, 9], "unread"])
    assert nucert.top_p_sampling(rows, itertools.repeat(0.5), 0.9, 1, 10**9) == [0, 1]
    assert list(rows) == ["unread"]


def test_only_what_is_consumed_is_validated():
    assert nucert.top_p_sampling([[9, 0], "junk"], [0.5, None], 0.9, 0, 5) == [0]
    assert nucert.top_p_sampling([[9, 0], None], [0.5, 7], 0.9, -1, 1) == [0]
    assert nucert.top_p_sampling([], [], 0.9, 0, -3) == []
    with pytest.raises(TypeError, match="step_logits at step 1"):
        nucert.top_p_sampling([[9, 0], None], [0.5, 0.5], 0.9, -1, 2)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([[0], [0, np.nan]], [0, 0], 0.9, -1, 2), ValueError, "step 1: token 1 is NaN"),
        (([], [], np.nan, -1, 0), ValueError, "top_p must be above 0"),
        (([[0]], [1.0], 0.9, -1, 2), ValueError, "random_values at step 0 must be"),
        (([[]], [0], 0.9, -1, 2), ValueError, "the row is empty"),
        (([[[0, 1]]], [0], 0.9, -1, 2), ValueError, r"1-dimensional, but has shape \(1, 2\)"),
        (([[0, [1]]], [0], 0.9, -1, 2), ValueError, "only numbers"),
        (([[0, None]], [0], 0.9, -1, 2), TypeError, "step 0: token 1 must be a real number"),
        (([["1"]], [0], 0.9, -1, 2), TypeError, "integers or floats"),
        (([np.ones(2, complex)], [0], 0.9, -1, 2), TypeError, "not complex128"),
        (([np.ones(2, np.longdouble)], [0], 0.9, -1, 2), TypeError, "up to 64 bits"),
        (([np.ma.ones(2)], [0], 0.9, -1, 2), TypeError, "masked array"),
        (([0.0, 1.0], [0], 0.9, -1, 2), TypeError, "step 0 must be a list"),
        ((None, [0], 0.9, -1, 2), TypeError, "step_logits must be a list"),
        (([[0]], [0], "0.9", -1, 2), TypeError, "top_p must be a real number, not str"),
        (([[0]], [0], 0.9, 1.5, 2), TypeError, "eos_token_id must be an integer"),
    ],
)
def test_bad_input_is_named(arguments, error, message):
    with pytest.raises(error, match=message):
        nucert.top_p_sampling(*arguments)


def test_a_batch_has_settings_and_errors_for_each_row():
    rows = [[0, 0, 0, 0], [np.nan], [0, 5], [0, 0, 0]]
    with pytest.raises(nucert.BatchError, match="row 1: logits: token 0 is NaN") as refusal:
        nucert.sample_batch(rows, [0.5, 1, 1, 1], [0.9, 0, 0, 0.9], top_k=np.array([0, 0, 1, 2]))
    assert (refusal.value.result.tolist(), list(refusal.value.errors)) == ([1, -1, 1, 1], [1])
    assert nucert.nucleus_mask(rows[2:], 1, temperature=[0, 1]).tolist() == [[0, 1, 0], [1, 1, 1]]
    assert nucert.sample_batch(np.zeros((0, 4)), 0.9, []).tolist() == []
    with pytest.raises(ValueError, match="draws has 1 values, but there are 4 rows"):
        nucert.sample_batch(rows, 0.9, [0.5])


def test_the_details_of_a_sample():
    token, log_probability, kept = nucert.sample_in_detail([0, 0, 0, 0], 0.75, 0.5)
    assert (token, kept.tolist()) == (1, [0, 1, 2])
    assert log_probability == pytest.approx(np.log(1 / 3), abs=1e-12)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_threads_work_after_a_fork():
    expected = nucert.sample_batch(ROWS, 0.9, [0.5] * 6, threads=2).tolist()
    if (child := os.fork()) == 0:
        signal.alarm(60)  # Waiting for the parent's threads would never end.
        os._exit(nucert.sample_batch(ROWS, 0.9, [0.5] * 6, threads=3).tolist() != expected)
    assert os.waitpid(child, 0)[1] == 0


DAEMON = """
import itertools, threading, time
import numpy as np, nucert

row, inside = np.zeros(1 << 16), threading.Event()

def wait_in_python():
    inside.set()
    while True:
        time.sleep(0.001)

class SlowTensor:
    __dlpack_device__ = lambda self: (1, 0)
    __dlpack__ = lambda self, **_: wait_in_python()

class SlowExit:
    def __del__(self, sleep=time.sleep):
        sleep(0.2)  # So that the thread wakes while Python is exiting.

def work():
    while True:
        {call}
        inside.set()

threading.Thread(target=work, daemon=True).start()
assert inside.wait(60)
nucert.slow_exit = SlowExit()
"""


@pytest.mark.parametrize(
    "call",
    [
        "nucert.sample(row, 0.9, 0.5)",
        "nucert.sample_batch([row] * 4, 0.9, [0.5] * 4, threads=2)",
        "nucert.sample(np.arange(2.0**16), 0.9, 0.5, temperature=1e305)",
        "nucert.generate(iter(wait_in_python, None), [0.5], 0.9, -1, 1)",
        "nucert.sample(SlowTensor(), 0.9, 0.5)",
    ],
    ids=["sample", "batch", "big-integers", "asking-for-a-row", "viewing-a-tensor"],
)
def test_python_exits_cleanly_while_a_daemon_thread_samples(call):
    program = [sys.executable, "-c", DAEMON.format(call=call)]
    result = subprocess.run(program, capture_output=True, text=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, "")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_a_row_that_another_thread_writes_gives_a_token_or_an_error(dtype):
    """The fuzz target changing_row repeats this exactly, under ASan, but only between passes."""
    program = f"""if True:
        import threading
        import numpy as np, nucert

        random = np.random.default_rng(1)
        rows = [np.zeros(1 << 14), random.normal(size=1 << 14), -np.ones(1 << 14), np.nan]
        row = np.zeros(1 << 14, np.{dtype})

        def write():
            while True:
                row[:] = rows[random.integers(len(rows))]

        threading.Thread(target=write, daemon=True).start()
        for top_p, temperature in [(0.5, 1), (0.9, 1), (1 - 1e-14, 1), (1, 0)] * 1000:
            links = dict(temperature=temperature, scan="rank", work_limit=1 << 16)
            try:
                assert 0 <= nucert.sample(row, top_p, 0.5, **links) < len(row)
            except ValueError:
                pass
        """
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=300)
    assert (result.returncode, result.stderr) == (0, b"")


@pytest.mark.parametrize("window", [0, 1, 5, 40])
@pytest.mark.parametrize("reads", ["all", "output"])
def test_a_loop_counts_its_history_as_single_steps_do(window, reads):
    random = np.random.default_rng(window)
    rows = [random.normal(size=random.integers(2, 12)) for _ in range(200)]
    draws, output = random.random(len(rows)), [3, -1, 3, 10**12]
    links = {
        "frequency_penalty": 0.1,
        "presence_penalty": 0.5,
        "prompt_tokens": random.integers(14, size=20),
        "history": {"frequency_penalty": reads, "window": window},
    }
    made = nucert.generate(
        rows, draws, 0.9, -1, 999, logprobs="final", output_tokens=output, **links
    )
    assert len(made.tokens) == len(rows)
    for row, draw, *answer in zip(rows, draws, *made, strict=True):
        step = nucert.sample_in_detail(row, 0.9, draw, output_tokens=output, **links)
        assert answer == [step.token, step.log_probability]
        output.append(step.token)


@pytest.mark.parametrize("for_each_row", [False, True])
def test_a_batch_reads_a_shared_logit_bias_once(for_each_row):
    reads = []

    class Bias:
        def __float__(self):
            reads.append(1)
            return 50.0

    bias = {7: Bias(), 2: -1}
    given = [bias] * len(ROWS) if for_each_row else bias
    assert nucert.sample_batch(ROWS, 0.9, [0.5] * 6, logit_bias=given).tolist() == [7] * 6
    assert reads == [1]


def test_settings_that_are_made_on_demand_stay_with_their_rows():
    class Biases(collections.abc.Sequence):
        def __len__(self):
            return len(ROWS)

        def __getitem__(self, row):
            return {range(len(ROWS))[row]: 50}

    tokens = nucert.sample_batch(ROWS, 0.9, [0.5] * 6, logit_bias=Biases())
    assert tokens.tolist() == list(range(6))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_an_array_in_any_form_gives_the_tokens_of_a_list(dtype):
    row = np.array([0, 3, 1, 2, 2.5, -1], dtype)
    unaligned = np.frombuffer(b"\0" + row.tobytes(), dtype, offset=1)
    forms = [row, row.repeat(2)[::2], row[::-1].copy()[::-1], row.astype(f">{dtype}"), unaligned]
    settings = {"temperature": 2.0, "top_k": 4}
    draws = np.linspace(0, 0.99, 20).tolist()
    wanted = [nucert.sample(row.tolist(), 0.8, draw, **settings) for draw in draws]
    assert len(set(wanted)) == 3
    for form in forms:
        assert [nucert.sample(form, 0.8, draw, **settings) for draw in draws] == wanted


@pytest.mark.parametrize("dtype", [ml_dtypes.float8_e5m2, np.longdouble])
def test_other_floats_are_refused_and_not_misread(dtype):
    with pytest.raises(TypeError, match="must hold integers or floats"):
        nucert.sample(np.zeros(3, dtype), 0.5, 0.5)
