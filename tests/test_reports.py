"""Verdicts, shards, replays and the forms of the report."""

import html
import json
import re
import shutil
import signal
import subprocess
from html.parser import HTMLParser

import jsonschema
import junitparser
import pytest
from conftest import NUCERT, ROOT, catalogue, run, schema, unruly, wait_until
from PIL import Image

# These tests are about reports, and long rows would take nine tenths of their time.
SHORT = ("--declare", '{"vocab": [1, 1100]}')
TIES = ("--cmd", catalogue("ties-to-larger-id/sample/f32"), *SHORT)
DROPS = ("--cmd", catalogue("drops-crossing-token/nucleus/f32"))
HONEST = ("--cmd", catalogue("heap/all/f32"), *SHORT)


def table(outcome):
    return [(p["id"], p["status"], p["cases"]) for p in outcome.report["properties"]]


def test_rejection_names_the_departure_and_its_replay_command_works(certify):
    outcome = certify(*TIES)
    assert (outcome.code, outcome.report["would_certify_with"]) == (1, ["any-tie"])
    command = re.search(r"replay +(.*)", outcome.text)[1]
    again = subprocess.run(command, shell=True, capture_output=True, text=True)
    assert (again.returncode, "Failed: tie-break-order" in again.stdout) == (1, True)
    assert run("replay", outcome.path).returncode == 0

    allowed = certify(*TIES, "--allow", "any-tie")
    assert (allowed.code, "departures: any-tie" in allowed.text) == (0, True)
    assert "tie-break-order" in allowed.status("not-checked")


@pytest.mark.parametrize("fault", ["min-p-in-wrong-base", "frequency-as-a-share"])
def test_a_mistake_without_a_name_is_measured_with_its_links_on(certify, fault):
    outcome = certify("--cmd", catalogue(f"{fault}/nucleus/f32"), "--effort", "smoke")
    mistake, *_ = outcome.report["mistakes"]
    assert mistake["id"] == "unknown"
    assert mistake["real_rows"]["showing"] > 0


def test_the_mistake_comes_first_and_passed_properties_are_folded(certify):
    outcome = certify(*DROPS, "--effort", "smoke")
    verdict, _, title, case = outcome.text.splitlines()[:4]
    assert (verdict, title.split(":")[0]) == (
        "Rejected at level faithful.",
        "crossing-token-dropped",
    )
    assert re.search(r'"top_p":0\.\d[,}]', case)
    assert re.search(r"^passed +[a-z-]+, [a-z-]+", outcome.text, re.MULTILINE)
    (mistake,) = outcome.report["mistakes"]
    assert mistake["failures"] == outcome.report["failures_examined"]
    assert 0 < mistake["real_rows"]["showing"] <= mistake["real_rows"]["tried"] == 16


def test_a_waived_mistake_survives_merge_and_replay(certify, judge):
    subject = ("--cmd", catalogue("ties-to-larger-id/nucleus/f32"), "--effort", "smoke")
    flags = (*subject, "--waive", "tie-order,extra-token")
    shards = [certify(*flags, "--shard", f"{i}/2", name=f"{i}.json") for i in (1, 2)]
    merged = judge("merge", *(shard.path for shard in shards))
    assert (merged.code, merged.report["stale_waivers"]) == (0, ["extra-token"])
    (mistake,) = merged.report["mistakes"]
    assert (mistake["id"], mistake["waived"]) == ("tie-order", True)
    assert mistake["failures"] == sum(m["failures"] for s in shards for m in s.report["mistakes"])
    assert run("replay", merged.path, *subject[:2]).returncode == 1
    assert certify(*subject, "--waive", "extra-token").code == 1


def test_a_batch_is_shown_row_by_row(certify):
    outcome = certify("--cmd", catalogue("batch-uses-first-top-p/nucleus/f32"), "--fail-fast")
    assert [(m["id"], m["value"]) for m in outcome.report["mistakes"]] == [
        ("batch-shares-setting", "top_p")
    ]
    assert re.search(r"a batch of 2 rows\n +row 0 +{.*\n +row 1 +{", outcome.text)


def test_an_interrupted_run_leads_with_its_failure(tmp_path):
    stalled = tmp_path / "stalled"
    # The subject gets 150 requests, and then none.
    command = f"(sed -u 150q; touch {stalled}; sleep 600) | {DROPS[1]}"
    words = [NUCERT, "certify", "--jobs", "1", "--declare", '{"vocab": [1, 40]}', "--cmd", command]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
        wait_until(stalled.exists)
        process.send_signal(signal.SIGINT)
        verdict, _, title, case = process.communicate()[0].splitlines()[:4]
    assert (process.returncode, verdict) == (3, "Failed, and then interrupted, at level faithful.")
    assert ("cut short" in title, '"logits"' in case) == (True, True)


def test_waivers_and_requirements(certify):
    outcome = certify(*TIES, "--waive", "tie-break-order", "--waive", "masks")
    assert (outcome.code, list(outcome.status("waived"))) == (0, ["tie-break-order"])
    assert outcome.report["stale_waivers"] == ["masks"]
    assert certify(*HONEST, "--require", "batch-invariance").code == 3


