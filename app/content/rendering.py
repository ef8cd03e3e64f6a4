"""Turns a kind, a version, a locale and values into the subject, text and HTML of a mail."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from css_inline import CSSInliner

from app.content.colours import plain_on
from app.content.kinds import PARTS, RESERVED_NAMES, Kind, KindError, load_kinds, read_toml
from app.content.templating import MASK, MASKED_URL, explain, mail_environment, one_line
from app.languages import LANGUAGES, N_, catalogue

MAX_SUBJECT_LENGTH = 200
# The words that the layout and every kind share.
PHRASES = {
    "hello": N_("Hello,"),
    "hello_name": N_("Hello {name},"),
    "copy_link": N_("If the button doesn’t work, copy this link into your browser:"),
    "questions": N_("Questions? Reply to this email, or write to"),
    "unsubscribe_question": N_("Don’t want emails like this one?"),
    "unsubscribe": N_("Unsubscribe"),
}


@dataclass(frozen=True)
class Brand:
    product_name: str
    base_url: str
    logo_url: str | None
    color: str
    reply_to: str | None
    accounts_enabled: bool

    @cached_property
    def reply_address(self) -> str:
        """`reply_to` without its display name."""
        return (self.reply_to or "").rpartition("<")[2].strip("> ")

    @cached_property
    def text_color(self) -> str:
        return plain_on(self.color)


@dataclass(frozen=True)
class Rendered:
    subject: str
    text: str
    html: str


class RenderError(Exception):
    """A mail that cannot be rendered. The message never quotes a value: it may be a secret."""

    def __init__(self, message: str, variable: str | None = None) -> None:
        super().__init__(message)
        self.variable = variable


class Renderer:
    """Safe to share between threads. A template is read and compiled once, on its first use."""

    def __init__(self, folders: Sequence[Path], brand: Brand) -> None:
        self.kinds = load_kinds(folders)
        self._brand = replace(brand, base_url=brand.base_url.rstrip("/"))
        self._phrases = _load_phrases(folders)
        self._environment = mail_environment(folders)
        self._environment.globals["brand"] = self._brand
        self._inliner = CSSInliner(keep_at_rules=True, load_remote_stylesheets=False)

    def render(
        self,
        kind: str,
        version: int,
        locale: str,
        values: Mapping[str, Any],
        unsubscribe_url: str | None = None,
    ) -> Rendered:
        mail = self._fill(kind, version, locale, values, unsubscribe_url)
        try:
            return Rendered(mail.subject, mail.text, self._inliner.inline(mail.html))
        except ValueError:
            raise RenderError(f"the CSS of {kind} v{version} cannot be inlined") from None

    def check(self, kind: str, version: int, locale: str, values: Mapping[str, Any]) -> None:
        """The trial render at enqueue: raises what `render` would, without inlining the CSS."""
        self._fill(kind, version, locale, values, self._placeholder_unsubscribe_url(kind))

    def preview(
        self, kind: str, version: int, locale: str, variables: Mapping[str, Any]
    ) -> Rendered:
        values = {**variables, **dict.fromkeys(self._kind(kind).secrets, MASK)}
        return self.render(kind, version, locale, values, self._placeholder_unsubscribe_url(kind))

    def pick_locale(self, kind: str, version: int, wanted: str | None) -> str:
        locales = self._locales(kind, version) if version else ("en",)
        if wanted in locales:
            return wanted
        by_tag = {_tag(locale): locale for locale in locales}
        by_language = {_language(locale): locale for locale in reversed(locales)}
        return (
            by_tag.get(_tag(wanted or ""))
            or by_language.get(_language(wanted or ""))
            or by_language.get("en", locales[0])
        )

    def sample_secrets(self, kind: str) -> dict[str, str]:
        """Harmless values for a test send: the kind's own samples, or else the site's address."""
        found = self._kind(kind)
        return {**dict.fromkeys(found.secrets, f"{self._brand.base_url}/"), **found.sample_secrets}

    def _fill(
        self,
        kind: str,
        version: int,
        locale: str,
        values: Mapping[str, Any],
        unsubscribe_url: str | None,
    ) -> Rendered:
        if not version:
            raise RenderError(f"the kind {kind!r} has no templates: give a subject and a body")
        locale = self.pick_locale(kind, version, locale)
        given = {k: v for k, v in values.items() if v is not None and k not in RESERVED_NAMES}
        name = given.get("name", "")
        context = given | {
            "name": one_line(name) if isinstance(name, str) else name,
            "locale": locale.replace("_", "-"),
            "phrases": self._phrases_for(locale),
            "unsubscribe_url": unsubscribe_url or "",
        }
        subject, text, html = (
            self._fill_part(f"{kind}/v{version}/{locale}/{part}", context) for part in PARTS
        )
        subject = one_line(subject)
        if not subject:
            raise RenderError(f"the subject of {kind} v{version} is empty")
        if len(subject) > MAX_SUBJECT_LENGTH:
            subject = subject[: MAX_SUBJECT_LENGTH - 1].rstrip() + "…"
        return Rendered(subject, text.strip() + "\n", html)

    def _fill_part(self, template: str, context: Mapping[str, Any]) -> str:
        try:
            filled = self._environment.get_template(template).render(context)
            filled.encode()  # A lone surrogate would otherwise fail later, in the worker.
            return filled
        except Exception as error:
            message, variable = explain(error, template, context)
        # Raised out here so that the original, which may quote a value, is not chained to it.
        raise RenderError(message, variable)

    def _kind(self, kind: str) -> Kind:
        if kind not in self.kinds:
            raise RenderError(f"there is no kind {kind!r}")
        return self.kinds[kind]

    def _locales(self, kind: str, version: int) -> tuple[str, ...]:
        versions = self._kind(kind).versions
        if version not in versions:
            raise RenderError(f"the kind {kind!r} has no version {version}")
        return versions[version]

    def _phrases_for(self, locale: str) -> dict[str, str]:
        tags = ("en", _language(locale), _tag(locale))
        return {key: text for tag in tags for key, text in self._phrases.get(tag, {}).items()}

    def _placeholder_unsubscribe_url(self, kind: str) -> str | None:
        return MASKED_URL if self._kind(kind).unsubscribable else None


def _tag(locale: str) -> str:
    return locale.strip().lower().replace("_", "-")


def _language(locale: str) -> str:
    return _tag(locale).partition("-")[0]


def _load_phrases(folders: Sequence[Path]) -> dict[str, dict[str, str]]:
    """By locale: ours, under those of a user's `phrases.toml`."""
    phrases = {
        code: {key: catalogue(code).gettext(text) for key, text in PHRASES.items()}
        for code in LANGUAGES
    }
    for path in (folder / "phrases.toml" for folder in reversed(folders)):
        for locale, table in (read_toml(path) if path.is_file() else {}).items():
            if not isinstance(table, dict):
                raise KindError(f"{path}: {locale}: put each phrase under a locale, such as [en]")
            phrases.setdefault(_tag(locale), {}).update(table)
    return phrases
