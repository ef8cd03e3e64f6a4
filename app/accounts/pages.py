"""The account pages: signup and its notice, login, forgot, and the two mailed links."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from flask import Blueprint, Response, abort, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import TooManyRequests

from app.accounts import login as logins
from app.accounts import signup as signups
from app.accounts.links import VALID_HOURS, OpenedLink, Standing, open_link
from app.accounts.mail import FORGOT, Occasion
from app.accounts.models import Form, Purpose
from app.accounts.notices import NoticeRow, find_notice, forgot_cooldown, progress_of
from app.accounts.stages import NOTICE_LASTS
from app.accounts.users import LOGINS, logged_in_user
from app.addresses.normal_form import display
from app.addresses.typos import suggest
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.fields import BadFields, refusing
from app.web.languages import gettext, language
from app.web.limits import client
from app.web.logins import new_token, read_cookie, token_hash, token_in, write_cookie
from app.web.security import content_policy

# Far longer than queueing a mail takes, so the time does not tell whether one was queued.
FORGOT_TAKES_SECONDS = 0.2
# How long /forgot offers the address that was last typed.
TYPED_LASTS = timedelta(minutes=10)

blueprint = Blueprint("accounts", __name__)
_conn = database.session.connection


@blueprint.before_request
def _name_the_browser() -> None:
    """A form's page gets the cookie too, so that two taps on it carry the same name."""
    token = token_in(read_cookie("browser"))
    if token is None or request.method == "POST":
        token = token or new_token()
        write_cookie("browser", token, NOTICE_LASTS)
    g.browser = token_hash(token)


@blueprint.context_processor
def _for_templates() -> dict[str, object]:
    constants = {"valid_hours": VALID_HOURS, "password_lengths": fields.PASSWORD_LENGTHS}
    return {"typed": {}, "errors": {}, "display": display, "suggest": suggest, **constants}


@blueprint.after_request
def _allow_no_third_party_script(response: Response) -> Response:
    """Only the notice needs htmx. The other pages hold a token or a password."""
    if request.endpoint not in ("accounts.status", "accounts.resend"):
        response.headers["Content-Security-Policy"] = content_policy(runtime().settings, htmx=False)
    return response


@blueprint.get("/")
def home() -> ResponseReturnValue:
    return _go_to(".account" if logged_in_user() else ".signup")


@blueprint.route("/signup", methods=["GET", "POST"])
def signup() -> ResponseReturnValue:
    if request.method != "POST":
        typed, user = _typed_before(Form.SIGNUP), logged_in_user()
        return render_template("accounts/signup.html", typed=typed, user=user)
    with refusing("accounts/signup.html"):
        address, name = fields.both(fields.address, fields.person_name)
        asked = _sign_up(address, name, Occasion("signup", language()))
    if (corrected := _being_corrected(Form.SIGNUP)) and corrected.address != address:
        signups.withdraw(_conn(), corrected)
        database.session.commit()
    return _go_to(".status", notice_id=asked.notice_id)


@blueprint.get("/signup/status/<notice_id>")
def status(notice_id: str) -> ResponseReturnValue:
    notice = _own_notice(Form.SIGNUP, notice_id)
    progress = progress_of(_conn(), notice)
    return render_template("accounts/status.html", notice=notice, progress=progress)


@blueprint.get("/signup/status/<notice_id>/notice")
def poll(notice_id: str) -> ResponseReturnValue:
    notice = find_notice(_conn(), Form.SIGNUP, g.browser, notice_id)
    if notice is None:
        return "", 404, {"HX-Refresh": "true"}
    progress = progress_of(_conn(), notice)
    # Swapping in the same words would make a screen reader say them again.
    if request.args.get("seen") == progress.mark:
        return "", 204
    return render_template("accounts/notice.html", notice=notice, progress=progress)


@blueprint.route("/signup/status/<notice_id>/resend", methods=["GET", "POST"])
def resend(notice_id: str) -> ResponseReturnValue:
    notice = _own_notice(Form.SIGNUP, notice_id)
    progress = progress_of(_conn(), notice)
    if request.method != "POST" or progress.is_over:
        return _go_to(".status", notice_id=notice.id)
    with refusing("accounts/status.html", notice=notice, progress=progress):
        asked = _sign_up(notice.address, notice.name, Occasion("resend", language()))
    return _go_to(".status", notice_id=notice.id, resend="early" if asked.too_soon else "done")


@blueprint.route("/login", methods=["GET", "POST"])
def login() -> ResponseReturnValue:
    if request.method != "POST":
        return _go_to(".account") if logged_in_user() else render_template("accounts/login.html")
    with refusing("accounts/login.html"):
        address, password = fields.both(fields.address, fields.password)
        if token := logins.log_in(_conn(), address, password, client()):
            return _enter(token)
        write_cookie("typed", address, TYPED_LASTS)
        raise BadFields(form=gettext("The address or the password is not right."))


@blueprint.post("/logout")
def logout() -> ResponseReturnValue:
    LOGINS.end_current(_conn())
    database.session.commit()
    return _go_to(".login", after="logout")


