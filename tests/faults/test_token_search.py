"""A mailed link is a password. This follows three through their lives and looks everywhere else."""

import contextlib
import html
import re
import signal
import threading
from urllib.parse import quote, urlsplit

import pytest
from redis import RedisError

from app.api.keys import create_key
from tests.faults.scenes import PATIENCE
from tests.faults.visitor import Visitor
from tests.support.site import LINK
from tests.support.staff import PASSWORD, make_staff
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("postgresql")

SMTP_PASSWORD = "smtp-password-Qm7Lx2"
ADDRESSES = ("ana@example.com", "caller@example.com")
HEROKU_ACCESS_LOG = "--access-logfile=-"


@pytest.fixture
def redis_traffic(redis):
    """Every command that Redis is given, so also values that are gone a moment later."""
    commands = []

    def listen(monitor):
        with contextlib.suppress(RedisError, OSError, ValueError):
            for command in monitor.listen():
                commands.append(command["command"])

    with redis.client.monitor() as monitor:
        monitor.connection._sock.settimeout(None)
        threading.Thread(target=listen, args=[monitor], daemon=True).start()
        yield commands
        redis.restart()


def quoting(reply, links):
    """A content filter that repeats the link: whole, encoded, and as a bare token."""

    def answer(session):
        link = session.mail.link
        if link is None:
            return None
        links.add(link)
        return f"{reply} Seen {link} alias {quote(link, safe='')} id={link.rpartition('/')[2]}"

    return answer


def every_page(site, visitor):
    """Each route that needs no token, for each job and address, and all that those link to."""
    jobs = site.jobs()
    paths = {f"/ops/{page}={quote(to)}" for page in ("jobs?q", "address?email") for to in ADDRESSES}
    for route in site.app.url_map.iter_rules():
        if "GET" in route.methods and route.arguments <= {"id", "job_id"}:
            paths |= {re.sub("<.*?>", job.id, route.rule) for job in jobs}
    pages = {path: visitor.get(path) for path in paths}
    for page in [*pages.values()]:
        for link in re.findall(r'(?:href|src|hx-get)="(/ops/[^"]*)"', page.text):
            path = html.unescape(link).partition("#")[0]
            # Of a list's many filters, one is enough.
            if urlsplit(path).path not in {urlsplit(known).path for known in pages}:
                pages[path] = visitor.get(path)
    for job in jobs:
        assert pages[f"/ops/jobs/{job.id}"].url.endswith(job.id)
        assert pages[f"/api/v1/emails/{job.id}"].status == 200
    return {path: page.headers + page.text for path, page in pages.items()}


def test_no_token_is_in_a_log_redis_a_dump_a_page_or_an_api_reply(
    site, smtp, postgres, redis_traffic, database_url
):
    links, places = set(), []
    smtp.login = ("acuse", SMTP_PASSWORD)
    smtp.on("dot", quoting("451 4.7.1", links), times=1, to="ana@example.com")
    smtp.on("dot", quoting("554 5.7.1", links), to="caller@example.com")
    smtp.on("dot", quoting("250 2.0.0", links))
    site.configure(MAIL_USERNAME="acuse", MAIL_PASSWORD=SMTP_PASSWORD, RETRY_INTERVALS=600)
    worker = site.start("acuse", "worker")
    web = site.start_web(HEROKU_ACCESS_LOG)
    admin = make_staff(site)
    with site.transaction() as conn:
        api_key, metrics_key = create_key(conn, "shop"), create_key(conn, "monitor", "metrics")
    ana, staff = Visitor(site), Visitor(site, api_key)
    staff.open_form("/ops/login")(email=admin.address, password=PASSWORD)

    def look_everywhere():
        places.extend(every_page(site, staff).items())
        places.append(("metrics", Visitor(site, metrics_key).get("/metrics").text))
        places.append(("the notice", ana.get(notice.url).text))
        places.append(("the dump", postgres.dump(database_url)))
        for job in site.jobs():
            places.append(("the CLI", site.cli("jobs", "show", job.id, "--json").output))

    # While the links are still stored: one waits for a retry, and one for review.
    notice = ana.open_form("/signup")(email="ana@example.com")
    request = {"kind": "reset", "to": "caller@example.com", "secrets": {"link": LINK}}
    for change, status in [({}, 202), ({}, 200), ({"variables": {"link": LINK}}, 422)]:
        reply = staff.post_json("/api/v1/emails", request | change)
        assert reply.status == status
        places.append((f"the API's {status}", reply.text))
    verification, by_api = site.jobs()
    site.wait_for_job(verification, PATIENCE, last_ending="temporary")
    site.wait_for_job(by_api, PATIENCE, status="failed")
    look_everywhere()

    # After they were sent, opened and used.
    site.travel(seconds=700)
    (mail,) = smtp.wait_for_mail(timeout=PATIENCE)
    assert "/account" in ana.open_form(mail.link)(name="Ana", password="a new long password").url
    Visitor(site).open_form("/forgot")(email="ana@example.com")
    wait_for(lambda: len(site.jobs(status="sent")) == 3, PATIENCE, "the welcome and the reset")
    (reset_link,) = (mail.link for mail in smtp.received if "/reset/" in mail.text)
    ana.get(f"{reset_link}?utm_source=mail")
    ana.get("/favicon.ico", Referer=reset_link)
    ana.get(f"/login?next={quote(reset_link, safe='')}")
    assert "/account" in ana.open_form(reset_link)(password="another long password").url
    look_everywhere()
    worker.signal(signal.SIGTERM)
    worker.wait()
    places += [("the worker's log", worker.output), ("the web's log", web.output)]
    places.append(("Redis", "\n".join(redis_traffic)))

    tokens = {link.rpartition("/")[2] for link in (LINK, mail.link, reset_link)}
    assert links >= {LINK, mail.link, reset_link}
    secrets = [*tokens, SMTP_PASSWORD, api_key, "a new long password"]
    assert [(name, s) for name, text in places for s in secrets if s in text] == []
    # The search has read the very lines in which a token would stand.
    last = dict(places)
    assert "GET /verify/[hidden]" in last["the web's log"]
    assert "deliver_due" in last["Redis"]
    job_pages = (f"/ops/jobs/{by_api.id}", f"/api/v1/emails/{by_api.id}")
    for name in ("the worker's log", "the dump", *job_pages):
        assert "Seen https://shop.example.com/[hidden]" in last[name], name
    assert "Traceback" not in web.output
