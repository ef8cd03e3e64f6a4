"""What is read from a mail's bytes, in the forms that mailers write."""

import base64
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from app.content import ready_made
from app.mime.body import as_html, body_of
from app.mime.headers import Unreadable, head_of, mailboxes_in, text_of
from app.mime.parts import parse


def part(content_type, content, *more):
    return "\r\n".join([f"Content-Type: {content_type}", *more, "", content])


def multipart(subtype, *parts):
    mark = f"--{subtype}{len(''.join(parts))}"
    content = "".join(f"{mark}\r\n{one}\r\n" for one in parts) + f"{mark}--\r\n"
    return part(f"multipart/{subtype}; boundary={mark[2:]}", content)


def plain(text, *more):
    return part("text/plain", text, *more)


def html(text):
    return part("text/html", text)


IMAGE = part("image/png", "PNG", "Content-Disposition: inline; filename=a.png")


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("GB2312", "gbk", "朱镕基的订单"),
        ("euc-kr", "cp949", "햏 주문"),
        ("Shift_JIS", "cp932", "㈱山﨑"),
        ("latin1", "cp1252", "„5 €“"),
        ("tis-620", "cp874", "สวัสดี…"),
        ("ISO-8859-8-I", "iso8859-8", "שלום"),
        ("iso-2022-jp", "iso2022_jp", "注文"),
        ("utf-16", "utf-16", "año"),
        ("us-ascii", "utf-8", "año"),
        ("ANSI_X3.4-1968", "utf-8", "año"),
        ("gbk", "gb18030", "㐀 €"),
        ("Big5", "cp950", "收據 €"),
        ("ISO-2022-JP", "iso2022_jp_ext", "ｱ注文"),
        ("latin-1", "cp1252", "año €"),
        ("cp932", "cp932", "㈱山﨑"),
        ("cp850", "cp850", "año"),
        ("utf_8", "utf-8", "año"),
        ("utf-7", "utf-7", "año"),
        ("iso-2022-kr", "iso2022_kr", "주문"),
    ],
)
def test_a_charsets_label_is_read_as_mailers_mean_it(label, codec, text):
    encoded = base64.b64encode(text.encode(codec)).decode()
    escaped = "".join(f"%{byte:02X}" for byte in text.encode(codec))
    mail = f"Subject: Re: =?{label}?B?{encoded}?= 1\r\n" + multipart(
        "mixed",
        part(f"text/plain; charset={label}", encoded, "Content-Transfer-Encoding: BASE64"),
        part(f"image/png; name*={label}''{escaped}", ""),
    )

    body = body_of(mail.encode())

    assert text_of(body.head, "Subject") == f"Re: {text} 1"
    assert (body.text, body.files[0].filename) == (text, text)


@pytest.mark.parametrize(
    ("written", "text"),
    [
        (b"=?windows-1252?q?Caf\xe9_\x80?=", "Café €"),
        ("año =?utf-8?q?año?= \\u0041".encode(), "año año \\u0041"),
        (b"=?utf-8?q?a=C3?=\r\n =?UTF-8?b?sW8?=", "año"),
        (b"=?utf-8*es?q?one=0D=0Atwo=0A?=", "one two"),
        (b"=?klingon?q?Qapla?=", "=?klingon?q?Qapla?="),
        (b"=?punycode?q?a-?=", "=?punycode?q?a-?="),
        (b"=?utf-7?q?a+2AA-?=", "a\ufffd"),
        (b"=?utf-8?b?a?=", "=?utf-8?b?a?="),
    ],
)
def test_a_header_becomes_one_line_of_text(written, text):
    assert text_of(head_of(b"Subject: %s\r\n" % written), "Subject") == text


@pytest.mark.parametrize(
    ("written", "names"),
    [
        ("Big Shop, Inc. <a@x.example>", ["Big Shop, Inc."]),
        ("b@x.example, Paz, Ana <a@x.example>, Leo <c@x.example>", ["", "Paz, Ana", "Leo"]),
        ('"a, b, c <d" <a@x.example>, b@x.example (Paz, M)', ["a, b, c <d", "Paz, M"]),
        ("b@x.example (Paz, M), Acme, Inc. (EU) <a@x.example>", ["Paz, M", "Acme, Inc. (EU)"]),
        ("[Acme] Shop <a@x.example>, Acme: Help <b@x.example>", ["[Acme] Shop", "Acme: Help"]),
        ("Team: Ana <a@x.example>, Leo <b@x.example>;", ["Ana", "Leo"]),
    ],
)
def test_a_comma_in_a_name_makes_no_second_address(written, names):
    assert [one.name for one in mailboxes_in(head_of(f"To: {written}".encode()), "To")] == names


