"""kill -9 while a provider's API holds its reply, and another worker after it."""

import pytest

from tests.faults.reckoning import SENT_ONCE, Fate, reckon
from tests.providers.apis import APIS
from tests.support.smtp_script import Gate

pytestmark = pytest.mark.backend("postgresql")


def kill_while_sending(site, api):
    api.script.append(gate := Gate())
    worker = site.start_worker()
    assert gate.reached.wait(60)
    worker.kill()
    gate.open()
    site.travel(seconds=31)


@pytest.mark.parametrize("name", ["resend", "postmark", "mailgun"])
def test_a_mail_in_flight_at_a_kill_is_sent_once_and_needs_no_person(site, name):
    with APIS[name]() as api:
        job = site.configure(**api.settings()).send()
        kill_while_sending(site, api)

        site.start_worker()

        assert reckon(site, api).fate(job) == SENT_ONCE


def test_a_mail_that_kills_each_worker_is_not_repeated_for_ever(site):
    with APIS["resend"]() as api:
        job = site.configure(**api.settings(), RETRY_INTERVALS="60").send()
        for _ in range(2):
            kill_while_sending(site, api)

        site.start_worker()

        assert reckon(site, api).fate(job) == Fate("unknown_outcome", copies=1, maybe_sent=True)
