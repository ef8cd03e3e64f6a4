import re
from datetime import UTC, datetime
from html import unescape
from io import BytesIO

import pytest
from babel.messages.pofile import read_po
from sqlalchemy import select

from app import send_email
from app.base.languages import CATALOGUES, catalogue
from app.base.tables import Base
from app.dashboard import audit_words, units
from app.hooks import payloads
from tests.support.staff import failed, form_on, staff_client, text_of

SPANISH = {"Accept-Language": "es-MX,es;q=0.9"}
on_sqlite = pytest.mark.backend("sqlite")


def in_spanish(client):
    client.environ_base["HTTP_ACCEPT_LANGUAGE"] = SPANISH["Accept-Language"]
    return client


def language_of(page):
    return re.search(r'<html lang="(\w+)"', page.text)[1]


def test_the_browser_decides_until_a_member_chooses(site, viewer, admin):
    assert language_of(viewer.get("/ops/review")) == "en"
    assert language_of(viewer.get("/ops/review", headers=SPANISH)) == "es"

    form = form_on(viewer.get("/ops/review?kind=reset"), "/ops/language")
    page = viewer.act("/ops/language", language="es", **form)
    assert (page.request.full_path, language_of(page)) == ("/ops/review?kind=reset", "es")

    on_another_device = staff_client(site, "viewer")
    for path in ("/ops/", "/ops/staff", "/ops/no-such-page", "/ops/jobs/none"):
        assert language_of(on_another_device.get(path)) == "es", path
    assert language_of(on_another_device.get("/signup")) == "en"
    assert language_of(admin.get("/ops/")) == "en"

    viewer.act("/ops/language", language="en")
    assert language_of(viewer.get("/ops/", headers=SPANISH)) == "en"
    assert "must be one of: en, es" in text_of(viewer.act("/ops/language", language="xx"))


@on_sqlite
def test_the_reply_is_in_the_mails_language_and_a_link_switches_it(site, support):
    job = site.send(locale="en")
    in_spanish(support)

    def reply(page):
        return re.search(r'id="ticket"[^>]* lang="(\w+)">(\w+)', page.text).groups()

    page = support.get(f"/ops/jobs/{job.id}")
    assert reply(page) == ("en", "Our")
    assert "En español: Nuestro correo a ana@example.com" in text_of(page)

    switched = support.get(re.search(r'href="([^"]+)#reply"\s*>Español', page.text)[1])
    assert reply(switched) == ("es", "Nuestro")
    site.deliver()
    redrawn = support.get(unescape(re.search(r'hx-get="([^"]+)"', switched.text)[1]))
    assert reply(redrawn) == ("es", "Enviamos")
    assert reply(support.get(f"/ops/jobs/{job.id}?reply=xx")) == ("en", "We")


@on_sqlite
def test_ready_made_mail_is_called_just_mail(site, support):
    with site.transaction():
        job = send_email(to="ana@example.com", subject="Hello", text="Hello")

    page = text_of(support.get(f"/ops/jobs/{job.id}"))
    assert page.startswith("Mail · Acuse")
    assert "Mail to ana@example.com" in page
    assert "Cancel the mail to ana@example.com?" in page
    done = in_spanish(support).act(f"/ops/jobs/{job.id}/cancel")
    assert "Se canceló el correo a ana@example.com." in text_of(done)
    # A pause on that kind alone must not read as one on all mail.
    paused = support.act("/ops/sending/pause", kind="message")
    assert "El correo de tipo «message» está en pausa" in text_of(paused)


@on_sqlite
def test_figures_and_times_are_written_the_spanish_way(site):
    with site.app.test_request_context(headers=SPANISH):
        assert units.share(12345, 0.125) == "12,5\xa0% (12.345)"
        assert units.duration(1.5) == "1,5 s"
        assert units.size(1_234_567) == "1,2 MB"
        assert units.in_words(30 * 3600) == "1 día y 6 horas"
        assert units.time(datetime(2027, 1, 31, 9, tzinfo=UTC), "short") == "31 ene 2027, 09:00 UTC"
        assert audit_words.told("in bulk, one of 12,345") == "en bloque, uno de 12.345"
        assert (
            audit_words.told("Marketing only: viewer to admin") == "Solo marketing: viewer to admin"
        )


