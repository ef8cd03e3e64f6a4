"""/api/v1/kinds: the kinds that can be asked for, and what their mail looks like."""

from dataclasses import asdict, dataclass
from typing import Any, Literal

from flask.typing import ResponseReturnValue
from pydantic import BaseModel, Field

from app.api.errors import ApiError
from app.api.keys import KeyScope
from app.api.routing import route
from app.content.rendering import Rendered, RenderError
from app.intake.email_request import ShortText, Variables
from app.runtime.installation import runtime


@dataclass
class Kind:
    """`version` is 0 for one without templates; `cooldown_seconds` is null for one sent once.

    `fault` says why its kind.toml or folder cannot be read. The rules shown are then not its own.
    """

    name: str
    description: str
    version: int
    locales: list[str]
    priority: Literal["critical", "default", "bulk"]
    cooldown_seconds: int | None
    deadline_seconds: int
    resend_unknown: bool
    unsubscribable: bool
    private: bool
    secrets: list[str]
    sample: dict[str, Any]
    fault: str | None


@dataclass
class Kinds:
    kinds: list[Kind]


class PreviewRequest(BaseModel, extra="forbid"):
    locale: ShortText | None = None
    variables: Variables = Field({}, description="The kind's sample, when there are none.")


@dataclass(frozen=True)
class Preview(Rendered):
    """Secrets and the unsubscribe link are masked."""

    kind: str
    version: int
    locale: str


@route("GET /kinds", KeyScope.SEND, Kinds)
def list_kinds() -> ResponseReturnValue:
    """List the kinds

    200: Every kind, by name.
    """
    listed = []
    for _, kind in sorted(runtime().outbox.renderer.kinds.items()):
        locales = kind.versions.get(kind.version, ())
        own = {"locales": locales, "priority": kind.priority.name.lower()}
        listed.append({name: getattr(kind, name, None) for name in Kind.__annotations__} | own)
    return {"kinds": listed}


@route("POST /kinds/<kind>/preview", KeyScope.SEND, Preview)
def preview_kind(kind: str, body: PreviewRequest) -> ResponseReturnValue:
    """Render a kind's mail, and send nothing

    200: The mail.
    404: There is no such kind.
    """
    renderer = runtime().outbox.renderer
    found = renderer.find(kind)
    if found is None:
        raise ApiError(404, "unknown_kind", f"There is no kind {kind[:80]!a}.")
    locale = renderer.pick_locale(kind, found.version, body.locale)
    try:
        mail = renderer.preview(
            kind, found.version, locale, body.variables or found.sample_for(locale)
        )
    except RenderError as error:
        if error.variable is None:
            raise ApiError(422, "render_error", str(error), "variables") from None
        field = f"variables.{error.variable}"
        raise ApiError(422, "bad_variable", f"{field}: {error}", field) from None
    return asdict(mail) | {"kind": kind, "version": found.version, "locale": locale}
