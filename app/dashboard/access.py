"""The dashboard's one blueprint, closed by default.

Without a word from its view, a page needs a staff login and a change needs the support role.
"""

from collections.abc import Callable
from typing import Any, TypeVar

from flask import Blueprint, abort, current_app, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from flask_wtf.csrf import CSRFError
from werkzeug import Response
from werkzeug.exceptions import HTTPException

from app.base.languages import N_
from app.dashboard.navigation import HOME, from_htmx, this_page
from app.dashboard.staff import LOGINS, Staff, find_staff
from app.dashboard.staff import Role as Role
from app.dashboard.wording import role_name
from app.outbox import audit_log
from app.runtime.database import database
from app.web.errors import own_description, words_for
from app.web.languages import gettext

ops = Blueprint("ops", __name__, url_prefix="/ops")

LOGIN = "ops.login"
_OPEN_TO_ALL = (LOGIN, "ops.login_by_sso", "ops.login_callback")
_READING = ("GET", "HEAD", "OPTIONS")
_View = TypeVar("_View", bound=Callable[..., Any])
_ROLES: dict[Callable[..., Any], Role] = {}


def requires(role: Role) -> Callable[[_View], _View]:
    """The least role that may use a view."""

    def mark(view: _View) -> _View:
        _ROLES[view] = role
        return view

    return mark


def visitor() -> Staff | None:
    if "staff" not in g:
        conn = database.session.connection()
        address = LOGINS.current_owner(conn)
        g.staff = find_staff(conn, address) if address else None
        g.language = g.staff and g.staff.language
    staff: Staff | None = g.staff
    return staff


def current_staff() -> Staff:
    return visitor() or abort(401)


def may(role: str) -> bool:
    staff = visitor()
    return staff is not None and staff.role.includes(Role(role))


def actor() -> str:
    return f"staff:{current_staff().address}"


def audit(action: str, target: str, detail: str | None = None) -> None:
    """Joins the transaction of the action."""
    audit_log.record(database.session.connection(), actor(), action, target, detail)


@ops.before_request
def _admit() -> Response | None:
    if request.endpoint in _OPEN_TO_ALL:
        return None
    staff = visitor()
    if staff is None:
        return _to_login()
    usual = Role.VIEWER if request.method in _READING else Role.SUPPORT
    needed = _ROLES.get(current_app.view_functions[str(request.endpoint)], usual)
    if not staff.role.includes(needed):
        why = N_("This needs the %(needed)s role, and yours is %(yours)s. Ask an admin.")
        abort(403, gettext(why, needed=role_name(needed), yours=role_name(staff.role)))
    return None


@ops.before_app_request
def _know_the_member() -> None:
    """So that a path that does not exist is refused in their language too."""
    if request.path.startswith(HOME) and request.routing_exception:
        visitor()


def _to_login() -> Response:
    page = this_page()
    login = url_for(LOGIN, next=None if page == HOME else page)
    if from_htmx():
        # A plain redirect would be followed unseen, and the login form swapped into the page.
        return Response(status=401, headers={"HX-Redirect": login})
    return redirect(login, 302 if request.method in _READING else 303)


@ops.errorhandler(CSRFError)
def _stale_form(error: CSRFError) -> ResponseReturnValue:
    if visitor() is None and request.endpoint != LOGIN:
        return _to_login()
    error.description = gettext(
        "This form is out of date, so nothing was changed. Reload it and try again."
    )
    return _refusal(error)


@ops.errorhandler(400)
@ops.errorhandler(403)
@ops.errorhandler(404)
@ops.errorhandler(413)
def _refusal(error: HTTPException) -> ResponseReturnValue:
    # First, as it settles the language.
    visitor()
    page = render_template(
        "ops/error.html", error=error, why=own_description(error) or words_for(error)[1]
    )
    return page, error.code or 400
