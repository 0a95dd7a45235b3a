"""scikit-build-core and then auditwheel, so that a wheel has its libraries and their licences."""

import json
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from importlib import metadata
from os import environ, pathsep
from pathlib import Path

from auditwheel.wheeltools import InWheel  # type: ignore[import-untyped]
from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 (the other hooks)

# The Debian packages whose code is compiled in. auditwheel lists the shared libraries that it adds.
COMPILED_IN = [
    "libboost[0-9]*[0-9]-dev",
    "libcli11-dev",
    "libfmt-dev",
    "libhwy-dev",
    "librapidcheck-dev",
    "nlohmann-json3-dev",
]
# Debian's notices only point to these texts, and some not even that. LGPL 3 builds on GPL 3.
COMMON_LICENCES = {"Apache-2.0", "GPL-3", "LGPL-2.1", "LGPL-3"}


def bundled_packages(wheel: Path) -> list[str]:
    for sbom in wheel.glob("*.dist-info/sboms/auditwheel.cdx.json"):
        components = json.loads(sbom.read_text())["components"]
        return [part["name"].partition(":")[0] for part in components if part["name"] != "nucert"]
    return ["its shared libraries"]  # No package manager knows them, so no notice will be found.


def add_debian_notices(wheel: Path, notices: Path, share: Path = Path("/usr/share")) -> None:
    (notices / "common-licenses").mkdir(parents=True, exist_ok=True)
    licences, missing = set(COMMON_LICENCES), []
    for package in [*COMPILED_IN, *bundled_packages(wheel)]:
        if not (found := list(share.glob(f"doc/{package}/copyright"))):
            missing.append(package)
        for notice in found:
            shutil.copyfile(notice, notices / notice.parent.name)
            text = notice.read_text(errors="replace")
            licences.update(re.findall(r"common-licenses/([\w.-]*\w)", text))
    for licence in share.glob("common-licenses/*"):
        if licence.name in licences:
            shutil.copyfile(licence, notices / "common-licenses" / licence.name)
    if missing:
        warning = f"Add the licences of these before you pass this wheel on: {', '.join(missing)}"
        (notices / "MISSING").write_text(warning + "\n")
        print(warning, file=sys.stderr)


def add_notices(wheel: Path) -> None:
    """Gives an unpacked wheel the copyright notice and licence of each library in it."""
    notices = wheel / "nucert/share/notices"
    # A builder who takes the libraries from elsewhere than Debian names a folder of their notices.
    if given := environ.get("NUCERT_NOTICES"):
        shutil.copytree(given, notices)
    else:
        add_debian_notices(wheel, notices)
    nanobind = metadata.distribution("nanobind")
    (notices / "nanobind").write_text(nanobind.read_text("licenses/LICENSE") or "")


def build_wheel(  # type: ignore[no-redef]
    wheel_directory: str,
    config_settings: dict[str, list[str] | str] | None = None,
    metadata_directory: str | None = None,
) -> str:
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, build.build_wheel(folder, config_settings, metadata_directory))
        repaired = Path(folder, "repaired")
        # patchelf is beside this Python, whose environment need not be activated.
        path = environ.get("PATH", "") + pathsep + sysconfig.get_path("scripts")
        subprocess.run(
            [sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", repaired, plain],
            check=True,
            env={**environ, "PATH": path},
        )
        (wheel,) = repaired.iterdir()
        Path(wheel_directory).mkdir(parents=True, exist_ok=True)
        with InWheel(wheel, Path(wheel_directory, wheel.name)) as unpacked:
            add_notices(unpacked)
        return wheel.name