def test_tolerance_flags_move_the_verdict(certify):
    assert certify(*HONEST, "--max-error", "1e-12", "--fail-fast").code == 1
    crude = ("--cmd", catalogue("cubic-fast-exp/sample/f32"), *SHORT)
    assert certify(*crude, "--tolerance", "0.005").code == 0


@pytest.mark.parametrize("subject", [HONEST, TIES])
def test_jobs_and_shards_divide_the_same_cases(certify, judge, subject):
    whole = certify(*subject, "--jobs", 1)
    assert table(certify(*subject, "--jobs", 3)) == table(whole)
    shards = [certify(*subject, "--shard", f"{i}/3", name=f"{i}.json") for i in (1, 2, 3)]
    assert [shard.code for shard in shards] == [whole.code] * 3
    assert all(shard.report["verdict"] != "certified" for shard in shards)
    merged = judge("merge", *(shard.path for shard in shards))
    assert (merged.code, table(merged)) == (whole.code, table(whole))
    assert merged.report["worst_error"] == whole.report["worst_error"]


def test_merge_refuses_mismatches_and_misses_no_shard(certify):
    first = certify(*HONEST, "--shard", "1/2", name="1.json").path
    other_seed = certify(*HONEST, "--shard", "2/2", "--seed", 5, name="2.json").path
    for files, code, words in [
        ([first], 3, "Missing shards: [2]"),
        ([first, first], 2, "twice"),
        ([first, other_seed], 2, "seeds"),
        ([ROOT / "corpus/cases/contract.jsonl"], 2, "not a nucert report"),
    ]:
        result = run("merge", *files)
        assert (result.returncode, words in result.stdout + result.stderr) == (code, True)


def test_replay_of_no_case_is_no_pass_and_a_wrong_expect_blames_the_file():
    assert run("replay", "-", stdin="\n").returncode == 3
    case = {"op": "nucleus", "logits": [0, 1], "top_p": 0.5, "expect": {"ids": [0]}}
    result = run("replay", "-", stdin="\n" + json.dumps(case))
    assert result.returncode == 2
    assert "standard input:2:1: expect is not the contract's answer" in result.stderr


def test_replay_converts_a_case_that_does_not_fit(judge):
    outcome = judge(
        "replay",
        ROOT / "corpus/cases/contract.jsonl",
        "--cmd",
        catalogue("trusts-its-probs/all/f32"),
    )
    stored = outcome.report["sources"]["stored"]
    assert (stored["sent"] > 100, stored["sent"] + stored["skipped"]) == (True, 193)
    # It takes only probabilities, so the loops cannot be converted, and they go unjudged.
    assert (stored["failed"], outcome.code) == (0, 3)
    assert outcome.report["coverage"]["unjudged_count"] >= stored["skipped"] > 0


def test_own_rows_are_checked(certify, tmp_path):
    rows = tmp_path / "rows.csv"
    rows.write_text("0.5,1.5,-2\n3,3,-inf\n")
    assert certify(*HONEST, "--logits", rows).report["sources"]["user-logits"]["sent"] == 4
    rows.write_text("0.5,nan\n")
    assert "row 0: token 1 is NaN" in run("certify", "--logits", rows).stderr


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        assert not {"src", "href"} & dict(attrs).keys()

    def handle_data(self, data):
        self.text += data


def test_a_subjects_text_stays_text_everywhere(certify, tmp_path):
    html, xml = tmp_path / "report.html", tmp_path / "report.xml"
    outcome = certify(
        "--cmd", unruly("crash", "$(touch pwned) it's"), "--html", html, "--junit", xml
    )
    assert "\x1b" not in outcome.text
    page = Page(html.read_text())
    assert "script" not in page.tags
    assert "last words <script>x</script> & ]]>" in page.text
    assert page.tags.count("polyline") == 1

    (suite,) = junitparser.JUnitXml.fromfile(str(xml))
    failed = [
        case for case in suite if any(isinstance(r, junitparser.Failure) for r in case.result)
    ]
    assert (suite.tests, suite.failures) == (len(outcome.report["properties"]), 1)
    assert (failed[0].name, "<script>" in failed[0].result[0].text) == ("no-crash", True)

    command = re.search(r"replay +(.*)", outcome.text)[1]
    assert subprocess.run(command, shell=True, cwd=tmp_path, capture_output=True).returncode == 1
    assert not (tmp_path / "pwned").exists()


def in_chromium(page, *flags):
    offline = ("--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND")
    words = ["chromium", "--headless", "--no-sandbox", "--disable-gpu", *offline, *flags]
    words += [f"--user-data-dir={page.parent / 'profile'}", page.as_uri()]
    return subprocess.run(words, capture_output=True, text=True, timeout=300, check=True).stdout


# Ubuntu has Chromium only as a snap, so `make test` does not install it.
needs_a_browser = pytest.mark.skipif(
    not (shutil.which("chromium") and shutil.which("pdftotext")),
    reason="needs `tools/dependencies.sh browser`",
)


