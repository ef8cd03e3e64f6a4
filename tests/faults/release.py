"""The released Acuse, taken from git and run in processes of its own."""

import subprocess

import pytest

from tests.support.processes import ROOT
from tests.support.requirements import need

COMMIT = "8542c30"
# Not the `acuse` script, which would look for the installed version's entry points.
_CLI = "from app.cli import main; main()"
_WORKER = "from workers.cli import worker; worker()"


def check_out(folder):
    paths = ["app", "workers", "templates", "static", "wsgi.py"]
    archive = subprocess.run(
        [need("git"), "archive", COMMIT, *paths], cwd=ROOT, capture_output=True
    )
    if archive.returncode:
        pytest.skip(f"This copy lacks the release's commit: {archive.stderr.decode().strip()}")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=folder, check=True)
    return folder


class Release:
    """It shares the site's settings, database and port."""

    def __init__(self, site, folder):
        self._site = site
        self._path = {"PYTHONPATH": str(folder)}

    def cli(self, *arguments, input=b""):
        script = f"import io, sys; sys.stdin = io.TextIOWrapper(io.BytesIO({input!r})); {_CLI}"
        process = self._site.start("python", "-c", script, *arguments, **self._path)
        assert process.wait() == 0, process.output
        return process.output.strip()

    def start_worker(self):
        return self._site.start("python", "-c", _WORKER, **self._path)

    def start_web(self):
        return self._site.start_web("--threads=4", **self._path)
