import http.client
import json
from contextlib import closing

import pytest
from sqlalchemy import select

from app.api import emails
from app.api.batches import LARGEST_BATCH
from app.api.reading import LARGEST_BODY
from app.outbox.models import SkippedRequest
from tests.api.calls import BATCH, EMAILS, error_of, notice, welcome
from tests.support.ports import free_port
from tests.support.staff import staff_client, text_of

sqlite = pytest.mark.backend("sqlite")
JSON = "application/json"


def with_variable(raw):
    return b'{"kind": "welcome", "to": "ana@example.com", "variables": {"x": ' + raw + b"}}"


def test_a_hostile_body_gets_a_4xx_that_names_the_cause(site, api):
    for body, status, cause in [
        (b"", 400, "empty"),
        (b'{"kind": ', 400, "line 1 column 10"),
        (with_variable(b'"\xff"'), 400, "UTF-8"),
        (with_variable(b"9" * 5000), 400, "digits"),
        (with_variable(b"[" * 100_000), 400, "nested"),
        (with_variable(b"[" * 500 + b"]" * 500), 422, "variables.x: is nested"),
        (with_variable(b"NaN"), 422, "not finite"),
        (with_variable(b"1e999"), 422, "not finite"),
        (with_variable(b'"\\u0000"'), 422, "NUL"),
        (with_variable(b'"\\ud800"'), 422, "surrogate"),
        (with_variable(b'"\xed\xa0\x80"'), 422, "surrogate"),
        (with_variable(b'"%s"' % (b"x" * 100_000)), 413, "100,000 bytes"),
        (b'{"\\ud800": 1}', 422, "surrogate"),
        (b"[]", 422, "object"),
    ]:
        reply = api.post(EMAILS, data=body, content_type=JSON)
        assert error_of(reply)[0] == status
        assert cause in reply.json["error"]["message"]
    assert site.jobs() == []


@sqlite
def test_what_a_kind_needs_is_refused_by_name(api):
    for fields, code, field in [
        (welcome(kind="wellcome"), "unknown_kind", "kind"),
        (notice(variables={"amount": "1"}), "bad_variable", "variables.invoice"),
        (welcome(kind="reset"), "bad_variable", "secrets.link"),
        (welcome(kind="reset", secrets={"link": "javascript:x"}), "bad_variable", "secrets.link"),
        (welcome(kind="reset", variables={"link": "x"}), "invalid_field", "variables.link"),
    ]:
        assert error_of(api.post(EMAILS, json=fields)) == (422, code, field)


def test_support_finds_a_refused_request_under_its_address(site, api):
    for fields in (notice(variables={}), notice(priority=1), welcome("\ud800@example.com")):
        assert api.post(EMAILS, json=fields).status_code == 422

    page = text_of(staff_client(site, "viewer").get("/ops/address?email=ana@example.com"))

    assert "had a missing or unusable field, and was refused" in page
    assert sum(times for (times,) in site.rows(select(SkippedRequest.count))) == 2


def test_hostile_paths_and_headers_get_a_4xx(api):
    for job_id in ("job_0", "%00", "%FF", "%ED%A0%80", "x" * 5000):
        for method, action in (("GET", ""), ("POST", "/cancel"), ("POST", "/requeue")):
            reply = api.open(f"{EMAILS}/{job_id}{action}", method=method)
            assert error_of(reply) == (404, "not_found", None)
    for key in ("a\0b", "\xff", "\xed\xa0\x80", "k" * 256):
        reply = api.post(EMAILS, json=welcome(), headers={"Idempotency-Key": key})
        assert error_of(reply)[:2] == (422, "invalid_field")


@sqlite
def test_unknown_paths_methods_and_content_types_have_the_one_error_shape(api):
    for path in ("/api", "/api/v2/emails", f"{EMAILS}/", f"{EMAILS}/a/b"):
        assert error_of(api.post(path)) == (404, "not_found", None)
    for method, path in (("DELETE", EMAILS), ("GET", BATCH), ("POST", "/api/v1/openapi.json")):
        assert error_of(api.open(path, method=method)) == (405, "method_not_allowed", None)
    assert api.get(BATCH).headers["Allow"] == "OPTIONS, POST"
    assert error_of(api.post(EMAILS, data=welcome())) == (415, "unsupported_media_type", None)
    assert api.get("/apiary").mimetype == "text/html"


@sqlite
def test_a_body_with_a_byte_order_mark_and_a_charset_is_read(api):
    body = json.dumps(welcome()).encode("utf-8-sig")
    assert api.post(EMAILS, data=body, content_type=f"{JSON}; charset=utf-8").status_code == 202


@sqlite
def test_size_limits_hold_to_the_byte_under_gunicorn_also_for_chunked_bodies(site, key):
    site.configure(MAX_MESSAGE_BYTES=2000).start_web()

    def post(path, body, **headers):
        with closing(http.client.HTTPConnection(site.url.split("/")[-1], timeout=60)) as line:
            headers |= {"Authorization": f"Bearer {key}", "Content-Type": JSON}
            line.request("POST", path, body, headers)
            reply = line.getresponse()
            return reply.status, json.load(reply).get("error", {}).get("code")

    for path, fields, largest, status in [
        (EMAILS, welcome(), LARGEST_BODY + 2000, 202),
        (BATCH, {"emails": []}, LARGEST_BATCH, 200),
    ]:
        full = json.dumps(fields).encode().ljust(largest)
        assert post(path, iter([full])) == (status, None)
        assert post(path, iter([full, b" "])) == (413, "too_large")
        assert post(path, full + b" ") == (413, "too_large")
        # No body follows, so this is answered from the header alone.
        assert post(path, None, **{"Content-Length": str(10 * largest)}) == (413, "too_large")


@sqlite
def test_with_the_database_away_the_answer_is_503(site):
    site.configure(DATABASE_URL=f"postgresql://acuse@127.0.0.1:{free_port()}/acuse")

    reply = site.app.test_client().get(EMAILS, headers={"Authorization": "Bearer k"})

    assert error_of(reply) == (503, "database_unavailable", None)
    assert reply.headers["Retry-After"] == "5"


@sqlite
def test_a_fault_of_ours_has_the_error_shape_and_gives_only_the_request_id(api, monkeypatch):
    monkeypatch.setattr(emails, "submit", lambda email, actor: {}["private"])

    reply = api.post(EMAILS, json=welcome())

    assert error_of(reply) == (500, "internal_error", None)
    assert reply.headers["X-Request-ID"] in reply.text
    assert "private" not in reply.text
