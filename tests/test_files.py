"""Rows as people save them, through `nucert sample` and `nucert explain`."""

import itertools
import json
import os
import pickle
import pty
import resource
import struct
import subprocess
import sys
import zipfile

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
from conftest import NUCERT, ROOT, run, shell
from safetensors.numpy import save_file

import nucert

# Every value is exact in bfloat16, so all formats hold the same numbers.
MATRIX = np.array(
    [
        [1.5, -0.25, 2.0, -np.inf, 0.5],
        [0.75, 3.0, -1.0, 2.5, 2.5],
        [-2.0, 0.125, 0.25, 1.0, -0.5],
        [0.5, -np.inf, 1.25, 0.0, 4.0],
    ]
)
DRAWS = [0.3, 0.9, 0.1, 0.02]
FLAGS = ("--top-p", 0.9, "--draws", ",".join(map(str, DRAWS)))
TOKENS = [0, 4, 1, 2]
CSV = "".join(",".join(map(str, row)) + "\n" for row in MATRIX.tolist())


def sample(path, *flags):
    result = run("sample", path, *FLAGS, *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def refusal(path, *flags):
    result = run("sample", path, *FLAGS, *flags)
    assert (result.returncode, result.stdout) == (2, "")
    return result.stderr


def safetensors_bytes(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


WRITERS = {
    **{
        f"{code}{order}.npy": lambda path, code=code, order=order: np.save(
            path, MATRIX.astype(code, order=order)
        )
        for code in ("<f2", ">f4", "<f4", ">f8")
        for order in "CF"
    },
    "3d.npy": lambda path: np.save(path, MATRIX.reshape(2, 2, 5)),
    "3d-fortran.npy": lambda path: np.save(path, np.asfortranarray(MATRIX.reshape(2, 2, 5))),
    "stored.npz": lambda path: np.savez(path, MATRIX),
    "compressed.npz": lambda path: np.savez_compressed(path, x=MATRIX.astype(">f2", order="F")),
    "f16.safetensors": lambda path: save_file({"x": MATRIX.astype("f2")}, path, {"by": "test"}),
    "bf16.safetensors": lambda path: path.write_bytes(
        safetensors_bytes(
            {"x": {"dtype": "BF16", "shape": [4, 5], "data_offsets": [0, 40]}},
            (MATRIX.astype("f4").view("u4") >> 16).astype("<u2").tobytes(),
        )
    ),
    "savetxt.txt": lambda path: np.savetxt(path, MATRIX, header="my logits"),
    "pandas.csv": lambda path: pd.DataFrame(MATRIX).to_csv(path),
    "pandas.tsv": lambda path: pd.DataFrame(MATRIX).to_csv(path, sep="\t", encoding="utf-16"),
    "pandas-named.csv": lambda path: pd.DataFrame(MATRIX, columns=list("abcde")).to_csv(
        path, index=False
    ),
    "pandas-german.csv": lambda path: pd.DataFrame(MATRIX).to_csv(
        path, sep=";", decimal=",", encoding="utf-8-sig"
    ),
    "indented.json": lambda path: path.write_text(json.dumps(MATRIX.tolist(), indent=2)),
    "rows.jsonl": lambda path: path.write_text(
        "".join(json.dumps({"logits": row}) + "\r\n" for row in MATRIX.tolist())
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_real_writers_all_give_the_same_tokens(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert sample(tmp_path / name) == TOKENS


@pytest.mark.parametrize(
    "text",
    [
        CSV.replace("\n", "\r\n"),
        CSV.replace("\n", "\r"),
        CSV.replace("\n", ",\n\n"),
        CSV.replace(",", ", "),
        CSV.replace(",", "  "),
        "\ufeff# a comment\nLogits of run 3\n\na,b,c,d,e\n" + CSV + ",,,,\n",
        CSV.replace("\n", " # a note\n") + "#1,2,3\n// the end",
        "sep=;\n" + CSV.replace(",", ";"),
        '"' + CSV.strip().replace(",", '","').replace("\n", '"\n"') + '"',
        CSV.replace("-", "\u2212"),
        *(
            CSV.replace("-inf", spelling)
            for spelling in ("-Infinity", "-Inf", "-INF", "-\u221e", "-1.#INF")
        ),
    ],
)
def test_everyday_spellings(text):
    assert json.loads(run("sample", "-", *FLAGS, stdin=text).stdout) == TOKENS


def test_one_vector_may_be_a_column(tmp_path):
    np.savetxt(tmp_path / "a.txt", MATRIX[0])
    pd.Series(MATRIX[0]).to_csv(tmp_path / "b.csv")
    np.save(tmp_path / "c.npy", MATRIX[0])
    assert [sample(path) for path in tmp_path.iterdir()] == [TOKENS[:1]] * 3


def test_ambiguity_names_the_flag_that_settles_it(tmp_path):
    path = tmp_path / "rows.csv"
    pd.DataFrame(MATRIX).to_csv(path, index=False)
    assert "--header or --no-header" in refusal(path)
    assert sample(path, "--header") == TOKENS
    assert sample(path, "--no-header")[0] == 3
    pd.DataFrame(MATRIX).to_csv(path, header=False)
    assert "--index-column" in refusal(path)
    assert sample(path, "--index-column") == TOKENS
    save_file({"a": MATRIX + 1, "b": MATRIX}, path)
    assert "--tensor NAME from: a, b" in refusal(path)
    assert sample(path, "--tensor", "b") == TOKENS


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"1,2,3\n4,x,6\n", 'rows:2: cell 2, "x", is not a number'),
        (b"1,2o,3\n4,5,6\n", 'rows:1: cell 2, "2o", is not a number'),
        (b"1,2,3\n4,,6\n", "rows:2: cell 2 is an empty cell"),
        (b",2.5,3\n4,5,6\n", "rows:1: cell 1 is an empty cell"),
        (b"1,2\n#NAME?,6\n", "rows:2: cell 1"),
        (b"1,234;2.5\n", "one decimal mark"),
        (b"1,nan\n", "step 0: logits: token 1 is NaN"),
        (b"[[1, -Infinity],\n [2, oops]]", "rows:2:6: not valid JSON"),
        (b"[[1, -Infinityx]]", "rows:1:15: not valid JSON"),
        (b"[[1, 1e400]]", "1e400 is not a number that a double holds"),
        (b"\xff\xfe1\0\0\xdc", "neither text nor a binary format"),
        (b"[[1, null]]", "element 1 of row 0 must be a number"),
        (b"[" * 1_000_000, "more than three dimensions"),
        (b'{"note": ' + b"[" * 1_000_000, "nested more than 32 deep"),
        (b'a,"b\n1,2\n', "rows:1: a quote in this line is not closed"),
        (b'{"logits": [0], "top_k": 1}\n{"logits": [0]}', "differ in top_k; pass --top-k"),
        (b"", "holds no rows"),
        (str(MATRIX).encode(), "is a printed array"),
        (repr(MATRIX).encode(), "is a printed array"),
        (
            b"token_id,logit\n11,2.5\n262,1.5\n",
            "rows:2: the first column seems to hold token IDs",
        ),
        (pickle.dumps([1.0]), "is a pickle"),
        (
            safetensors_bytes(
                {"x": {"dtype": "F32", "shape": [2**40, 2**40], "data_offsets": [0, 4]}}, b"1234"
            ),
            "impossible size",
        ),
        (struct.pack("<Q", 2**35) + b"{}", "more than the file has"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_refused_with_their_cause(tmp_path, contents, message):
    (tmp_path / "rows").write_bytes(contents)
    assert message in refusal(tmp_path / "rows")


MISREAD = (ROOT / "tests/misread_files.jsonl").read_text().splitlines()


@pytest.mark.parametrize("case", [*map(json.loads, MISREAD)], ids=lambda case: case["note"])
def test_a_file_that_is_easily_misread_gives_its_tokens_or_names_the_flag(case):
    result = run("sample", "-", *case["flags"], stdin=case["content"])
    if case["tokens"] is None or "settled_by" in case:
        assert (result.returncode, result.stdout) == (2, "")
    if flag := case.get("settled_by"):
        assert flag in result.stderr
        result = run("sample", "-", *case["flags"], flag, stdin=case["content"])
    assert json.loads(result.stdout or "null") == case["tokens"]


@pytest.mark.parametrize(
    ("text", "flag", "tokens"),
    [
        ("1,2\n4,3\n", "--decimal-point", [1, 0]),
        ("-1,607\t2\n", "--decimal-comma", [1]),
        ("-10,000\t-1,250\n", "--decimal-point", [1]),
        ("t0\n1,15\n4,38\n", "--decimal-comma", [1]),
        ("-1,000.5;-2\n", "--decimal-point", [1]),
        ("n,t0,t1\n10,3,4\n", "--index-column", [1]),
        (" t0 t1\n0 -3 -4\n", "--index-column", [0]),
        (",logit\na,0.5\n##ing,0.1\nb,9.5\n", "--no-comments", [2]),
        (",logit\na,0.5\n##ing,0.1\nb,9.5\n", "--comments", [1]),
        ("#OLD\n1.5\n2.5\n", "--comments", [1]),
        (", ,a\n0,2.5,1.5\n", "--index-column", [0]),
        ("1,7 -2,53\n", "--decimal-comma", [0]),
    ],
)
def test_a_flag_settles_each_doubt(text, flag, tokens):
    greedy = ("sample", "-", "--top-p", 0.01, "--seed", 1)
    refused = run(*greedy, stdin=text)
    assert (refused.returncode, flag in refused.stderr) == (2, True)
    assert json.loads(run(*greedy, flag, stdin=text).stdout) == tokens


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("token,a,b\n ,3,-8\nx,-7,9\n", [0, 1]),
        ("#TODO\nstep,a,b\n1,3,-8\n", [0]),
        ("a b\n0 -4 1\n1 4 1\n", [1, 0]),
        ("# a,b\n0,0.5,1.5\n1,2.5,1.5\n", None),
    ],
    ids=["a blank token", "a comment in capitals", "no name above the index", "savetxt's header"],
)
def test_flags_never_cost_a_row(text, tokens):
    flags = ("--top-p", 0.01, "--seed", 1, "--header", "--index-column")
    result = run("sample", "-", *flags, stdin=text)
    assert json.loads(result.stdout or "null") == tokens
    assert tokens or "--header would drop" in result.stderr


@pytest.mark.parametrize(
    ("text", "flags", "tokens"),
    [
        ("-1,607\t1,085\t-inf\n", (), [1]),
        ("#TODO\n0.5\n2.5\n", (), [1]),
        ('"\t" "a"\n6.5 3.5\n', (), [0]),
        ("#seed 1\nstep a b\n100 0.5 2.5\n", ("--index-column",), [1]),
        ("x,1.5,0.5\n#1,2\n", ("--index-column",), [0]),
    ],
    ids=["three decimals", "a to-do", "a blank token", "a comment on top", "a short comment"],
)
def test_a_table_with_one_likely_reading_is_read(text, flags, tokens):
    result = run("sample", "-", "--top-p", 0.01, "--seed", 1, *flags, stdin=text)
    assert json.loads(result.stdout) == tokens


@pytest.mark.parametrize(
    ("encoding", "mark"),
    [
        ("cp1252", ""),
        *itertools.product(["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"], ["", "\ufeff"]),
    ],
)
def test_encodings(tmp_path, encoding, mark):
    (tmp_path / "rows").write_text(mark + "Logits f\xfcr run\n" + CSV, encoding=encoding)
    assert sample(tmp_path / "rows") == TOKENS


def test_a_table_says_how_it_was_read():
    assert run("sample", "-", *FLAGS, stdin=pd.DataFrame(MATRIX).to_csv()).stderr == (
        "nucert: standard input: read 4 rows of 5 tokens; 1 header line, 1 index column\n"
    )


def test_settings_in_a_file_of_rows_apply_unless_a_flag_overrides_them(tmp_path):
    path = tmp_path / "rows.json"
    path.write_text(json.dumps({"probs": [[1]], "logits": MATRIX.tolist(), "temperature": 0}))
    assert sample(path) == [2, 1, 3, 4]
    assert sample(path, "--temperature", 1) == TOKENS


def within_modest_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (700 << 20,) * 2)


CASE_START = '{"op":"nucleus","top_p":0.5,"dtype":"f16","logits":'
# The start of each case, a piece of its row, how often that comes, and the end.
LONG_ROWS = {
    "list": (CASE_START + "[", "1,", 3 * 2**24, "1]}"),
    "base64": (CASE_START + '"', "AAAA", 3 * 2**22, '"}'),
}


@pytest.mark.parametrize("command", ["sample", "replay", "serve"])
@pytest.mark.parametrize(("start", "piece", "times", "end"), LONG_ROWS.values(), ids=LONG_ROWS)
def test_a_case_over_the_limit_is_refused_within_modest_memory(command, start, piece, times, end):
    text = start + piece * times + end
    words = [command] if command == "serve" else [command, "-"]
    result = run(*words, stdin=text, preexec_fn=within_modest_memory)
    assert result.returncode == (0 if command == "serve" else 2)
    assert "the limit is 16777216" in result.stdout + result.stderr


@pytest.mark.parametrize(("start", "number"), [("", "1\n"), ("[", "1,")], ids=["column", "JSON"])
def test_a_row_over_the_limit_is_refused_within_modest_memory(tmp_path, start, number):
    (tmp_path / "row").write_text(start + number * (2**24 + 1))

    def limit():
        resource.setrlimit(resource.RLIMIT_DATA, (400 << 20,) * 2)

    result = run("sample", tmp_path / "row", *FLAGS, preexec_fn=limit)
    assert (result.returncode, "the limit is 16777216" in result.stderr) == (2, True)


@pytest.mark.parametrize("words", [["replay", "-"], ["serve"]])
def test_a_case_that_memory_cannot_hold_is_no_crash(words):
    row = "[" + "1," * 2**23 + "1]"
    text = '{"op":"generate","step_logits":[' + ",".join([row] * 4) + "]}"
    result = run(*words, stdin=text, preexec_fn=within_modest_memory)
    assert (result.returncode, result.stderr) == (3, "nucert: out of memory\n")


def test_a_line_is_read_no_further_than_the_limit(tmp_path):
    (tmp_path / "row").write_text("1," * (2**24 + 10_000) + '"never closed')
    assert "row:1: a row has too many tokens; the limit is 16777216" in refusal(tmp_path / "row")


@pytest.mark.parametrize(
    ("source", "message"),
    [("cat /dev/zero", "zero byte"), ("tr '\\0' 1 < /dev/zero", "limit of 1 GiB")],
)
def test_serve_refuses_a_line_with_no_end(tmp_path, source, message):
    text = shell(
        f'ulimit -v 3000000; "$NUCERT" serve < <({source}) || echo $?', tmp_path, NUCERT=NUCERT
    )
    assert (message in text, text.split()[-1]) == (True, "2")


@pytest.mark.parametrize(
    ("text", "same_as"),
    [
        ('"logits": [-Infinity, -Inf, 0]', '"logits": ["-Infinity", "-inf", 0]'),
        ('"logits": [0, NaN], "note": null', '"logits": [0, "NaN"]'),
        ('"note": "NaN \\" Infinity \\\\", "logits": [Infinity]', '"logits": ["Infinity"]'),
        ('"note": [NaN, null], "top_k": null, "logits": [0, 0]', '"logits": [0, 0]'),
        ('"note": "\\udc80 \\ud83d\\ude00 \\ud55c", "logits": [0]', '"logits": [0]'),
        *(
            (f'"logits": [{" " * pad}-Infinity, 0]', '"logits": ["-Infinity", 0]')
            for pad in range(250, 255)
        ),
        ('"logits": [9], "logits": [0, 1]', '"logits": [0, 1]'),
        ('"logits": [1e-400, 100000000000000000000]', '"logits": [0, 1e20]'),
        # These lie just below and just above the middle between 1 and the next double.
        ('"logits": [1, 1.00000000000000011102230246251565404]', '"logits": [1, 1]'),
        ('"logits": [1, 1.00000000000000011102230246251565405]', '"logits": [1, 2]'),
    ],
)
def test_json_is_read_as_python_reads_it(text, same_as):
    requests = [f'{{"op": "nucleus", "top_p": 0.1, {keys}}}' for keys in (text, same_as)]
    first, second = run("serve", stdin="\n".join(requests)).stdout.splitlines()
    assert (first, "JSON" in first) == (second, False)


def test_a_promoted_input_is_replayed_whole(tmp_path):
    """libFuzzer cuts what it replays to -max_len."""
    (tmp_path / "corpus/inputs/tail").mkdir(parents=True)
    (tmp_path / "corpus/inputs/tail/long").write_text("." * 5000 + "!")
    (tmp_path / "tail.c").write_text(
        "int LLVMFuzzerTestOneInput(const char* bytes, unsigned long size) {"
        "  if (size > 5000 && bytes[5000] == '!') __builtin_trap();"
        "  return 0; }"
    )
    shell("clang -fsanitize=fuzzer tail.c -o tail", tmp_path)
    result = run(
        "fuzz", "./tail", "--time", 0, "--work", "work", "--corpus", "corpus", cwd=tmp_path
    )
    assert (result.returncode, "tail: crash" in result.stdout) == (1, True)


def test_bad_arrays_are_refused_with_their_cause(tmp_path):
    path = tmp_path / "rows.npy"
    for array, message in [
        (MATRIX.astype(object), "allow_pickle=True"),
        (np.arange(3), "astype(float)"),
        (np.zeros((1, 1, 1, 2)), "4 dimensions"),
    ]:
        np.save(path, array)
        assert message in refusal(path)
    np.save(path, MATRIX)
    path.write_bytes(path.read_bytes()[:-1])
    assert "truncated" in refusal(path)


def test_an_archive_of_several_arrays_lists_them_for_every_command(tmp_path):
    path = tmp_path / "step.npz"
    np.savez(path, **{"ids": np.arange(3), "größe/logits": MATRIX, "top_p": MATRIX[:1]})
    listing = "choose with --tensor NAME from: ids, größe/logits, top_p"
    assert listing in refusal(path)
    assert f"there is no tensor x; {listing}" in refusal(path, "--tensor", "x")
    chosen = ("--tensor", "größe/logits")
    assert sample(path, *chosen) == TOKENS
    for words in [
        ("explain", path, "--top-p", 0.9, "--draws", 0.3),
        ("certify", "--effort", "smoke", "--jobs", 2, "--logits", path),
    ]:
        assert listing in run(*words).stderr
        assert run(*words, *chosen).returncode == 0
    np.savez(path, *[MATRIX] * 20)
    assert "arr_11 and 8 more" in refusal(path)


def test_an_archive_may_come_from_a_pipe(tmp_path):
    np.savez_compressed(tmp_path / "rows.npz", MATRIX)
    flags = " ".join(map(str, FLAGS))
    assert json.loads(shell(f"cat rows.npz | {NUCERT} sample - {flags}", tmp_path)) == TOKENS


def zip_of(path, members, method=zipfile.ZIP_DEFLATED, stated_size=None):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
            if stated_size is not None:
                archive.getinfo(name).file_size = stated_size
    return path


def test_bad_archives_are_refused_with_their_cause(tmp_path):
    path = tmp_path / "rows.npz"
    np.save(tmp_path / "x.npy", MATRIX)
    array = (tmp_path / "x.npy").read_bytes()
    assert "holds no array" in refusal(zip_of(path, {}))
    assert "holds no array" in refusal(zip_of(path, {"rows.csv": CSV}))
    assert "does not start as a .npy" in refusal(zip_of(path, {"x.npy": CSV}))
    assert "truncated" in refusal(zip_of(path, {"x.npy": array[:-1]}))
    assert "compressed by a method" in refusal(zip_of(path, {"x.npy": array}, zipfile.ZIP_BZIP2))
    whole = zip_of(path, {"x.npy": array}, zipfile.ZIP_STORED).read_bytes()
    for damaged in (whole[:-30], whole.replace(struct.pack("<d", 1.5), struct.pack("<d", 2.5))):
        path.write_bytes(damaged)
        assert "truncated or corrupt" in refusal(path)


@pytest.mark.parametrize("member", ["x.npy", "x/data.pkl"])
def test_a_zip_bomb_is_refused_by_its_stated_size(tmp_path, member):
    path = zip_of(tmp_path / "bomb", {member: b""}, stated_size=2**30 + 1)
    assert "the limit is 1 GiB" in refusal(path)


def test_a_zip_bomb_gains_nothing_by_understating_its_size(tmp_path):
    path = zip_of(tmp_path / "bomb", {"x.npy": b"\x93NUMPY" + bytes(2**26)}, stated_size=100)
    assert "Bad CRC" in refusal(path)


def test_an_archive_names_what_it_needs(tmp_path, monkeypatch):
    path = zip_of(tmp_path / "rows.pt", {"rows/data.pkl": b""})
    monkeypatch.setenv("NUCERT_PYTHON", sys.executable)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    (tmp_path / "torch.py").write_text("raise ImportError('none')")
    assert f"needs PyTorch, which {sys.executable} lacks" in refusal(path)
    (tmp_path / "torch.py").write_text("__version__ = '2.9.1+cpu'")
    assert "2.10 or later is needed" in refusal(path)
    monkeypatch.setenv("NUCERT_PYTHON", "no-such-python")
    assert "no-such-python is needed to unpack it" in refusal(path)


def test_no_module_beside_an_archive_is_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for module in ("zipfile", "linecache", "__future__", "torch"):
        (tmp_path / f"{module}.py").write_text("open('ran', 'w')")
    np.savez("rows.npz", MATRIX)
    assert sample("rows.npz") == TOKENS
    refusal(zip_of("rows.pt", {"rows/data.pkl": b""}))
    assert not (tmp_path / "ran").exists()


def test_python_reads_an_archive_with_its_own_interpreter(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    path = tmp_path / "rows.npz"
    np.savez(path, a=MATRIX[:1], b=MATRIX)

    def certify(**options):
        def sampler(logits, top_p, draw):
            return nucert.sample(logits, top_p, draw)

        return nucert.certify(sampler, effort="smoke", logits=path, **options)

    with pytest.raises(ValueError, match="NAME from: a, b"):
        certify()
    assert certify(tensor="b").report["sources"]["user-logits"]["sent"] >= len(MATRIX)


def test_sample_takes_the_five_arguments_and_every_flag(tmp_path):
    path = tmp_path / "call.json"
    path.write_text(
        json.dumps(
            {
                "step_logits": MATRIX.tolist(),
                "random_values": DRAWS,
                "top_p": 0.9,
                "eos_token_id": 1,
                "max_new_tokens": 9,
            }
        )
    )
    assert run("sample", path).stdout == "[0, 4, 1]\n"
    path.write_text(CSV)
    assert sample(path, "--eos", 4) == sample(path, "--max-new-tokens", 2) == TOKENS[:2]
    assert sample(path, "--temperature", 0) == sample(path, "--top-k", 1) == [2, 1, 3, 4]
    assert (
        run("sample", "-", "--probs", "--top-p", 0.8, "--draws", 0.9, stdin="0.1 0.6 0.3").stdout
        == "[2]\n"
    )
    by_seed = {run("sample", path, "--top-p", 1, "--seed", seed).stdout for seed in (1, 1, 2)}
    assert len(by_seed) == 2


def test_explain_shows_the_cut_the_margins_and_plain_arithmetic():
    text = run(
        "explain",
        "-",
        stdin=json.dumps({"op": "sample", "logits": [0] * 10, "top_p": 0.8, "draws": [0.3]}),
    ).stdout
    assert "0.8  <- the cut" in text
    assert "It grows if top_p rises by 1.11e-16" in text
    assert "Draw 0.3 gives token 2, which owns [0.25, 0.375)" in text
    assert "Plain float64 differs: it keeps 9 tokens" in text


def test_explain_stays_short_on_a_long_row(tmp_path):
    np.save(tmp_path / "row.npy", np.round(np.random.default_rng(1).normal(size=262_144), 2))
    text = run("explain", tmp_path / "row.npy", "--top-p", 0.9, "--draws", 0.5).stdout
    assert "262,144 tokens" in text
    assert len(text) < 2500


@pytest.mark.parametrize(("no_color", "coloured"), [("", True), ("1", False)])
def test_colour_on_a_terminal_honours_no_color(no_color, coloured):
    ours, theirs = pty.openpty()
    environment = os.environ | {"NO_COLOR": no_color, "TERM": "xterm"}
    subprocess.run(
        [NUCERT, "replay", ROOT / "corpus/cases/contract.jsonl"],
        stdout=theirs,
        env=environment,
        check=True,
    )
    assert (b"\x1b[" in os.read(ours, 65536)) == coloured


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, object, np.longdouble])
@pytest.mark.parametrize(("name", "save"), [("odd.npy", np.save), ("odd.npz", np.savez)])
def test_the_line_that_converts_an_array_works(tmp_path, dtype, name, save):
    save(tmp_path / name, MATRIX.astype(dtype))
    line = refusal(tmp_path / name).splitlines()[-1].strip()
    subprocess.run([sys.executable, "-c", line], cwd=tmp_path, check=True)
    assert sample(tmp_path / "logits.npy") == TOKENS


def test_probabilities_that_are_read_as_logits_get_a_warning():
    assert "--probs" in run("sample", "-", *FLAGS, stdin="0.9,0.05,0.05").stderr
    assert run("sample", "-", *FLAGS, "--probs", stdin="[0.9,0.05,0.05]").stderr == ""
    assert "--probs" not in run("sample", "-", *FLAGS, stdin=CSV).stderr


def test_a_case_may_leave_out_its_op():
    case = {"logits": [0, 0, 0, 0], "top_p": 0.5}
    assert run("sample", "-", stdin=json.dumps(case)).stdout == "[0, 1]\n"
    assert run("sample", "-", stdin=json.dumps({**case, "draws": [0.5]})).stdout == "[1]\n"
