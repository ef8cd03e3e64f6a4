import pytest

from app.api.keys import create_key


@pytest.fixture
def key(site):
    with site.transaction() as conn:
        return create_key(conn, "shop", "send")


@pytest.fixture
def api(site, key):
    """A client that sends the key with every request."""
    client = site.app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {key}"
    return client
