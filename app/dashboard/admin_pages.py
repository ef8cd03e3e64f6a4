"""For admins: the audit log, staff accounts, and subscriptions that a provider asks to confirm."""

from flask import abort, render_template, request, url_for
from flask.typing import ResponseReturnValue

from app.base.languages import N_
from app.dashboard import audit_words, staff
from app.dashboard.access import Role, actor, audit, current_staff, ops, requires
from app.dashboard.buttons import commit_and_say, or_refused, require_as_shown
from app.dashboard.navigation import HOME, go_back
from app.dashboard.wording import role_name
from app.feedback.subscriptions import dismiss_confirmation, pending_confirmations
from app.outbox import audit_log
from app.outbox.refusals import Refused
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.languages import gettext

PAGE = 100


@ops.get("/audit")
@requires(Role.ADMIN)
def audit_page() -> ResponseReturnValue:
    conn, text = database.session.connection(), fields.text("q")
    actions = audit_words.actions_called(text)
    entries = audit_log.entries(conn, text, actions, fields.number("before"), PAGE + 1)
    more = entries[PAGE - 1].id if len(entries) > PAGE else None
    return render_template("ops/audit.html", entries=entries[:PAGE], more=more, words=audit_words)


@ops.get("/staff")
@requires(Role.ADMIN)
def staff_page() -> ResponseReturnValue:
    return _staff_page()


@ops.post("/staff/add")
@requires(Role.ADMIN)
def add_staff_member() -> ResponseReturnValue:
    role = fields.choice("role", Role) or Role.VIEWER
    conn, password = database.session.connection(), request.form.get("password", "")
    by_sso_alone = not password and runtime().settings.oidc_issuer
    try:
        added = staff.add_staff(
            conn, actor(), fields.text("email"), None if by_sso_alone else password, role
        )
    except Refused as error:
        return _staff_page(error.message), 422
    who = {"address": added.address, "role": role_name(role)}
    commit_and_say(gettext("Added %(address)s as %(role)s.", **who))
    return go_back(url_for(".staff_page"))


@ops.post("/staff/change")
@requires(Role.ADMIN)
def change_staff_member() -> ResponseReturnValue:
    role, password = fields.choice("role", Role), request.form.get("password")
    changes = []
    with or_refused(gettext("Nothing was changed.")):
        conn, member = database.session.connection(), _member_as_shown()
        if role and role is not member.role:
            _refuse_own(member, N_("You cannot change your own role. Ask another admin."))
            staff.set_role(conn, actor(), member, role)
            changes.append(N_("%(address)s is now %(role)s."))
        if password:
            _refuse_own(member, N_("Your own password needs the current one: use “Password”."))
            staff.set_password(conn, actor(), member, password)
            changes.append(N_("%(address)s has a new password, and is logged out everywhere."))
        who = {"address": member.address, "role": role_name(role or member.role)}
        done = " ".join(gettext(change, **who) for change in changes)
        commit_and_say(done or gettext("Nothing was changed."), "ok" if done else "warn")
    return go_back(url_for(".staff_page"))


@ops.post("/staff/remove")
@requires(Role.ADMIN)
def remove_staff_member() -> ResponseReturnValue:
    with or_refused(gettext("Nothing was changed.")):
        member = _member_as_shown()
        _refuse_own(member, N_("You cannot remove yourself. Ask another admin."))
        staff.remove_staff(database.session.connection(), actor(), member)
        done = gettext("Removed %(address)s, who is logged out everywhere.", address=member.address)
        commit_and_say(done)
    return go_back(url_for(".staff_page"))


@ops.post("/subscriptions/dismiss")
@requires(Role.ADMIN)
def dismiss_subscription() -> ResponseReturnValue:
    conn = database.session.connection()
    id = fields.number("id") or abort(400, gettext("“id” is missing."))
    topics = {pending.id: pending.topic for pending in pending_confirmations(conn)}
    if id in topics and dismiss_confirmation(conn, id):
        audit("dismiss_subscription", topics[id])
    commit_and_say(gettext("The subscription notice is dismissed."))
    return go_back(HOME)


def _staff_page(problem: str | None = None) -> str:
    return render_template(
        "ops/staff.html",
        accounts=staff.all_staff(database.session.connection()),
        problem=problem,
        has_sso=bool(runtime().settings.oidc_issuer),
        shortest_password=staff.PASSWORD_LENGTHS[0],
    )


def _member_as_shown() -> staff.Staff:
    member = staff.existing_staff(database.session.connection(), fields.text("email"))
    require_as_shown(member)
    return member


def _refuse_own(member: staff.Staff, why: str) -> None:
    """So that the last admin cannot lock everyone out by a slip."""
    if member.address == current_staff().address:
        raise Refused("own_account", why)
