"""A worker runs without the pages."""

import re

import pytest

UNNEEDED = (
    "app.api",
    "app.dashboard",
    "app.local",
    "app.wiring.website",
    "app.accounts.pages",
    "dns",
)


@pytest.mark.backend("sqlite")
def test_a_worker_that_sends_over_smtp_imports_no_page(site, smtp):
    site.send("payment_notice", locale="es")

    worker = site.start("acuse", "worker", "--burst", PYTHONPROFILEIMPORTTIME="1")

    assert (worker.wait(), len(smtp.received)) == (0, 1)
    imported = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", worker.output))
    assert "workers.deliver" in imported
    assert imported.isdisjoint(UNNEEDED)
