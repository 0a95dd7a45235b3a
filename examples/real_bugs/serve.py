"""Serves a sampler of bugs.toml to `nucert certify`. Arguments: the bug's name, and a release."""

import importlib
import sys
import tomllib
from pathlib import Path

import nucert

name, release = sys.argv[1:]
bug = tomllib.loads(Path(__file__).with_name("bugs.toml").read_text())[name]
module, function = bug["adapter"].split(".")
adapter = getattr(importlib.import_module(module), function)(release)
nucert.serve(adapter, name=f"{release}: {bug['function']}", **bug["declared"])
