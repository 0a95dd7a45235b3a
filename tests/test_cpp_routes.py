"""Small C and C++ projects, built outside the tree as their authors would build them."""

import json
import re
import shutil
import subprocess

import pytest
from conftest import BUILD, ROOT, run, shell

BUILD_IT = 'cmake -S . -B build $FLAGS >&2 && cmake --build build --parallel "$(nproc)" >&2'
HARNESS_PACKAGES = ["GTest", "rapidcheck", "CLI11", "fmt", "nlohmann_json", "benchmark"]


def without(*packages):
    return " ".join(f"-DCMAKE_DISABLE_FIND_PACKAGE_{package}=ON" for package in packages)


@pytest.fixture
def examples(tmp_path):
    return shutil.copytree(ROOT / "examples", tmp_path / "my examples")


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def answer_of(project):
    return shell("build/my_engine", project).strip()


@pytest.mark.parametrize("language", ["cpp", "c"])
def test_the_installed_sampler_needs_only_highway(language, examples, prefix):
    project = examples / language
    shell(BUILD_IT, project, CMAKE_PREFIX_PATH=prefix, FLAGS=without("Boost", *HARNESS_PACKAGES))
    assert answer_of(project) == "1"
    assert "mpfr" not in shell("ldd build/my_engine", project)


@pytest.mark.parametrize(
    ("language", "lines"),
    [
        ("c", f'add_subdirectory("{ROOT}" nucert EXCLUDE_FROM_ALL)'),
        (
            "cpp",
            f'include(FetchContent)\nFetchContent_Declare(nucert SOURCE_DIR "{ROOT}")\n'
            "FetchContent_MakeAvailable(nucert)",
        ),
    ],
    ids=["add_subdirectory", "FetchContent"],
)
def test_the_sampler_builds_from_source_without_the_harness(language, lines, examples):
    project = examples / language
    edit(project / "CMakeLists.txt", "find_package(nucert REQUIRED)", lines)
    shell(BUILD_IT, project, FLAGS=without(*HARNESS_PACKAGES))
    assert answer_of(project) == "1"
    assert "mpfr" not in (project / "build/CMakeCache.txt").read_text()


@pytest.mark.parametrize("compile_it", ["cc -std=c99 c/main.c", "c++ -std=c++20 cpp/main.cpp"])
def test_pkg_config(compile_it, examples, prefix):
    (folder,) = prefix.glob("lib*/**/pkgconfig")
    command = f"{compile_it} $(pkg-config --cflags --libs nucert) && ./a.out"
    assert shell(command, examples, PKG_CONFIG_PATH=folder).strip() == "1"


def test_the_shared_library_exports_just_the_c_api(prefix):
    (library,) = prefix.glob("lib*/**/libnucert.so")
    exported = shell(f"nm -D --defined-only --format=just-symbols '{library}'", prefix).split()
    header = (prefix / "include/nucert/nucert.h").read_text()
    assert set(exported) == set(re.findall(r"(nucert_\w+)\(", header))


def test_the_installed_command_uses_the_installed_corpus(prefix, tmp_path):
    copy = shutil.copytree(prefix, tmp_path / "copy", symlinks=True)
    case = '{"op":"nucleus","logits":[0,0],"top_p":0.5,"expect":{"ids":[1]}}\n'
    (copy / "share/nucert/corpus/cases/wrong.jsonl").write_text(case)
    result = subprocess.run([copy / "bin/nucert", "certify"], capture_output=True, text=True)
    assert (result.returncode, "wrong.jsonl" in result.stderr) == (2, True)


def test_googletest_route_passes_and_then_fails_on_a_fault(examples, prefix):
    project = examples / "gtest"
    shell(BUILD_IT, project, CMAKE_PREFIX_PATH=prefix, FLAGS="-DCMAKE_BUILD_TYPE=Release")
    assert "[       OK ] MyTopP.nucleus_minimality" in shell("build/top_p_test", project)
    assert "[       OK ] MyChain.repetition_penalty" in shell("build/chain_test", project)
    assert "[       OK ] MyEngine.eos_stop" in shell("build/engine_test", project)
    edit(project / "my_top_p.h", "mass < top_p", "mass <= top_p")
    edit(project / "engine_test.cpp", "< request.min_tokens", "<= request.min_tokens")
    edit(project / "my_chain.h", "logits[id] * penalty", "logits[id] / penalty")
    output = shell("cmake --build build && ! ctest --test-dir build --output-on-failure", project)
    assert "[  FAILED  ] MyTopP.inclusive_threshold" in output
    assert "[  FAILED  ] MyChain.repetition_penalty" in output
    assert "[  FAILED  ] MyEngine.eos_stop" in output
    assert "explain every failure: strict-threshold" in output


