"""Reads a form's or a query's fields. One that cannot be read is refused by name."""

import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from typing import NoReturn, TypeVar

from flask import Response, abort, render_template, request
from werkzeug.exceptions import BadRequest, TooManyRequests

from app.addresses.normal_form import BadAddress, normalise
from app.base.paging import Cursor
from app.web.errors import try_again_in
from app.web.languages import gettext

LONGEST = 1000
LONGEST_NAME = 100
PASSWORD_LENGTHS = range(8, 257)
# They turn the text after them around.
_DIRECTION_OVERRIDES = dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A), 0xFEFF])

_Choice = TypeVar("_Choice", bound=StrEnum)
_A = TypeVar("_A")
_B = TypeVar("_B")


class BadFields(BadRequest):
    """A sentence for each field at fault. Outside `refusing` it is a 400 page."""

    def __init__(self, **errors: str) -> None:
        super().__init__(" ".join(errors.values()))
        self.errors = errors


@contextmanager
def refusing(template: str, **context: object) -> Iterator[None]:
    """Answer a bad field or a limit with the form again, and what was typed."""
    try:
        yield
        return
    except BadFields as refusal:
        errors, code, headers = refusal.errors, 422, []
    except TooManyRequests as refusal:
        errors = {"form": gettext("That was too many tries.") + " " + try_again_in(refusal)}
        code, headers = 429, refusal.get_headers()
    page = render_template(template, typed=request.form, errors=errors, **context)
    abort(Response(page, code, headers))


def both(first: Callable[[], _A], second: Callable[[], _B]) -> tuple[_A, _B]:
    """Read two fields, so that one answer names all that is wrong."""
    try:
        return first(), second()
    except BadFields as refusal:
        try:
            second()
        except BadFields as other:
            raise BadFields(**refusal.errors | other.errors) from None
        raise


def address() -> str:
    try:
        return normalise(request.form.get("email", ""))
    except BadAddress as refusal:
        raise BadFields(email=gettext(refusal.sentence)) from None


def person_name(default: str | None = None) -> str | None:
    typed = request.form.get("name", default or "").translate(_DIRECTION_OVERRIDES)
    name = " ".join(unicodedata.normalize("NFC", typed).split())
    if len(name) > LONGEST_NAME:
        problem = gettext("The name is longer than %(most)d characters.", most=LONGEST_NAME)
        raise BadFields(name=problem)
    if odd := [f"U+{ord(c):04X}" for c in name if c == "\ufffd" or unicodedata.category(c) == "Cc"]:
        problem = gettext("The name has an unreadable character (%(detail)s). Type it again.")
        raise BadFields(name=problem % {"detail": odd[0]})
    return name or None


def password() -> str:
    if typed := request.form.get("password"):
        return typed
    raise BadFields(password=gettext("Enter your password."))


def new_password() -> str:
    typed, least, most = request.form.get("password", ""), PASSWORD_LENGTHS[0], PASSWORD_LENGTHS[-1]
    length = len(unicodedata.normalize("NFC", typed))
    if length < least:
        raise BadFields(
            password=gettext("The password needs at least %(least)d characters.", least=least)
        )
    if length > most:
        raise BadFields(
            password=gettext("The password is longer than %(most)d characters.", most=most)
        )
    return typed


def text(name: str) -> str:
    return _usable(name, request.values.get(name, ""))


def texts(name: str, most: int) -> tuple[str, ...]:
    values = request.values.getlist(name)
    if len(values) > most:
        abort(
            400,
            gettext(
                "At most %(most)d values of “%(name)s” are taken at once.", most=most, name=name
            ),
        )
    return tuple(_usable(name, value) for value in values)


def choice(name: str, choices: type[_Choice]) -> _Choice | None:
    try:
        return choices(value) if (value := text(name).lower()) else None
    except ValueError:
        refuse_choice(name, choices)


def refuse_choice(name: str, choices: Iterable[str]) -> NoReturn:
    listed = ", ".join(choices)
    abort(400, gettext("“%(name)s” must be one of: %(choices)s.", name=name, choices=listed))


def number(name: str) -> int | None:
    value = text(name)
    if value and not (value.isascii() and value.isdigit() and len(value) < 19):
        abort(400, gettext("“%(name)s” must be a whole number.", name=name))
    return int(value) if value else None


def cursor() -> Cursor | None:
    try:
        return Cursor.parse(value) if (value := text("cursor")) else None
    except ValueError:
        abort(400, gettext("This link to a later page is broken. Start again from the first page."))


def _usable(name: str, value: str) -> str:
    if len(value) > LONGEST:
        abort(
            400, gettext("“%(name)s” is longer than %(most)d characters.", name=name, most=LONGEST)
        )
    # PostgreSQL can neither store nor compare a NUL.
    return value.replace("\0", "").strip()
