"""/signup, and the notice that follows it."""

from flask import render_template, request
from flask.typing import ResponseReturnValue

from app.accounts import asking
from app.accounts.models import Form
from app.accounts.notices import NoticeRow, Stage, find_notice, progress_of
from app.accounts.pages import cookies
from app.accounts.pages.blueprint import go_to, occasion, pages
from app.accounts.pages.forms import Fields, refuse, refuse_for_now
from app.accounts.rates import TooOften
from app.addresses.normal_form import display
from app.dispatch.runtime import database


def own_notice(form: Form, notice_id: str) -> NoticeRow | None:
    return find_notice(database.session.connection(), form, cookies.browser(), notice_id)


def typed_before(form: Form) -> dict[str, str]:
    """For "Wrong address?". The link names a notice, so that no address is in a URL."""
    notice = own_notice(form, request.args["correct"]) if "correct" in request.args else None
    return {"email": display(notice.address), "name": notice.name or ""} if notice else {}


def no_notice() -> ResponseReturnValue:
    return render_template("accounts/no_notice.html"), 404


@pages.route("/signup", methods=["GET", "POST"])
def signup() -> ResponseReturnValue:
    template = "accounts/signup.html"
    if request.method != "POST":
        return render_template(template, typed=typed_before(Form.SIGNUP))
    fields = Fields()
    address, name = fields.address(), fields.name()
    if fields.errors:
        return refuse(template, fields.errors)
    try:
        asked = asking.sign_up(address, name, cookies.browser(), occasion("signup"))
    except TooOften as refusal:
        return refuse_for_now(template, refusal)
    return go_to(".status", notice_id=asked.notice_id)


@pages.get("/signup/status/<notice_id>")
def status(notice_id: str) -> ResponseReturnValue:
    notice = own_notice(Form.SIGNUP, notice_id)
    if notice is None:
        return no_notice()
    progress = progress_of(database.session.connection(), notice)
    return render_template("accounts/status.html", notice=notice, progress=progress)


@pages.get("/signup/status/<notice_id>/notice")
def poll(notice_id: str) -> ResponseReturnValue:
    notice = own_notice(Form.SIGNUP, notice_id)
    if notice is None:
        return "", 404, {"HX-Refresh": "true"}
    progress = progress_of(database.session.connection(), notice)
    # Swapping in the same words would make a screen reader say them again.
    if request.args.get("seen") == progress.mark:
        return "", 204
    return render_template("accounts/notice.html", notice=notice, progress=progress)


@pages.route("/signup/status/<notice_id>/resend", methods=["GET", "POST"])
def resend(notice_id: str) -> ResponseReturnValue:
    notice = own_notice(Form.SIGNUP, notice_id)
    if notice is None:
        return no_notice()
    progress = progress_of(database.session.connection(), notice)
    if request.method != "POST" or progress.stage is Stage.CONFIRMED:
        return go_to(".status", notice_id=notice.id)
    try:
        asked = asking.sign_up(notice.address, notice.name, cookies.browser(), occasion("resend"))
    except TooOften as refusal:
        return refuse_for_now("accounts/status.html", refusal, notice=notice, progress=progress)
    too_soon = asked.duplicate and progress.cooldown > 0
    return go_to(".status", notice_id=notice.id, resend="early" if too_soon else "done")
