import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from app.content.kinds import load_kinds
from app.content.layout import Brand
from app.content.rendering import MAX_SUBJECT_LENGTH, BrokenKind, Renderer, RenderError

BUILT_IN = Path(__file__).parents[2] / "templates" / "emails"
BRAND = Brand("Acme & Co", "https://acme.example/", None, "#2563eb", None, accounts_enabled=True)
LINK = "https://acme.example/verify/s3cret?a=1&b=2"
UNSUBSCRIBE = "https://acme.example/unsubscribe/abc"
NOON = datetime(2027, 1, 31, 12, tzinfo=UTC)
EVERY_MAIL = [
    (kind.name, version, locale)
    for kind in load_kinds([BUILT_IN]).values()
    for version, locales in kind.versions.items()
    for locale in locales
]


@pytest.fixture(scope="module")
def renderer():
    return Renderer([BUILT_IN], BRAND)


def branded(**changes):
    return Renderer([BUILT_IN], replace(BRAND, **changes))


def own_kind(folder, text="Text", html="<p>HTML</p>", locales=("en",), settings=""):
    for locale in locales:
        (parts := folder / "own" / "v1" / locale).mkdir(parents=True)
        for part, source in {"subject.txt": "Hi", "body.txt": text, "body.html": html}.items():
            (parts / part).write_bytes(source.encode())
    (folder / "own" / "kind.toml").write_text(f"version = 1\n{settings}")
    return Renderer([folder, BUILT_IN], BRAND)


@pytest.mark.parametrize(("kind", "version", "locale"), EVERY_MAIL)
def test_every_mail_renders_with_its_samples(renderer, kind, version, locale):
    values = {**renderer.kinds[kind].sample, **renderer.sample_secrets(kind)}
    mail = renderer.render(kind, version, locale, values, queued_at=NOON)
    assert mail.subject
    assert "Acme & Co" in mail.text
    assert "Acme &amp; Co" in mail.html
    assert f'<html lang="{locale}">' in mail.html
    assert {"en": "Hello", "es": "Hola"}[locale] in mail.text
    assert not re.search(r"<|\n\n\n|\{[{%]", mail.text)
    assert re.search(r'<h1 style="[^"]*font-size', mail.html)
    assert "@media (prefers-color-scheme: dark)" in mail.html
    assert "@media (max-width: 480px)" in mail.html
    assert mail == renderer.render(kind, version, locale, values, queued_at=NOON)


@pytest.mark.parametrize("locale", ["en", "es"])
@pytest.mark.parametrize("kind", ["verification", "reset"])
def test_the_link_is_a_button_in_plain_and_the_first_url_of_the_text(renderer, kind, locale):
    mail = renderer.render(kind, 1, locale, {"link": LINK})
    escaped = LINK.replace("&", "&amp;")
    assert next(line for line in mail.text.splitlines() if "://" in line) == LINK
    assert mail.html.count(f'href="{escaped}"') == 2
    assert f">{escaped}</a>" in mail.html


@pytest.mark.parametrize("kind", ["verification", "reset"])
@pytest.mark.parametrize(
    ("locale", "hours", "promised"),
    [
        ("en", None, []),
        ("es", None, []),
        ("en", 1, ["1 hour"]),
        ("en", 24, ["24 hours"]),
        ("es", "1", ["1 hora"]),
        ("es", 24, ["24 horas"]),
    ],
)
def test_a_lifetime_is_promised_only_when_given(renderer, kind, locale, hours, promised):
    mail = renderer.render(kind, 1, locale, {"link": LINK, "valid_hours": hours})
    for part in (mail.text, mail.html):
        assert re.findall(r"\S* (?:hours?|horas?)\b", part) == promised


@pytest.mark.parametrize("locale", ["en", "es"])
@pytest.mark.parametrize(
    ("kind", "pages"), [("welcome", ["login"]), ("account_exists", ["login", "forgot"])]
)
def test_account_pages_are_linked_only_when_they_exist(renderer, kind, pages, locale):
    mail = renderer.render(kind, 1, locale, {})
    without = branded(accounts_enabled=False).render(kind, 1, locale, {})
    assert re.findall(r"https://acme.example/(\w*)", mail.text + mail.html) == pages * 2
    assert "://" not in without.text + without.html


