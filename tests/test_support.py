"""What the project says about systems, its wheel and its long checks."""

import os
import re
import shutil
import subprocess
import zipfile

import pytest
import yaml
from conftest import BUILD, ROOT, shell


def bash(script, folder):
    return subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("installed", "highway", "python", "message"),
    [
        (True, "1.0.3-3", 11, ""),
        (False, "1.0.7-8.1build1", 12, ""),
        (True, "0.16.0-2", 11, "this system has 0.16.0-2"),
        (False, "0.16.0-2", 11, "this system has 0.16.0-2"),
        (False, "", 11, "this system has none"),
        (True, "1.0.3-3", 10, "need Python 3.11"),
    ],
)
def test_an_old_system_is_named_before_anything_is_installed(
    tmp_path, installed, highway, python, message
):
    status = "installed" if installed else "not-installed"
    programs = {
        "dpkg-query": f"case $3 in *Version*) echo {highway};; *) echo {status};; esac",
        "apt-cache": f"echo 'Version: {highway}'",
        "apt-get": 'touch "$1"',
        "sudo": '"$@"',
        "python3": f"test {python} -ge 11",
    }
    (tmp_path / "bin").mkdir()
    for name, text in programs.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / "bin" / name).chmod(0o755)
    (tmp_path / "script").symlink_to(ROOT / "tools/dependencies.sh")
    result = bash("CMAKE_PREFIX_PATH= PATH=$PWD/bin:$PATH ./script build python", tmp_path)
    assert result.returncode == bool(message)
    assert message in result.stderr
    assert ("Debian 12, Ubuntu 24.04" in result.stderr) == bool(message)
    assert (tmp_path / "install").exists() == (not installed and not message)


def test_long_checks_resume_until_a_file_changes(tmp_path):
    (tmp_path / "steps.sh").symlink_to(ROOT / "tools/steps.sh")
    shell("git init -q; mkdir build; echo build >.gitignore; echo 1 >source", tmp_path)

    def run(middle):
        result = bash(
            f"""source steps.sh; : >build/ran
            note() {{ echo "$1" >>build/ran; }}
            middle() {{ {middle}; note b; }}
            begin_steps build/steps; step a note a; step b middle; step c note c; end_steps""",
            tmp_path,
        )
        assert ("Every step has passed" in result.stdout) == (result.returncode == 0)
        return result.returncode, "".join((tmp_path / "build/ran").read_text().split())

    assert run("kill -TERM $$; exit") == (-15, "a")
    assert run("false") == (1, "c")
    assert run("true") == (0, "b")
    assert run("false") == (0, "")
    (tmp_path / "source").write_text("2")
    assert run("echo 3 >source") == (1, "ab")
    assert run("true") == (0, "abc")


@pytest.mark.parametrize("compiler", [True, False])
def test_one_message_names_all_that_a_build_by_pip_lacks(tmp_path, compiler):
    # CMake then looks for libraries only in an empty folder, and for programs only in PATH.
    hidden = [
        f"-DCMAKE_FIND_ROOT_PATH_MODE_{kind}=ONLY" for kind in ("INCLUDE", "LIBRARY", "PACKAGE")
    ]
    words = [shutil.which("cmake"), "-S", ROOT, "-B", tmp_path / "build", "-G", "Unix Makefiles"]
    words += ["-DSKBUILD=2", "-DNUCERT_TESTS=OFF", f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", *hidden]
    words += [f"-DCMAKE_MAKE_PROGRAM={shutil.which('make')}"]
    environment = {"PATH": os.environ["PATH"] if compiler else ""}
    result = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert result.stderr.count("CMake Error") == 1
    named = set(re.search(r"apt-get install (.*)", result.stderr)[1].split())
    listed = re.findall(r"^build (\S+-dev) ", (ROOT / "tools/dependencies.sh").read_text(), re.M)
    assert set(listed) - named == {"libbenchmark-dev", "libgtest-dev"}
    assert ("g++" in named) != compiler


def test_one_wheel_serves_every_python():
    (path,) = BUILD.glob("wheel/dist/*.whl")
    assert "-cp310-abi3-" in path.name
    assert "nucert/_core.abi3.so" in zipfile.ZipFile(path).namelist()


def test_the_wheel_has_the_licence_of_each_library_in_it():
    (path,) = BUILD.glob("wheel/dist/*.whl")
    with zipfile.ZipFile(path) as wheel:
        names = wheel.namelist()
        notices = {
            name.removeprefix("nucert/share/notices/"): wheel.read(name).decode(errors="replace")
            for name in names
            if name.startswith("nucert/share/notices/")
        }
    assert "MISSING" not in notices
    bundled = re.findall(r"nucert\.libs/(lib[a-z]+)", " ".join(names))
    assert {"libgmp", "libmpfr", "libmpfi"} <= set(bundled)
    for library in ("libgmp", "libmpfr", "libmpfi", "libhwy", "libcsv", "nanobind"):
        assert any(name.startswith(library) and "opyright" in notices[name] for name in notices)
    for licence in ("LGPL-2.1", "LGPL-3", "GPL-3", "Apache-2.0"):
        assert len(notices[f"common-licenses/{licence}"]) > 5000


@pytest.mark.parametrize("name", ["fuzz-nightly.yml", "fuzz-pull-request.yml"])
def test_clusterfuzzlite_sees_its_settings_and_drops_no_finding(name):
    for job in yaml.safe_load((ROOT / ".github/workflows" / name).read_text())["jobs"].values():
        checkout, _, run = job["steps"]
        assert checkout["uses"].startswith("actions/checkout@")
        if run["with"]["mode"] != "prune":
            assert run["with"]["report-unreproducible-crashes"]
            assert run["env"]["REPORT_TIMEOUTS"]
