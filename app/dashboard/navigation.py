"""Where a form leads. Only ever to another page of the dashboard."""

import re
from urllib.parse import urlsplit

from flask import redirect, request
from werkzeug import Response

HOME = "/ops/"
# Browsers resolve dot segments, encoded or not, and read a backslash as a slash.
_OWN_PAGE = re.compile(r"/ops/(?!([^?#]*/)?(\.|%2e){2}([/?#]|$))[^\\\s]*", re.IGNORECASE)
_LONGEST = 2000


def own_page(url: str | None, default: str) -> str:
    """Either may be given with or without the path of BASE_URL."""
    root = request.script_root if request else ""
    url, default = (
        re.sub(f"^{re.escape(root)}(?=/ops/)", "", each or "") for each in (url, default)
    )
    is_own = len(url) <= _LONGEST and url.isprintable() and _OWN_PAGE.fullmatch(url)
    return root + (url if is_own else default)


def from_htmx() -> bool:
    return "HX-Request" in request.headers


def this_page() -> str:
    """The page in the reader's address bar, also while htmx fetches a part of it."""
    if from_htmx() and (shown := _path_of(request.headers.get("HX-Current-URL", ""))):
        return own_page(shown, HOME)
    if request.method in ("GET", "HEAD"):
        return own_page(_path_of(request.url), HOME)
    return own_page(request.form.get("next") or _path_of(request.referrer or ""), HOME)


def go_to(url: str) -> Response:
    """htmx follows a redirect unseen, which is right only when it leads back to the same page."""
    if from_htmx() and url != this_page():
        return Response(status=200, headers={"HX-Redirect": url})
    return redirect(url, 303)


def go_back(default: str) -> Response:
    """To the form's `next`, if that is a page of ours."""
    return go_to(own_page(request.form.get("next"), default))


def _path_of(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        return ""
    return parts.path + (f"?{parts.query}" if parts.query else "")