@pytest.mark.parametrize(
    ("kind", "values", "variable"),
    [
        ("verification", {}, "link"),
        ("reset", {"link": None}, "link"),
        ("reset", {"link": "javascript:s3cret"}, "link"),
        ("reset", {"link": "/reset/s3cret"}, "link"),
        ("reset", {"link": "https:///s3cret"}, "link"),
        ("reset", {"link": "https://acme.example/s3cret\nmore"}, "link"),
        ("reset", {"link": ["s3cret"]}, "link"),
        ("welcome", {"name": {"first": "s3cret"}}, "name"),
        ("payment_notice", {"invoice": "s3cret"}, "amount"),
        ("payment_notice", {"name": "", "invoice_url": "", "invoice": 1, "amount": ""}, "amount"),
        ("payment_notice", {"invoice": 1, "amount": 1, "invoice_url": "s3cret"}, "invoice_url"),
        ("marketing", {"subject": " \n", "body": "s3cret"}, "subject"),
        ("marketing", {"subject": "s3cret", "body": ["s3cret"]}, "body"),
    ],
)
def test_a_missing_or_unusable_variable_is_named_and_never_quoted(renderer, kind, values, variable):
    for attempt in (renderer.render, renderer.check):
        with pytest.raises(RenderError, match=f"'{variable}'") as caught:
            attempt(kind, 1, "en", values)
        assert caught.value.variable == variable
        assert "s3cret" not in str(caught.value)


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("{{ order[code] }}", "'order' lacks a field"),
        ("{{ order.note }}", "must be text or a number"),
        ("{{ order.items }}", "must be text or a number"),
        ("\n{{ code.index('x') }}", "own/v1/en/body.txt, line 2: ValueError"),
        ("{% include code %}", "does not exist"),
        ("\n\n{% if %}", "own/v1/en/body.txt, line 3"),
        ("{{ [1, 2] | random }}", "No filter named 'random'"),
        ("{{ broken }}", "not valid UTF-8"),
    ],
)
def test_any_fault_in_a_template_is_explained_without_a_value(tmp_path, text, complaint):
    values = {"order": {"note": None}, "code": "s3cret", "broken": "s3cret\ud800"}
    with pytest.raises(RenderError, match=complaint) as caught:
        own_kind(tmp_path, text).check("own", 1, "en", values)
    assert "s3cret" not in str(caught.value)
    assert caught.value.__context__ is None


@pytest.mark.parametrize(
    ("kind", "version", "complaint"), [("nope", 1, "no kind 'nope'"), ("welcome", 9, "version 9")]
)
def test_an_unknown_kind_or_version_is_a_render_error(renderer, kind, version, complaint):
    with pytest.raises(RenderError, match=complaint):
        renderer.render(kind, version, "en", {})


@pytest.mark.parametrize("blank", [None, "", " "])
def test_a_blank_optional_variable_is_like_none_at_all(renderer, blank):
    needed = {"amount": 0, "invoice": 42}
    mail = renderer.render("payment_notice", 1, "en", needed)
    blanks = {"name": blank, "invoice_url": blank}
    assert renderer.render("payment_notice", 1, "en", needed | blanks) == mail
    assert mail.text.startswith("Hello,\n")
    assert "Amount paid: 0\n" in mail.text


def test_variables_stay_text_and_keep_their_paragraphs(renderer):
    values = {"name": "<i>", "subject": "A & <b>", "body": "<b>{{ 1 }}\r\ntwo\r\n \r\n\r\nthree\n"}
    mail = renderer.render("marketing", 1, "en", values)
    assert mail.subject == "A & <b>"
    assert mail.text.startswith("Hello <i>,\n\n<b>{{ 1 }}\ntwo\n\nthree\n\nAcme")
    assert not re.search("<[bi]>", mail.html)
    assert re.search(r">&lt;b&gt;\{\{ 1 \}\}<br>two</p>\s*<p[^>]*>three</p>", mail.html)


def test_the_subject_is_one_line_of_limited_length(renderer):
    def subject(invoice):
        return renderer.render("payment_notice", 1, "en", {"amount": 1, "invoice": invoice}).subject

    assert subject("a\r\nBcc: b\u2028c\x85d\x00e\x1bf\tg").endswith(" a Bcc: b c d e f g")
    assert len(subject("x" * 999)) == MAX_SUBJECT_LENGTH


