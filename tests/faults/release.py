"""The released versions of Acuse, each installed apart with the dependencies that it locked.

`python -m tests.faults.release` installs them from git's history; `bin/test --all` runs that.
"""

import subprocess
import sys
import tempfile
from urllib.parse import urlsplit

from tests.support.processes import PROGRAMS, ROOT, Process
from tests.support.requirements import CACHE, missing

RELEASES = ("8542c30", "7b13924")
LAST = RELEASES[-1]


def _folder(commit):
    return CACHE / f"release-{commit}"


def install(commit):
    folder = _folder(commit)
    if (folder / ".installed").exists():
        return
    with tempfile.TemporaryDirectory() as source:

        def uv(*arguments):
            subprocess.run([PROGRAMS / "uv", "--quiet", *arguments], cwd=source, check=True)

        archive = subprocess.check_output(["git", "archive", commit], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=source, check=True)
        uv("export", "--frozen", "--no-dev", "--no-emit-project", "--no-hashes", "-o", "locked.txt")
        uv("venv", "--clear", "--python", sys.executable, folder)
        uv("pip", "install", "--python", folder, "--compile-bytecode", "-r", "locked.txt", ".")
    (folder / ".installed").touch()


class Release:
    """It shares the site's settings, database and port."""

    def __init__(self, site, commit=LAST):
        if not (_folder(commit) / ".installed").exists():
            missing(f"The release {commit} comes with `bin/test --all`, from a full clone")
        self._site = site
        self._programs = _folder(commit) / "bin"

    def cli(self, *arguments, input=""):
        site = self._site
        with tempfile.TemporaryFile("w+") as stdin:
            stdin.write(input)
            stdin.seek(0)
            command = [self._programs / "acuse", *arguments]
            process = Process(command, site.settings | {"PYTHONPATH": ""}, site.folder, stdin)
        assert process.wait() == 0, process.output
        return process.output.strip()

    def start(self, program, *arguments):
        return self._site.start(self._programs / program, *arguments, PYTHONPATH="")

    def start_worker(self):
        return self.start("acuse", "worker")

    def start_web(self):
        bind = f"--bind={urlsplit(self._site.url).netloc}"
        web = self.start("gunicorn", "wsgi:app", "--threads=4", bind)
        return web.wait_for_output("Booting worker")


if __name__ == "__main__":
    for release in RELEASES:
        install(release)
