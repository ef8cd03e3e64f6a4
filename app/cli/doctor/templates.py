"""The doctor's checks of the templates, and of whether waiting mail can still be made."""

from collections.abc import Callable, Iterator
from typing import Any

from sqlalchemy import Connection, Select, select

from app.cli.doctor.services import Finding, Level
from app.content.rendering import Renderer
from app.intake import versions
from app.intake.drafts import Outbox
from app.outbox.models import IS_FAILED, IS_PENDING, Job, MessageChunk
from app.outbox.vault import SecretsUnreadable

_MEND = "Mend that file in EMAIL_TEMPLATES_DIR, or the [sample] in its kind.toml."


def check_templates(renderer: Renderer) -> Iterator[Finding]:
    mails = [
        (name, version, locale)
        for name, kind in renderer.kinds.items()
        for version, locales in kind.versions.items()
        for locale in locales
        if not kind.fault
    ]
    faults = [f"{'{}/v{}/{}'.format(*m)}: {e}" for m in mails if (e := renderer.sample_error(*m))]
    faults += [f for f in renderer.faults().values() if not any(f in each for each in faults)]
    yield from (Finding(Level.FAIL, "Templates", fault, _MEND) for fault in faults)
    if not faults:
        text = f"{len(renderer.kinds)} kinds render, in all {len(mails)} versions and languages."
        yield Finding(Level.OK, "Templates", text)


def check_stored_mail(conn: Connection, outbox: Outbox) -> Iterator[Finding]:
    edits = {
        (used.kind, used.version, used.locale) for used in versions.edited(conn, outbox.renderer)
    }
    for kind, version, locale in sorted(edits):
        text = f"{kind}/v{version}/{locale} was edited after mail had used it."
        remedy = f"Move the edit to a new version, or keep it with `acuse kinds accept {kind}`."
        yield Finding(Level.FAIL, "Templates", text, remedy)

    unreadable: set[str] = set()
    first_chunk = (MessageChunk.message_id == Job.group_id) & (MessageChunk.number == 0)
    for status in (IS_PENDING, IS_FAILED):
        secrets = select(Job.id, Job.secrets).where(status, Job.secrets.is_not(None))
        messages = select(Job.id, MessageChunk.content).join_from(Job, MessageChunk, first_chunk)
        unreadable.update(_unreadable(conn, secrets, outbox.vault.open, 1000))
        unreadable.update(_unreadable(conn, messages.where(status), outbox.vault.open_bytes, 20))
    if unreadable:
        text = (
            f"Waiting or failed mails that were encrypted with another SECRET_KEY: "
            f"{len(unreadable):,}, such as {min(unreadable)}."
        )
        remedy = "Add that key to SECRET_KEY_FALLBACKS, or cancel them."
        yield Finding(Level.FAIL, "Secrets", text, remedy)


def _unreadable(
    conn: Connection, query: Select[str, Any], unseal: Callable[[Any], object], at_a_time: int
) -> Iterator[str]:
    for job_id, sealed in conn.execute(query.execution_options(yield_per=at_a_time)):
        try:
            unseal(sealed)
        except SecretsUnreadable:
            yield job_id
