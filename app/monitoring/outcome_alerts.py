"""The alerts about mail that has left: its reputation, and the webhooks that tell of it."""

import time
from collections.abc import Iterator
from datetime import datetime
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine

from app.base.languages import N_, Sentence, together
from app.hooks import attempts
from app.hooks.health import State, all_health
from app.monitoring.definitions import Alert
from app.monitoring.delivery import Outcomes, deliveries
from app.monitoring.windows import DAY, WEEK

# Below the 5% and 0.1% at which Amazon SES reviews an account, and never on a handful of mails.
BOUNCE_RATE, FEWEST_BOUNCES = 0.04, 5
COMPLAINT_RATE, FEWEST_COMPLAINTS = 0.0008, 3
FEWEST_MAILS = 20
# Every page asks for the alerts, so the rates of this many mails are kept for a minute.
_MANY_MAILS = 2_000

_kept_reputation: WeakKeyDictionary[Engine, tuple[float, list[Alert]]] = WeakKeyDictionary()


def webhooks(conn: Connection, now: datetime) -> Iterator[Alert]:
    for health in all_health(conn):
        endpoint, failure = health.endpoint, health.endpoint.last_failure
        if health.state is State.FAILING and failure:
            # A TLS error may name the host.
            last = Sentence(
                attempts.sentence_for(failure), {**failure, "cause": N_("see its page")}
            )
            failed = N_(
                "The last %(count)s requests to %(id)s have failed.",
                count=endpoint.failures,
                id=endpoint.id,
            )
            yield Alert(
                f"webhook_failing:{endpoint.id}",
                N_("A webhook endpoint is failing"),
                together(failed, last),
                N_("Each event is retried for about three days. Mail does not wait for it."),
                N_(
                    "Open it in /ops/webhooks, and mend the receiver. When one request succeeds, "
                    "all that it missed meanwhile is sent."
                ),
                stops_mail=False,
            )
        elif health.state is State.BEHIND:
            yield Alert(
                f"webhook_behind:{endpoint.id}",
                N_("A webhook endpoint is falling behind"),
                N_(
                    "An event for %(id)s has been due for %(time)s.",
                    id=endpoint.id,
                    time=health.lag,
                ),
                N_("Its events are kept, and sent oldest first. Mail does not wait for it."),
                N_(
                    "Mend any other alert first. If there is none, have the receiver answer first "
                    "and do its work afterwards."
                ),
                stops_mail=False,
            )


def reputation(conn: Connection, now: datetime) -> list[Alert]:
    """A day shows a burst at once, and a week the steady rate of a small sender."""
    kept_until, alerts = _kept_reputation.get(conn.engine, (0, []))
    if time.monotonic() < kept_until:
        return alerts
    found: dict[str, Alert] = {}
    for window in (DAY, WEEK):
        delivery = deliveries(conn, now - window.length, now, domains=0)
        if delivery.total.sent >= FEWEST_MAILS:
            found = {alert.name: alert for alert in _high_rates(delivery.total)} | found
        if not delivery.is_whole_window:
            break
    if delivery.total.sent >= _MANY_MAILS:
        _kept_reputation[conn.engine] = time.monotonic() + 60, [*found.values()]
    return [*found.values()]


def _high_rates(mails: Outcomes) -> Iterator[Alert]:
    if mails.bounced >= max(FEWEST_BOUNCES, BOUNCE_RATE * mails.sent):
        yield Alert(
            "bounce_rate",
            N_("Too much mail is bouncing"),
            N_(
                "Of the latest %(sent)s mails, %(count)s bounced (%(rate)s%%). A provider may "
                "review an account at 5%%.",
                **_share(mails.bounced, mails.sent),
            ),
            N_("Addresses that do not exist have been suppressed."),
            N_(
                "Find the kind and domain under Delivery on the overview. Pause that kind until "
                "you know where its addresses come from."
            ),
            stops_mail=False,
        )
    if mails.complained >= max(FEWEST_COMPLAINTS, COMPLAINT_RATE * mails.sent):
        yield Alert(
            "complaint_rate",
            N_("Too much mail is being reported as spam"),
            N_(
                "Of the latest %(sent)s mails, %(count)s were reported as spam (%(rate)s%%). A "
                "provider may review an account at 0.1%%.",
                **_share(mails.complained, mails.sent),
            ),
            N_("Marketing to those readers has been stopped."),
            N_(
                "Find the kind under Delivery on the overview. Pause it until you know that its "
                "readers asked for it."
            ),
            stops_mail=False,
        )


def _share(count: int, sent: int) -> dict[str, float]:
    return {"count": count, "sent": sent, "rate": round(100 * count / sent, 2)}
