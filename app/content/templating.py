"""The Jinja dialect that mail is written in: strict, repeatable, and with values kept as text."""

import re
import traceback
from collections.abc import Iterable, Mapping, MutableMapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from jinja2 import (
    Environment,
    FileSystemLoader,
    StrictUndefined,
    TemplateNotFound,
    TemplateSyntaxError,
    UndefinedError,
    meta,
    nodes,
    select_autoescape,
)
from jinja2.utils import missing

from app.content.filters import UnusableValue, is_right_to_left, mail_filters, printable


class _MissingVariable(UndefinedError):
    def __init__(self, message: str, *, variable: str) -> None:
        super().__init__(message)
        self.variable = variable


class _NamedUndefined(StrictUndefined):
    """Jinja gives the missing name only inside a sentence, which may also quote a value."""

    __slots__ = ()

    def __init__(
        self,
        hint: str | None = None,
        obj: Any = missing,
        name: str | None = None,
        exc: Any = UndefinedError,
    ) -> None:
        if obj is not missing:
            exc = partial(UnusableValue, value=obj, problem="lacks a field that the template uses")
        elif name is not None:
            exc = partial(_MissingVariable, variable=name)
        super().__init__(hint, obj, name, exc)


class MailEnvironment(Environment):
    """The templates of one locale, so that an imported macro knows the language too."""

    loader: FileSystemLoader

    def __init__(self, folders: Sequence[Path], locale: str, **given: object) -> None:
        super().__init__(
            loader=FileSystemLoader(folders, encoding="utf-8-sig"),
            autoescape=select_autoescape(["html"]),
            undefined=_NamedUndefined,
            finalize=printable,
            trim_blocks=True,
            lstrip_blocks=True,
            auto_reload=False,
            cache_size=-1,
        )
        self.filters.update(mail_filters(locale))
        self.tests.update(right_to_left=is_right_to_left)
        self.globals.update(given, locale=locale.replace("_", "-"))
        # Every attempt of a job must send the same body.
        del self.filters["random"], self.globals["lipsum"]

    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Each render copies these, which is slow from Jinja's ChainMap."""
        return {**self.globals, **(d or {})}

    def source(self, template: str) -> str:
        return self.loader.get_source(self, template)[0]

    def names_read(self, templates: Iterable[str]) -> set[str] | None:
        """In any branch of these and of what they use. None when a value chooses a template."""
        names: set[str] = set()
        found: list[str | None] = list(templates)
        for template in found:
            if template is None:
                return None
            try:
                tree = self.parse(self.source(template))
                read = meta.find_undeclared_variables(tree)
            except (TemplateNotFound, TemplateSyntaxError, UnicodeError):
                continue  # A render that needs it says so.
            names |= read.difference(*(macros.names for macros in tree.find_all(nodes.FromImport)))
            found += set(meta.find_referenced_templates(tree)).difference(found)
        return names


def explain(error: Exception, template: str, context: Mapping[str, Any]) -> tuple[str, str | None]:
    """Why a template failed, in words that quote no value, and the variable at fault if any."""
    if isinstance(error, TemplateSyntaxError):
        return f"{error.name}, line {error.lineno}: {error.message}", None
    if isinstance(error, _MissingVariable):
        return f"the variable {error.variable!r} is missing", error.variable
    # Jinja rewrites tracebacks to point at template lines.
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if Path(frame.filename).as_posix().endswith(template)]
    place = f"{template}, line {own[-1].lineno}" if own else template
    if isinstance(error, UnusableValue):
        # Two variables can hold one object, such as "": prefer the one on the failing line.
        words = re.findall(r"\w+", own[-1].line or "") if own else []
        names = [name for name in (*words, *context) if context.get(name, missing) is error.value]
        if names:
            return f"the variable {names[0]!r} {error.problem} ({place})", names[0]
        return f"a value {error.problem} ({place})", None
    if isinstance(error, TemplateNotFound):
        return f"{place}: a template that it needs does not exist", None
    if isinstance(error, UnicodeError):
        return f"{place}: the file or a value is not valid UTF-8", None
    return f"{place}: {type(error).__name__} while rendering", None
