from typing import Any, Literal

from alembic import context
from sqlalchemy import Enum

from app.base.tables import Base, UtcDateTime
from app.migrations import VERSION_TABLES


def _render_plainly(kind: str, item: Any, _context: Any) -> str | Literal[False]:
    """A migration names no type of the app's, which may change after it."""
    if kind == "type" and isinstance(item, UtcDateTime):
        return "sa.DateTime(timezone=True)"
    if kind == "type" and isinstance(item, Enum) and not item.native_enum:
        return f"sa.String({item.length})"
    return False


context.configure(
    connection=context.config.attributes["connection"],
    version_table=context.config.attributes["version_table"],
    include_name=lambda name, _kind, _parents: name not in VERSION_TABLES,
    target_metadata=Base.metadata,
    render_item=_render_plainly,
)
with context.begin_transaction():
    context.run_migrations()
