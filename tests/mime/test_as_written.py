"""The reader gets what the app wrote: by the APIs that rebuild a mail, and on the job's page."""

import base64
import os
import re
from html import unescape
from pathlib import Path

import pytest

from app.mime.body import body_of
from tests.dashboard.conftest import support  # noqa: F401
from tests.providers.apis import only
from tests.providers.conftest import api, http_site  # noqa: F401

# ruff: noqa: F811 (the fixtures above)

FORWARDED = b"From old@example.net Mon Jan  7 10:00:00 2030\r\nTo: a@b.c, \r\n\td@e.f\r\n\r\nOld"
MAIL = b"""From: Big Shop, Inc. <shop@acuse.example.com>
Subject: =?tis-620?q?\xca\xc7\xd1\xca\xb4\xd5=0A?=
Content-Type: multipart/mixed; boundary=b=1

--b=1
Content-Type: image/png; name=logo.png
Content-Disposition: attachment
Content-ID: <logo>

PNG
--b=1
Content-Type: multipart/alternative; boundary=c

--c
Content-Type: text/plain; charset=latin1; format=flowed; delsp=yes

5 \x80 at shop.exam\x20
ple.com
--c
Content-Type: text/html; charset=latin1

5 \x80 <img src="cid:logo">
--c--
--b=1
Content-Type: text/csv; charset=latin1; name=towns.csv

C\xe1diz
--b=1
Content-Type: message/rfc822

%s
--b=1

Thank you.
--b=1--
""" % FORWARDED  # fmt: skip


@only("ses", "mailgun")
def test_an_api_that_takes_mime_gets_the_body_byte_for_byte(http_site, api):
    http_site.send("welcome", mime=MAIL)
    http_site.deliver()

    assert api.received[0].raw.endswith(re.sub(rb"\r?\n", b"\r\n", MAIL).partition(b"\r\n")[2])


@only("resend", "postmark", "sendgrid")
def test_a_mail_in_odd_forms_arrives_and_shows_as_it_was_meant(http_site, api, support):
    job = http_site.send("welcome", mime=MAIL)
    http_site.deliver()

    (got,) = api.received
    assert (job.subject, got.message["Subject"]) == ("สวัสดี", "สวัสดี")
    assert [one.display_name for one in got.message["From"].addresses] == ["Big Shop, Inc."]
    assert got.text == "5 € at shop.example.com\nThank you.\n"
    files = {part.get_filename(): part for part in got.message.walk()}
    assert files["logo.png"]["Content-ID"] == "<logo>"
    towns = files["towns.csv"]
    assert towns.get_payload(decode=True).decode(towns.get_param("charset", "utf-8-sig")) == "Cádiz"
    assert base64.b64encode(FORWARDED) in api.posts[0].body
    for html in (got.html, support.get(f"/ops/jobs/{job.id}/body").text):
        assert html.index("5 €") < html.index("<img") < html.index("Thank you.")


@only("resend", "postmark", "sendgrid")
def test_the_outside_cases_arrive_as_their_page_shows_them(http_site, api, support):
    if not (folder := os.environ.get("CASES_DIR")):
        pytest.skip("CASES_DIR names no folder with mime/")
    for path in sorted(Path(folder, "mime").glob("*.eml")):
        mime = path.read_bytes().replace(b"@example.com>", b"@acuse.example.com>")
        job = http_site.send("welcome", mime=mime)
        http_site.deliver()

        got, page = api.received.pop(), unescape(support.get(f"/ops/jobs/{job.id}/body").text)
        words = got.text.split()
        assert got.message["Subject"] == job.subject, path.name
        assert "\ufffd" not in job.subject + page, path.name
        assert words or got.html, path.name
        assert all(word in page for word in words), path.name


@pytest.mark.parametrize("block_size", [1, 2, 3, 59, 100, 1000])
def test_base64_that_was_encoded_block_by_block_is_read_to_its_end(block_size):
    content = bytes(range(256))
    blocks = [content[at : at + block_size] for at in range(0, len(content), block_size)]
    head = b"Content-Type: application/pdf\nContent-Transfer-Encoding: base64\n\n"
    mime = (head + b"".join(map(base64.encodebytes, blocks))).replace(b"\n", b"\r\n")

    assert body_of(mime).whole.content == content
    assert body_of(mime + b"A list's footer: https://a.example/?b=c\r\n").whole.content == content
