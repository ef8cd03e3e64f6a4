import email
import email.policy

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from app.content import mime
from app.content.rendering import Rendered, RenderError

ANY_TEXT = st.text(st.characters(exclude_categories=["Cs"]))
# The renderer folds a subject to one line of at most 200 characters.
ONE_LINE = st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp"]), max_size=200)


def encode(subject="Hi", text="Text", html="<p>", sender="a@example.com", headers=None):
    return mime.encode(
        Rendered(subject, text, html),
        sender=sender,
        recipient="ana@example.com",
        reply_to="Help, Inc. <help@example.com>",
        message_id="<job_1@example.com>",
        headers=headers or {},
    )


def parse(raw):
    return email.message_from_bytes(raw, policy=email.policy.default)


@given(ONE_LINE, ANY_TEXT, ANY_TEXT)
@example("=?utf-8?q?x?=", ".\r\n.\n--=_job_1--", "é" * 5000)
@example(" padded  twice ", "", "")
@example("🎉" * 200, "\0", "\r")
def test_the_standard_parser_reads_back_every_subject_and_body(subject, text, html):
    raw = encode(subject, text, html)

    message = parse(raw)
    assert message["Subject"] == subject
    assert [part.get_content() for part in message.iter_parts()] == [text, html]
    assert not any(part.defects for part in message.walk())
    assert raw.isascii()
    assert max(map(len, raw.split(b"\r\n"))) <= 998


@pytest.mark.parametrize(
    ("sender", "name"),
    [
        ("mail@example.com", ""),
        ("Acme, Inc. <mail@example.com>", "Acme, Inc."),
        ('"Acme, Inc." <mail@example.com>', "Acme, Inc."),
        ("Peña & Hijos, S.L. <mail@example.com>", "Peña & Hijos, S.L."),
    ],
)
def test_the_senders_name_survives(sender, name):
    message = parse(encode(sender=sender))

    (mailbox,) = message["From"].addresses
    assert (mailbox.display_name, mailbox.addr_spec) == (name, "mail@example.com")
    assert message["Reply-To"].addresses[0].display_name == "Help, Inc."
    assert message.get_all("Message-ID") == ["<job_1@example.com>"]


def test_a_long_unsubscribe_header_is_left_as_it_is():
    value = f"<https://example.com/unsubscribe/{'a' * 200}>"

    assert f"List-Unsubscribe: {value}\r\n".encode() in encode(headers={"List-Unsubscribe": value})


def test_a_line_break_cannot_add_a_header():
    with pytest.raises(RenderError):
        encode(headers={"X-Tag": "a\r\nBcc: leo@example.com"})
