"""The Playwright test that docs/start.md shows, run against a real `acuse dev`."""

from tests.support.docs import example
from tests.support.local_mode import LocalMode


def test_the_docs_test_signs_up_and_follows_the_link(tmp_path, open_page):
    shown = {}
    with LocalMode(tmp_path) as dev:
        text = example("start.md", "def test_signup").replace("http://127.0.0.1:8000/", dev.site)
        exec(text.replace("http://127.0.0.1:8025/", dev.inbox), shown)

        shown["test_signup"](open_page())

        assert dev.rows("SELECT count(verified_at) FROM users") == [(1,)]