def test_each_shape_of_function_can_fail_in_googletest():
    output = shell("! bin/faulty_test", BUILD)
    failed = set(re.findall(r"\[  FAILED  \] (\w+\.\w+)", output))
    verdicts = {name for name in failed if name.endswith(".verdict")}
    assert verdicts == {re.sub(r"\..*", ".verdict", n) for n in failed if ".options" not in n}
    assert failed - verdicts == {
        "Ties.tie_break_order",
        "Misspelt.options",
        "Writes.no_input_mutation",
        "Throws.valid_reply",
        "Biased.frequencies",
        "RunsPastEos.eos_stop",
        "AbsoluteMinP.min_p",
        "LogprobsAtAnotherPoint.log_probability",
        "UndeclaredLogprobs.valid_reply",
        "MissingLogprobs.log_probability",
        "UnknownEngine.options",
        "MisspeltLink.options",
        "BadJson.options",
        "KeptSetBeforeTheCut.nucleus_minimality",
        "KeptSetBeforeTheCut.log_probability",
        "UnnormalisedProbs.returned_values",
        "FlattensInPlace.returned_values",
    }
    assert 'departures cannot be "any_tie". Did you mean any-tie?' in output
    assert "not written yet" in output


def test_ctest_route_passes_and_then_fails_on_a_fault(examples, prefix):
    project = examples / "ctest"
    shell(BUILD_IT, project, CMAKE_PREFIX_PATH=prefix, FLAGS="")
    assert "0 tests failed out of 2" in shell("ctest --test-dir build", project)
    edit(examples / "plugin.c", "a->id < b->id", "a->id > b->id")
    shell("cmake --build build && ! ctest --test-dir build -R plugin", project)
    report = json.loads((project / "build/my_plugin_is_faithful.json").read_text())
    assert (report["verdict"], report["would_certify_with"]) == ("rejected", ["any-tie"])
    edit(project / "CMakeLists.txt", "PLUGIN my_plugin", "PLUGIN my_plugin ALLOW any-tie in-place")
    shell("cmake --build build && ctest --test-dir build -R plugin", project)


def plugin_from(source):
    shell(
        f"cc -O2 -shared -fPIC -I '{ROOT}/certify/include' {source.name} -lm -o p.so", source.parent
    )
    return source.parent / "p.so"


def test_the_chain_plugin_is_certified_on_every_link(certify):
    outcome = certify("--plugin", BUILD / "plugins/example_chain_plugin.so")
    assert outcome.code == 0
    assert set(outcome.status("passed")) >= {
        "min-p",
        "logit-bias",
        "repetition-penalty",
        "presence-penalty",
        "frequency-penalty",
        "link-order",
        "log-probability",
        "returned-values",
    }


@pytest.mark.parametrize(
    ("old", "new", "charged"),
    [
        ("token->logit * repetition", "token->logit / repetition", "repetition-penalty"),
        ("count - 1, 1) <", "count - 1, (float)with->temperature) <", "link-order"),
        (" - logf(total)", "", "log-probability"),
        ("at, temperature) / total", "at, temperature)", "returned-values"),
        (
            "place < kept; ++place) reply",
            "place <= kept % request->length; ++place) reply",
            "nucleus-minimality",
        ),
        (
            "  const float repetition =",
            "  if (with->prompt_count > 0) *(volatile int64_t*)with->prompt_tokens += 0;\n"
            "  const float repetition =",
            "no-input-mutation",
        ),
    ],
    ids=[
        "penalty-sign",
        "min-p-after-temperature",
        "unnormalised",
        "values",
        "kept-set",
        "writes-history",
    ],
)
def test_a_fault_in_the_chain_plugin_is_rejected(old, new, charged, examples, certify):
    edit(examples / "chain_plugin.c", old, new)
    outcome = certify("--plugin", plugin_from(examples / "chain_plugin.c"), "--effort", "smoke")
    assert outcome.code == 1
    assert charged in outcome.status("failed")


