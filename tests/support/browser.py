"""Fixtures for a real Chromium that reaches nothing but loopback.

Set CHROMIUM to the program's path if it is not found by itself.
"""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.requirements import CACHE, missing, need

# bin/test reads this line to know which version to fetch.
HTMX_VERSION = "4.0.1"
HTMX_FILE = CACHE / f"htmx-{HTMX_VERSION}.min.js"
HTMX_URL = re.compile(r"htmx\.min\.js$")
NOT_LOOPBACK = re.compile(r"^https?://(?!(127\.0\.0\.1|localhost)(:\d+)?/)")

# Playwright gives `expect` 5 s, which one page load can take on a busy machine.
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-first-run",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
]
DESKTOP = {"viewport": {"width": 1280, "height": 800}}
PHONE = {
    "viewport": {"width": 375, "height": 667},
    "device_scale_factor": 2,
    "is_mobile": True,
    "has_touch": True,
}


@pytest.fixture(scope="session")
def browser():
    program = need("chromium")
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield chromium
        chromium.close()


@pytest.fixture
def open_page(browser):
    """Open a page with cookies of its own. `page.errors` gathers console and script errors."""
    contexts = []

    def open_page(
        htmx=True, javascript=True, phone=False, dark=False, locale="en-US", timezone=None
    ):
        if htmx and javascript and not HTMX_FILE.exists():
            missing(f"{HTMX_FILE} is missing")
        context = browser.new_context(
            java_script_enabled=javascript,
            color_scheme="dark" if dark else "light",
            locale=locale,
            timezone_id=timezone,
            **(PHONE if phone else DESKTOP),
        )
        contexts.append(context)
        context.set_default_timeout(PATIENCE_MS)
        # The later route wins.
        context.route(NOT_LOOPBACK, _abort)
        context.route(HTMX_URL, _serve_htmx if htmx and javascript else _abort)
        page = context.new_page()
        _collect_errors(page, htmx_is_blocked=not (htmx and javascript))
        return page

    yield open_page
    for context in contexts:
        context.close()


def serious_axe_findings(page):
    """Return a line for each serious or critical accessibility fault. Needs JavaScript on."""
    # Preloading fetches the style sheets from a script, which a strict CSP would report.
    results = Axe().run(page, options={"resultTypes": ["violations"], "preload": False})
    return [
        f"{violation['id']}: {violation['help']}: {node['html']}"
        for violation in results.response["violations"]
        if violation["impact"] in ("serious", "critical")
        for node in violation["nodes"]
    ]


def _abort(route):
    route.abort()


def _serve_htmx(route):
    route.fulfill(
        path=HTMX_FILE, content_type="text/javascript", headers={"Access-Control-Allow-Origin": "*"}
    )


def _collect_errors(page, htmx_is_blocked):
    def note(message):
        url = message.location.get("url", "")
        if message.type == "error" and not (htmx_is_blocked and HTMX_URL.search(url)):
            page.errors.append(f"{message.text} ({url})")

    page.errors = []
    page.on("console", note)
    page.on("pageerror", lambda error: page.errors.append(str(error)))
