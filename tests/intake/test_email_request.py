import json
from datetime import UTC, datetime
from decimal import Decimal
from types import MappingProxyType
from uuid import UUID

import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.intake.email_request import LARGEST_VARIABLES, EmailRequest, InvalidEmail, parse_request

GOOD = {"kind": "welcome", "to": "ana@example.com"}


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("field", "given_value", "kept"),
    [
        ("user_id", 0, "0"),
        ("user_id", UUID(int=1), "00000000-0000-0000-0000-000000000001"),
        ("dedupe_key", " k ", "k"),
        ("trigger", "  ", None),
        ("variables", None, {}),
        ("variables", nested(10), nested(10)),
        ("variables", MappingProxyType({"a": (MappingProxyType({}),)}), {"a": [{}]}),
        ("send_at", "2027-01-31T10:00:00+01:00", datetime(2027, 1, 31, 9, tzinfo=UTC)),
        ("send_at", "2027-01-31 09:00Z", datetime(2027, 1, 31, 9, tzinfo=UTC)),
    ],
)
def test_a_field_is_kept_in_its_one_form(field, given_value, kept):
    assert getattr(parse_request(GOOD | {field: given_value}), field) == kept


@pytest.mark.parametrize(
    ("fields", "field", "cause"),
    [
        ({"to": [1]}, "to", "string"),
        ({"tags": {"plan": 1}}, "tags.plan", "string"),
        ({"tags": dict.fromkeys(map(str, range(51)), "")}, "tags", "at most 50"),
        ({"kind": "a\0"}, "kind", "NUL"),
        ({"user_id": True}, "user_id", "string"),
        ({"user_id": "\udc00"}, "user_id", "surrogate"),
        ({"dedupe_key": "k" * 256}, "dedupe_key", "255 characters"),
        ({"replace": "true"}, "replace", "true, false"),
        ({"variables": []}, "variables", "object"),
        ({"variables": nested(11)}, "variables.a", "10 levels"),
        ({"variables": {"a": circular()}}, "variables.a", "10 levels"),
        ({"variables": {1: "a"}}, "variables.1", "not text"),
        ({"variables": {"a\0": 1}}, "variables.a\ufffd", "NUL"),
        ({"variables": {"amount": Decimal(1)}}, "variables.amount", "pass it as text"),
        ({"variables": {"a": 10**100}}, "variables.a", "digits"),
        ({"secrets": {"link": 1}}, "secrets.link", "string"),
        ({"send_at": "2027-01-31T09:00:00"}, "send_at", "timezone"),
        ({"send_at": 1800000000}, "send_at", "ISO 8601"),
        ({"send_at": "1800000000"}, "send_at", "ISO 8601"),
        ({"expires_at": "9999-12-31T23:59:59-10:00"}, "expires_at", "years"),
    ],
)
def test_a_refusal_names_the_field_and_the_cause(fields, field, cause):
    with pytest.raises(InvalidEmail, match=cause) as refused:
        parse_request(GOOD | fields)
    assert refused.value.field == field


def test_a_misnamed_field_is_reported_before_the_one_that_it_leaves_missing():
    with pytest.raises(InvalidEmail, match=r"recipient is not a field\. They are: kind, to, "):
        parse_request({"kind": "welcome", "recipient": "ana@example.com"})


def test_the_recipient_is_required_and_kept_in_its_one_form(site):
    assert site.send(to=" Ana <ANA@Example.com> ").to == "ana@example.com"
    for to, cause in [(None, "to is required"), ("a@example.com, b@example.com", "more than one")]:
        with pytest.raises(InvalidEmail, match=cause) as refused:
            site.send(to=to)
        assert refused.value.field == "to"


def test_the_size_of_variables_is_counted_in_bytes():
    full = "é" * ((LARGEST_VARIABLES - len('{"a":""}')) // 2)
    assert parse_request(GOOD | {"variables": {"a": full}}).variables == {"a": full}
    with pytest.raises(InvalidEmail) as refused:
        parse_request(GOOD | {"variables": {"a": full + "x"}})
    assert refused.value.code == "too_large"


def test_a_secret_is_in_no_refusal_and_no_repr():
    with pytest.raises(InvalidEmail) as refused:
        parse_request(GOOD | {"secrets": {"link": "hunter2" * 1000}})
    kept = parse_request(GOOD | {"secrets": {"link": "hunter2"}})
    assert "hunter2" not in f"{refused.value!r} {refused.value.__context__} {kept!r}"


any_text = st.text(st.characters() | st.sampled_from("\0\ud800"), max_size=5)
any_json = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner) | st.dictionaries(any_text, inner),
    max_leaves=5,
)


@given(st.sampled_from([*EmailRequest.model_fields]) | any_text, any_json)
def test_any_value_is_refused_or_can_be_stored(field, value):
    try:
        text = str(dict(parse_request(GOOD | {field: value})))
    except InvalidEmail as error:
        text = error.message
    assert not any(mark in text for mark in ("\0", "\ud800", "\\x00", "\\ud800"))
