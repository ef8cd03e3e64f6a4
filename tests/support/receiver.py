"""An app's webhook endpoint on loopback, and ways to send it what it is owed."""

import pytest

from app.runtime.installation import runtime
from tests.support.http_api import Answer, ApiServer
from tests.support.waiting import wait_for
from workers.webhooks import Webhooks


class Receiver(ApiServer):
    status = 200

    def __init__(self, tls_context=None):
        super().__init__(tls_context)
        self.accepted = []

    def answer(self, call):
        if self.status == 200:
            self.accepted.append(call.json)
        return Answer(self.status)

    def add_to(self, site, *options, path="/hook"):
        result = site.cli("webhook", "add", self.url + path, *options)
        assert result.exit_code == 0, result.output
        self.secret = result.stdout.removesuffix("\n")
        return self

    @property
    def types(self):
        return sorted(event["type"] for event in self.accepted)


@pytest.fixture
def receiver(site):
    """Not yet an endpoint: see `add_to`."""
    site.configure(WEBHOOKS_ALLOW_PRIVATE="true")
    with Receiver() as server:
        yield server


def tell(site):
    """Do a worker's part here, until no webhook is due, or the endpoint has failed."""
    webhooks = Webhooks("test", runtime(site.app), site.engine)
    wait_for(lambda: not webhooks.run_once(), what="the webhooks to end")
    webhooks.close(0)
