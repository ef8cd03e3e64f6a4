"""The package's version, read at each build: 0.2.<commits so far>+g<commit>.

So each commit is newer than the one before it, and `pip install --upgrade` installs it.
"""

import os
import shutil
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[1]


def _git(*arguments: str) -> str:
    """Empty in an archive, a container's build or a Heroku push, which have no history."""
    if not ((ROOT / ".git").exists() and shutil.which("git")):
        return ""
    done = subprocess.run(["git", *arguments], cwd=ROOT, capture_output=True, text=True)
    return "" if done.returncode else done.stdout.strip()


# Heroku names the commit in SOURCE_VERSION.
_commit = (_git("rev-parse", "HEAD") or os.environ.get("SOURCE_VERSION", ""))[:7]
_count = _git("rev-list", "--count", "HEAD") or 0
__version__ = f"0.2.{_count}" + (f"+g{_commit}" if _commit.isalnum() else "")