def test_variables_cannot_shadow_what_the_layout_is_given(renderer):
    shadows = dict.fromkeys(["brand", "unsubscribe_url", "locale", "phrases", "button"], LINK)
    assert renderer.render("welcome", 1, "en", shadows) == renderer.render("welcome", 1, "en", {})


def test_the_footer_links_to_unsubscribe_when_given_a_link(renderer):
    mail = renderer.render("marketing", 1, "es", {"subject": "Hola", "body": "Hola"}, UNSUBSCRIBE)
    assert mail.text.endswith(f"Darte de baja:\n{UNSUBSCRIBE}\n")
    assert f'href="{UNSUBSCRIBE}"' in mail.html


def test_the_layout_shows_the_logo_and_the_reply_address():
    own = branded(logo_url="https://acme.example/logo.png", reply_to="Help <help@acme.example>")
    mail = own.render("welcome", 1, "en", {})
    assert re.search(
        r'<img [^>]*src="https://acme.example/logo.png" alt="Acme &amp; Co"', mail.html
    )
    assert 'href="mailto:help@acme.example"' in mail.html
    assert mail.text.endswith(" help@acme.example\n")


@pytest.mark.parametrize(
    ("color", "text"),
    [
        ("#2563eb", "#ffffff"),
        ("#FFD400", "#000000"),
        ("#747474", "#ffffff"),
        ("#777777", "#000000"),
    ],
)
def test_the_button_is_readable_on_any_brand_colour(color, text):
    html = branded(color=color).render("welcome", 1, "en", {}).html
    assert re.search(rf'bgcolor="{color}"[^>]*>\s*<a [^>]*color: ?{text}', html)


@pytest.mark.parametrize(
    ("locales", "wanted", "picked"),
    [
        *((("de", "en", "es"), wanted, "es") for wanted in ("es", "es-MX", "es_MX", " ES")),
        *((("de", "en", "es"), wanted, "en") for wanted in ("fr", "", None, "../es")),
        (("de", "es"), "fr", "de"),
        (("en", "pt", "pt-BR"), "pt_br", "pt-BR"),
        (("en", "pt", "pt-BR"), "pt-PT", "pt"),
        (("en", "pt-BR"), "pt", "pt-BR"),
    ],
)
def test_the_nearest_locale_is_picked(tmp_path, locales, wanted, picked):
    assert own_kind(tmp_path, locales=locales).pick_locale("own", 1, wanted) == picked


def test_a_preview_masks_secrets_and_stands_in_for_the_unsubscribe_link(renderer):
    reset = renderer.preview("reset", 1, "en", {"link": LINK})
    marketing = renderer.preview("marketing", 1, "en", {"subject": "News", "body": "News"})
    assert "s3cret" not in reset.text + reset.html
    assert "••••" in reset.text
    assert "Unsubscribe" not in reset.html
    assert "Unsubscribe" in marketing.html


def test_a_secret_that_is_no_link_is_masked_and_has_its_own_sample(tmp_path):
    own = own_kind(tmp_path, "{{ code }}", settings='secrets = ["code"]\n[sample]\ncode = "0042"')
    assert own.preview("own", 1, "en", {}).text == "••••••••\n"
    assert own.sample_secrets("own") == {"code": "0042"}


def test_the_users_folder_overrides_layout_and_phrases(tmp_path):
    (tmp_path / "phrases.toml").write_text('[es]\nhello = "Buenas:"')
    (tmp_path / "layout.html").write_text(
        '<link rel="stylesheet" href="absent.css">'
        "<style>p { color: red } @media print { p { color: blue } }</style>"
        "{% block content %}{% endblock %}"
    )
    mail = Renderer([tmp_path, BUILT_IN], BRAND).render("reset", 1, "es", {"link": LINK})
    assert mail.text.startswith("Buenas:\n")
    assert "Si el botón no funciona" in mail.html
    assert '<p style="color: red;">' in mail.html
    assert "@media print" in mail.html


def test_a_phrase_outside_a_locale_is_a_fault_that_stops_no_mail(tmp_path):
    (tmp_path / "phrases.toml").write_text('hello = "Hi"')
    own = Renderer([tmp_path, BUILT_IN], BRAND)
    assert "phrases.toml: hello" in own.faults()["phrases.toml"]
    assert own.render("welcome", 1, "es", {}).text.startswith("Hola:")


