"""Turns a kind, a version, a locale and values into the subject, text and HTML of a mail."""

import time
import weakref
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from css_inline import CSSInliner

from app.base.resources import BUILT_IN_KINDS
from app.base.settings import Settings
from app.content.filters import MASK, MASKED_URL, one_line
from app.content.kinds import RESERVED_NAMES, Kind, is_in
from app.content.layout import Brand, language_of, tag_of
from app.content.library import Library, parts_of, stamp_of
from app.content.templating import explain

MAX_SUBJECT_LENGTH = 200
# Seconds for which a change to the user's folder may go unnoticed.
FRESH_FOR = 2

_inliner = CSSInliner(keep_at_rules=True, load_remote_stylesheets=False)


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


class BrokenKind(RenderError):
    """The kind's own files are at fault, whatever the values."""


class Renderer:
    """Safe to share between threads. It follows changes to the user's folder."""

    def __init__(self, folders: Sequence[Path], brand: Brand) -> None:
        self.folders = folders
        self.brand = replace(brand, base_url=brand.base_url.rstrip("/"))
        self._library = Library(folders, self.brand)
        self._looked_at = time.monotonic()

    @property
    def kinds(self) -> dict[str, Kind]:
        """The same object until the folder changes."""
        if time.monotonic() - self._looked_at > FRESH_FOR:
            self.refresh()
        return self._library.kinds

    def refresh(self) -> bool:
        """True if the folder had changed."""
        self._looked_at = time.monotonic()
        has_changed = stamp_of(self.folders) != self._library.stamp
        if has_changed:
            self._library = Library(self.folders, self.brand)
        return has_changed

    def find(self, name: str) -> Kind | None:
        """Also a kind that was added or mended a moment ago."""
        kind = self.kinds.get(name)
        if kind.fault if kind else is_in(self.folders, name):
            self.refresh()
        return self._library.kinds.get(name)

    def render(
        self,
        kind: str,
        version: int,
        locale: str,
        values: Mapping[str, Any],
        unsubscribe_url: str | None = None,
        queued_at: datetime | None = None,
    ) -> Rendered:
        try:
            mail = self._fill(kind, version, locale, values, unsubscribe_url, queued_at)
        except RenderError:
            # The job may have been requeued for a mend that this process has not seen yet.
            self.refresh()
            mail = self._fill(kind, version, locale, values, unsubscribe_url, queued_at)
        try:
            return Rendered(mail.subject, mail.text, _inliner.inline(mail.html))
        except ValueError:
            raise BrokenKind(f"the CSS of {kind} v{version} cannot be inlined") from None

    def check(
        self,
        kind: str,
        version: int,
        locale: str,
        values: Mapping[str, Any],
        queued_at: datetime | None = None,
    ) -> Rendered:
        """The trial render at enqueue, with no CSS inlined. BrokenKind blames no value."""
        try:
            return self._fill(kind, version, locale, values, self._unsubscribe(kind), queued_at)
        except RenderError as error:
            if error.variable or not version:
                raise
        sample_error = self.sample_error(kind, version, locale)
        if sample_error and not sample_error.variable:
            raise BrokenKind(str(sample_error))
        # The sample renders: the values are at fault, or else the files were mended just now.
        return self._fill(kind, version, locale, values, self._unsubscribe(kind), queued_at)

    def preview(
        self,
        kind: str,
        version: int,
        locale: str,
        variables: Mapping[str, Any],
        queued_at: datetime | None = None,
    ) -> Rendered:
        values = {**variables, **dict.fromkeys(self._kind(kind).secrets, MASK)}
        return self.render(kind, version, locale, values, self._unsubscribe(kind), queued_at)

    def unread(self, kind: str, version: int, locale: str, names: Iterable[str]) -> list[str]:
        """Those of the variables that the mail's templates never look at."""
        read = self._library.names_read(kind, version, locale)
        return [n for n in names if n in RESERVED_NAMES or (read is not None and n not in read)]

    def variables(self, kind: str, version: int, locale: str) -> set[str]:
        """Those that a request can give, and the mail's templates look at."""
        return (self._library.names_read(kind, version, locale) or set()) - RESERVED_NAMES

    def digest(self, kind: str, version: int, locale: str) -> str:
        return self._library.digest(kind, version, locale)

    def pick_locale(self, kind: str, version: int, wanted: str | None) -> str:
        locales = self._locales(kind, version) if version else ("en",)
        if wanted in locales:
            return wanted
        by_tag = {tag_of(locale): locale for locale in locales}
        by_language = {language_of(locale): locale for locale in reversed(locales)}
        return (
            by_tag.get(tag_of(wanted or ""))
            or by_language.get(language_of(wanted or ""))
            or by_language.get("en", locales[0])
        )

    def sample_secrets(self, kind: str) -> dict[str, str]:
        """Harmless values for a test send: the kind's own samples, or else the site's address."""
        found = self._kind(kind)
        return {**dict.fromkeys(found.secrets, f"{self.brand.base_url}/"), **found.sample_secrets}

    def sample_error(self, kind: str, version: int, locale: str) -> RenderError | None:
        """Why the kind's samples do not render. If it names a variable, only a sample may lack."""
        values = {**self._kind(kind).sample, **self.sample_secrets(kind)}
        try:
            self.render(kind, version, locale, values, self._unsubscribe(kind))
        except RenderError as error:
            return error
        return None

    def faults(self) -> dict[str, str]:
        """What is wrong with the current version of each kind, and with other files."""
        kinds, library = self.kinds, self._library
        if library.faults is None:
            faults: dict[str, str | None] = {**library.other_faults}
            # Without a folder of the user's there is nothing to compile: ours are tested.
            for name, kind in kinds.items() if library.stamp else ():
                locales = kind.versions.get(kind.version, ())
                errors = (self.sample_error(name, kind.version, locale) for locale in locales)
                first = next((str(e) for e in errors if e and not e.variable), None)
                faults[name] = kind.fault or first
            library.faults = {name: fault for name, fault in faults.items() if fault}
        return library.faults

    def _fill(
        self,
        kind: str,
        version: int,
        locale: str,
        values: Mapping[str, Any],
        unsubscribe_url: str | None,
        queued_at: datetime | None,
    ) -> Rendered:
        if fault := self._kind(kind).fault:
            raise BrokenKind(fault)
        if not version:
            raise RenderError(f"the kind {kind!r} has no templates: give a subject and a body")
        locale = self.pick_locale(kind, version, locale)
        context = {"name": "", "queued_at": queued_at or datetime.now(UTC)}
        context |= {k: v for k, v in values.items() if v is not None and k not in RESERVED_NAMES}
        if isinstance(context["name"], str):
            context["name"] = one_line(context["name"])
        context["unsubscribe_url"] = unsubscribe_url or ""
        subject, text, html = self._fill_parts(locale, parts_of(kind, version, locale), context)
        subject = one_line(subject)
        if not subject:
            raise RenderError(f"the subject of {kind} v{version} is empty")
        if len(subject) > MAX_SUBJECT_LENGTH:
            subject = subject[: MAX_SUBJECT_LENGTH - 1].rstrip() + "…"
        return Rendered(subject, text.strip() + "\n", html)

    def _fill_parts(self, locale: str, parts: list[str], context: Mapping[str, Any]) -> list[str]:
        environment, compiled, filled = self._library.environment(locale), {}, []
        try:
            # All are compiled first, so that a missing variable hides no syntax error.
            for part in parts:
                compiled[part] = environment.get_template(part)
            for part in parts:
                filled.append(compiled[part].render(context))
                filled[-1].encode()  # A lone surrogate would otherwise fail later, in the worker.
            return filled
        except Exception as error:
            message, variable = explain(error, part, context)
        # Raised out here so that the original, which may quote a value, is not chained to it.
        raise RenderError(message, variable)

    def _kind(self, kind: str) -> Kind:
        if found := self.kinds.get(kind):
            return found
        raise RenderError(f"there is no kind {kind!r}")

    def _locales(self, kind: str, version: int) -> tuple[str, ...]:
        if locales := self._kind(kind).versions.get(version):
            return locales
        raise RenderError(f"the kind {kind!r} has no version {version}")

    def _unsubscribe(self, kind: str) -> str | None:
        """A stand-in for the link, where no job is at hand."""
        return MASKED_URL if self._kind(kind).unsubscribable else None


_renderers: dict[int, Renderer] = {}


def renderer_for(settings: Settings) -> Renderer:
    """One for each Settings object, and so for each app."""
    if id(settings) not in _renderers:
        own = settings.email_templates_dir
        folders = (own, BUILT_IN_KINDS) if own else (BUILT_IN_KINDS,)
        _renderers[id(settings)] = Renderer(folders, Brand.of(settings))
        weakref.finalize(settings, _renderers.pop, id(settings))
    return _renderers[id(settings)]
