import re

import pytest
from babel.messages.extract import extract_from_file
from babel.messages.pofile import read_po

from app import resources
from app.addresses.normal_form import SENTENCES
from app.languages import CATALOGUES, LANGUAGES
from app.web.languages import language

pytestmark = pytest.mark.backend("sqlite")


def messages_in_use():
    sources = [("python", path) for path in CATALOGUES.parent.rglob("*.py")]
    sources += [
        ("jinja2.ext:babel_extract", path)
        for path in resources.TEMPLATES.rglob("*.html")
        if not path.is_relative_to(resources.BUILT_IN_KINDS)
    ]
    found = {
        message
        for method, path in sources
        for _, message, *_ in extract_from_file(
            method, path, options={"trimmed": "true", "silent": "false"}
        )
    }
    return found | {*SENTENCES.values()}


def catalogue(code):
    messages = []
    for path in (CATALOGUES / code).glob("*.po"):
        with path.open("rb") as source:
            messages += [message for message in read_po(source) if message.id]
    return messages


def forms(text):
    return [text] if isinstance(text, str) else [*text]


@pytest.mark.parametrize("code", LANGUAGES[1:])
def test_every_message_has_its_translation_and_none_is_left_over(code):
    translated = {m.id for m in catalogue(code) if all(forms(m.string)) and not m.fuzzy}

    assert translated == messages_in_use()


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
    monkeypatch.setattr("app.languages.LANGUAGES", (*LANGUAGES, "fr"))

    page = site.app.test_client().get("/unsubscribe/wrong", headers={"Accept-Language": "fr"})

    assert (page.status_code, 'lang="fr"' in page.text) == (404, True)
