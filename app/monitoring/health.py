"""/healthz for the platform, /healthz/queue for a monitor. Neither needs a login."""

from flask import Blueprint
from flask.typing import ResponseReturnValue
from sqlalchemy.exc import SQLAlchemyError

from app.monitoring.alerts import DATABASE_FULL, current_alerts
from app.monitoring.definitions import Alert
from app.monitoring.room import has_room
from app.runtime.database import database
from app.runtime.installation import runtime

blueprint = Blueprint("health", __name__, url_prefix="/healthz")


@blueprint.get("")
def web() -> ResponseReturnValue:
    if has_room(database.session.connection()):
        return {"status": "ok"}
    return {"status": "stopped", "cause": DATABASE_FULL.title}, 503


@blueprint.get("/queue")
def queue() -> ResponseReturnValue:
    alerts = current_alerts(database.session.connection(), runtime().settings)
    listed = [*{shown["name"]: shown for shown in map(_in_public, alerts)}.values()]
    if causes := [alert.title for alert in alerts if alert.stops_mail]:
        return {"status": "stopped", "cause": "; ".join(causes), "alerts": listed}, 503
    return {"status": "warning" if alerts else "ok", "alerts": listed}


def _in_public(alert: Alert) -> dict[str, object]:
    return {
        "name": alert.name.partition(":")[0] if alert.public_title else alert.name,
        "title": alert.public_title or alert.title,
        "what_to_do": alert.what_to_do,
        "stops_mail": alert.stops_mail,
    }


@blueprint.errorhandler(SQLAlchemyError)
def database_away(_error: SQLAlchemyError) -> ResponseReturnValue:
    cause = "The database cannot be reached or is full, or `acuse db upgrade` has not been run"
    return {"status": "stopped", "cause": cause}, 503
