"""For developers: `python -m app.migrations 0007 "what changes"` drafts the next migration."""

import sys
import tempfile

from sqlalchemy import create_engine

from app import migrations
from app.wiring import website  # noqa: F401 (it imports every model

with tempfile.TemporaryDirectory() as folder:
    engine = create_engine(f"sqlite:///{folder}/draft.db")
    migrations.upgrade(engine)
    migrations.draft(engine, *sys.argv[1:3])
