"""scikit-build-core, followed by auditwheel, so that every wheel carries its shared libraries."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
from os import environ, pathsep
from pathlib import Path

from scikit_build_core import build
from scikit_build_core.build import *  # noqa: F403 (the other hooks)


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
        shutil.copy(wheel, wheel_directory)
        return wheel.name
