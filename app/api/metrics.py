"""/metrics, for Prometheus."""

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from app.api.auth import require_key
from app.api.errors import answer_errors_of
from app.api.models import KeyScope
from app.dispatch.runtime import database, runtime
from app.monitoring.prometheus import exposition

blueprint = Blueprint("metrics", __name__)
answer_errors_of(blueprint)


@blueprint.get("/metrics")
@require_key(KeyScope.METRICS)
def metrics() -> Response:
    figures = exposition(database.session.connection(), runtime().settings)
    return Response(figures, content_type=CONTENT_TYPE_PLAIN_0_0_4)
