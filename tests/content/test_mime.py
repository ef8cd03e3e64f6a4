import email
import email.policy
import re

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from app.base.setting_types import split_sender
from app.content import mime
from app.content.rendering import RenderError
from app.intake.email_request import Attachment
from app.mime.headers import Mailbox

ANY_TEXT = st.text(st.characters(exclude_categories=["Cs"]))
# The renderer folds a subject to one line of at most 200 characters.
ONE_LINE = st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp"]), max_size=200)


def encode(subject="Hi", text="Text", html="<p>", sender="a@example.com", headers=None, files=()):
    fields = {
        "From": [Mailbox(*split_sender(sender))],
        "Reply-To": [Mailbox("Help, Inc.", "help@example.com")],
        "Subject": subject,
        "Message-ID": "<job_1@example.com>",
    }
    return mime.message(fields | (headers or {}), mime.body(text, html), files)


def lines(text):
    return re.split(r"\r\n|\r|\n", text)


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
    read = [lines(part.get_content()) for part in message.walk() if not part.is_multipart()]
    assert read == [lines(part) for part in [*filter(None, (text, html))] or [""]]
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


@given(ANY_TEXT)
def test_a_text_alone_reads_back_and_ends_its_last_line(text):
    raw = encode(text=text, html=None)

    assert lines(parse(raw).get_content()) == lines(text)
    assert raw.endswith(b"\r\n")


def test_mostly_ascii_text_is_quoted_printable_and_other_text_is_base64():
    parts = parse(encode(text="Confirma tu dirección", html="שלום עולם")).iter_parts()

    assert [part["Content-Transfer-Encoding"] for part in parts] == ["quoted-printable", "base64"]


@pytest.mark.parametrize("value", ['{"a": "b c"} ' * 299 + "end", "x" * 3000, "é " * 500 + "é"])
def test_a_long_header_is_folded_and_reads_back(value):
    raw = encode(headers={"X-Metadata": value})

    assert parse(raw)["X-Metadata"] == value
    assert max(map(len, raw.split(b"\r\n"))) <= 998


@pytest.mark.parametrize("name", ["ñ" * 250 + ".pdf", 'a "b"; c\\.pdf', "請求書.pdf"])
def test_a_files_name_and_bytes_read_back(name):
    file = Attachment(filename=name, content=b"\0\r\n.\n", content_type="application/pdf")

    (part,) = parse(encode(files=[file])).iter_attachments()

    assert (part.get_filename(), part.get_content()) == (name, file.content)


def test_an_attached_mail_of_our_own_stays_inside_its_part():
    file = Attachment(filename="a.eml", content=encode("Inner"), content_type="message/rfc822")

    (part,) = parse(encode(files=[file])).iter_attachments()

    assert part.get_content()["Subject"] == "Inner"
    assert part.get_content().get_body(["plain"]).get_content() == "Text"


@pytest.mark.parametrize(("text", "html", "kept"), [("Hi", "", "plain"), ("", "<p>Hi", "html")])
def test_an_empty_part_does_not_hide_the_other(text, html, kept):
    assert parse(encode(text=text, html=html)).get_content_type() == f"text/{kept}"


@pytest.mark.parametrize(
    ("name", "content_type"),
    [
        ("=?utf-8?q?a=0D=0AX:_y?=", "text/plain"),
        ("a", 'text/plain; name="=?utf-8?q?a=0AX:_y?="'),
        ("a\fb", "text/plain"),
        ("a", "text/plain; b*"),
    ],
)
def test_a_files_name_or_type_cannot_add_a_header(name, content_type):
    with pytest.raises(RenderError, match="name or type"):
        encode(files=[Attachment(filename=name, content=b"", content_type=content_type)])
