"""An event as the app gets it, in Resend's shape. Built when it is given out, and never stored."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import BigInteger, Connection, select

from app.base.vocabulary import EventType
from app.outbox import batches
from app.outbox.job_json import VIEW_COLUMNS, JobView, iso
from app.outbox.models import Event, Job, Message
from app.runtime.installation import Runtime

Payload = dict[str, Any]

# The events that the app hears of, and what it knows each as.
NAMES = {
    EventType.SENT: "email.sent",
    EventType.FAILED: "email.failed",
    EventType.WITHHELD: "email.failed",
    EventType.CANCELLED: "email.cancelled",
    EventType.DELIVERED: "email.delivered",
    EventType.DEFERRED: "email.delivery_delayed",
    EventType.BOUNCED: "email.bounced",
    EventType.COMPLAINED: "email.complained",
    EventType.UNSUBSCRIBED: "email.unsubscribed",
    EventType.RESUBSCRIBED: "email.resubscribed",
}
TYPES = [*dict.fromkeys(NAMES.values())]
# Anymail takes the words "bounce message" for the reason `bounced`.
_BOUNCED = "The recipient's mail server sent a bounce message."

(_ID,) = batches.fields(BigInteger())
_FACTS = (
    select(
        Event.id.label("event_id"),
        *(Event.at, Event.type, Event.reply, Event.detail),
        *(Message.shown_from, Message.headers),
        *(Job.provider, *VIEW_COLUMNS),
    )
    .select_from(Event)
    .join(Job, Job.id == Event.job_id)
    .outerjoin(Message, Message.id == Job.group_id)
    .where(Event.id == _ID)
)
_FACT_NAMES = _FACTS.selected_columns.keys()


def stored_types(names: Collection[str]) -> list[EventType]:
    """No names stands for all."""
    return [type for type, name in NAMES.items() if name in names or not names]


def public_id(job_id: str, event_id: int) -> str:
    """With the job's id, because SQLite may give an event's id out again."""
    return f"evt_{job_id.removeprefix('job_')}_{event_id}"


def find_event_id(conn: Connection, public: str) -> int | None:
    number = public.rpartition("_")[2]
    if not (number.isascii() and number.isdigit() and len(number) < 19):
        return None
    job_id = conn.scalar(select(Event.job_id).where(Event.id == int(number)))
    return int(number) if job_id and public_id(job_id, int(number)) == public else None


def build(conn: Connection, runtime: Runtime, event_ids: Collection[int]) -> dict[int, Payload]:
    """By id, and in the order given. An event that has been pruned is left out."""
    batches.begin_on_indexes(conn)
    found = conn.execute(_FACTS, batches.parameters(zip(event_ids)))
    rows = {row[0]: dict(zip(_FACT_NAMES, row, strict=True)) for row in found}
    return {id: _payload(runtime, rows[id]) for id in event_ids if id in rows}


def _payload(runtime: Runtime, row: dict[str, Any]) -> Payload:
    job = JobView.of_columns(row).as_json()
    data = {
        "email_id": job["group_id"],
        "created_at": job["created_at"],
        "to": [job["to"]] if job["to"] else [],
        "from": row["shown_from"] or _own_sender(runtime, row["kind"], row["provider"]),
        "subject": job["subject"] or "",
        "headers": [
            {"name": name, "value": value} for name, value in (row["headers"] or {}).items()
        ],
        "tags": job["tags"],
        "job": job,
    }
    name, detail = NAMES[row["type"]], row["detail"] or {}
    if name == "email.bounced":
        data["bounce"] = {
            "type": "Permanent" if detail.get("hard") else "Transient",
            "message": f"{_BOUNCED} {row['reply'] or ''}".strip(),
        }
    elif name in ("email.failed", "email.cancelled"):
        data[name.removeprefix("email.")] = {"reason": detail.get("reason", row["type"])}
    id = public_id(job["id"], row["event_id"])
    return {"id": id, "type": name, "created_at": iso(row["at"]), "data": data}


def _own_sender(runtime: Runtime, kind_name: str, role: str | None) -> str:
    kind, settings = runtime.outbox.renderer.kinds.get(kind_name), runtime.settings
    provider = next((each for each in settings.providers if each.role == role), settings.mail)
    return (kind and kind.sender) or provider.default_sender