def test_the_engine_plugin_is_certified_until_a_slot_keeps_its_history(examples, certify):
    outcome = certify("--plugin", BUILD / "plugins/example_engine_plugin.so")
    assert outcome.code == 0
    assert set(outcome.status("passed")) >= {"request-independence", "presence-penalty", "eos-stop"}
    edit(examples / "engine_plugin.c", "memset(slot->present, 0, sizeof slot->present);", "")
    outcome = certify("--plugin", plugin_from(examples / "engine_plugin.c"), "--effort", "smoke")
    assert outcome.code == 1
    (story,) = outcome.status("failed")["request-independence"]["counterexample"]
    assert len(story["requests"]) == 2


@pytest.mark.parametrize(("first", "code"), [("0", 0), ("1", 1)], ids=["whole", "without-the-best"])
def test_a_plugin_has_its_row_of_logprobs_judged(first, code, examples, certify):
    source = examples / "chain_plugin.c"
    draws = "  for (size_t i = 0; i < request->count; ++i) {"
    row = (
        f"  for (size_t at = {first}; reply->row_logprobs != NULL && at < kept; ++at)\n"
        "    reply->row_logprobs[ranking[at].id] =\n"
        "        (ranking[at].logit - ranking[0].logit) / temperature - logf(total);\n"
    )
    edit(source, draws, row + draws)
    edit(source, ".sample = sample,", ".sample = sample, .reports_row_logprobs = 1,")
    outcome = certify("--plugin", plugin_from(source), "--effort", "smoke")
    assert (outcome.code, list(outcome.status("failed"))) == (code, ["log-probability"] * code)


@pytest.mark.parametrize(("written", "status"), [(";", "not-checked"), ("= NAN;", "failed")])
def test_a_preset_excuses_missing_logprobs_but_not_wrong_ones(written, status, examples, certify):
    source = examples / "chain_plugin.c"
    edit(
        source, "= (ranking[place].logit - ranking[0].logit) / temperature - logf(total);", written
    )
    edit(source, '\\"logprobs\\": \\"final\\"', '\\"arithmetic\\": \\"f32\\"')
    outcome = certify("--plugin", plugin_from(source), "--like", "llama.cpp", "--effort", "smoke")
    assert "log-probability" in outcome.status(status)


@pytest.mark.parametrize(
    ("source", "old", "new", "message"),
    [
        ("chain_plugin.c", ".size = sizeof(nucert_ops_v2),", "", "set it to sizeof(nucert_ops_v2)"),
        ("chain_plugin.c", "return &ops;", "return 0;", "nucert_plugin_v2 returned NULL"),
        ("plugin.c", '"masks', '"min_p', "declares min_p, which needs nucert_plugin_v2"),
    ],
)
def test_a_plugin_that_misuses_the_abi_is_told_how(source, old, new, message, examples):
    edit(examples / source, old, new)
    result = run("certify", "--plugin", plugin_from(examples / source))
    assert (result.returncode, message in result.stderr) == (2, True)


@pytest.mark.parametrize(("member", "code"), [(0, 0), (1, 2)])
def test_a_plugin_with_a_longer_struct_loads_unless_it_uses_the_rest(member, code, examples):
    longer = f"""static struct {{ nucert_ops_v2 known; size_t later; }} longer;
        longer.known = ops;
        longer.known.size = sizeof longer;
        longer.later = {member};
        return &longer.known;"""
    edit(examples / "chain_plugin.c", "return &ops;", longer)
    result = run("serve", "--plugin", plugin_from(examples / "chain_plugin.c"))
    assert (result.returncode, "need a later nucert" in result.stderr) == (code, code == 2)


def test_a_missing_package_is_named(tmp_path):
    output = shell(f"! cmake -S '{ROOT}' -B . -DNUCERT_TESTS=OFF {without('rapidcheck')}", tmp_path)
    assert "librapidcheck-dev" in output
