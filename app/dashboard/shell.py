"""What the layout shows on every page. Templates ask for each part, so a fragment pays for none."""

from datetime import datetime

from sqlalchemy import func, select

from app.addresses.normal_form import display
from app.base import db
from app.base.languages import LANGUAGES
from app.dashboard import wording
from app.dashboard.access import Role, may, visitor
from app.dashboard.buttons import as_shown, fingerprint
from app.dashboard.navigation import this_page
from app.dashboard.support import sentences
from app.dispatch.models import Pause
from app.feedback.models import Confirmation
from app.feedback.subscriptions import pending_confirmations
from app.monitoring.alerts import current_alerts
from app.monitoring.definitions import Alert
from app.outbox.models import IS_FAILED, Job
from app.runtime.database import database
from app.runtime.installation import runtime


def review_count() -> int:
    return database.session.execute(select(func.count(Job.id)).where(IS_FAILED)).scalar_one()


def alerts() -> list[Alert]:
    return current_alerts(database.session.connection(), runtime().settings)


def pauses() -> list[Pause]:
    return db.fetch(database.session.connection(), select(Pause).order_by(Pause.kind))


def subscriptions() -> list[Confirmation]:
    return pending_confirmations(database.session.connection()) if may(Role.ADMIN) else []


def browser_time(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


# Templates know this as `shell`.
FOR_TEMPLATES = {
    "alerts": alerts,
    "as_shown": as_shown,
    "browser_time": browser_time,
    "display": display,
    "fingerprint": fingerprint,
    "languages": LANGUAGES,
    "may": may,
    "pauses": pauses,
    "review_count": review_count,
    "sentences": sentences,
    "staff": visitor,
    "subscriptions": subscriptions,
    "this_page": this_page,
    "wording": wording,
}
