"""Logging in and out."""

from contextlib import suppress

from flask import current_app, flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from humanize import naturaldelta

from app.addresses.normal_form import BadAddress, normalise
from app.dashboard import login_limits, sessions
from app.dashboard.access import audit, cookie_name, current_staff, ops, requires, visitor
from app.dashboard.navigation import HOME, own_page
from app.dashboard.staff import Role, any_staff, password_matches
from app.dispatch.runtime import database
from app.monitoring import audit_log


@ops.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    destination = own_page(request.values.get("next"), HOME)
    if request.method != "POST":
        return redirect(destination) if visitor() else _form(destination)

    address, client = "", request.remote_addr or ""
    with suppress(BadAddress):
        address = normalise(request.form.get("email", ""))
    if wait := _seconds_to_wait(address, client):
        problem = f"Too many failed attempts. Try again in {naturaldelta(wait)}."
        return _form(destination, problem), 429, {"Retry-After": str(wait)}
    if not password_matches(address, request.form.get("password", "")):
        return _form(destination, "That address and password do not match a staff account."), 401

    conn = database.session.connection()
    login_limits.forgive(conn, address, client)
    token = sessions.start_session(conn, address)
    audit_log.record(conn, f"staff:{address}", "log_in", address)
    database.session.commit()
    response = redirect(destination, 303)
    response.set_cookie(cookie_name(), token, httponly=True, samesite="Lax", secure=_is_https())
    return response


@ops.post("/logout")
@requires(Role.VIEWER)
def logout() -> ResponseReturnValue:
    audit("log_out", current_staff().address)
    sessions.end_session(database.session.connection(), request.cookies[cookie_name()])
    database.session.commit()
    flash("You are logged out.", "ok")
    response = redirect(url_for(".login"), 303)
    response.delete_cookie(cookie_name(), secure=_is_https())
    return response


def _seconds_to_wait(address: str, client: str) -> int:
    attempt = login_limits.count_attempt(database.session.connection(), address, client)
    database.session.commit()
    wait = login_limits.seconds_to_wait(database.session.connection(), attempt, address, client)
    database.session.commit()
    return wait


def _form(destination: str, problem: str | None = None) -> str:
    return render_template(
        "ops/login.html", is_open=any_staff(), destination=destination, problem=problem
    )


def _is_https() -> bool:
    return bool(current_app.config["SESSION_COOKIE_SECURE"])
