"""For admins: the audit log, staff accounts, and subscriptions that a provider asks to confirm."""

from collections.abc import Iterator
from contextlib import contextmanager

from flask import abort, flash, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.dashboard import staff
from app.dashboard.access import Role, audit, current_staff, ops, requires
from app.dashboard.navigation import HOME, go_back
from app.dashboard.staff import StaffError
from app.dispatch.runtime import database
from app.feedback.subscriptions import dismiss_confirmation, pending_confirmations
from app.monitoring import audit_log
from app.web import fields

PAGE = 100


@ops.get("/audit")
@requires(Role.ADMIN)
def audit_page() -> ResponseReturnValue:
    conn = database.session.connection()
    entries = audit_log.entries(conn, fields.text("q"), fields.number("before"), PAGE + 1)
    more = entries[PAGE - 1].id if len(entries) > PAGE else None
    return render_template("ops/audit.html", entries=entries[:PAGE], more=more)


@ops.get("/staff")
@requires(Role.ADMIN)
def staff_page() -> ResponseReturnValue:
    return _staff_page()


@ops.post("/staff/add")
@requires(Role.ADMIN)
def add_staff_member() -> ResponseReturnValue:
    role = fields.choice("role", Role) or Role.VIEWER
    try:
        added = staff.add_staff(fields.text("email"), request.form.get("password", ""), role)
    except StaffError as error:
        return _staff_page(str(error)), 422
    audit("add_staff", added.address, role)
    database.session.commit()
    flash(f"Added {added.address} as {role}.", "ok")
    return go_back(url_for(".staff_page"))


@ops.post("/staff/change")
@requires(Role.ADMIN)
def change_staff_member() -> ResponseReturnValue:
    role, password = fields.choice("role", Role), request.form.get("password")
    with _or_refused():
        member = staff.existing_staff(fields.text("email"))
        changes = []
        if role and role is not member.role:
            _refuse_own(member, "change your own role")
            staff.set_role(member.address, role)
            audit("set_role", member.address, f"{member.role} to {role}")
            changes.append(f"{member.address} is now {role}.")
        if password:
            staff.set_password(member.address, password)
            audit("set_password", member.address)
            changes.append(f"{member.address} has a new password, and is logged out everywhere.")
        database.session.commit()
        flash(" ".join(changes) or "Nothing was changed.", "ok" if changes else "warn")
    return go_back(url_for(".staff_page"))


@ops.post("/staff/remove")
@requires(Role.ADMIN)
def remove_staff_member() -> ResponseReturnValue:
    with _or_refused():
        member = staff.existing_staff(fields.text("email"))
        _refuse_own(member, "remove yourself")
        staff.remove_staff(member.address)
        audit("remove_staff", member.address)
        database.session.commit()
        flash(f"Removed {member.address}, who is logged out everywhere.", "ok")
    return go_back(url_for(".staff_page"))


@ops.post("/subscriptions/dismiss")
@requires(Role.ADMIN)
def dismiss_subscription() -> ResponseReturnValue:
    conn, id = database.session.connection(), fields.number("id") or abort(400, "“id” is missing.")
    topics = {pending.id: pending.topic for pending in pending_confirmations(conn)}
    if id in topics and dismiss_confirmation(conn, id):
        audit("dismiss_subscription", topics[id])
        database.session.commit()
    flash("The subscription notice is dismissed.", "ok")
    return go_back(HOME)


def _staff_page(problem: str | None = None) -> str:
    return render_template(
        "ops/staff.html",
        accounts=staff.all_staff(),
        problem=problem,
        shortest_password=staff.PASSWORD_LENGTHS[0],
    )


def _refuse_own(member: staff.Staff, what: str) -> None:
    """So that the last admin cannot lock everyone out by a slip."""
    if member.address == current_staff().address:
        raise StaffError(f"You cannot {what}. Ask another admin.")


@contextmanager
def _or_refused() -> Iterator[None]:
    try:
        yield
    except StaffError as error:
        database.session.rollback()
        flash(f"Nothing was changed. {error}", "error")
