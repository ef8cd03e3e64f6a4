"""Members of staff for a test, with a test client or a browser page that is logged in."""

import re
from html import unescape

from sqlalchemy import delete, select, update

from app import send_email
from app.dashboard.staff import Role, add_staff, find_staff, start_session
from app.outbox.audit_log import AuditEntry
from app.outbox.models import Job
from app.outbox.transitions import expire_overdue
from app.web.logins import cookie_name
from tests.support.site import CONTENT

PASSWORD = "correct horse battery"
TOO_LARGE = "552 5.3.4 Message too large"


def make_staff(site, role="admin", address=None):
    address = address or f"{role}@staff.example.com"
    with site.transaction() as conn:
        member = find_staff(conn, address) or add_staff(conn, "test", address, PASSWORD, Role(role))
        conn.execute(delete(AuditEntry).filter_by(actor="test"))
        return member


def session_cookie(site, role="admin", address=None):
    staff = make_staff(site, role, address)
    with site.transaction() as conn:
        return cookie_name("staff"), start_session(conn, staff.address)


def csrf_token_in(response):
    return re.search(r'name="csrf_token"[^>]* value="([^"]+)"', response.text)[1]


def form_on(response, action):
    """The hidden fields of the page's first form that posts to `action`."""
    form = re.search(rf'action="{re.escape(action)}".*?</form>', response.text, re.DOTALL)[0]
    hidden = re.findall(r'type="hidden" name="(\w+)" value="([^"]*)"', form)
    return {name: unescape(value) for name, value in hidden}


def text_of(response):
    """The page as a person reads it."""
    return " ".join(unescape(re.sub(r"<[^>]+>", "", response.text)).split())


def staff_client(site, role="admin", address=None):
    """A logged-in client. `client.act(path, **fields)` posts a form and follows its redirect."""
    client = site.app.test_client()
    cookie = session_cookie(site, role, address)
    client.csrf_token = csrf_token_in(client.get("/ops/login"))
    client.set_cookie(*cookie)

    def act(path, **fields):
        form = {"csrf_token": client.csrf_token} | fields
        return client.post(path, data=form, follow_redirects=True)

    client.act = act
    return client


def log_in(page, site, role="admin", address=None):
    """Give a browser page a staff session. Call `site.serve()` before going anywhere."""
    name, value = session_cookie(site, role, address)
    page.context.add_cookies([{"name": name, "value": value, "url": site.url}])
    return page


def audit_trail(site):
    """(actor, action, target) of each entry, oldest first."""
    shown = select(AuditEntry.actor, AuditEntry.action, AuditEntry.target)
    return [tuple(row) for row in site.rows(shown.order_by(AuditEntry.id))]


def failed(site, smtp, kind="welcome", to="ana@example.com", reply=TOO_LARGE, step="dot", **fields):
    """A job that the SMTP server has really refused, until it was left for review."""
    job = site.send(kind, to, **fields)
    smtp.on(step, reply, to=to)
    site.deliver()
    while site.job(job).status == "pending":
        site.travel(minutes=6)
        site.deliver()
    smtp.script.clear()
    assert site.job(job).status == "failed"
    return job


def expired(site, count, kind="welcome", name="user"):
    """Failed jobs in quantity: their deadline passes before any worker comes."""
    with site.transaction():
        content = CONTENT.get(kind, {})
        jobs = [send_email(kind, f"{name}{n}@example.com", **content) for n in range(count)]
    with site.transaction() as conn:
        # Travelling that far would end the staff's sessions too.
        theirs = update(Job).where(Job.id.in_([job.id for job in jobs]))
        conn.execute(theirs.values(deadline_at=Job.created_at))
        while expire_overdue(conn):
            pass
    return jobs
