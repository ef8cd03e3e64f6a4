"""Whether the database can still store mail. With its disk full, it goes on answering reads."""

import tempfile
from pathlib import Path

from sqlalchemy import Connection, delete, false, text
from sqlalchemy.exc import DBAPIError

from app.outbox.models import Job

# More than one mail adds to the tables and their indexes.
_KILOBYTES = 256
# Some hosts make a database read-only just before its disk is full.
_DISK_FULL, _READ_ONLY = "53100", "25006"


def has_room(conn: Connection) -> bool:
    """Asks for new space in a temporary file: a small row may still fit in a page that is there."""
    try:
        if conn.dialect.name == "sqlite":
            with tempfile.TemporaryFile(dir=Path(str(conn.engine.url.database)).parent) as file:
                file.write(bytes(1000 * _KILOBYTES))
            return True
        with conn.begin_nested() as savepoint:
            conn.execute(delete(Job).where(false()))
            # Rows that do not fit in work_mem go to a file.
            conn.execute(text("SET LOCAL work_mem = '64kB'"))
            rows = f"unnest(array_fill(repeat('x', 1000), ARRAY[{_KILOBYTES}]))"
            conn.execute(text(f"SELECT count(*) FROM {rows}"))
            savepoint.rollback()
    except OSError:
        return False
    except DBAPIError as error:
        if getattr(error.orig, "sqlstate", None) not in (_DISK_FULL, _READ_ONLY):
            raise
        return False
    return True
