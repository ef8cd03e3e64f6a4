"""`status_url`: the notice for an app with its own signup. It is served with accounts off too."""

from flask import Blueprint, Response, g, render_template, request
from flask.typing import ResponseReturnValue

from app.accounts.stages import NOTICE_LASTS, Progress, progress_of_job
from app.base import db
from app.dispatch.status_urls import job_id_in
from app.outbox.job_json import find_job
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web.security import content_policy

blueprint = Blueprint("status_url", __name__)


@blueprint.get("/status/<token>")
def show(token: str) -> ResponseReturnValue:
    progress = _progress(token)
    if request.accept_mimetypes.best_match(["text/html", "application/json"]) == "application/json":
        return {"state": progress.stage} if progress else ({"error": "not_found"}, 404)
    if progress and request.args.get("seen") == progress.mark:
        return "", 204
    g.language = request.args.get("lang")
    return render_template("accounts/frame.html", progress=progress), 200 if progress else 404


def _progress(token: str) -> Progress | None:
    conn = database.session.connection()
    job = find_job(conn, job_id_in(runtime().settings, token))
    if job is None or (waited := db.now(conn) - job.due_at) >= NOTICE_LASTS:
        return None
    return progress_of_job(conn, job, waited)


@blueprint.after_request
def _open_to_any_site(response: Response) -> Response:
    """Safe, as the page reads no cookie and has nothing to press."""
    policy = content_policy(runtime().settings, htmx=False, framed_by="*")
    response.headers.update({"Content-Security-Policy": policy, "Access-Control-Allow-Origin": "*"})
    response.vary.add("Accept")
    return response
