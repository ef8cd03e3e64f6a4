"""The blueprint that the account pages share."""

from flask import Blueprint, Response, redirect, request, url_for
from flask.typing import ResponseReturnValue

from app.accounts.links import VALID_HOURS
from app.accounts.mail import Occasion
from app.accounts.pages import cookies, forms
from app.addresses.normal_form import display
from app.addresses.typos import suggest
from app.dispatch.runtime import runtime
from app.web.languages import language
from app.web.security import content_policy

pages = Blueprint("accounts", __name__)


def go_to(endpoint: str, **values: str | None) -> ResponseReturnValue:
    return redirect(url_for(endpoint, **values), 303)  # type: ignore[arg-type]


def occasion(trigger: str) -> Occasion:
    return Occasion(trigger, language())


@pages.before_request
def name_the_browser() -> None:
    cookies.browser()


@pages.context_processor
def what_templates_use() -> dict[str, object]:
    return {
        "typed": {},
        "errors": {},
        "display": display,
        "suggest": suggest,
        "valid_hours": VALID_HOURS,
        "shortest_password": forms.SHORTEST_PASSWORD,
        "longest_password": forms.LONGEST_PASSWORD,
    }


@pages.after_request
def allow_no_third_party_script(response: Response) -> Response:
    """Only the notice needs htmx. The other pages hold a token or a password."""
    if request.endpoint not in ("accounts.status", "accounts.resend"):
        response.headers["Content-Security-Policy"] = content_policy(runtime().settings, htmx=False)
    return response
