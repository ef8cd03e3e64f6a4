"""Someone using the site over real HTTP, with cookies and without JavaScript."""

import json
import re
import urllib.error
import urllib.request
from dataclasses import dataclass
from urllib.parse import urlencode, urljoin

from tests.faults.scenes import PATIENCE


@dataclass(frozen=True)
class Reply:
    status: int
    url: str
    headers: str
    text: str


class Visitor:
    def __init__(self, site, api_key=None):
        self._site = site.url
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        no_proxy = urllib.request.ProxyHandler({})
        self._opener = urllib.request.build_opener(no_proxy, urllib.request.HTTPCookieProcessor())

    def get(self, path, **headers):
        return self._fetch(path, None, headers)

    def open_form(self, path):
        """Returns the function that submits it."""
        page = self.get(path)
        field = re.search(r'<input[^>]*name="csrf_token"[^>]*>', page.text)
        assert field, f"{path} answered {page.status}, with no form"
        token = {"csrf_token": re.search(r'value="([^"]+)"', field[0])[1]}
        return lambda **fields: self._fetch(path, urlencode(token | fields).encode(), {})

    def post(self, path, body, **headers):
        return self._fetch(path, body, headers)

    def post_json(self, path, body):
        return self._fetch(path, json.dumps(body).encode(), {"Content-Type": "application/json"})

    def _fetch(self, path, body, headers):
        url = urljoin(self._site, path)
        assert url.startswith(f"{self._site}/")
        request = urllib.request.Request(url, body, self._headers | headers)
        try:
            reply = self._opener.open(request, timeout=PATIENCE)
        except urllib.error.HTTPError as error:
            reply = error
        with reply:
            text = reply.read().decode(errors="replace")
            return Reply(reply.status, reply.url, str(reply.headers), text)
