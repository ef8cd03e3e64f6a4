import os

import pytest

from app.providers import pace, ses
from tests.providers.apis import APIS


@pytest.fixture
def api(request, monkeypatch):
    """The stand-in that the test's parameter names."""
    with APIS[request.param]() as api:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        for name, value in api.environment().items():
            monkeypatch.setenv(name, value)
        ses._account.cache_clear()
        yield api
    ses._account.cache_clear()
    pace.rates.clear()


@pytest.fixture
def http_site(site, api):
    return site.configure(**api.settings())
