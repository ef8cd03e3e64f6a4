"""The Dockerfile and compose.yaml, with no engine: no image is built."""

import json
import re
import signal
import subprocess
import sys

import pytest
import yaml

from tests.support.forms import Visitor
from tests.support.ports import free_port
from tests.support.processes import ROOT
from tests.support.smtpd import SENDER, letter, logged_in

SERVICES = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]


def test_the_compose_file_fits_the_specification():
    check = [sys.executable, "-m", "check_jsonschema", "--builtin-schema=vendor.compose-spec"]

    done = subprocess.run([*check, ROOT / "compose.yaml"], capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr


def test_the_container_runs_the_procfiles_processes_and_not_as_root():
    procfile = dict(re.findall(r"(?m)^(\w+): (.*)", (ROOT / "Procfile").read_text()))
    dockerfile = dict(re.findall(r"(?m)^([A-Z]+) (.*)", (ROOT / "Dockerfile").read_text()))

    assert SERVICES.keys() == {*procfile, "postgres", "redis"}
    for name, command in procfile.items():
        assert " ".join(SERVICES[name]["command"]).startswith(command)
    assert " ".join(json.loads(dockerfile["CMD"])) == procfile["web"]
    assert int(dockerfile["USER"]) > 0


@pytest.mark.backend("postgresql")
def test_the_services_commands_carry_a_mail_from_each_door(site, smtp, empty_database_url):
    smtp_port = str(free_port())
    # What the engine would map, on loopback.
    mapped = {"0.0.0.0": "127.0.0.1", "2587": smtp_port, "8000": site.url.rpartition(":")[2]}
    site.configure(DATABASE_URL=empty_database_url)

    def start(name):
        settings = SERVICES[name]["environment"]
        assert re.fullmatch(
            r"postgresql://acuse:\$\{.*\}@postgres:5432/acuse", settings["DATABASE_URL"]
        )
        command = [mapped.get(word, word) for word in SERVICES[name]["command"]]
        return site.start(*command, **settings | site.settings)

    assert start("release").wait(120) == 0
    running = {name: start(name) for name in ("web", "worker", "smtp")}
    key = site.cli("api-key", "create", "shop").stdout.strip()
    running["smtp"].wait_for_output("smtpd_started")
    Visitor().wait_until_served(f"{site.url}/healthz/queue")

    Visitor().submit(f"{site.url}/signup", email="new@example.com")
    with logged_in(int(smtp_port), key) as client:
        client.sendmail(SENDER, ["ana@example.com"], letter(1))

    assert len(smtp.wait_for_mail(2, timeout=60)) == 2
    for process in running.values():
        process.signal(signal.SIGTERM)
    assert [process.wait(30) for process in running.values()] == [0, 0, 0]
