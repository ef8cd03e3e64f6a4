"""Error pages for people. Routes for programs answer in their own way."""

import math
import re
from urllib.parse import urlsplit

from flask import current_app, render_template, request
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError
from werkzeug.exceptions import HTTPException, ServiceUnavailable, default_exceptions

from app.base.engines import DATABASE_AWAY
from app.web.languages import gettext, ngettext

# Not "//host" or "/\host", which a browser reads as another site.
_OWN_PATH = re.compile(r"(/[\w.~-]+)+/?", re.ASCII)


def is_for_programs() -> bool:
    return request.path.split("/")[1] in ("api", "resend", "webhooks", "metrics", "healthz")


def try_again_in(error: HTTPException) -> str:
    seconds = getattr(error, "retry_after", None) or 60
    minutes, hours = math.ceil(seconds / 60), math.ceil(seconds / 3600)
    if minutes > 90:
        return ngettext("Try again in %(num)d hour.", "Try again in %(num)d hours.", hours)
    return ngettext("Try again in %(num)d minute.", "Try again in %(num)d minutes.", minutes)


def error_page(error: HTTPException) -> ResponseReturnValue:
    if is_for_programs() or error.response is not None:
        return error
    if isinstance(getattr(error, "original_exception", None), DATABASE_AWAY):
        error = ServiceUnavailable(retry_after=30)
    title, explanation = words_for(error)
    page = render_template(
        "public/error.html",
        code=error.code,
        title=title,
        explanation=explanation,
        way_back=None if error.code in (403, 404, 405) else _way_back(),
    )
    return page, error.code or 500, error.get_headers()


def words_for(error: HTTPException) -> tuple[str, str]:
    if isinstance(error, CSRFError):
        return gettext("This form has expired"), gettext(
            "Nothing was changed. Open it again and send it once more. It needs cookies to work."
        )
    match error.code:
        case 404:
            return gettext("Page not found"), own_description(error) or gettext(
                "There is nothing at this address. If it came in an email, check that it is whole."
            )
        case 405:
            return gettext("This page cannot be opened that way"), gettext(
                "Nothing was changed. Use the buttons and links on the site to get here."
            )
        case 413:
            return gettext("That is too much to send"), gettext(
                "A form can hold up to %(size)d kB. Shorten what you entered and send it again.",
                size=(request.max_content_length or 0) // 1024,
            )
        case 429:
            return gettext("Too many tries"), try_again_in(error)
        case 503:
            return gettext("We’ll be right back"), gettext(
                "The site cannot reach its database at the moment. Try again in a minute."
            )
        case code if code and code < 500:
            return gettext("That did not work"), own_description(error) or gettext(
                "The request could not be accepted, and nothing was changed."
            )
    return gettext("Something went wrong"), gettext(
        "The fault is ours, and it has been logged. Try again in a moment."
    )


def own_description(error: HTTPException) -> str | None:
    """What a view gave to `abort`, as opposed to Werkzeug's stock text."""
    stock = default_exceptions.get(error.code or 0, HTTPException).description
    return error.description if error.description != stock else None


def _way_back() -> str | None:
    """The page that the failed request came from, to be fetched afresh."""
    path = request.script_root + request.path
    if "GET" not in current_app.url_map.bind("").allowed_methods(request.path):
        try:
            path = urlsplit(request.referrer or "").path
        except ValueError:
            return None
    return path if _OWN_PATH.fullmatch(path) else None
