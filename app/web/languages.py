"""The language of a page: the browser's, unless `flask_babel.force_locale` says otherwise."""

from flask import Flask, has_request_context, request
from flask_babel import Babel, Domain, get_locale

from app.languages import LANGUAGES, catalogue, known_language


def language() -> str:
    return str(get_locale() or LANGUAGES[0])


def _browsers_language() -> str:
    # `best_match` would prefer an exact "en" far down the list to "es-MX" at its top.
    accepted = sorted(
        request.accept_languages if has_request_context() else [], key=lambda c: -c[1]
    )
    known = (known_language(tag) for tag, quality in accepted if quality)
    return next(filter(None, known), LANGUAGES[0])


class _Catalogues(Domain):  # type: ignore[misc]
    def get_translations(self) -> object:
        return catalogue(language())


def init_app(app: Flask) -> None:
    Babel(app, locale_selector=_browsers_language).domain_instance = _Catalogues()
    app.jinja_env.globals["language"] = language
    app.jinja_env.policies["ext.i18n.trimmed"] = True
