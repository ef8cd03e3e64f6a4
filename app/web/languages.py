"""A page's language, and sentences in it.

It is that of `flask_babel.force_locale`, or else `g.language`, or else the browser's.
"""

import re
from collections.abc import Mapping
from datetime import timedelta
from typing import TypeVar

from babel import dates, numbers
from flask import Flask, g, has_request_context, request
from flask_babel import Babel, get_locale
from markupsafe import Markup

from app.base.languages import LANGUAGES, Sentence, catalogue, known_language

_Text = TypeVar("_Text", bound=str)


def language() -> str:
    return str(get_locale() or LANGUAGES[0])


def gettext(message: str, /, **values: object) -> str:
    if isinstance(message, Sentence):
        return gettext(message.source, **{**message.values, **values})
    return filled(message and catalogue(language()).gettext(str(message)), values)


def ngettext(one: str, many: str, num: int, /, **values: object) -> str:
    return filled(catalogue(language()).ngettext(one, many, num), {"num": num, **values})


def filled(text: _Text, values: Mapping[str, object]) -> _Text:
    """Numbers, lengths of time and marked words are written in the page's language too."""
    if not values:
        return text
    as_text = type(text)(re.sub(r"(%\(\w+\))d", r"\1s", text))
    return type(text)(as_text % {name: _written(value) for name, value in values.items()})


def _written(value: object) -> object:
    if isinstance(value, timedelta):
        return dates.format_timedelta(value, threshold=1.5, locale=language())
    if isinstance(value, int | float):
        return numbers.format_decimal(value, locale=language())
    return _translated(value)


def _translated(value: object) -> object:
    return gettext(value) if isinstance(value, Sentence) else value


def _readers_language() -> str:
    # `best_match` would prefer an exact "en" far down the list to "es-MX" at its top.
    accepted = sorted(
        request.accept_languages if has_request_context() else [], key=lambda c: -c[1]
    )
    wanted = [g.get("language") or "", *(tag for tag, quality in accepted if quality)]
    return next(filter(None, map(known_language, wanted)), LANGUAGES[0])


def init_app(app: Flask) -> None:
    Babel(app, locale_selector=_readers_language)
    # A template's own sentences may hold markup. Their values are escaped.
    app.jinja_env.globals.update(
        language=language,
        gettext=lambda text, /, **values: filled(Markup(gettext(text)), values),
        ngettext=lambda one, many, num, /, **values: filled(
            Markup(catalogue(language()).ngettext(one, many, num)), {"num": num, **values}
        ),
        pgettext=lambda context, text: catalogue(language()).pgettext(context, text),
    )
    # So that no template can forget to translate what is marked.
    app.jinja_env.finalize = _translated
