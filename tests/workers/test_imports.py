"""Nearly all of a worker's memory is imported code."""

import re
import tomllib

import pytest

from tests.support.processes import ROOT

NEEDED = {
    *("babel", "cryptography", "css_inline", "email_validator", "flask", "flask_mail"),
    *("flask_sqlalchemy", "humanize", "itsdangerous", "jinja2", "limits", "psycopg"),
    *("pydantic", "redis", "rq", "sqlalchemy", "structlog"),
}
UNNEEDED = (
    "app.api",
    "app.dashboard",
    "app.local",
    "app.wiring.website",
    "app.accounts.pages",
    "dns",
)


@pytest.mark.backend("sqlite")
def test_a_worker_that_sends_over_smtp_imports_no_page_and_no_library_beyond_these(site, smtp):
    site.send("payment_notice", locale="es")

    worker = site.start("acuse", "worker", "--burst", PYTHONPROFILEIMPORTTIME="1")

    assert (worker.wait(), len(smtp.received)) == (0, 1)
    imported = set(re.findall(r"(?m)^import time:.*\| +(\S+)$", worker.output))
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    libraries = {re.match(r"[\w-]+", line)[0].replace("-", "_") for line in declared}
    assert imported & libraries == NEEDED
    assert imported.isdisjoint(UNNEEDED)