@needs_a_browser
@pytest.mark.parametrize(
    "fault", ["drops-crossing-token/nucleus/f32", "engine-slot-keeps-counts/all/f32"]
)
def test_the_page_fits_a_phone(certify, tmp_path, fault):
    page, phone = tmp_path / "report.html", tmp_path / "phone.html"
    certify("--cmd", catalogue(fault), "--effort", "smoke", "--html", page)
    # A window cannot be as narrow as a phone, but a frame can.
    measure = (
        "const page = this.contentDocument;"
        "for (const part of page.querySelectorAll('details')) part.open = true;"
        "document.title = page.documentElement.scrollWidth + ' ' + page.body.innerText.length"
    )
    source = html.escape(page.read_text())
    phone.write_text(f'<iframe width=360 height=740 onload="{measure}" srcdoc="{source}"></iframe>')
    width, letters = re.search(r"<title>(\d+) (\d+)", in_chromium(phone, "--dump-dom")).groups()
    assert int(width) <= 360
    assert int(letters) > 1000


@needs_a_browser
def test_the_page_in_light_dark_and_print(certify, tmp_path):
    page, picture, printed = tmp_path / "report.html", tmp_path / "page.png", tmp_path / "page.pdf"
    outcome = certify(*DROPS, "--effort", "smoke", "--html", page)
    # The colours of the page, of a failure and of the chart's bars.
    for scheme, colours in [
        (1, ["ffffff", "c0202c", "a9c4ef"]),
        (0, ["12161c", "ff7b7b", "2f4c7a"]),
    ]:
        preference = f"--blink-settings=preferredColorScheme={scheme}"
        in_chromium(page, preference, "--window-size=900,900", f"--screenshot={picture}")
        counts = Image.open(picture).convert("RGB").getcolors(1 << 24)
        seen = [
            bytes(colour).hex() for count, colour in sorted(counts, reverse=True) if count > 100
        ]
        assert (seen[0], set(colours) <= set(seen)) == (colours[0], True)

    in_chromium(page, f"--print-to-pdf={printed}")
    text = subprocess.run(["pdftotext", printed, "-"], capture_output=True, text=True).stdout
    assert text.index("Rejected") < text.index("crossing-token-dropped") < text.index("Scope")
    # Paper cannot be unfolded, so it has every property.
    assert all(entry["id"] in text for entry in outcome.report["properties"])


def test_inconclusive_run_is_an_error_in_junit(certify, tmp_path):
    certify("--cmd", unruly("unsupported"), "--junit", tmp_path / "report.xml")
    assert junitparser.JUnitXml.fromfile(str(tmp_path / "report.xml")).errors == 1


def test_unwritable_report_is_refused_before_the_subject_starts(tmp_path):
    result = run(
        "certify", "--cmd", f"touch {tmp_path}/started", "--html", tmp_path / "no/report.html"
    )
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("certify --waive tie-brake-order", "Did you mean tie-break-order?"),
        ("certify --waive hiden-top-k", "Did you mean hidden-top-k?"),
        ("certify --waive unknown", "waive the property"),
        ("certify --allow any_ties", "Did you mean any-tie?"),
        ("certfy", "Did you mean certify?"),
        ("certify --shard 0/2", "I from 1 to N"),
        ("certify --jobs 0", "from 1 to 256"),
        ("certify --tolerance nan", "from 0 to 1"),
        ("certify --cmd a --plugin b", "excludes"),
        ("certify --cmd a -- b", "excludes"),
        ("certify python3", "goes after --"),
        ("replay - --", "missing after --"),
        ("certify --json same --html ./same", "named for two reports"),
    ],
)
def test_bad_usage_says_what_is_wrong(words, message, tmp_path):
    result = run(*words.split(), cwd=tmp_path)
    assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.parametrize(
    "command", ["certify", "replay", "merge", "fuzz", "sample", "explain", "serve", "list"]
)
def test_help_has_an_example(command):
    assert f"nucert {command}" in run(command, "--help").stdout.split("Example:")[1]


def test_every_id_is_listed_with_its_meaning():
    ids = re.findall(r"[a-z-]+", run("certify", "--waive", "?????").stderr.partition(" are ")[2])
    lines = (run("list", "properties").stdout + run("list", "mistakes").stdout).splitlines()
    assert "hidden-top-k" in ids
    assert {line.split()[0] for line in lines if line.endswith(".")} == set(ids)
    assert "strict-threshold  " in run("list", "departures").stdout
    assert re.search(r"^llama.cpp history .*\"window\":64", run("list", "engines").stdout, re.M)


def test_corpus_fits_the_case_schema_and_the_schema_can_refuse():
    validator = jsonschema.Draft202012Validator(schema("case"))
    lines = [
        line
        for path in (ROOT / "corpus/cases").glob("*.jsonl")
        for line in path.read_text().splitlines()
    ]
    assert len(lines) >= 193
    for line in lines:
        validator.validate(json.loads(line))
    assert not validator.is_valid({"op": "sample", "logits": [0], "top_p": 1})
