"""Keeps `python -m tests.faults.guards` and the docs in step with the source."""

import re
from pathlib import Path

import pytest

from app.monitoring import alerts
from tests.faults.guard_table import GUARDS
from tests.faults.guards import source_without
from tests.support.processes import ROOT


def count_tests(module, words):
    source = (ROOT / "tests/faults" / f"{module}.py").read_text()
    return len(re.findall(rf"def test_\w*{words}", source))


@pytest.mark.parametrize("guard", GUARDS, ids=lambda guard: guard.name)
def test_each_removal_still_applies_and_names_one_test(guard):
    path, source = source_without(guard)
    compile(source, path, "exec")
    assert count_tests(*guard.test.split("::")) == 1


def test_each_test_that_the_guarantees_cite_exists():
    cited = re.findall(r"`(test_\w+\.py)`", (ROOT / "docs/how-it-works.md").read_text())

    assert cited
    assert [name for name in cited if not (ROOT / "tests/faults" / name).is_file()] == []


def test_the_runbook_has_an_entry_for_each_alert():
    names = re.findall(r'Alert\(\s+f?"(\w+)', Path(alerts.__file__).read_text())
    headings = re.findall(r"(?m)^### `(\w+)", (ROOT / "docs/operations.md").read_text())

    assert names
    assert sorted(headings) == sorted(names)
