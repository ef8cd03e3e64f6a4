"""Joins the API's routes, and /metrics for Prometheus, to the application."""

from flask import Flask, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from werkzeug.routing import BaseConverter

# Importing a module of routes adds them to the table.
from app.api import addresses, bounces, emails, errors, events, kinds, listing, openapi, reading  # noqa: F401
from app.api.keys import KeyScope
from app.api.resend import routes  # noqa: F401
from app.api.routing import blueprint, serve
from app.monitoring.prometheus import exposition
from app.runtime.database import database
from app.runtime.installation import runtime
from app.web.security import csrf

blueprint.register_error_handler(Exception, errors.answer)
blueprint.teardown_request(reading.end_large_body_turn)


class _JobId(BaseConverter):
    """Any segment but `batch`, so that GET on the batch route is a wrong method, not a lost job."""

    regex = "(?!batch$)[^/]+"
    part_isolating = True


@serve("GET", ["/metrics"], KeyScope.METRICS)
def metrics() -> Response:
    figures = exposition(database.session.connection(), runtime().settings)
    return Response(figures, content_type=CONTENT_TYPE_PLAIN_0_0_4)


def init_app(app: Flask) -> None:
    app.url_map.converters["job_id"] = _JobId
    app.before_request(errors.answer_unrouted)
    # A key is never sent by a browser of its own accord, as a cookie is.
    csrf.exempt(blueprint)
    app.register_blueprint(blueprint)
