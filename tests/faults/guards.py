"""Shows that each guard's test fails without the guard.

    python -m tests.faults.guards [--jobs N] [WORD ...]

Each guard is removed in a temporary copy of the tree, where its test then runs. Words select
guards by name. A missing guard often shows as a wait that runs out, so this takes minutes.
"""

import argparse
import ast
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path
from xml.etree import ElementTree

from tests.faults.guard_table import GUARDS
from tests.support.processes import ROOT

TREE = ("app", "workers", "templates", "static", "tests")


def source_without(guard):
    """The guard's file, and its source with the removal applied where the name is defined."""
    module, names = guard.place.split(":")
    path = Path(find_spec(module).origin)
    node = tree = ast.parse(path.read_text())
    for name in names.split("."):
        found = [child for child in node.body if _name_of(child) == name]
        assert found, f"{guard.place} is gone: say in guard_table.py where the guard has moved"
        (node,) = found
    table = "__import__('tests.faults.guard_table').faults.guard_table.GUARDS"
    removal = ast.parse(f"{table}[{GUARDS.index(guard)}].removal", mode="eval").body
    if isinstance(node, ast.FunctionDef):
        node.decorator_list.append(removal)
    else:
        node.value = ast.Call(removal, [node.value], [])
    return path.relative_to(ROOT), ast.unparse(tree)


def _name_of(node):
    match node:
        case ast.Assign(targets=[ast.Name(id=name)]) | ast.AnnAssign(target=ast.Name(id=name)):
            return name
    return getattr(node, "name", None)


def failure_without(guard):
    """What the test said, or None when it did not fail: an error or a skip shows nothing."""
    with tempfile.TemporaryDirectory(prefix="acuse-guard-") as folder:
        copy = Path(folder)
        for name in TREE:
            shutil.copytree(ROOT / name, copy / name)
        for name in ("wsgi.py", "pyproject.toml"):
            shutil.copy(ROOT / name, copy)
        (copy / ".git").symlink_to(ROOT / ".git")  # The upgrade test reads the release from it.
        path, source = source_without(guard)
        (copy / path).write_text(source)
        module, name = guard.test.split("::")
        options = ["--all", "-x", "-k", name, "--junitxml=report.xml", f"--basetemp={copy / 'tmp'}"]
        command = [sys.executable, "-m", "pytest", f"tests/faults/{module}.py", *options]
        subprocess.run(
            command, cwd=copy, capture_output=True, env=os.environ | {"NO_SHRINKING": "1"}
        )
        failure = ElementTree.parse(copy / "report.xml").find(".//failure")
    return None if failure is None else failure.get("message").splitlines()[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("words", nargs="*")
    asked = parser.parse_args()
    guards = [g for g in GUARDS if not asked.words or any(word in g.name for word in asked.words)]
    if not guards:
        parser.error("no guard has such a name")

    missed = 0
    with ThreadPoolExecutor(asked.jobs) as pool:
        for guard, failure in zip(guards, pool.map(failure_without, guards), strict=True):
            missed += failure is None
            verdict = f"caught: {failure[:110]}" if failure else f"MISSED by {guard.test}"
            print(f"{guard.name:36} {verdict}", flush=True)
    print(f"{len(guards) - missed} of {len(guards)} removals were caught")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
