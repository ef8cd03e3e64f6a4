"""Acuse installed as a package and run far from any checkout, also on its oldest dependencies."""

import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec

import pytest

from app.cli import acuse
from tests.support.forms import Visitor
from tests.support.processes import ROOT
from tests.support.requirements import CACHE, missing, need

NOT_SOURCE = shutil.ignore_patterns(".git", ".venv", ".*cache", "__pycache__", "instance", "tests")
IMPORT_EVERY_MODULE = """
import importlib, pkgutil
for package in ("app", "workers"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        if not module.name.startswith("app.migrations."):
            importlib.import_module(module.name)
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source):
    git = [need("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=All"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


def install(package, folder):
    """Into a new environment that borrows this one's dependencies, but not its checkout."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    options = ["--no-index", "--no-deps", "--no-build-isolation", "--ignore-installed"]
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", *options, package, cwd=folder)
    return folder / "bin"


@pytest.mark.backend("sqlite")
@pytest.mark.parametrize("package_from", [wheel, git_url])
def test_an_installed_acuse_takes_a_spanish_signup_to_its_mail(site, smtp, tmp_path, package_from):
    if find_spec("hatchling") is None:
        missing("hatchling is not installed")
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=NOT_SOURCE)
    programs = install(package_from(source), tmp_path / "environment")
    shutil.rmtree(source)
    site.configure(PYTHONPATH="", DATABASE_URL="sqlite:///data/installed.db")

    take_a_spanish_signup_to_its_mail(site, smtp, programs)

    assert (tmp_path / "data/installed.db").exists()
    flask = site.start(programs / "python", "-m", "flask", "--help")
    assert flask.wait() == 0
    commands = re.findall(r"(?m)^  (\S+)", flask.output.partition("Commands:")[2])
    assert "routes" in commands
    assert set(commands).isdisjoint(acuse.list_commands(None))


@pytest.mark.backend("postgresql")
def test_the_lowest_versions_that_we_allow_work(site, smtp, empty_database_url):
    programs = CACHE / "lowest-versions/bin"
    if not (programs / "acuse").exists():
        missing("The lowest versions come with `bin/test --all`")
    site.configure(DATABASE_URL=empty_database_url)
    imports = site.start(programs / "python", "-c", IMPORT_EVERY_MODULE)

    take_a_spanish_signup_to_its_mail(site, smtp, programs)

    assert imports.wait(120) == 0, imports.output
    key = site.cli("api-key", "create", "probe", "--scope=metrics").stdout.strip()
    assert "acuse_" in Visitor(Authorization=f"Bearer {key}").fetch(f"{site.url}/metrics")
    assert "/api/v1/emails" in Visitor().fetch(f"{site.url}/api/v1/openapi.json")


def take_a_spanish_signup_to_its_mail(site, smtp, programs):
    upgrade = site.start(programs / "acuse", "db", "upgrade")
    assert upgrade.wait(120) == 0, upgrade.output
    bind = f"--bind={site.url.removeprefix('http://')}"
    site.start(programs / "python", "-m", "gunicorn", "wsgi:app", bind)
    site.start(programs / "acuse", "worker")
    visitor = Visitor(Accept_Language="es")
    visitor.wait_until_served(f"{site.url}/healthz")

    page = visitor.submit(f"{site.url}/signup", email="ana@example.com", name="Ana")

    assert '<html lang="es">' in page
    assert "Check your inbox" not in page
    assets = re.findall(r'"(/static/[^"]+)"', page)
    assert assets
    assert all(visitor.fetch(site.url + path) for path in assets)
    (mail,) = smtp.wait_for_mail(timeout=120)
    assert mail.message["Subject"].startswith("Confirma")
    assert "Contraseña" in visitor.fetch(mail.link)
