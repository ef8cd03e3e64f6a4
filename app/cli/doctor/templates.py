"""The doctor's checks of the templates."""

from collections.abc import Iterator

from sqlalchemy import Connection

from app.cli.doctor.services import Finding, Level
from app.content.rendering import Renderer
from app.intake import versions
from app.intake.drafts import Outbox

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
