"""A person at a browser without JavaScript."""

import html
import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

ANA = "ana@example.com"
PASSWORD = "correct horse battery"
COOKIES = ("acuse", "acuse-browser", "acuse-login")


def words(response):
    """The text of a page."""
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", response.text)).split())


def stage(response):
    return re.search(r'data-stage="(\w+)"', response.text)[1]


def at_once(*actions):
    barrier = Barrier(len(actions))

    def run(action):
        barrier.wait()
        return action()

    with ThreadPoolExecutor(len(actions)) as pool:
        return list(pool.map(run, actions))


class Visitor:
    def __init__(self, site, language="en", ip="192.0.2.1"):
        self.site = site
        self.client = site.app.test_client()
        self.client.environ_base |= {"HTTP_ACCEPT_LANGUAGE": language, "REMOTE_ADDR": ip}
        self.client.environ_base["HTTP_X_FORWARDED_PROTO"] = site.settings["BASE_URL"].split(":")[0]
        self.csrf_token = re.search(r'name="csrf_token" value="(.+?)"', self.get("/login").text)[1]

    def get(self, url):
        return self.client.get(url.removeprefix(self.site.url), follow_redirects=True)

    def post(self, url, **fields):
        data = {"csrf_token": self.csrf_token} | fields
        return self.client.post(url.removeprefix(self.site.url), data=data, follow_redirects=True)

    def twin(self):
        """The same browser with the cookies it has now, as a second tap would carry them."""
        twin = Visitor(self.site)
        twin.csrf_token = self.csrf_token
        for name in COOKIES:
            if cookie := self.client.get_cookie(name):
                twin.client.set_cookie(name, cookie.value)
        return twin

    def sign_up(self, email=ANA, **fields):
        page = self.post("/signup", email=email, **fields)
        self.status_url = page.request.path
        return page

    def resend(self):
        return self.post(f"{self.status_url}/resend")

    def log_in(self, email=ANA, password=PASSWORD):
        return self.post("/login", email=email, password=password)

    @property
    def stage(self):
        return stage(self.get(self.status_url))

    @property
    def is_logged_in(self):
        return self.get("/account").request.path == "/account"
