"""What the API's tests send, and how they read an error."""

from app.api.keys import create_key

EMAILS = "/api/v1/emails"
BATCH = f"{EMAILS}/batch"
SUPPRESSIONS = "/api/v1/suppressions"
ERASURES = "/api/v1/erasures"
KINDS = "/api/v1/kinds"


def key_for(site, scope, name="shop"):
    with site.transaction() as conn:
        return create_key(conn, name, scope)


def client_with(site, key):
    """A client that sends the key with every request."""
    client = site.app.test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {key}"
    return client


def welcome(to="ana@example.com", **fields):
    return {"kind": "welcome", "to": to} | fields


def notice(**fields):
    return {
        "kind": "payment_notice",
        "to": "ana@example.com",
        "variables": {"name": "Ana", "amount": "19,00 €", "invoice": "42"},
    } | fields


def error_of(reply):
    """Status, code and field, once the reply is seen to have the one error shape."""
    assert [*reply.json] == ["error"]
    error = reply.json["error"]
    assert sorted(error) == ["code", "field", "message"]
    assert error["message"]
    return reply.status_code, error["code"], error["field"]
