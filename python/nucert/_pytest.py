"""The pytest plugin. pytest loads it through the package's entry point."""

import hashlib
import re
from collections.abc import Generator
from pathlib import Path
from typing import Any

import pytest

from . import _gate


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("nucert")
    group.addoption(
        "--nucert-effort",
        choices=["smoke", "quick", "standard", "thorough"],
        help="the effort of every nucert.certify, whatever the test says",
    )
    group.addoption("--nucert-seed", type=int, help="the seed of every nucert run")
    group.addoption("--nucert-reports", metavar="DIR", help="write each run's JSON and HTML there")


_GATE = pytest.StashKey[_gate.Gate]()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    config, reports = item.config, item.config.getoption("nucert_reports")
    # Two tests may differ only in characters that a file's name cannot have.
    digest = hashlib.sha256(item.nodeid.encode(errors="replace")).hexdigest()[:8]
    cache = getattr(config, "cache", None)
    outer = _gate.current
    _gate.current = item.stash[_GATE] = _gate.Gate(
        re.sub(r"[^\w.-]+", "-", item.name, flags=re.ASCII)[:100] + "-" + digest,
        config.getoption("nucert_effort"),
        config.getoption("nucert_seed"),
        Path(config.invocation_params.dir, reports) if reports else None,
        cache,
    )
    yield
    _gate.current = outer
    del item.stash[_GATE]


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    gate = item.stash.get(_GATE, None)
    text = gate.end_phase(report.failed) if gate else None
    if not text:
        return
    if all(line in report.longreprtext for line in text.splitlines()[:3]):
        # Result.check has put it in the exception, whose whole message pytest repeats in CI.
        if crash := getattr(report.longrepr, "reprcrash", None):
            crash.message = crash.message.partition("\n")[0]
    elif hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("nucert", text)
    else:
        report.sections.append(("nucert", text))
