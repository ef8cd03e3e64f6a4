"""Makes a request look as the browser sent it, whatever a proxy in front has changed."""

from collections.abc import Iterable
from urllib.parse import urlsplit
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, redirect, request
from flask.typing import ResponseReturnValue
from werkzeug.middleware.proxy_fix import ProxyFix

from app.base.settings import Settings
from app.web.errors import is_for_programs
from app.web.logins import read_cookie, write_cookie


def init_app(app: Flask, settings: Settings) -> None:
    base = urlsplit(settings.base_url)
    # Each proxy adds an address, but only one scheme comes through. Never X-Forwarded-Host.
    inner = ProxyFix(app.wsgi_app, x_for=settings.trusted_proxies, x_proto=1, x_host=0)

    def under_base_path(environ: WSGIEnvironment, start: StartResponse) -> Iterable[bytes]:
        # Some proxies take the path off, and some pass it on.
        path = environ.get("SCRIPT_NAME", "") + environ.get("PATH_INFO", "")
        if f"{path}/".startswith(f"{base.path}/"):
            path = path.removeprefix(base.path)
        return inner(environ | {"SCRIPT_NAME": base.path, "PATH_INFO": path}, start)

    app.wsgi_app = under_base_path if base.path else inner  # type: ignore[method-assign, assignment]
    app.after_request(_redirect_without_host)
    if base.scheme == "https":
        app.before_request(lambda: _to_https(base.netloc))


def _redirect_without_host(response: Response) -> Response:
    """Werkzeug's own redirects name the Host, which may be the proxy's name for us."""
    if "://" in (response.location or "") and response.location.startswith(request.host_url):
        response.location = "/" + response.location.removeprefix(request.host_url).lstrip("/")
    return response


def _to_https(host: str) -> ResponseReturnValue | None:
    # RFC 8058 forbids a redirect of a one-click unsubscribe.
    is_one_click = request.blueprint == "unsubscribe" and request.method == "POST"
    if request.is_secure or is_for_programs() or is_one_click:
        return None
    if "X-Forwarded-Proto" not in request.headers:
        # A proxy that ends TLS without saying so would loop. Only over TLS does this come back.
        if read_cookie("tls"):
            return None
        write_cookie("tls", "1")
    url = urlsplit(request.url)._replace(scheme="https", netloc=host).geturl()
    return redirect(url, 302 if request.method in ("GET", "HEAD") else 303)
