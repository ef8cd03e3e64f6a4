"""Whatever fills the gaps, the result is that of inlining the whole mail."""

from unittest import mock

import pytest
from css_inline import CSSInliner
from hypothesis import given, settings
from hypothesis import strategies as st
from markupsafe import escape

from app.content import inlining

whole = CSSInliner(keep_at_rules=True, load_remote_stylesheets=False).inline

CSS = "<style>p > a { color: red } td:empty { height: 1px } .x { margin: 0 }</style>"
PLACES = [
    *("<p>{}</p>", "<title>{}</title>", "<pre>{}</pre>", "<textarea>{}</textarea>"),
    *('<p><a href="{}">x</a></p>', '<img alt="{}">', '<p class="{}">x</p>', "<br>{}"),
    *("<table>{}<tr><td></td></tr></table>", "<table><tr><td>{}</td></tr></table>"),
    *("<!--[if mso]><td>{}</td><![endif]-->", '<a href="{}"><p>misnested</a></p>'),
    *('<p class="[&>p]:x {}">x</p>', "<STYLE>a > b {{ margin: 1px }}</STYLE >{}<hr>"),
]
ODD = [*" \t\n\r\f\0\xa0\u2003\ufeff&<>\"'{}\\-é😀x", "&amp;", "&nbsp;", "-->", 'href="', "<style"]
values = st.lists(st.sampled_from(ODD), max_size=6).map("".join)


@settings(max_examples=500)
@given(st.lists(st.tuples(st.sampled_from(PLACES), values), max_size=4))
def test_any_value_in_any_place(filled):
    html = CSS + "".join(place.format(escape(value)) for place, value in filled)

    assert inlining.inline(html) == whole(html)


@pytest.mark.parametrize("link", ["tel:123", "https://example.com/"])
@pytest.mark.parametrize("name", ["href", "data-href"])
def test_a_selector_may_read_a_link(link, name):
    html = f'<style>a[{name}^="tel"] {{ color: red }}</style><a {name}="{link}">Call</a>'

    assert inlining.inline(html) == whole(html)


def test_mails_that_differ_in_text_and_link_are_inlined_once(monkeypatch):
    inliner = mock.Mock(wraps=inlining._inliner)
    monkeypatch.setattr(inlining, "_inliner", inliner)
    inlining._inlined.cache_clear()

    for name in ("Ana", "José &amp; Leo", "李"):
        html = f'{CSS}<p>Hello {name}, <a href="https://example.com/?a=1&amp;b={name}">go</a></p>'
        assert inlining.inline(html) == whole(html)

    (call,) = inliner.inline.call_args_list
    assert "Ana" not in call.args[0]
