"""The Jinja dialect that mail is written in: strict, repeatable, and with values kept as text."""

import re
import traceback
from collections.abc import Mapping, MutableMapping, Sequence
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
    select_autoescape,
)
from jinja2.utils import missing

_CONTROLS = r"\x00-\x1f\x7f-\x9f"
_BLANKS = re.compile(rf"[\s{_CONTROLS}]+")
_WEB_URL = re.compile(rf"(?i:https?)://(?![/?#:\\])[^\s{_CONTROLS}<>\"]+")


class _Mask(str):
    """A type of its own, so that no caller's value can pass for the mask."""


MASK = _Mask("••••••••")
MASKED_URL = f"https://hidden.invalid/{MASK}"


class _MissingVariable(UndefinedError):
    def __init__(self, message: str, *, variable: str) -> None:
        super().__init__(message)
        self.variable = variable


class _UnusableValue(UndefinedError):
    """Carries the value only so that its variable can be named; `problem` never quotes it."""

    def __init__(self, _message: str = "", *, value: object, problem: str) -> None:
        super().__init__(problem)
        self.value = value
        self.problem = problem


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
            exc = partial(_UnusableValue, value=obj, problem="lacks a field that the template uses")
        elif name is not None:
            exc = partial(_MissingVariable, variable=name)
        super().__init__(hint, obj, name, exc)


class _Environment(Environment):
    def make_globals(self, d: MutableMapping[str, Any] | None) -> MutableMapping[str, Any]:
        """Each render copies these, which is slow from Jinja's ChainMap."""
        return {**self.globals, **(d or {})}


def mail_environment(folders: Sequence[Path]) -> Environment:
    environment = _Environment(
        loader=FileSystemLoader(folders, encoding="utf-8-sig"),
        autoescape=select_autoescape(["html"]),
        undefined=_NamedUndefined,
        finalize=_printable,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        cache_size=-1,
    )
    environment.filters.update(url=_web_url, line=_line, paragraphs=_paragraphs)
    # Every attempt of a job must send the same body.
    del environment.filters["random"], environment.globals["lipsum"]
    return environment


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
    if isinstance(error, _UnusableValue):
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


def one_line(text: str) -> str:
    return _BLANKS.sub(" ", text).strip()


def _printable(value: object) -> object:
    """Keep Python's spelling of None, lists, objects and methods out of people's mail."""
    if isinstance(value, (str, StrictUndefined)):
        return value
    if value is None or isinstance(value, (dict, list)) or callable(value):
        raise _UnusableValue(value=value, problem="must be text or a number")
    return value


def _web_url(value: object) -> str:
    if value is MASK:
        return MASKED_URL
    url = str(value).strip()
    if not _WEB_URL.fullmatch(url):
        raise _UnusableValue(value=value, problem="must be an http(s) URL without spaces")
    return url


def _line(value: object) -> str:
    line = one_line(str(_printable(value)))
    if not line:
        raise _UnusableValue(value=value, problem="is empty")
    return line


def _paragraphs(value: object) -> list[list[str]]:
    """Plain text as its paragraphs, each a list of lines."""
    text = "\n".join(line.rstrip() for line in str(_printable(value)).splitlines()).strip("\n")
    if not text:
        raise _UnusableValue(value=value, problem="is empty")
    return [paragraph.split("\n") for paragraph in re.split(r"\n{2,}", text)]
