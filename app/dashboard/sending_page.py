"""What waits to be sent, and pausing and resuming it."""

from collections.abc import Sequence

from flask import abort, flash, render_template, url_for
from flask.typing import ResponseReturnValue
from sqlalchemy import Connection, Select, func, select

from app.base import db
from app.base.languages import N_
from app.content.kinds import Priority
from app.dashboard.access import actor, ops
from app.dashboard.buttons import commit_and_say, or_refused, require_as_shown
from app.dashboard.navigation import go_back
from app.dashboard.support.situations import cases_of
from app.dashboard.support.verdicts import story_of
from app.dashboard.wording import paused_mail
from app.dispatch import domains, pauses
from app.dispatch.models import Pause
from app.dispatch.pauses import EVERYTHING
from app.outbox.models import IS_PENDING, Job
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web import fields
from app.web.languages import gettext

SHOWN = 25


@ops.get("/sending")
def sending() -> ResponseReturnValue:
    conn = database.session.connection()
    counted = select(Job.kind, func.count()).where(IS_PENDING).group_by(Job.kind)
    waiting = dict(conn.execute(counted).all())
    kinds, paused = runtime().outbox.renderer.kinds, _pauses(conn, select(Pause))
    cases = cases_of(conn, runtime().settings, _next_in_line(conn))
    return render_template(
        "ops/sending.html",
        kinds=kinds,
        names=sorted({*kinds, *waiting, *paused} - {EVERYTHING}),
        waiting=waiting,
        paused=paused,
        troubles=domains.troubles(conn),
        cases=[(case.job, story_of(case)) for case in cases],
    )


@ops.post("/sending/pause")
def pause() -> ResponseReturnValue:
    conn, kind = database.session.connection(), fields.text("kind")
    if not pauses.can_pause(conn, kind, runtime().outbox.renderer.kinds):
        abort(400, gettext("There is no kind “%(kind)s” to pause.", kind=kind))
    pauses.pause(conn, kind, actor=actor())
    done = N_("Paused %(mail)s. What is being handed over right now will still leave.")
    commit_and_say(gettext(done, mail=paused_mail(kind)))
    return go_back(url_for(".sending"))


@ops.post("/sending/resume")
def resume() -> ResponseReturnValue:
    conn, kind = database.session.connection(), fields.text("kind")
    paused = _pauses(conn, db.locking(conn, select(Pause).order_by(Pause.kind)))
    if kind not in paused:
        flash(gettext("There was no pause on %(mail)s.", mail=paused_mail(kind)), "warn")
        return go_back(url_for(".sending"))
    with or_refused(gettext("Nothing was changed.")):
        require_as_shown(paused.pop(kind))
        pauses.resume(conn, kind, actor=actor())
        done = N_("Resumed %(mail)s.")
        if others := ", ".join(map(paused_mail, paused)):
            done = N_("Ended the pause on %(mail)s. Still paused: %(others)s.")
        tone = "warn" if others else "ok"
        commit_and_say(gettext(done, mail=paused_mail(kind), others=others), tone)
    return go_back(url_for(".sending"))


def _pauses(conn: Connection, query: Select[Pause]) -> dict[str, Pause]:
    return {pause.kind: pause for pause in db.fetch(conn, query)}


def _next_in_line(conn: Connection) -> Sequence[Job]:
    """The index orders each priority by itself."""
    soonest = select(Job).where(IS_PENDING).order_by(Job.next_attempt_at).limit(SHOWN)
    jobs = [job for one in Priority for job in db.fetch(conn, soonest.filter_by(priority=int(one)))]
    return sorted(jobs, key=lambda job: (job.next_attempt_at, job.id))[:SHOWN]
