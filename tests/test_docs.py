"""Every example in the README and the docs is run here, or is part of a project that is built."""

import re
import shlex
import shutil
from collections import namedtuple

import pytest
import yaml
from conftest import BUILD, ROOT, shell

PAGES = [ROOT / "README.md", ROOT / "corpus/README.md", *sorted(ROOT.glob("docs/*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
Block = namedtuple("Block", "page language text")
BLOCKS = [Block(page.name, *found) for page in PAGES for found in FENCE.findall(page.read_text())]
IN_PROJECTS = ("c", "cpp", "cmake", "yaml", "py")


def blocks(*languages):
    chosen = [block for block in BLOCKS if block.language in languages]
    assert chosen
    return pytest.mark.parametrize("block", chosen, ids=lambda block: block.page)


@pytest.fixture
def type_in(tmp_path, clean_venv):
    """Run a line in a stand-in for a built checkout, with the wheel installed."""
    for name in ("examples", "corpus"):
        (tmp_path / name).symlink_to(ROOT / name)
    (tmp_path / "build").symlink_to(BUILD)

    def type_in(line):
        if line.startswith("make"):  # These build, or take hours, or run this very test.
            line = line.replace("make", f"make --dry-run -C {shlex.quote(str(ROOT))}", 1)
        return shell(f"PATH={shlex.quote(str(clean_venv))}:$PATH; {line}", tmp_path)

    return type_in


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_no_example_escapes_and_no_link_is_broken(page):
    text = page.read_text()
    known = {"sh", "console", "python", "pycon", "text", *IN_PROJECTS}
    assert {language for language, _ in FENCE.findall(text)} <= known
    prose = FENCE.sub("", text)
    assert not re.search(r"^ {4}", prose, re.MULTILINE)
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            words = (re.sub(r"[^\w -]", "", heading.lower()) for heading in headings)
            assert anchor in [heading.replace(" ", "-") for heading in words]


def test_the_manual_stays_short():
    pages = [page for page in PAGES if page.parent.name != "corpus"]
    assert sum(len(page.read_text().split()) for page in pages) <= 18_000


@blocks(*IN_PROJECTS)
def test_code_is_quoted_from_an_example(block):
    files = [path for path in ROOT.glob("examples/**/*.*") if path.suffix != ".pyc"]
    assert any(block.text in path.read_text() for path in files)


@blocks("sh")
def test_commands_run(block, type_in):
    for line in block.text.splitlines():
        type_in(line)


@blocks("console")
def test_sessions_print_what_they_show(block, type_in):
    for step in re.split(r"^\$ ", block.text, flags=re.MULTILINE)[1:]:
        command, *shown = step.splitlines()
        if " || " not in command and (command.startswith("diff") or "Rejected" in step):
            command = f"code=0; {command} || code=$?; test $code = 1"
        printed = iter(type_in(command).splitlines())
        for line in shown:
            assert line == "..." or line in printed


@blocks("python", "pycon")
def test_python_runs(block, type_in, tmp_path):
    if block.language == "pycon":
        (tmp_path / "session.txt").write_text(block.text)
        assert "Test passed" in type_in("python -m doctest -v session.txt")
    else:
        (tmp_path / "test_example.py").write_text(block.text)
        assert "1 passed" in type_in("pytest -q test_example.py")


def test_the_ci_recipe_certifies_only_with_every_shard(type_in, tmp_path):
    jobs = yaml.safe_load((ROOT / "examples/ci/certify.yml").read_text())["jobs"]
    shutil.copy(ROOT / "examples/sampler.py", tmp_path)
    (tmp_path / "vendor").symlink_to(BUILD / "wheel/dist")

    def commands(job):
        return " && ".join(step["run"] for step in jobs[job]["steps"] if "run" in step)

    for shard in jobs["certify"]["strategy"]["matrix"]["shard"]:
        type_in(f"SHARD={shard}; {commands('certify')}")
    assert "Certified" in type_in(commands("verdict"))
    assert 'failures="0"' in (tmp_path / "nucert.xml").read_text()
    (tmp_path / "shard-2.json").unlink()
    assert "Inconclusive" in type_in(f"! ({commands('verdict')})")
