import pytest
import schemathesis
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode, checks

from app.api.openapi import EXAMPLE
from tests.api.calls import BATCH, EMAILS, ERASURES, KINDS, SUPPRESSIONS, key_for, welcome

SPEC = "/api/v1/openapi.json"
CHECKS = [
    checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_schema_conformance,
]


@pytest.fixture
def schema(site):
    return schemathesis.openapi.from_wsgi(SPEC, site.app)


@pytest.mark.backend("sqlite")
def test_the_spec_is_valid_public_and_holds_the_apis_routes_alone(site, schema):
    spec = site.app.test_client().get(SPEC).json

    schema.validate()
    assert {path: sorted(item) for path, item in spec["paths"].items()} == {
        EMAILS: ["get", "post"],
        BATCH: ["post"],
        EMAILS + "/{id}": ["get"],
        EMAILS + "/{id}/cancel": ["post"],
        EMAILS + "/{id}/requeue": ["post"],
        SUPPRESSIONS: ["get", "post"],
        SUPPRESSIONS + "/{address}": ["delete"],
        ERASURES: ["post"],
        "/api/v1/bounces": ["post"],
        KINDS: ["get"],
        "/api/v1/events": ["get"],
        KINDS + "/{kind}/preview": ["post"],
    }
    assert spec["servers"] == [{"url": site.url}]


@pytest.mark.backend("sqlite")
def test_the_replies_about_a_real_job_match_the_spec(site, schema, key, smtp):
    def call(method, path, **case):
        headers = {"Authorization": f"Bearer {key}"}
        case |= {"media_type": "application/json"} if "body" in case else {}
        case = schema[EMAILS + path][method].Case(**case)
        return case.call_and_validate(headers=headers, checks=CHECKS)

    smtp.on("dot", "552 5.3.4 Message too large")
    job = {"path_parameters": {"id": call("POST", "", body=EXAMPLE).json()["id"]}}
    site.deliver()

    replies = [
        call("POST", "", body=EXAMPLE),
        call("POST", "/batch", body={"emails": [welcome(), welcome("nobody")]}),
        call("GET", "", query={"limit": 1}),
        call("POST", "/{id}/requeue", **job),
        call("POST", "/{id}/cancel", **job),
        call("GET", "/{id}", **job),
    ]
    assert [reply.status_code for reply in replies] == [200] * 6


@pytest.mark.backend("postgresql")
@pytest.mark.parametrize("mode", GenerationMode)
def test_generated_requests_get_only_the_replies_that_the_spec_describes(site, schema, mode):
    key = key_for(site, "admin")
    operations = [found.ok() for found in schema.get_all_operations()]
    # The generator cannot write a mail.
    operations = [operation for operation in operations if operation.path != "/api/v1/bounces"]
    if mode is GenerationMode.NEGATIVE:
        # Any text is a possible id, so the other routes have no invalid request.
        operations = [operation for operation in operations if operation.body or operation.query]

    @settings(max_examples=100, suppress_health_check=[*HealthCheck])
    @given(st.one_of(operation.as_strategy(generation_mode=mode) for operation in operations))
    def conforms(case):
        case.call_and_validate(headers={"Authorization": f"Bearer {key}"}, checks=CHECKS)

    conforms()
