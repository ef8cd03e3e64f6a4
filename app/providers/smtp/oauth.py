"""SMTP login by XOAUTH2, with a token got by client credentials or by a refresh token."""

import smtplib
import threading
import time
from base64 import b64encode
from urllib.parse import urlencode

from app.base import http
from app.base.settings import ProviderSettings
from app.providers.replies.scrubbing import scrub

_USUAL_LIFE = 3600
_FORM = {"Content-Type": "application/x-www-form-urlencoded", "Accept": "application/json"}


class _Tokens:
    """The threads of a process share one token."""

    def __init__(self, provider: ProviderSettings) -> None:
        self._provider = provider
        self._lock = threading.Lock()
        self._access, self._refresh = "", provider.oauth_refresh_token
        self.renew_at = 0.0

    def current(self) -> str:
        if not self._lock.acquire(timeout=self._provider.timeout):
            raise TimeoutError("The OAuth token server timed out.")
        try:
            if time.monotonic() >= self.renew_at:
                self._renew()
            return self._access
        finally:
            self._lock.release()

    def _renew(self) -> None:
        provider = self._provider
        grant = {
            "grant_type": "refresh_token" if self._refresh else "client_credentials",
            "client_id": provider.oauth_client_id,
            "client_secret": provider.oauth_client_secret,
            "scope": provider.oauth_scope,
            "refresh_token": self._refresh,
        }
        form = urlencode({name: value for name, value in grant.items() if value}).encode()
        try:
            response = http.fetch(str(provider.oauth_token_url), provider.timeout, _FORM, form)
        except OSError as error:
            raise OSError(f"The OAuth token server did not answer: {error}") from None
        given = response.json
        if response.status != 200 or not given["access_token"].text:
            said = f"HTTP {response.status} {given['error'].word} {given['error_description'].text}"
            said = scrub(said, filter(None, (provider.oauth_client_secret, self._refresh)))
            raise OSError(f"The OAuth token server gave no token: {said}")
        self._access = given["access_token"].text
        # Some servers replace the refresh token each time.
        self._refresh = self._refresh and (given["refresh_token"].text or self._refresh)
        life = given["expires_in"].word
        self.renew_at = time.monotonic() + 0.8 * (int(life) if life.isdecimal() else _USUAL_LIFE)


_tokens: dict[ProviderSettings, _Tokens] = {}


def log_in(host: smtplib.SMTP, provider: ProviderSettings) -> None:
    tokens = _tokens.setdefault(provider, _Tokens(provider))
    token = tokens.current()
    login = f"user={provider.username}\1auth=Bearer {token}\1\1"
    try:
        # A challenge only describes a refusal, and wants an empty answer.
        host.auth("XOAUTH2", lambda challenge=None: login if challenge is None else "")
    except smtplib.SMTPAuthenticationError as refusal:
        # It may have been revoked, so the next login asks for another.
        tokens.renew_at = 0
        said = refusal.smtp_error
        text = said if isinstance(said, str) else said.decode(errors="replace")
        text = scrub(text, (b64encode(login.encode()).decode(), token))
        raise smtplib.SMTPAuthenticationError(refusal.smtp_code, text) from None
