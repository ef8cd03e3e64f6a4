import re
import subprocess
import sys
import tomllib
from datetime import timedelta
from functools import cache

import pytest
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po

from app.base import resources
from app.base.languages import CATALOGUES, LANGUAGES, N_, together
from app.content.layout import PHRASES
from app.web.languages import gettext, language

pytestmark = pytest.mark.backend("sqlite")


def messages_in_use():
    sources = [("python", path) for path in CATALOGUES.parent.rglob("*.py")]
    sources += [
        ("jinja2.ext:babel_extract", path)
        for path in resources.TEMPLATES.rglob("*.html")
        if not path.is_relative_to(resources.BUILT_IN_KINDS)
    ]
    found = {
        (context, message)
        for method, path in sources
        for _, message, _, context in extract_from_file(
            method, path, options={"trimmed": "true", "silent": "false"}
        )
    }
    kinds = (
        tomllib.loads(path.read_text()) for path in resources.BUILT_IN_KINDS.glob("*/kind.toml")
    )
    return found | {(None, kind["description"]) for kind in kinds}


@cache
def catalogue(code, files="*.po"):
    messages = []
    for path in (CATALOGUES / code).glob(files):
        with path.open("rb") as source:
            messages += [message for message in read_po(source) if message.id]
    return messages


def forms(text):
    return [text] if isinstance(text, str) else [*text]


@pytest.mark.parametrize("code", LANGUAGES[1:])
def test_every_message_has_its_translation_and_none_is_left_over(code):
    translated = [
        (m.context, m.id) for m in catalogue(code) if all(forms(m.string)) and not m.fuzzy
    ]

    assert {*translated} == messages_in_use()
    assert len(translated) == len({*translated})


@pytest.mark.parametrize("code", LANGUAGES[1:])
def test_the_phrases_of_a_mail_are_in_the_file_that_a_worker_reads(code):
    assert {*PHRASES.values()} <= {message.id for message in catalogue(code, "messages.po")}


def test_a_worker_loads_neither_catalogues_nor_flask_babel():
    script = "import sys, workers.cli, workers.process; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert {"app.base.languages", "flask_babel", "babel.messages"} & {*loaded} == {
        "app.base.languages"
    }


def test_a_marked_sentence_is_english_until_a_page_translates_it_with_its_values(site):
    sentence = together(
        N_("The %(role)s mail provider is not taking mail", role=N_("fallback")),
        None,
        N_("An event for %(id)s has been due for %(time)s.", id="mail 5%", time=timedelta(hours=3)),
        N_("%(count)s mails", count=12345),
    )

    assert sentence == (
        "The fallback mail provider is not taking mail "
        "An event for mail 5% has been due for 3 hours. 12,345 mails"
    )
    with site.app.test_request_context(headers={"Accept-Language": "es"}):
        assert gettext(sentence) == (
            "El proveedor de correo de reserva no acepta correo "
            "Un evento para mail 5% debía haber salido hace 3 horas. correos: 12.345"
        )


@pytest.mark.parametrize("code", LANGUAGES[1:])
def test_translations_keep_their_placeholders_and_markup(code):
    def marks(text):
        return sorted(re.findall(r"%\(\w+\)\w|%|<[^>]*>", text))

    for message in catalogue(code):
        assert [*map(marks, forms(message.string))] == [*map(marks, forms(message.id))]


def test_the_language_is_the_browsers_first_that_we_have(site):
    expected = {
        "": "en",
        "*": "en",
        "fr": "en",
        "ES": "es",
        "es-419": "es",
        "es-MX,en;q=0.9": "es",
        "ca,es;q=0.9,en;q=0.8": "es",
        "en;q=0.2,es;q=0.8": "es",
        "en-GB,es;q=0.9": "en",
        "es;q=0": "en",
        ";;q=x,,": "en",
    }
    chosen = {}
    for header in expected:
        with site.app.test_request_context(headers={"Accept-Language": header}):
            chosen[header] = language()

    assert chosen == expected


def test_a_language_that_a_user_has_half_added_breaks_no_page(site, monkeypatch):
    monkeypatch.setattr("app.base.languages.LANGUAGES", (*LANGUAGES, "fr"))

    page = site.app.test_client().get("/unsubscribe/wrong", headers={"Accept-Language": "fr"})

    assert (page.status_code, 'lang="fr"' in page.text) == (404, True)
