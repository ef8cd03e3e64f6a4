import signal
import threading
import time
from pathlib import Path

import pytest

from app import create_app
from app.base.settings import SettingsError
from app.wiring.factory import stop_signals, wait_for_stop


def test_a_signal_that_does_not_interrupt_the_main_thread_still_stops_it():
    before = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    signals, stopped, was_missed = stop_signals(), threading.Event(), threading.Event()

    def take_the_signal():
        time.sleep(0.05)
        signal.pthread_kill(threading.get_ident(), signal.SIGTERM)
        if not stopped.wait(10):
            was_missed.set()
            signals.put(0)

    try:
        threading.Thread(target=take_the_signal).start()
        wait_for_stop(signals)
        stopped.set()
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)

    assert not was_missed.is_set()


@pytest.mark.backend("sqlite")
@pytest.mark.parametrize("command", ["acuse web", "acuse worker", "gunicorn wsgi:app"])
def test_no_process_starts_on_sqlite_on_a_dyno(site, command):
    bind = [f"--bind={site.url.removeprefix('http://')}"] * command.startswith("gunicorn")

    process = site.start(*command.split(), *bind, DYNO="web.1")

    assert process.wait() != 0
    assert "DATABASE_URL: SQLite would lose mail on this host (DYNO is set)" in process.output


@pytest.mark.parametrize("sign", ["RENDER", "FLY_APP_NAME", "RAILWAY_SERVICE_ID", "K_SERVICE"])
def test_other_throw_away_hosts_take_postgresql_or_sqlite_on_a_volume(sign, tmp_path, monkeypatch):
    settings = {"SECRET_KEY": "key", "BASE_URL": "http://localhost", sign: "true"}
    monkeypatch.setattr(Path, "is_mount", lambda path: path in (Path("/"), tmp_path / "volume"))

    with pytest.raises(SettingsError, match=f"{sign} is set"):
        create_app(settings | {"DATABASE_URL": f"sqlite:///{tmp_path}/acuse.db"})
    assert create_app(settings | {"DATABASE_URL": f"sqlite:///{tmp_path}/volume/acuse.db"})
    assert create_app(settings | {"DATABASE_URL": "postgresql://127.0.0.1/acuse"})
