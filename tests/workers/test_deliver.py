import base64

import pytest

from app.outbox import outcomes
from tests.support.site import LINK
from tests.support.smtp import ScriptedSmtp
from workers import deliver


@pytest.fixture
def own_kind(site, tmp_path):
    """A kind made of files alone. Returns a function that writes one of its versions."""
    folder = tmp_path / "emails" / "shipped"

    def write(version, text):
        (folder / f"v{version}" / "en").mkdir(parents=True, exist_ok=True)
        (folder / "kind.toml").write_text(
            f'version = {version}\nsender = "Shop <shop@shop.example.com>"\n'
            'priority = "default"\ncooldown = "once"\ndeadline = "72h"\n'
        )
        for name in ("subject.txt", "body.txt", "body.html"):
            (folder / f"v{version}" / "en" / name).write_text(text)
        site.configure(EMAIL_TEMPLATES_DIR=folder.parent)

    return write


def test_a_mail_has_both_parts_its_language_and_its_jobs_id(site, smtp):
    site.configure(PRODUCT_NAME="Peña", MAIL_REPLY_TO="help@example.com")
    job = site.send("reset", "sean.o'neill@straße.example.com", locale="es")

    site.deliver()

    (mail,) = smtp.received
    assert mail.recipients == ["sean.o'neill@xn--strae-oqa.example.com"]
    assert (mail.job_id, mail.link) == (job.id, LINK)
    assert mail.message["Reply-To"] == "help@example.com"
    assert "contraseña" in mail.message["Subject"]
    assert all(part in mail.html for part in ("Peña", 'lang="es"', f'href="{LINK}"'))


def test_a_job_is_sent_with_the_version_it_was_queued_with(site, smtp, own_kind):
    own_kind(1, "Parcel {{ number }}")
    site.send("shipped", variables={"number": 1})
    own_kind(2, "Package {{ number }}")
    site.send("shipped", variables={"number": 2})

    site.deliver()

    assert [mail.message["Subject"] for mail in smtp.received] == ["Parcel 1", "Package 2"]
    assert {mail.sender for mail in smtp.received} == {"shop@shop.example.com"}
    assert smtp.received[0].message["Message-ID"].endswith("@shop.example.com>")


def test_a_job_that_cannot_render_goes_to_review_and_holds_up_nothing(site, smtp, own_kind):
    own_kind(1, "Parcel")
    broken, other = site.send("shipped"), site.send()
    own_kind(1, "Parcel {{ number }}")

    site.deliver()

    assert site.job(broken).reason == "render_error"
    assert "number" in site.job(broken).last_error
    assert [mail.job_id for mail in smtp.received] == [other.id]


def test_secrets_under_a_lost_key_go_to_review_with_the_way_out(site):
    job = site.send("reset")
    site.configure(SECRET_KEY="another key altogether")

    site.deliver()

    assert site.job(job).reason == "render_error"
    assert "SECRET_KEY_FALLBACKS" in site.job(job).last_error


def test_a_job_that_makes_the_worker_raise_goes_to_review_without_its_secret(
    site, smtp, monkeypatch, capsys
):
    compose = deliver.compose

    def compose_or_raise(runtime, engine, job, secrets, provider):
        if secrets:
            raise ZeroDivisionError(secrets["link"])
        return compose(runtime, engine, job, secrets, provider)

    monkeypatch.setattr(deliver, "compose", compose_or_raise)
    poison, other = site.send("reset"), site.send()

    site.deliver()

    row = site.job(poison)
    assert (row.status, row.attempts, "ZeroDivisionError" in row.last_error) == ("failed", 1, True)
    assert LINK[-20:] not in row.last_error + capsys.readouterr().err
    assert [mail.job_id for mail in smtp.received] == [other.id]


def test_an_outcome_that_cannot_be_written_leaves_its_job_to_the_sweeper(site, smtp, monkeypatch):
    poison, other = site.send("reset"), site.send()
    settle = outcomes.settle

    def settle_or_raise(conn, attempts, *others):
        if any(attempt.lease.job_id == poison.id for attempt in attempts):
            raise ZeroDivisionError
        return settle(conn, attempts, *others)

    monkeypatch.setattr(outcomes, "settle", settle_or_raise)

    site.deliver()

    assert (site.job(poison).status, site.job(other).status) == ("processing", "sent")


def test_a_password_that_the_server_quotes_is_not_stored(site):
    spoken = base64.b64encode(b"\0ana\0correct-horse").decode()
    with ScriptedSmtp(login=("ana", "correct-horse")) as provider:
        provider.on("auth", f"535 5.7.8 Bad login correct-horse in AUTH PLAIN {spoken}")
        site.configure(MAIL_PORT=provider.port, MAIL_USERNAME="ana", MAIL_PASSWORD="correct-horse")
        job = site.send()

        site.deliver()

    assert site.job(job).last_error.endswith("Bad login [hidden] in AUTH PLAIN [hidden]")