def test_a_template_saved_with_a_bom_and_crlf_is_read(tmp_path):
    own = own_kind(tmp_path, "\ufeffaño\r\n{{ name }}\r\n")
    assert own.render("own", 1, "en", {"name": "Ana"}).text == "año\nAna\n"


def test_threads_share_a_renderer_without_mixing_their_mail():
    shared = branded()
    links = [f"https://acme.example/{number}/" for number in range(200)]
    with ThreadPoolExecutor(8) as pool:
        mails = pool.map(lambda link: shared.render("reset", 1, "en", {"link": link}), links)
    found = [set(re.findall(r"https://acme.example/\d+/", m.text + m.html)) for m in mails]
    assert found == [{link} for link in links]


def test_a_kind_that_is_rules_only_refuses_variables_by_name(renderer):
    with pytest.raises(RenderError, match="'message' has no templates"):
        renderer.check("message", 0, renderer.pick_locale("message", 0, "es"), {"name": "Ana"})


def test_two_resets_have_different_subjects(renderer):
    def subject(queued_at):
        return renderer.render("reset", 2, "en", {"link": LINK}, queued_at=queued_at).subject

    assert subject(NOON) == "Reset your Acme & Co password (12:00:00 UTC)"
    assert subject(NOON.replace(second=1)) != subject(NOON)


@pytest.mark.parametrize(
    ("locale", "is_mirrored"),
    [("he", True), ("ar-EG", True), ("pa_Arab", True), ("sd-Deva", False), ("en", False)],
)
def test_the_direction_follows_the_language(tmp_path, locale, is_mirrored):
    own = own_kind(tmp_path, html='{% extends "layout.html" %}', locales=[locale])
    html = own.render("own", 1, locale, {"direction": "rtl"}).html
    assert html.count('dir="rtl"') == (2 if is_mirrored else 0)
    assert set(re.findall(r'align="(left|right)"', html)) == {"right" if is_mirrored else "left"}


def test_the_variables_that_no_template_reads_are_named(renderer, tmp_path):
    given = ["name", "amount", "invoice", "invoce_url", "invoice_url", "locale"]
    assert renderer.unread("payment_notice", 1, "en", given) == ["invoce_url", "locale"]

    (tmp_path / "rare.txt").write_text("{{ coupon }}")
    own = own_kind(tmp_path, '{% if vip is defined %}{% include "rare.txt" %}{% endif %}')
    assert own.unread("own", 1, "en", ["coupon", "name", "vip"]) == ["name"]


def test_no_variable_is_called_unread_when_a_value_chooses_the_template(tmp_path):
    assert own_kind(tmp_path, "{% include part %}").unread("own", 1, "en", ["any"]) == []


@pytest.mark.parametrize(
    ("text", "html", "is_broken"),
    [
        ("{{ order }", "", True),
        ("{{ absent }}", "{% if %}", True),
        ("{{ brand.nmae }}", "", True),
        ("{{ order | money }}", "", True),
        ('{% extends "layuot.txt" %}', "", True),
        ("{{ absent }}", "", False),
        ("{{ 1 / order }}", "", False),
    ],
)
def test_a_fault_of_the_files_is_told_from_a_fault_of_the_values(tmp_path, text, html, is_broken):
    own = own_kind(tmp_path, text, html, settings="[sample]\norder = 1")
    with pytest.raises(RenderError) as caught:
        own.check("own", 1, "en", {"order": 0})
    assert isinstance(caught.value, BrokenKind) == is_broken
    assert list(own.faults()) == (["own"] if is_broken else [])


def test_a_misnamed_folder_is_a_fault_and_no_kind(tmp_path):
    own_kind(tmp_path)
    (tmp_path / "own").rename(tmp_path / "Ana's copy")
    own = Renderer([tmp_path, BUILT_IN], BRAND)
    assert own.find("Ana's copy") is None
    assert "cannot name a kind" in own.faults()["Ana's copy"]


def test_a_new_kind_is_found_at_once_and_an_edit_soon(tmp_path, monkeypatch):
    running = Renderer([tmp_path, BUILT_IN], BRAND)
    own_kind(tmp_path)
    assert running.find("own").version == 1
    assert running.render("own", 1, "en", {}).text == "Text\n"

    (tmp_path / "own/v1/en/body.txt").write_text("Edited")
    monkeypatch.setattr("app.content.rendering.FRESH_FOR", 0)
    assert running.render("own", 1, "en", {}).text == "Edited\n"
    assert running.kinds is running.kinds
