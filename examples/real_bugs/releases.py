"""Runs definitions from a published release, straight from the archive that pip downloaded.

Old releases cannot be installed side by side, and their samplers need little but an array library.
So only the definitions asked for are run, with whatever they use from their own file.
"""

import __future__

import ast
import linecache
import os
import subprocess
import sys
import tarfile
import zipfile
from pathlib import Path
from types import ModuleType
from typing import Any

RELEASES = Path(__file__).parents[2] / "build/real-bugs/releases"
LIBRARIES = {*sys.stdlib_module_names, "jax", "mlx", "numpy", "torch"}


def download(release: str) -> Path:
    """The release's archive. It is fetched the first time, and never installed."""
    folder = RELEASES / release
    if not any(folder.glob("*")):
        # To say what it is, mamba-ssm's source archive needs this PyTorch and no CUDA compiler.
        flags = ["--quiet", "--no-deps", "--no-build-isolation", "--ignore-requires-python"]
        words = [sys.executable, "-m", "pip", "download", *flags, f"--dest={folder}", release]
        environment = os.environ | {"MAMBA_SKIP_CUDA_BUILD": "TRUE"}
        subprocess.run(words, check=True, env=environment, stdout=sys.stderr)
    (archive,) = folder.iterdir()
    return archive


def read(release: str, path: str) -> str:
    archive = download(release)
    if archive.suffix == ".whl":
        return zipfile.Path(archive, path).read_text(encoding="utf-8")
    with tarfile.open(archive) as tar:
        file = tar.extractfile(f"{archive.name.removesuffix('.tar.gz')}/{path}")
        assert file is not None
        return file.read().decode()


def names_bound(statement: ast.stmt) -> set[str]:
    """What a top-level statement defines. An import counts only if it is of a library at hand."""
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Assign(targets=[ast.Name(id=name)]):
            return {name}
        case ast.Import(names=[alias]) if alias.name.split(".")[0] in LIBRARIES:
            return {alias.asname or alias.name.split(".")[0]}
        case ast.ImportFrom(module=str(module), level=0) if module.split(".")[0] in LIBRARIES:
            return {alias.asname or alias.name for alias in statement.names}
    return set()


def load(release: str, path: str, *names: str, **given: Any) -> Any:
    """A module with `names` from that file. `given` stands in for what it imports from others."""
    source = read(release, path)
    statements = ast.parse(source).body
    wanted, needed = set(names), list[ast.stmt]()
    while more := [s for s in statements if s not in needed and names_bound(s) & wanted]:
        needed += more
        used = {node.id for s in more for node in ast.walk(s) if isinstance(node, ast.Name)}
        wanted |= used - given.keys()

    module = sys.modules[f"{release} {path}"] = ModuleType(f"{release} {path}")
    vars(module).update(given)
    # Triton reads a kernel's source.
    linecache.cache[module.__name__] = len(source), None, source.splitlines(True), module.__name__
    tree = ast.Module([s for s in statements if s in needed], [])
    # Annotations name types from the rest of the package, so they stay unevaluated.
    flags = __future__.annotations.compiler_flag
    exec(compile(tree, module.__name__, "exec", flags), vars(module))
    return module


def version(release: str) -> tuple[int, ...]:
    return tuple(map(int, release.split("==")[1].split(".")))
