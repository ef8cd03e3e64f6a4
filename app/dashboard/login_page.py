"""Logging in and out, and a member's own password and language."""

import threading
from contextlib import suppress

from flask import abort, flash, g, redirect, render_template, request, session, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import TooManyRequests

from app.base.languages import LANGUAGES
from app.dashboard import single_sign_on, staff
from app.dashboard.access import Role, actor, audit, current_staff, ops, requires, visitor
from app.dashboard.navigation import HOME, go_back, own_page
from app.dashboard.single_sign_on import SignOnFailed
from app.outbox import audit_log
from app.outbox.refusals import Refused
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields, limits, logins
from app.web.errors import try_again_in
from app.web.languages import gettext
from app.web.limits import Limit
from app.web.logins import write_cookie

PER_ACCOUNT_AND_CLIENT = Limit("staff-to-by", "8/10 minutes", outlasts_redis=True)
PER_CLIENT = Limit("staff-by", "30/10 minutes", outlasts_redis=True)
PER_ACCOUNT = Limit("staff-to", "40/10 minutes", outlasts_redis=True)
# Only a wrong password is counted, so guesses take turns: parallel ones would all pass the check.
_guessing = threading.Lock()
_conn = database.session.connection


@ops.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    destination = own_page(request.values.get("next"), HOME)
    if request.method != "POST":
        return redirect(destination) if visitor() else _form(destination)
    address = ""
    with suppress(fields.BadFields):
        address = fields.address()
    try:
        if _is_password_of(address, "password"):
            return _enter(address, destination)
    except TooManyRequests as refusal:
        return _form(destination, _locked_out(refusal)), 429, refusal.get_headers()
    return _form(
        destination, gettext("That address and password do not match a staff account.")
    ), 401


@ops.get("/login/sso")
def login_by_sso() -> ResponseReturnValue:
    settings = runtime().settings if runtime().settings.oidc_issuer else abort(404)
    session["after_sso"] = own_page(request.args.get("next"), HOME)
    try:
        return single_sign_on.go_to_provider(settings)
    except SignOnFailed as failure:
        return _form(session["after_sso"], str(failure)), 502


@ops.get("/login/callback")
def login_callback() -> ResponseReturnValue:
    settings = runtime().settings if runtime().settings.oidc_issuer else abort(404)
    destination = own_page(session.pop("after_sso", None), HOME)
    try:
        address = single_sign_on.verified_address(settings)
        if staff.find_staff(_conn(), address) is None:
            why = gettext(
                "%(address)s has no staff account. Ask an admin to add it.", address=address
            )
            raise SignOnFailed(why, address)
    except SignOnFailed as failure:
        if failure.address:
            _record_failure(failure.address, "by single sign-on")
        return _form(destination, str(failure)), 401
    return _enter(address, destination, "by single sign-on")


@ops.post("/logout")
@requires(Role.VIEWER)
def logout() -> ResponseReturnValue:
    audit("log_out", current_staff().address)
    staff.LOGINS.end_current(_conn())
    database.session.commit()
    # The login page speaks the browser's language.
    g.language = None
    flash(gettext("You are logged out."), "ok")
    return redirect(url_for(".login"), 303)


@ops.post("/language")
@requires(Role.VIEWER)
def choose_language() -> ResponseReturnValue:
    if (code := fields.text("language").lower()) not in LANGUAGES:
        fields.refuse_choice("language", LANGUAGES)
    staff.set_language(_conn(), current_staff(), code)
    database.session.commit()
    return go_back(HOME)


@ops.route("/password", methods=["GET", "POST"])
@requires(Role.VIEWER)
def own_password() -> ResponseReturnValue:
    def form(problem: str | None = None) -> str:
        shortest = staff.PASSWORD_LENGTHS[0]
        return render_template("ops/password.html", problem=problem, shortest_password=shortest)

    if request.method != "POST":
        return form()
    me = current_staff()
    try:
        if not _is_password_of(me.address, "current_password"):
            return form(gettext("Your current password is not right, so nothing was changed.")), 422
        staff.set_password(_conn(), actor(), me, request.form.get("password", ""))
    except TooManyRequests as refusal:
        return form(_locked_out(refusal)), 429, refusal.get_headers()
    except Refused as refusal:
        return form(refusal.message), 422
    write_cookie(staff.LOGINS.cookie, staff.LOGINS.start(_conn(), me.address))
    database.session.commit()
    flash(gettext("Your password is changed, and you are logged out everywhere else."), "ok")
    return redirect(url_for(".own_password"), 303)


def _is_password_of(address: str, field: str) -> bool:
    """Counts toward the limit on guessing, and raises TooManyRequests past it."""
    stored, client = staff.password_hash_of(_conn(), address), limits.client()
    database.session.commit()
    # With the hash in it, a new password ends a lockout in every process.
    account = f"{address} {stored}"
    with _guessing:
        wait = max(PER_CLIENT.seconds_to_wait(client), PER_ACCOUNT.seconds_to_wait(account))
        if wait := wait or PER_ACCOUNT_AND_CLIENT.take(f"{account} {client}"):
            raise TooManyRequests(retry_after=wait)
        if logins.password_matches(stored, request.form.get(field, "")):
            PER_ACCOUNT_AND_CLIENT.forget(f"{account} {client}")
            return True
        PER_CLIENT.take(client)
        PER_ACCOUNT.take(account)
    # What is no address is not kept: it may be a password in the wrong field.
    _record_failure(address or "(no address)", "by password")
    return False


def _record_failure(address: str, how: str) -> None:
    audit_log.record(
        _conn(), "visitor", "failed_login", address, f"{how}, from {limits.client()[:50]}"
    )
    database.session.commit()


def _enter(address: str, destination: str, how: str | None = None) -> ResponseReturnValue:
    token = staff.start_session(_conn(), address)
    audit_log.record(_conn(), f"staff:{address}", "log_in", address, how)
    database.session.commit()
    write_cookie(staff.LOGINS.cookie, token)
    return redirect(destination, 303)


def _locked_out(refusal: TooManyRequests) -> str:
    return gettext("Too many failed attempts.") + " " + try_again_in(refusal)


def _form(destination: str, problem: str | None = None) -> str:
    return render_template(
        "ops/login.html",
        is_open=bool(staff.all_staff(_conn())),
        has_sso=bool(runtime().settings.oidc_issuer),
        destination=destination,
        problem=problem,
    )
