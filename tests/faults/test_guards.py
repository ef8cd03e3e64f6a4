"""Keeps `python -m tests.faults.guards` in step with the source."""

import re

import pytest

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
