"""The local inbox's pages: an application of its own, so production has no such route."""

from io import BytesIO
from typing import Any, cast

from flask import (
    Blueprint,
    Flask,
    Response,
    abort,
    current_app,
    redirect,
    render_template,
    request,
    send_file,
)
from flask.typing import ResponseReturnValue
from werkzeug.local import LocalProxy

from app.base import resources
from app.local import mails_json, rehearsal
from app.local.inbox import SLOW_SECONDS, Inbox, Mode
from app.local.letters import MOST_LISTED, Letter
from app.mime.parts import Part
from app.runtime.installation import runtime

VIEWS = {"html": "HTML", "text": "Text", "source": "Source"}
MODES = {
    Mode.HEALTHY: ("Healthy", "Every mail is accepted at once."),
    Mode.TRY_LATER: ("451", "Every mail is told to try later, until its retries run out."),
    Mode.DOWN: ("Down", "Nobody can connect. The breaker opens, and only its probes try a mail."),
    Mode.SLOW: ("Slow", f"Each mail takes {SLOW_SECONDS} seconds. The site stays as quick."),
    Mode.DROP: (
        "Drop after the final dot",
        "Mail arrives, but the line drops before the reply, so the worker cannot know.",
    ),
}

_PAGE_POLICY = (
    "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'self'; "
    "frame-ancestors 'none'"
)
# No script and no form, even when it is opened by itself. Its links open in a new tab.
_MAIL_POLICY = (
    "sandbox allow-popups allow-popups-to-escape-sandbox; default-src 'none'; "
    "style-src 'unsafe-inline'; img-src http: https: data:; frame-ancestors 'self'"
)

pages = Blueprint("inbox", __name__)
inbox = cast(Inbox, LocalProxy(lambda: current_app.extensions["acuse.inbox"]))


def create_inbox_app(shown: Inbox, site: Flask) -> Flask:
    app = Flask(
        __name__, template_folder=resources.TEMPLATES / "local", static_folder=resources.STATIC
    )
    # There is no login, so a web page must not reach it through a name of its own.
    app.config["TRUSTED_HOSTS"] = ["127.0.0.1", "localhost"]
    app.extensions["acuse.inbox"] = shown
    app.extensions["acuse.site"] = site
    app.jinja_env.globals.update(
        site_url=runtime(site).settings.base_url, modes=MODES, views=VIEWS, words=rehearsal.WORDS
    )
    app.register_blueprint(pages)
    return app


@pages.get("/")
def index() -> ResponseReturnValue:
    return render_template("inbox.html", letter=None)


@pages.get("/live")
def live() -> ResponseReturnValue:
    letter = inbox.letters.find(request.args.get("open", 0, int))
    return render_template("live.html", letter=letter)


@pages.get("/mail/<int:letter_id>")
def mail(letter_id: int) -> ResponseReturnValue:
    view, letter = request.args.get("view"), _letter(letter_id)
    message = inbox.letters.message(letter_id)
    return render_template(
        "inbox.html",
        letter=letter,
        reported=rehearsal.reported(current_app.extensions["acuse.site"], letter.job_id),
        view=view if view in VIEWS else "html" if message.html else "text",
        text=message.text,
        files=[(_name_of(file), len(file.content)) for file in message.files],
        source=inbox.letters.source(letter_id).decode(errors="replace"),
    )


@pages.get("/mail/<int:letter_id>/html")
def mail_html(letter_id: int) -> ResponseReturnValue:
    message = inbox.letters.message(_letter(letter_id).id)
    html = message.with_images(message.html)
    # At the end, because anything before the doctype would change how it is drawn.
    return html + '<base target="_blank">', {"Content-Security-Policy": _MAIL_POLICY}


@pages.get("/mail/<int:letter_id>/files/<int:number>")
def file(letter_id: int, number: int) -> ResponseReturnValue:
    (found,) = inbox.letters.message(_letter(letter_id).id).files[number:][:1] or abort(404)
    return send_file(BytesIO(found.content), as_attachment=True, download_name=_name_of(found))


def _name_of(file: Part) -> str:
    return file.filename or file.media_type.replace("/", ".")


@pages.get("/api/mails")
def mails() -> ResponseReturnValue:
    return mails_json.answer(inbox.letters)


@pages.post("/mode")
def switch() -> ResponseReturnValue:
    if request.form.get("mode") not in MODES:
        abort(400, f"mode must be one of: {', '.join(MODES)}")
    inbox.switch(Mode(request.form["mode"]))
    letter = inbox.letters.find(request.form.get("open", 0, int))
    return redirect(f"/mail/{letter.id}" if letter else "/", 303)


@pages.post("/mail/<int:letter_id>/report")
def report(letter_id: int) -> ResponseReturnValue:
    letter, word = _letter(letter_id), request.form.get("as", "")
    if word not in rehearsal.WORDS:
        abort(400, f"as must be one of: {', '.join(rehearsal.WORDS)}")
    rehearsal.report(current_app.extensions["acuse.site"], letter.job_id, word)
    return redirect(f"/mail/{letter.id}", 303)


@pages.post("/empty")
def empty() -> ResponseReturnValue:
    inbox.letters.empty()
    inbox.refusals.clear()
    return redirect("/", 303)


@pages.errorhandler(404)
def gone(_error: Exception) -> ResponseReturnValue:
    return render_template("inbox.html", letter=None, is_gone=True), 404


@pages.before_request
def refuse_other_sites() -> None:
    if request.method == "POST" and request.origin not in (None, request.host_url.rstrip("/")):
        abort(403, "Only the inbox's own page can change it.")


@pages.after_request
def add_headers(response: Response) -> Response:
    response.headers.setdefault("Content-Security-Policy", _PAGE_POLICY)
    response.headers["Cache-Control"] = "no-store"
    return response


def _letter(letter_id: int) -> Letter:
    return inbox.letters.find(letter_id) or abort(404)


@pages.context_processor
def listing() -> dict[str, Any]:
    letters, refusals = inbox.letters.newest_first(), inbox.refusals.copy()
    listed = letters[:MOST_LISTED]
    return {"mode": inbox.mode, "letters": listed, "count": len(letters), "refusals": refusals}