@pytest.mark.parametrize(
    ("mail", "text", "shown_html", "files"),
    [
        (multipart("mixed", plain("1"), IMAGE, plain("2")), "1\r\n2", "", ["a.png"]),
        (multipart("alternative", plain("1"), plain("2"), html("3")), "2", "3", []),
        (
            multipart("alternative", plain("1"), multipart("mixed", html("2"), IMAGE, html("3"))),
            "1",
            "2\r\n3",
            ["a.png"],
        ),
        (
            multipart("mixed", multipart("alternative", plain("1"), html("2")), plain("<3")),
            "1\r\n<3",
            "2\r\n" + as_html("<3"),
            [],
        ),
        (part("text/html; name=mail.html", "1"), "", "1", []),
        (plain("1", "Content-Disposition: attachment; filename=a.txt"), "", "", ["a.txt"]),
        (
            multipart("mixed", plain("1"), plain("2", "Content-Disposition: inline; filename=b")),
            "1",
            "",
            ["b"],
        ),
        (multipart("mixed", part("text/html; name=mail.html", "1"), IMAGE), "", "1", ["a.png"]),
        (multipart("alternative", part("text/x-amp-html", "1"), html("2")), "", "2", []),
        (part("text/html charset=utf-8", "ñ"), "", "ñ", []),
        (plain("MQ==", "Content-Transfer-Encoding: base64;"), "1", "", []),
        (part("multipart/alternative", "1"), "1", "", []),
        (part("multipart/related; boundary=x", "1"), "1", "", []),
        (part("multipart/mixed; boundary=a=b/c", "--a=b/c\r\nNo head\r\n"), "No head\r\n", "", []),
    ],
)
def test_every_text_is_in_the_body_in_its_order(mail, text, shown_html, files):
    for line_end in ("\r\n", "\n"):
        body = body_of(mail.replace("\r\n", line_end).encode())

        assert (body.text.splitlines(), body.html) == (text.splitlines(), shown_html)
        assert [file.filename for file in body.files] == files


@pytest.mark.parametrize(
    ("parameters", "lines", "meant"),
    [
        ("format=flowed; DelSp=Yes", "Go  \nhttp://a/b \nc\nNow", "Go http://a/bc\nNow"),
        ("format=flowed", "a \n From b \n-- \nc", "a From b \n-- \nc"),
        ("format=flowed", "> a \n> b \n>> c\n >d\n", "> a b \n>> c\n>d\n"),
        ("format=fixed", "a \n b", "a \n b"),
    ],
)
def test_flowed_text_is_joined_again(parameters, lines, meant):
    mail = part(f"text/plain; {parameters}", lines.replace("\n", "\r\n"))

    assert parse(mail.encode()).text == meant.replace("\n", "\r\n")


@pytest.mark.parametrize("label", ["latin1 (Western)", "'latin1'"])
def test_a_label_is_read_without_what_stands_around_it(label):
    assert parse(part(f"text/plain; charset={label}", "año").encode("latin1")).text == "año"


def test_a_mail_whose_lines_all_end_in_cr_alone_is_taken():
    assert ready_made.read(b"To: a@b.c\rSubject: Hi\r\rText").head["Subject"] == "Hi"


def test_a_mail_at_the_limit_for_headers_is_still_read_with_ours_added():
    full = (b"X-A: " + b"a" * 9993 + b"\r\n") * 20 + b"\r\nText\r\n"
    ours = b"X-Acuse-Job: job_1\r\n"

    assert body_of(ours + ready_made.read(full).mime).text == "Text\r\n"
    with pytest.raises(Unreadable, match="all together 200,000"):
        ready_made.read(ours + full)


PIECES = st.sampled_from(
    [
        *("\r\n", "\n", "\r", " ", ";", '"', "\\", "(", ",", "<", ">", "@", "=", "*", "'", "%ff"),
        *("From: ", "Subject: ", "=?utf-8?b?", "=?gbk?q?", "?=", "é", "\udcff", "\0", "--b", "--"),
        *("Content-Type: multipart/mixed; boundary=b", "Content-Type: text/plain", "name*0*="),
        *("name*=", "charset*=", "format=flowed", "Content-Transfer-Encoding: ", "base64", "uue"),
    ]
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(PIECES, max_size=30))
def test_whatever_is_accepted_can_be_read_to_its_end(pieces):
    mail = None
    with suppress(Unreadable):
        mail = ready_made.read(("From: " + "".join(pieces)).encode(errors="surrogateescape"))

    if mail:
        body = body_of(mail.mime)
        names = [one.name for one in mailboxes_in(body.head, "From")]
        lines = "".join([text_of(body.head, "Subject"), *names, *(f.filename for f in body.files)])
        assert not {*b"\r\n\0"} & {*lines.encode()}
        assert len((body.text + body.html).encode()) <= 3 * len(mail.mime)
