"""Headers that both the app and Acuse would set."""

import json

import pytest

from app.mime.headers import head_of
from app.providers.smtp.own_headers import with_own_headers
from tests.providers.apis import only
from tests.providers.conftest import api, http_site  # noqa: F401

# ruff: noqa: F811 (the fixtures above)

MAIL = {"subject": "News", "text": "Some news.", "variables": None}
ASKED = {"category": "news", "unique_args": {"order": 7, "job_id": "theirs"}, "asm_group_id": 3}


def test_an_apps_own_unsubscribe_link_is_kept_and_not_called_one_click(site, smtp):
    site.send("marketing", **MAIL, headers={"List-Unsubscribe": "<https://shop.example/leave>"})
    site.deliver()

    message = smtp.received[0].message
    assert message.get_all("List-Unsubscribe") == ["<https://shop.example/leave>"]
    assert "List-Unsubscribe-Post" not in message


def test_an_apps_smtpapi_is_merged_with_ours(site, smtp):
    site.configure(MAIL_PROVIDER="sendgrid")
    asked = ASKED | {"to": ["Ana <ana@example.com>"], "sub": {f"-{n}-": ["x"] for n in range(200)}}
    job = site.send(**MAIL, headers={"x-smtpapi": json.dumps(asked)})
    site.deliver()

    (header,) = smtp.received[0].message.get_all("X-SMTPAPI")
    merged = json.loads(header)
    assert merged.items() >= (asked | {"unique_args": {"order": 7, "job_id": job.id}}).items()
    assert max(map(len, smtp.received[0].raw.splitlines())) <= 998


@only("sendgrid")
def test_sendgrids_api_gets_it_as_fields_or_says_what_it_cannot_do(http_site, api):
    job = http_site.send(**MAIL, headers={"X-SMTPAPI": json.dumps(ASKED)})
    filled = {"subject": "Hi -name-", "headers": {"X-SMTPAPI": '{"sub": {"-name-": ["Ana"]}}'}}
    other = http_site.send(**MAIL | filled)
    http_site.deliver()

    (posted,) = [json.loads(post.body) for post in api.posts]
    assert posted["custom_args"] == {"order": "7", "job_id": job.id}
    assert (posted["categories"], posted["asm"]) == (["news"], {"group_id": 3})
    assert "X-SMTPAPI" not in posted["headers"]
    assert "X-SMTPAPI fills in" in http_site.job(other).last_error


@pytest.mark.parametrize(
    ("name", "theirs", "ours", "sent"),
    [
        ("X-SES-MESSAGE-TAGS", "plan=pro, job_id=0", "job_id=1", "job_id=1, plan=pro"),
        ("X-SES-CONFIGURATION-SET", "theirs", "ours", "theirs"),
        ("X-PM-TrackLinks", "HtmlAndText", "None", "None"),
        ("X-Mailgun-Variables", "not JSON", '{"job_id": "1"}', '{ "job_id": "1" }'),
    ],
)
def test_each_providers_header_leaves_once(name, theirs, ours, sent):
    mime = with_own_headers(f"{name.lower()}: {theirs}\r\n\r\nHi\r\n".encode(), {name: ours})

    assert head_of(mime).items() == [(name, sent)]
