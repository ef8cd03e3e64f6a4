"""Finding jobs by their tags."""

from sqlalchemy import (
    ARRAY,
    ColumnElement,
    Connection,
    Text,
    column,
    exists,
    func,
    literal,
    literal_column,
)

from app.outbox.models import Job

# PostgreSQL alone has an index on this, ix_jobs_tags, which the models therefore do not declare.
_VALUES = literal_column("jsonb_path_query_array(jobs.tags::jsonb, '$.*')", Text)


def has_tag(conn: Connection, typed: str, *, or_value: bool = False) -> ColumnElement[bool]:
    """Jobs with the tag `name:value`. With `or_value`, the value alone finds them too."""
    is_sqlite = conn.dialect.name == "sqlite"
    each = func.json_each if is_sqlite else func.json_each_text
    tag = each(Job.tags).table_valued(column("key", Text), column("value", Text))
    is_it = tag.c.key + ":" + tag.c.value == typed
    if or_value:
        is_it |= tag.c.value == typed
    found = Job.tags.is_not(None) & exists().where(is_it)
    if is_sqlite:
        return found
    # Both a name and a value may hold colons, so the value may start after any of them.
    values = [typed, *(typed[at + 1 :] for at, sign in enumerate(typed) if sign == ":")]
    return _VALUES.bool_op("?|")(literal(values, ARRAY(Text))) & found
