"""Logging in and out."""

from contextlib import suppress

from flask import flash, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from humanize import naturaldelta

from app.dashboard import login_limits, staff
from app.dashboard.access import Role, audit, current_staff, ops, requires, visitor
from app.dashboard.navigation import HOME, own_page
from app.dispatch.runtime import database
from app.monitoring import audit_log
from app.web import fields, limits
from app.web.logins import write_cookie


@ops.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    destination = own_page(request.values.get("next"), HOME)
    if request.method != "POST":
        return redirect(destination) if visitor() else _form(destination)

    address, client = "", limits.client()
    with suppress(fields.BadFields):
        address = fields.address()
    if wait := _seconds_to_wait(address, client):
        problem = f"Too many failed attempts. Try again in {naturaldelta(wait)}."
        return _form(destination, problem), 429, {"Retry-After": str(wait)}
    conn = database.session.connection()
    if not staff.password_matches(conn, address, request.form.get("password", "")):
        return _form(destination, "That address and password do not match a staff account."), 401

    login_limits.forgive(conn, address, client)
    token = staff.start_session(conn, address)
    audit_log.record(conn, f"staff:{address}", "log_in", address)
    database.session.commit()
    write_cookie(staff.LOGINS.cookie, token)
    return redirect(destination, 303)


@ops.post("/logout")
@requires(Role.VIEWER)
def logout() -> ResponseReturnValue:
    audit("log_out", current_staff().address)
    staff.LOGINS.end_current(database.session.connection())
    database.session.commit()
    flash("You are logged out.", "ok")
    return redirect(url_for(".login"), 303)


def _seconds_to_wait(address: str, client: str) -> int:
    attempt = login_limits.count_attempt(database.session.connection(), address, client)
    database.session.commit()
    wait = login_limits.seconds_to_wait(database.session.connection(), attempt, address, client)
    database.session.commit()
    return wait


def _form(destination: str, problem: str | None = None) -> str:
    is_open = bool(staff.all_staff(database.session.connection()))
    return render_template(
        "ops/login.html", is_open=is_open, destination=destination, problem=problem
    )
