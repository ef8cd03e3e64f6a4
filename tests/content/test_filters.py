import re

import pytest

from app.content.rendering import RenderError
from tests.content.test_rendering import branded, own_kind

VALUES = {"total": 1234.5, "day": "2027-01-31", "at": "2027-01-31T23:30:00Z", "paid": True}


@pytest.fixture(scope="module")
def renderer():
    return branded()


@pytest.mark.parametrize(
    ("locale", "expression", "shown"),
    [
        ("es", "total | money('EUR')", "1.234,50\xa0€"),
        ("en", "total | string | money('usd')", "$1,234.50"),
        ("pt-BR", "total | money('BRL')", "R$\xa01.234,50"),
        ("de-ZZ", "total | number", "1.234,5"),
        ("tlh", "(total / 10000) | number", "0.12345"),
        ("es", "day | date", "31 de enero de 2027"),
        ("en", "day | date(zone='America/Lima')", "January 31, 2027"),
        ("en", "at | date('short', zone='Asia/Tokyo')", "2/1/27"),
        ("es", "at | datetime('d MMM, HH:mm', zone='Europe/Madrid')", "1 feb, 00:30"),
        ("en", "paid", "true"),
        ("en", "(not paid) | line", "false"),
    ],
)
def test_values_are_shown_in_the_mails_language(tmp_path, locale, expression, shown):
    own = own_kind(tmp_path, "{{ " + expression + " }}", locales=[locale])
    assert own.render("own", 1, locale, VALUES).text == shown + "\n"


def test_an_imported_macro_knows_the_language_of_each_mail(tmp_path):
    (tmp_path / "rows.txt").write_text("{% macro row(n) %}{{ n | number }}{% endmacro %}")
    own = own_kind(tmp_path, "{% from 'rows.txt' import row %}{{ row(total) }}", "", ["en", "es"])
    shown = [own.render("own", 1, locale, VALUES).text for locale in ("en", "es")]
    assert shown == ["1,234.5\n", "1.234,5\n"]


@pytest.mark.parametrize(
    ("expression", "value", "complaint"),
    [
        ("odd | money('EUR')", "19,90", "a number"),
        ("odd | money('EUR')", "NaN", "a number"),
        ("odd | money('EUR')", 1e99, "a number"),
        ("odd | number", True, "a number"),
        ("total | money(odd)", "euros", "a currency code"),
        ("odd | date", "31/01/2027", "a date"),
        ("odd | datetime", 1801438200, "a date"),
        ("at | date(zone=odd)", "../Madrid", "a time zone"),
    ],
)
def test_a_value_that_cannot_be_formatted_is_refused_by_name(
    tmp_path, expression, value, complaint
):
    with pytest.raises(RenderError, match=f"'odd' must be {complaint}"):
        own_kind(tmp_path, "{{ " + expression + " }}").check(
            "own", 1, "en", VALUES | {"odd": value}
        )


def test_a_secret_amount_is_masked_in_a_preview(tmp_path):
    own = own_kind(tmp_path, "{{ pay | money('EUR') }}", settings='secrets = ["pay"]')
    assert own.preview("own", 1, "en", {}).text == "••••••••\n"


def test_no_break_spaces_are_kept(renderer):
    values = {"name": "Ana\xa0 \tM.", "amount": "1\u202f234,50\xa0€", "invoice": "Nº\xa042"}
    mail = renderer.render("payment_notice", 1, "en", values)
    assert mail.subject.endswith("Nº\xa042")
    assert "1\u202f234,50\xa0€" in mail.text
    assert mail.text.startswith("Hello Ana\xa0 M.,")


@pytest.mark.parametrize(
    ("body", "links"),
    [
        ("See https://example.com/a?b=1&c=2.", ["https://example.com/a?b=1&amp;c=2"]),
        ("¡Mira «https://example.com/año»!", ["https://example.com/año"]),
        ("Go (HTTP://example.com/a_(b))!", ["HTTP://example.com/a_(b)"]),
        (
            "www.example.com!\nhttps://example.org",
            ["https://www.example.com", "https://example.org"],
        ),
        ('https://example.com/"><b>x', ["https://example.com/"]),
        ("javascript:go() awww.nice https:// notes.txt", []),
    ],
)
def test_a_url_in_a_marketing_body_is_a_link(renderer, body, links):
    values = {"subject": "News", "body": body}
    mail = renderer.render("marketing", renderer.kinds["marketing"].version, "es", values)
    assert re.findall(r'<a href="([^"]*)"', mail.html) == links
    assert "<b>" not in mail.html
    assert body in mail.text
    assert "<a " not in renderer.render("marketing", 1, "es", values).html
