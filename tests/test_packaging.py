"""Acuse installed as a package and run far from any checkout, also on its oldest dependencies."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib.util import find_spec

import pytest
from packaging.version import Version
from sqlalchemy import select, text

from app.accounts.models import User
from app.cli import acuse
from tests.support.forms import Visitor
from tests.support.processes import ROOT, Process
from tests.support.requirements import CACHE, missing, need

NOT_SOURCE = shutil.ignore_patterns(".git", ".venv", ".*cache", "__pycache__", "instance", "tests")
IMPORT_EVERY_MODULE = """
import importlib, pkgutil
for package in ("app", "workers"):
    for module in pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}."):
        if not module.name.startswith(("app.migrations.", "workers.testing")):
            importlib.import_module(module.name)
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source):
    """Of a repository with one commit more."""
    git = [need("git"), "-c", "user.name=Test", "-c", "user.email=test@example.com"]
    for step in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--allow-empty", "-m", "All"]):
        run(*git, *step, cwd=source)
    return f"git+{source.as_uri()}"


def install(package, folder):
    """Into a new environment that borrows this one's dependencies, but not its checkout."""
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/python*/site-packages")
    (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    pip_install(folder / "bin", "--ignore-installed", package)
    return folder / "bin"


def pip_install(programs, *arguments):
    pip = [sys.executable, "-m", "pip", "--python", programs / "python", "install"]
    run(*pip, "--no-index", "--no-deps", "--no-build-isolation", *arguments, cwd=programs)


def version_in(programs):
    return Version(run(programs / "acuse", "--version", cwd=programs).split()[1])


def test_each_commit_is_an_upgrade_and_an_archive_still_builds(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    source = shutil.copytree(ROOT, tmp_path / "source", ignore=NOT_SOURCE)
    # As on Heroku, which builds with no .git. Another project's repository around it is not ours.
    git_url(tmp_path)
    monkeypatch.setenv("SOURCE_VERSION", "0123456789abcdef")
    programs = install(source, tmp_path / "environment")
    versions = [version_in(programs)]

    for _ in range(2):
        pip_install(programs, "--upgrade", git_url(source))
        versions.append(version_in(programs))

    assert str(versions[0]) == "0.2.0+g0123456"
    assert [version.release for version in versions[1:]] == [(0, 2, 1), (0, 2, 2)]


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
    gunicorn = site.start(programs / "python", "-m", "gunicorn", "wsgi:app", "--check-config")
    assert gunicorn.wait() == 0, gunicorn.output
    flask = site.start(programs / "python", "-m", "flask", "--help")
    assert flask.wait() == 0
    commands = re.findall(r"(?m)^  (\S+)", flask.output.partition("Commands:")[2])
    assert "routes" in commands
    assert set(commands).isdisjoint(acuse.list_commands(None))


def follow(page, site, programs):
    """Writes each block that begins with a file's name, and runs each other one."""
    outputs = []
    for block in re.findall(r"(?ms)^```\w+\n(.*?)^```", page.read_text()):
        if named := re.match(r"(?:#|\{#|<!--) (\S+)", block):
            (site.folder / named[1]).parent.mkdir(parents=True, exist_ok=True)
            (site.folder / named[1]).write_text(block)
            continue
        command = shlex.split(block.replace("pytest", "python -m pytest"))
        # With none of the site's settings: the page asks for none.
        process = Process([programs / command[0], *command[1:]], {"PYTHONPATH": ""}, site.folder)
        assert process.wait(120) == 0, process.output
        outputs.append(process.output)
    return outputs


def test_the_page_on_building_works_as_written_and_outlives_an_upgrade(
    site, smtp, tmp_path_factory, empty_database_url
):
    source = shutil.copytree(ROOT, tmp_path_factory.mktemp("it") / "source", ignore=NOT_SOURCE)
    programs = install(wheel(source), tmp_path_factory.mktemp("environment"))
    site.configure(PYTHONPATH="", DATABASE_URL=empty_database_url)

    def command(*words, status=0):
        process = site.start(programs / "acuse", *words)
        assert process.wait() == status, process.output
        return process.output

    drafted, tested = follow(ROOT / "docs/building.md", site, programs)
    assert "shop/migrations/0001_add_orders.py" in drafted
    assert "1 passed" in tested

    # In production, through the real pages.
    command("db", "upgrade")
    site.start(programs / "acuse", "web", f"--port={site.url.rpartition(':')[2]}")
    site.start(programs / "acuse", "worker")
    ana = Visitor()
    ana.wait_until_served(f"{site.url}/healthz")
    assert "Log in" in ana.fetch(f"{site.url}/orders")
    ana.submit(f"{site.url}/signup", email="ana@example.com")
    ana.submit(smtp.wait_for_mail(timeout=120)[0].link, name="Ana", password="correct horse")
    assert "&lt;Tea&gt;" in ana.submit(f"{site.url}/orders", item="<Tea>")
    assert "Your order 1" in [mail.message["Subject"] for mail in smtp.wait_for_mail(3)]

    # Acuse's next migration, and then the product's own next one.
    (versions,) = programs.parent.glob("lib/*/site-packages/app/migrations/versions")
    last = max(versions.glob("*.py")).name[:4]
    next_one = f"revision, down_revision = '9999', '{last}'\ndef upgrade(): pass\n"
    (versions / "9999_next.py").write_text(next_one)
    code = site.folder / "shop/__init__.py"
    code.write_text(
        code.read_text().replace("    item: ", "    note: Mapped[str | None]\n    item: ")
    )
    command("db", "revision", "Add a note")
    assert (site.folder / "shop/migrations/0002_add_a_note.py").read_text().count("op.") == 1
    assert "Run `acuse db upgrade`" in command("doctor", status=1)
    command("db", "upgrade")
    assert site.rows(text("SELECT item, note FROM shop_orders")) == [("<Tea>", None)]

    exported = json.loads(command("export", "ana@example.com"))
    assert exported["own_tables"] == {"ordered_items": ["<Tea>"]}
    with_hook = code.read_text()
    code.write_text(with_hook.replace("@on_erase", ""))
    refusal = command("erase", "ana@example.com", status=1)
    assert ("on_erase" in refusal, "DATABASE_URL" in refusal) == (True, False)
    code.write_text(with_hook)
    command("erase", "ana@example.com")
    assert site.rows(text("SELECT id FROM shop_orders")) == site.rows(select(User.id)) == []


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
    site.start(programs / "acuse", "web", f"--port={site.url.rpartition(':')[2]}")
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
