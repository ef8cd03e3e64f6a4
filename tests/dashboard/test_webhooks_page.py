import re
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import update
from standardwebhooks import Webhook as Verifier

from app.hooks.endpoints import all_endpoints
from app.hooks.models import Webhook
from tests.support.http_api import Answer
from tests.support.receiver import tell
from tests.support.staff import audit_trail, form_on, staff_client, text_of
from tests.support.waiting import wait_for

TOKEN = "Zk3vQ9pLw2Xr7TbN"


@pytest.fixture
def admin(site, receiver):
    return staff_client(site)


def page_of(site):
    with site.transaction() as conn:
        return f"/ops/webhooks/{all_endpoints(conn)[0].id}"


def secret_in(page):
    return re.search(r"whsec_[\w+/=]+", text_of(page))[0]


@pytest.mark.backend("sqlite")
def test_an_admin_adds_tests_rotates_and_removes_an_endpoint(site, receiver, admin):
    form = {"url": f"{receiver.url}/hook/{TOKEN}?key={TOKEN}", "type": ["email.bounced"]}
    secrets = [secret_in(admin.act("/ops/webhooks/add", **form))]
    assert "already gets these events" in admin.act("/ops/webhooks/add", **form).text
    here = page_of(site)
    rotation = form_on(admin.get(here), f"{here}/rotate")
    secrets.append(secret_in(admin.act(f"{here}/rotate", **rotation)))
    assert "Nothing was changed." in admin.act(f"{here}/rotate", **rotation).text

    receiver.script = [Answer(404)]
    assert "The test event failed. It answered 404." in admin.act(f"{here}/test").text
    assert "accepted the test event" in admin.act(f"{here}/test").text
    for secret in secrets:
        call = receiver.posts[-1]
        assert Verifier(secret).verify(call.body, dict(call.headers))["type"] == "webhook.test"
    for page in (admin.get(here), admin.get("/ops/webhooks"), admin.get("/ops/audit")):
        assert not re.search(f"whsec_|{TOKEN}", page.text)

    support = staff_client(site, "support")
    for path in ("/ops/webhooks/add", f"{here}/rotate", f"{here}/remove"):
        assert support.act(path).status_code == 403
    assert 'method="post" action="/ops/webhooks' not in staff_client(site, "viewer").get(here).text
    assert "No endpoints yet" in admin.act(f"{here}/remove").text
    actions = [action.removesuffix("_webhook") for _, action, _ in audit_trail(site)]
    assert actions == ["add", "rotate", "test", "test", "remove"]


def test_the_pages_say_whether_the_app_was_told_and_replay_it(site, receiver, admin):
    def timeline():
        return text_of(admin.get(f"/ops/jobs/{job.id}"))

    earlier = site.send(to="bo@example.com")
    site.deliver()
    receiver.add_to(site).script = [Answer(500)]
    job, here = site.send(), page_of(site)
    site.deliver()
    assert "The app at" not in admin.get(f"/ops/jobs/{earlier.id}").text
    assert f"The app at {receiver.url} is yet to be told." in timeline()

    tell(site)
    assert "has not accepted this news yet, and we keep trying." in timeline()
    assert "Retrying It answered 500. 1 0" in text_of(admin.get("/ops/webhooks"))
    assert "1 event is due" in admin.act(f"{here}/replay").text
    tell(site)
    assert f"The app at {receiver.url} was told." in timeline()
    assert re.search("answered 200.*answered 500", text_of(admin.get(here)))
    assert "No events to show" in admin.get(f"{here}?owed=1").text

    admin.act(f"{here}/replay", **form_on(admin.get(here), f"{here}/replay"))
    assert "was told." in timeline()
    tell(site)
    assert len(receiver.accepted) == 2

    counted = admin.get(f"{here}?since=2020-01-01T00:00")
    assert "Replay 2 events" in counted.text
    admin.act(f"{here}/replay", **form_on(counted, f"{here}/replay"))
    tell(site)
    assert len(receiver.accepted) == 4
    assert admin.get(f"{here}?since=yesterday").status_code == 400


@pytest.mark.parametrize("door", ["page", "command"])
def test_a_test_event_that_is_accepted_ends_the_outage(site, receiver, admin, door):
    receiver.add_to(site).status = 500
    for name in ("ana", "leo", "mia"):
        site.send(to=f"{name}@example.com")
    site.deliver()
    wait_for(lambda: tell(site) or "Failing" in text_of(admin.get("/ops/webhooks")))
    with site.transaction() as conn:
        conn.execute(update(Webhook).values(due_at=datetime.now(UTC) + timedelta(minutes=30)))
    here = page_of(site)
    assert f'<a href="{here}">Open {receiver.url}</a>' in admin.get("/ops/").text
    assert "endpoint is failing" in admin.act(f"{here}/test").text

    receiver.status = 200
    if door == "page":
        admin.act(f"{here}/test")
    else:
        assert site.cli("webhook", "test", here.rpartition("/")[2]).exit_code == 0

    page = text_of(admin.get(here))
    assert ("StateWorking" in page, "endpoint is failing" in page) == (True, False)
    tell(site)
    assert receiver.types == ["email.sent"] * 3 + ["webhook.test"]
