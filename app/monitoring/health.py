"""/healthz for the platform, /healthz/queue for a monitor."""

from dataclasses import asdict

from flask import Blueprint
from flask.typing import ResponseReturnValue
from sqlalchemy import select
from sqlalchemy.exc import SQLAlchemyError

from app.monitoring.alerts import current_alerts
from app.runtime.database import database
from app.runtime.installation import runtime

blueprint = Blueprint("health", __name__, url_prefix="/healthz")


@blueprint.get("")
def web() -> ResponseReturnValue:
    database.session.execute(select(1))
    return {"status": "ok"}


@blueprint.get("/queue")
def queue() -> ResponseReturnValue:
    alerts = current_alerts(database.session.connection(), runtime().settings)
    listed = [asdict(alert) for alert in alerts]
    if causes := [alert.title for alert in alerts if alert.stops_mail]:
        return {"status": "stopped", "cause": "; ".join(causes), "alerts": listed}, 503
    return {"status": "warning" if alerts else "ok", "alerts": listed}


@blueprint.errorhandler(SQLAlchemyError)
def database_away(_error: SQLAlchemyError) -> ResponseReturnValue:
    cause = "The database cannot be reached, or `acuse db upgrade` has not been run"
    return {"status": "stopped", "cause": cause}, 503
