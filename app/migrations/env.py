from typing import Any, Literal

from alembic import context
from sqlalchemy import Enum

from app.base.tables import Base, UtcDateTime


def _render_plainly(kind: str, item: Any, _context: Any) -> str | Literal[False]:
    """A migration names no type of the app's, which may change after it."""
    if kind == "type" and isinstance(item, UtcDateTime):
        return "sa.DateTime(timezone=True)"
    if kind == "type" and isinstance(item, Enum):
        return f"sa.String({item.length})"
    return False


context.configure(
    connection=context.config.attributes["connection"],
    target_metadata=Base.metadata,
    render_item=_render_plainly,
)
with context.begin_transaction():
    context.run_migrations()
