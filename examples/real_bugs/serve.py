"""Serves a sampler of bugs.toml to `nucert certify`. Arguments: the bug's name, and a release."""

import importlib
import sys
from pathlib import Path

import tomllib

import nucert

sys.path.append(str(Path(__file__).parent.with_name("engines")))
name, release = sys.argv[1:]
bug = tomllib.loads(Path(__file__).with_name("bugs.toml").read_text())[name]
module, function = bug["adapter"].split(".")
adapter = getattr(importlib.import_module(module), function)(release)
# Many of these sort the row again for each draw, so long rows would take hours.
short_rows = {} if "lengths" in bug["declared"] else {"vocab": (1, 2048)}
# Some adapters serve several bugs, and each bug is tried on its own links.
others = importlib.import_module("histories").other_links(bug["declared"])
declared = {"defaults": others, **short_rows, **bug["declared"]}
nucert.serve(adapter, name=f"{release}: {bug['function']}", **declared)
