"""The recipes of docs/context.md, run from that page's text in real apps."""

from pathlib import Path

import pytest
import requests

from tests.clients.shops import start_shop
from tests.support.docs import example
from tests.support.requirements import need
from tests.support.waiting import wait_for

pytestmark = pytest.mark.backend("sqlite")

ANA, LEO = "ana@example.com", "leo@example.com"
RAILS = ("rails_shop.rb", "initializers/acuse.rb", "shop#")


@pytest.mark.parametrize(
    ("script", "recipe", "controller", "deliver"),
    [
        ("django_shop.py", "# settings.py", "", ""),
        ("flask_shop.py", "AcuseMail", "", ""),
        (*RAILS, "deliver_now"),
        (*RAILS, "deliver_later"),
    ],
)
def test_every_mail_gets_its_context_and_a_rolled_back_signup_sends_nothing(
    site, script, recipe, controller, deliver
):
    if deliver:
        need("rails")
    Path(site.folder, "acuse.py").write_text(example("context.md", "# acuse.py"))
    (path := Path(site.folder, "recipe")).write_text(example("context.md", recipe))
    shop = start_shop(site, script, RECIPE=str(path), DELIVER=deliver)

    def post(route, jobs, request_id=None, **form):
        headers = {"X-Request-ID": request_id}
        reply = requests.post(f"{shop}/{route}", form, headers=headers, timeout=60)
        wait_for(lambda: len(site.jobs()) >= jobs, what=f"the mail of {route}")
        return reply

    assert post("signup", 0, email="eva@example.com", then="raise").status_code == 500
    assert post("signup", 0, email="ida@example.com", then="roll back").status_code == 200
    user_id = post("signup", 1, "request-1", email=ANA, then="commit").text
    post("remind", 2, email=ANA)
    # Ana's id must not end up on Leo's job.
    post("remind", 4, "request-3", email=[ANA, LEO])

    welcome, reminder, *shared = site.jobs()
    assert [(job.recipient, job.user_id, job.trigger) for job in (welcome, reminder)] == [
        (ANA, user_id, f"{controller}signup"),
        (ANA, user_id, f"{controller}remind"),
    ]
    assert (welcome.request_id, len(reminder.request_id) >= 32) == ("request-1", True)
    assert [(job.user_id, job.request_id) for job in shared] == [(None, "request-3")] * 2
