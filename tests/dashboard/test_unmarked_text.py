"""Reads the dashboard's source for words that no catalogue would get to translate."""

import ast
import re
from html.parser import HTMLParser

import pytest
from jinja2 import Environment, nodes

from app.base import resources
from app.dashboard.audit_words import ACTIONS
from tests.support.processes import ROOT

MARKS = ("_", "N_", "gettext", "ngettext", "pgettext")
READ_OUT = ("aria-label", "alt", "data-label", "placeholder", "title")
SAME_IN_EVERY_LANGUAGE = re.compile(
    r"Acuse|HTML|Message-ID|URL|UTC|acuse staff add .*|https://\S+|<pre style=.*"
)
# A capitalised word, as in a label, or three words in a row.
WORDS = re.compile(r"(?<![\w-])[A-Z][a-z]+(?![\w-])|\b[a-z]+ [a-z]+ [a-z]+\b")
WORDS_FOR_PAGES = [
    *(path for path in (ROOT / "app/dashboard").rglob("*.py")),
    *(ROOT / "app" / name for name in (
        "accounts/support.py", "monitoring/alerts.py", "monitoring/windows.py", "outbox/states.py",
        "outbox/refusals.py", "providers/replies/causes.py", "providers/replies/table.py",
        "providers/replies/verdicts.py", "web/errors.py", "web/fields.py",
    )),
]  # fmt: skip


class _Shown(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.texts = []
        self.feed(html)
        self.close()

    def handle_starttag(self, tag, attributes):
        self.texts += [value for name, value in attributes if name in READ_OUT]

    def handle_data(self, data):
        # Some macros give a tag's attributes alone.
        if '="' not in data:
            self.texts.append(data)


def _left(texts, pattern):
    return [text for text in texts if re.search(pattern, SAME_IN_EVERY_LANGUAGE.sub("", text))]


def unmarked_in_template(source):
    def constants(node):
        if isinstance(node, nodes.Const) and isinstance(node.value, str):
            yield node.value
        is_mark = isinstance(node, nodes.Call) and getattr(node.node, "name", "") in MARKS
        for child in node.kwargs if is_mark else node.iter_child_nodes():
            yield from constants(child)

    tree = Environment(autoescape=True).parse(source)
    html = "".join(node.data for node in tree.find_all(nodes.TemplateData))
    return _left(_Shown(html.replace("<>", "")).texts, "[A-Za-z]{2}") + _left(
        constants(tree), WORDS
    )


def unmarked_in_python(source):
    def constants(node):
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant):
            return
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value
        name = ast.unparse(node.func) if isinstance(node, ast.Call) else ""
        # The audit log is stored in English.
        if name not in (*MARKS, "audit", "audit_log.record") and not name.startswith("re."):
            for child in ast.iter_child_nodes(node):
                yield from constants(child)

    return _left(constants(ast.parse(source)), r"[A-Z][a-z]* [a-z]+|[a-z]+ [a-z]+ [a-z]+\.")


def unmarked_in_script(source):
    code = re.sub(r"(?m)^\s*//.*", "", source).replace('"Escape"', "")
    return _left((found[2] for found in re.finditer(r"([\"`])(.*?)\1", code)), r"^[A-Z][a-z]")


@pytest.mark.parametrize(
    ("find", "paths"),
    [
        (unmarked_in_template, [*(resources.TEMPLATES / "ops").rglob("*.html")]),
        (unmarked_in_python, WORDS_FOR_PAGES),
        (unmarked_in_script, [ROOT / "static/ops.js", ROOT / "static/overview.js"]),
    ],
)
def test_no_words_are_left_unmarked(find, paths):
    assert {path.name: found for path in paths if (found := find(path.read_text()))} == {}


@pytest.mark.parametrize(
    ("find", "source"),
    [
        (unmarked_in_template, "<p>{{ count }} waiting</p>"),
        (unmarked_in_template, '<nav aria-label="Part">{{ _("Marked") }}</nav>'),
        (unmarked_in_template, '{{ ui.badge("Broken" if fault else _("Marked"), "bad") }}'),
        (unmarked_in_python, 'flash(f"Removed the {thing}.", gettext("It is marked."))'),
        (unmarked_in_script, 'button.textContent = "Copied";'),
    ],
)
def test_the_readers_find_what_is_unmarked(find, source):
    assert len(find(source)) == 1


def test_every_audited_action_has_a_name():
    source = "".join(path.read_text() for path in (ROOT / "app").rglob("*.py"))
    calls = r'(?:audit\((?:conn, )?|_done\(|audit_log\.record\((?:[^,]+,){2}\s*)"(\w+)"'
    recorded = {*re.findall(calls, source)}

    assert recorded == {*ACTIONS}