@on_sqlite
def test_the_audit_log_is_searched_by_the_names_that_it_shows(admin):
    in_spanish(admin).act("/ops/sending/pause", kind="*")
    admin.act("/ops/sending/pause", kind="marketing")

    assert "Pausar marketing" in text_of(admin.get("/ops/audit"))
    assert "Pausar todo el correo" in text_of(admin.get("/ops/audit?q=pausar"))
    assert "Ninguna entrada coincide" in text_of(admin.get("/ops/audit?q=reanudar"))


class Wordless:
    """A language with no words: what is left on a page was never translated."""

    def gettext(self, message):
        return self._without_words(message, catalogue("es").gettext(message))

    def ngettext(self, one, many, count):
        return self._without_words(one, catalogue("es").ngettext(one, many, count))

    def pgettext(self, context, message):
        return ""

    def _without_words(self, message, translated):
        if message == translated and message not in SAME:
            return translated
        if "HH:mm" in message:
            return "HH:mm"
        return " ".join(re.findall(r"%\(\w+\)\w", translated)) or "·"


SAME = {
    message.id
    for path in CATALOGUES.glob("es/*.po")
    for message in read_po(BytesIO(path.read_bytes()))
    if message.id == message.string
}
# Names, symbols, sample values, and what Babel says in Spanish.
NOT_ENGLISH = """Acuse HTML URL UTC Message ID English Inglés inglés Español español SMTP ms min
    día días hora horas minuto minutos segundo
    segundos ops jobs https events gmail account exists Ana name link valid hours
    Restablece tu contraseña"""


def words_in(text):
    return {*re.findall(r"[^\W\d_]{2,}", text)}


def shown_words(html):
    html = re.sub(r'(?s)<(pre|code)\b.*?</\1>|<p id="ticket".*?</p>', " ", html)
    read_out = re.findall(r'(?:aria-label|data-label|placeholder|title)="([^"]*)"', html)
    return words_in(unescape(" ".join([re.sub(r"<[^>]*>", " ", html), *read_out])))


@on_sqlite
def test_no_page_of_a_troubled_site_shows_an_untranslated_word(site, smtp, admin, monkeypatch):
    doubtful = failed(site, smtp, to="ben@example.com", reply="451 4.3.0 x")
    failed(site, smtp, "reset", "eva@example.com", "550 5.1.1 No such user", "rcpt")
    failed(site, smtp, "payment_notice", "eva@gmial.com")
    sent = site.send(user_id="u1", trigger="t1")
    site.deliver()
    site.send(user_id="u1", trigger="t1")
    waiting = site.send("verification", "leo@example.com")
    site.travel(minutes=5)
    monkeypatch.setattr("app.web.languages.catalogue", lambda code: Wordless())
    in_spanish(admin)

    pages = [
        admin.act(f"/ops/jobs/{sent.id}/copy"),
        admin.act(f"/ops/jobs/{sent.id}/requeue"),
        admin.act(f"/ops/jobs/{waiting.id}/send-now"),
        admin.act("/ops/sending/pause", kind="marketing"),
        admin.act("/ops/suppressions/add", address="x@example.com", scope="marketing"),
        admin.act("/ops/suppressions/add", address="x"),
        admin.act("/ops/staff/add", email="x@example.com", password="x" * 8),
        admin.act("/ops/staff/change", email="x@example.com", role="support"),
        admin.act("/ops/staff/remove", email="admin@staff.example.com"),
        admin.act("/ops/webhooks/add", url=site.url, type="email.sent"),
        admin.act("/ops/password", current_password="x"),
        *map(admin.get, [
            "/ops/", "/ops/?kind=marketing", "/ops/jobs", "/ops/jobs?figure=queue_time",
            "/ops/jobs?from=x", "/ops/jobs/x", "/ops/address?email=eva@example.com", "/ops/review",
            f"/ops/review/count?action=requeue&id={doubtful.id}", "/ops/templates",
            "/ops/templates/reset?locale=es&part=text", "/ops/audit",
            *(f"/ops/jobs/{job.id}" for job in site.jobs()),
        ]),
        site.app.test_client().get("/ops/login", headers=SPANISH),
    ]  # fmt: skip

    stored = [site.rows(select(table)) for table in Base.metadata.sorted_tables]
    values = [[*map(str, row)] for rows in stored for row in rows]
    data = words_in(f"{NOT_ENGLISH} {site.settings} {payloads.TYPES} {values}")
    left = [(page.request.full_path, shown_words(page.text) - data) for page in pages]
    assert {page.status_code for page in pages} == {200, 400, 404, 422}
    assert [(path, words) for path, words in left if words] == []
