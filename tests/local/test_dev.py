import json
import os
import shlex
import signal
import socket
import stat
import subprocess
from urllib.parse import urlsplit

import pytest
from click.testing import CliRunner

from app.base.settings import NAMES
from app.local import cli, instance, servers
from tests.support.forms import Visitor
from tests.support.local_mode import LocalMode
from tests.support.ports import free_port
from tests.support.processes import Process
from tests.support.requirements import need
from tests.support.waiting import wait_for


@pytest.fixture
def redis_on_path(tmp_path):
    """A PATH that holds Redis alone, under the name given."""

    def path(name="redis-server"):
        (tmp_path / "path").mkdir()
        (tmp_path / "path" / name).symlink_to(need("redis-server"))
        return str(tmp_path / "path")

    return path


def run_printed_curl(dev):
    command = shlex.split(dev.printed(r"(curl http.*)"))
    return json.loads(subprocess.check_output([need("curl"), "--noproxy", "*", *command[1:]]))


def wait_for_mail(dev, to):
    wait_for(lambda: to in Visitor().fetch(dev.inbox), 60, f"mail to {to}")


def is_listening(url):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", urlsplit(url).port)) == 0


def test_with_no_redis_installed_the_printed_lines_work_and_outlive_a_restart(tmp_path):
    with LocalMode(tmp_path, PATH="") as first:
        assert "fakeredis" in first.printed(r"Redis +(.*)")
        job = run_printed_curl(first)
        wait_for_mail(first, "ana@example.com")
        first.signal(signal.SIGTERM)
        assert first.wait() == 0
    assert "Traceback" not in first.output

    with LocalMode(tmp_path, PATH="") as again:
        assert (again.password, again.api_key) == (first.password, first.api_key)
        assert "ana@example.com" in Visitor().fetch(again.inbox)
        assert run_printed_curl(again)["id"] == job["id"]
        login = {"email": again.admin, "password": again.password}
        assert "Log out" in Visitor().submit(f"{again.dashboard}login", **login)
    for name in ("dev.env", "dev-keys.json"):
        assert stat.S_IMODE((tmp_path / "instance" / name).stat().st_mode) == 0o600


def test_ctrl_c_ends_everything_and_finishes_the_mail_that_slow_holds(tmp_path, redis_on_path):
    with LocalMode(tmp_path, PATH=redis_on_path()) as dev:
        redis_url = dev.printed(r"redis-server, started for this run at (\S+)")
        dev.switch("slow")
        run_printed_curl(dev)
        wait_for(lambda: dev.rows("SELECT status FROM jobs") == [("processing",)])

        # A terminal signals the whole group, and people press it twice.
        os.killpg(dev.popen.pid, signal.SIGINT)
        os.killpg(dev.popen.pid, signal.SIGINT)

        assert dev.wait() == 0
        assert not any(map(is_listening, (redis_url, dev.site, dev.inbox)))
        assert dev.rows("SELECT status FROM jobs") == [("sent",)]
        assert "Traceback" not in dev.output


def test_even_kill_9_leaves_no_redis_behind(tmp_path, redis_on_path):
    with LocalMode(tmp_path, PATH=redis_on_path("valkey-server")) as dev:
        redis_url = dev.printed(r"valkey-server, started for this run at (\S+)")
        assert is_listening(redis_url)

        dev.signal(signal.SIGKILL)

        wait_for(lambda: not is_listening(redis_url), what="Redis to end")