@blueprint.get("/account")
def account() -> ResponseReturnValue:
    user = logged_in_user()
    return render_template("accounts/account.html", user=user) if user else _go_to(".login")


@blueprint.route("/forgot", methods=["GET", "POST"])
def forgot() -> ResponseReturnValue:
    if request.method != "POST":
        user = logged_in_user()
        known = {"email": display(user.address if user else read_cookie("typed"))}
        return render_template("accounts/forgot.html", typed=_typed_before(Form.FORGOT) or known)
    with refusing("accounts/forgot.html"):
        address = fields.address()
        write_cookie("typed", address, TYPED_LASTS)
        return _ask_for_reset(address, Occasion(FORGOT, language()))


@blueprint.get("/forgot/sent/<notice_id>")
def forgot_sent(notice_id: str) -> ResponseReturnValue:
    notice = _own_notice(Form.FORGOT, notice_id)
    cooldown = forgot_cooldown(_conn(), notice)
    return render_template("accounts/forgot_sent.html", notice=notice, cooldown=cooldown)


# A mail client may add anything to a link, a slash included.
@blueprint.route("/<any(verify,reset):path>/<token>", methods=["GET", "POST"], strict_slashes=False)
def mailed_link(path: str, token: str) -> ResponseReturnValue:
    purpose = Purpose.RESET if path == "reset" else Purpose.VERIFICATION
    link, submitted = open_link(_conn(), purpose, token), request.method == "POST"
    if link is None:
        return render_template("accounts/link_unknown.html", purpose=purpose), 404
    if link.standing is Standing.DONE:
        return _already_done(link)
    if submitted and "renew" in request.form:
        with refusing("accounts/link_expired.html", link=link):
            occasion = Occasion("expired_link", link.locale)
            if purpose is Purpose.RESET:
                return _ask_for_reset(link.address, occasion)
            asked = _sign_up(link.address, link.name, occasion)
        return _go_to(".status", notice_id=asked.notice_id)
    if link.standing is Standing.EXPIRED:
        return render_template("accounts/link_expired.html", link=link), 410
    if not submitted:
        typed = {"name": link.name or ""}
        return render_template("accounts/choose_password.html", link=link, typed=typed)
    with refusing("accounts/choose_password.html", link=link):
        name, password = fields.both(lambda: fields.person_name(link.name), fields.new_password)
    login = logins.choose_password(_conn(), link, password, name, g.browser)
    return _enter(login, link.purpose) if login else _already_done(link)


def _already_done(link: OpenedLink) -> ResponseReturnValue:
    password = request.form.get("password")
    with refusing("accounts/link_done.html", link=link):
        if password and (login := logins.repeat_tap(_conn(), link, password, g.browser, client())):
            return _enter(login, link.purpose)
    logged_in = LOGINS.current_owner(_conn()) == link.user_id
    return render_template("accounts/link_done.html", link=link, logged_in=logged_in)


def _enter(login: str, after: str | None = None) -> ResponseReturnValue:
    database.session.commit()
    if read_cookie("typed"):
        write_cookie("typed", "", timedelta(0))
    write_cookie(LOGINS.cookie, login, LOGINS.lasts)
    return _go_to(".account", after=after)


def _sign_up(address: str, name: str | None, occasion: Occasion) -> signups.Asked:
    with _asking_for_mail(Form.SIGNUP, address, occasion.trigger):
        return signups.sign_up(_conn(), address, name, g.browser, occasion)


def _ask_for_reset(address: str, occasion: Occasion) -> ResponseReturnValue:
    ready_at = time.monotonic() + FORGOT_TAKES_SECONDS
    with _asking_for_mail(Form.FORGOT, address, occasion.trigger):
        asked = signups.ask_for_reset(_conn(), address, g.browser, occasion)
    time.sleep(max(ready_at - time.monotonic(), 0))
    resend = "early" if asked.too_soon else "done" if "resend" in request.form else None
    return _go_to(".forgot_sent", notice_id=asked.notice_id, resend=resend)


@contextmanager
def _asking_for_mail(form: Form, address: str, trigger: str) -> Iterator[None]:
    """Commit the block. After TooManyRequests, keep only a record of the refusal."""
    try:
        signups.MAIL_BY_CLIENT.count(client())
        yield
    except TooManyRequests:
        database.session.rollback()
        signups.record_refusal(_conn(), form, address, trigger, client())
        database.session.commit()
        raise
    database.session.commit()


def _own_notice(form: Form, notice_id: str) -> NoticeRow:
    notice = find_notice(_conn(), form, g.browser, notice_id)
    return notice or abort(Response(render_template("accounts/no_notice.html"), 404))


def _being_corrected(form: Form) -> NoticeRow | None:
    """For "Wrong address?". The link names a notice, so that no address is in a URL."""
    return find_notice(_conn(), form, g.browser, request.values.get("correct", ""))


def _typed_before(form: Form) -> dict[str, str]:
    notice = _being_corrected(form)
    return {"email": display(notice.address), "name": notice.name or ""} if notice else {}


def _go_to(endpoint: str, **values: str | None) -> ResponseReturnValue:
    return redirect(url_for(endpoint, **values), 303)  # type: ignore[arg-type]
