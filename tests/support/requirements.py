"""Programs and files that tests need: a missing one is a skip, and in CI a failure."""

import json
import os
import shutil
import subprocess
from glob import glob
from pathlib import Path

import pytest

CACHE = Path(__file__).resolve().parents[2] / ".cache"

PLACES_OFF_PATH = (
    "/usr/lib/postgresql/*/bin",
    "/usr/sbin",
    "/opt/homebrew/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/bin",
    "/usr/local/opt/postgresql*/bin",
    "/home/linuxbrew/.linuxbrew/opt/postgresql*/bin",
    "/Applications/Chromium.app/Contents/MacOS",
    "/Applications/Google Chrome.app/Contents/MacOS",
)
OTHER_NAMES = {
    "redis-server": ["valkey-server"],
    "chromium": ["chromium-browser", "google-chrome", "Chromium", "Google Chrome"],
}


def need(program):
    return find(program) or missing(f"{program} is not installed")


def find(program):
    if program == "chromium" and (chosen := os.environ.get("CHROMIUM")):
        return chosen
    folders = [*os.get_exec_path(), CACHE, CACHE / "bin", *CACHE.glob("*/bin")]
    for place in PLACES_OFF_PATH:
        folders += sorted(glob(place), reverse=True)  # noqa: PTH207 (the patterns are absolute)
    for name in (program, *OTHER_NAMES.get(program, [])):
        if path := shutil.which(name, path=os.pathsep.join(map(str, folders))):
            return path
    return None


def run_node(script, **environment):
    """Runs a module that imports the packages of tests/clients/package.json, and prints JSON."""
    if not (CACHE / "node/node_modules").is_dir():
        missing("the Node clients are not installed")
    done = subprocess.run(
        [need("node"), "--input-type=module"],
        input=script,
        cwd=CACHE / "node",
        env=environment,
        capture_output=True,
        encoding="utf-8",
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def missing(reason):
    __tracebackhide__ = True
    reason += " (bin/test installs it where it can)"
    if os.environ.get("CI") == "true":
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason)
