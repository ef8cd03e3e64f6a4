"""Labelled cases that are kept outside the repository, in the folder that CASES_DIR names."""

import json
import os
from pathlib import Path

import pytest


def outside_cases(name):
    if not (folder := os.environ.get("CASES_DIR")):
        pytest.skip(f"CASES_DIR names no folder with {name}")
    return [json.loads(line) for line in Path(folder, name).read_text("utf-8").splitlines()]
