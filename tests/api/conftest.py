import pytest

from tests.api.calls import client_with, key_for


@pytest.fixture
def key(site):
    return key_for(site, "send")


@pytest.fixture
def api(site, key):
    return client_with(site, key)


@pytest.fixture
def admin(site):
    return client_with(site, key_for(site, "admin", "office"))
