"""Reads the fields of the public forms, and words their refusals."""

import unicodedata
from dataclasses import dataclass, field

from flask import render_template, request
from flask.typing import ResponseReturnValue
from flask_babel import gettext

from app.accounts.rates import TooOften
from app.addresses.normal_form import SENTENCES, BadAddress, normalise
from app.web.errors import try_again_in

LONGEST_NAME = 100
SHORTEST_PASSWORD = 8
LONGEST_PASSWORD = 256
# They turn the text after them around.
_DIRECTION_OVERRIDES = dict.fromkeys([*range(0x202A, 0x202F), *range(0x2066, 0x206A), 0xFEFF])


@dataclass
class Fields:
    """Each reader notes what is wrong in `errors`, so that one answer can name it all."""

    errors: dict[str, str] = field(default_factory=dict)

    def address(self) -> str:
        try:
            return normalise(request.form.get("email", ""))
        except BadAddress as refusal:
            self.errors["email"] = gettext(SENTENCES[refusal.code], detail=refusal.detail)
            return ""

    def name(self, default: str | None = None) -> str | None:
        typed = request.form.get("name", default or "").translate(_DIRECTION_OVERRIDES)
        name = " ".join(unicodedata.normalize("NFC", typed).split())
        if len(name) > LONGEST_NAME:
            self.errors["name"] = gettext(
                "The name is longer than %(most)d characters.", most=LONGEST_NAME
            )
        elif odd := [c for c in name if c == "\ufffd" or unicodedata.category(c) == "Cc"]:
            self.errors["name"] = gettext(
                "The name has an unreadable character (%(detail)s). Type it again.",
                detail=f"U+{ord(odd[0]):04X}",
            )
        return name or None

    def new_password(self) -> str:
        password = request.form.get("password", "")
        length = len(unicodedata.normalize("NFC", password))
        if length < SHORTEST_PASSWORD:
            self.errors["password"] = gettext(
                "The password needs at least %(least)d characters.", least=SHORTEST_PASSWORD
            )
        elif length > LONGEST_PASSWORD:
            self.errors["password"] = gettext(
                "The password is longer than %(most)d characters.", most=LONGEST_PASSWORD
            )
        return password

    def password(self) -> str:
        password = request.form.get("password", "")
        if not password:
            self.errors["password"] = gettext("Enter your password.")
        return password


def refuse(template: str, errors: dict[str, str], **context: object) -> ResponseReturnValue:
    """The form again, with what was typed."""
    return render_template(template, typed=request.form, errors=errors, **context), 422


def refuse_for_now(template: str, refusal: TooOften, **context: object) -> ResponseReturnValue:
    errors = {"form": gettext("That was too many tries.") + " " + try_again_in(refusal.seconds)}
    page = render_template(template, typed=request.form, errors=errors, **context)
    return page, 429, {"Retry-After": str(refusal.seconds)}