def test_real_settings_are_ignored_also_by_other_commands(tmp_path, smtp, redis_server):
    real = {
        "DATABASE_URL": f"sqlite:///{tmp_path}/real.db",
        "MAIL_SERVER": "127.0.0.1",
        "MAIL_PORT": str(smtp.port),
    }
    (tmp_path / ".env").write_text(
        f"MAIL_FALLBACK_SERVER=127.0.0.1\nMAIL_FALLBACK_PORT={smtp.port}\n"
        f"ALERT_WEBHOOK_URL=http://127.0.0.1:{smtp.port}/\n"
        f'PRODUCT_NAME="Ana\'s Café, Inc."\nREDIS_URL={redis_server.url}\n',
        encoding="utf-8",
    )
    with LocalMode(tmp_path, **real) as dev:
        assert dev.printed(r"Redis +(.*)") == "the one in REDIS_URL"
        assert {*real, "ALERT_WEBHOOK_URL"} < set(dev.printed(r"Ignored +(.*)").split(", "))
        run_printed_curl(dev)
        wait_for_mail(dev, "Welcome to Ana&#39;s Café, Inc.")

        prefix = shlex.split(dev.printed(r"  (.*--env-file \S+)"))
        doctor = Process([*prefix, "doctor", "--send-to", "bo@example.com"], real, tmp_path)
        assert doctor.wait() == 0, doctor.output
        wait_for_mail(dev, "bo@example.com")

    assert smtp.connections == 0
    assert not (tmp_path / "real.db").exists()


def test_no_setting_that_is_taken_can_reach_a_real_service():
    names = set(NAMES)
    dangerous = {name for name in names if name.startswith(("MAIL_", "DATABASE_", "ALERT_"))}

    assert set(instance.TAKEN) <= names
    assert dangerous.intersection(instance.TAKEN) == {"MAIL_REPLY_TO", "MAIL_SENDER_DOMAINS"}


def test_the_demo_takes_every_path_and_a_second_run_in_the_folder_is_refused(tmp_path):
    with LocalMode(tmp_path, "--demo", PATH="", RETRY_INTERVALS="0.1,0.2") as dev:
        second = LocalMode(tmp_path)
        dev.wait_for_output("demo_sent", timeout=120)
        open_jobs = "SELECT count(*) FROM jobs WHERE status IN ('pending', 'processing')"
        wait_for(lambda: dev.rows(open_jobs) == [(1,)], 60, "all but the scheduled mail to end")

        def seen(column, where="1"):
            return {value for (value,) in dev.rows(f"SELECT {column} FROM jobs WHERE {where}")}

        assert len(seen("kind", "source IS NULL")) == 6
        assert seen("locale", "kind = 'verification' AND source IS NULL") == {"en", "es"}
        by_smtp = "source = 'acuse dev' AND request_id IS NOT NULL"
        assert seen("kind", by_smtp) == {
            "sign_in",
            "reset",
            "verification",
            "newsletter",
            "message",
        }
        assert seen("trigger", by_smtp) == {None, "account_signup"}
        assert seen("reason", "status = 'failed'") == {
            "exhausted",
            "bad_address",
            "unknown_outcome",
        }
        assert seen("attempts", "status = 'sent'") == {1, 3}
        assert None in seen("user_id")
        assert seen("id", "recipient LIKE '%@gmial.com'")
        assert "] duplicate " in dev.output
        assert "Traceback" not in dev.output
        assert second.wait() == 1
        assert "already running in this folder" in second.output


@pytest.mark.parametrize("flag", ["--port", "--inbox-port"])
def test_a_busy_port_is_named_with_its_flag(tmp_path, smtp, flag):
    dev = LocalMode(tmp_path, f"{flag}={smtp.port}")

    assert dev.wait() == 1
    assert dev.output == (
        f"Error: Port {smtp.port} cannot be used: address already in use. "
        f"Stop the program that has it, or choose another with {flag}.\n"
    )


def test_a_missing_extra_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr(cli, "find_spec", lambda name: None if name == "fakeredis" else name)

    result = CliRunner().invoke(cli.dev)

    assert result.exit_code == 1
    assert "needs the extra `local` (missing: fakeredis)" in result.output


def test_a_redis_that_cannot_be_had_is_explained(tmp_path, monkeypatch):
    broken = tmp_path / "redis-server"
    broken.write_text("#!/bin/sh\necho 'libssl is missing' >&2\n")
    broken.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))

    for url, cause in [
        (None, "did not start: libssl is missing"),
        (f"redis://127.0.0.1:{free_port()}", "REDIS_URL is set, but that Redis does not answer"),
    ]:
        with pytest.raises(cli.click.ClickException, match=cause), servers.local_redis(url):
            pass
