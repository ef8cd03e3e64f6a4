"""Dedupe keys. The key's row lock decides every race; it is always taken before a job's."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from sqlalchemy import Connection, Executable, Text, bindparam, delete, select, true, update

from app.base.db import NOW, built_once, upsert
from app.base.vocabulary import Status
from app.outbox import batches
from app.outbox.models import DedupeKey, Job
from app.outbox.states import is_probably_delivered

_PASS = update(DedupeKey).filter_by(key_hash=bindparam("key")).values(job_id=bindparam("job"))


def key_hash(key: str) -> str:
    # Callers' keys may hold personal data.
    return hashlib.sha256(key.encode()).hexdigest()[:32]


def derive_key(conn: Connection, kind: str, fingerprints: Sequence[str]) -> str:
    """The key of a request that gave none. One made under an earlier SECRET_KEY still counts."""
    current, *earlier = (f"{kind}:{fingerprint}" for fingerprint in fingerprints)
    for key in earlier:
        if latest_job_id(conn, key):
            return key
    return current


def latest_job_id(conn: Connection, key: str) -> str | None:
    return conn.scalar(select(DedupeKey.job_id).where(DedupeKey.key_hash == key_hash(key)))


@built_once
def _lock_keys(conn: Connection) -> Executable:
    hashed, job_id = batches.fields(Text(), Text())
    # In one order, so that two batches cannot deadlock. SQLite's upsert needs a WHERE.
    rows = select(hashed, job_id).where(true()).order_by(hashed)
    return (
        upsert(conn, DedupeKey)
        .from_select(["key_hash", "job_id"], rows)
        .on_conflict_do_update(index_elements=["key_hash"], set_={"job_id": DedupeKey.job_id})
        .returning(DedupeKey.key_hash, DedupeKey.job_id, NOW)
    )


def lock_keys(conn: Connection, job_ids: Mapping[str, str]) -> tuple[dict[str, str], datetime]:
    """Lock one key or more. Returns the latest job of each, or else the given one, and the time."""
    keys = {key_hash(key): key for key in job_ids}
    rows = batches.parameters((hashed, job_ids[key]) for hashed, key in keys.items())
    locked = conn.execute(_lock_keys(conn), rows).all()
    return {keys[hashed]: job_id for hashed, job_id, _ in locked}, locked[0][-1]


def pass_keys(conn: Connection, locked: Mapping[str, str], latest: Mapping[str, str]) -> None:
    """Points the keys that `lock_keys` gave at their latest jobs, and frees those with none."""
    moved = [
        {"key": key_hash(key), "job": job} for key, job in latest.items() if job != locked[key]
    ]
    if moved:
        conn.execute(_PASS, moved)
    if unused := locked.keys() - latest.keys():
        conn.execute(delete(DedupeKey).where(DedupeKey.key_hash.in_([*map(key_hash, unused)])))


def free_keys(conn: Connection, job_ids: Sequence[str]) -> None:
    """The next request under these jobs' keys makes a job, whatever they are doing."""
    conn.execute(delete(DedupeKey).where(DedupeKey.job_id.in_(job_ids)))


def holds_key(job: Job, now: datetime, *, for_a_day: bool = False) -> bool:
    if (for_a_day or job.key_is_derived) and now >= job.created_at + timedelta(days=1):
        return False
    if job.cooldown_seconds is None or job.status in (Status.PENDING, Status.PROCESSING):
        return True
    # The worker is faster than a double click.
    cooldown = timedelta(seconds=job.cooldown_seconds)
    return (left := left_at(job)) is not None and now < left + cooldown


def left_at(job: Job) -> datetime | None:
    """When its cooldown began. A mail whose reply was lost has most likely arrived too."""
    return job.handed_over_at if is_probably_delivered(job) else job.sent_at
