"""For Acuse's own tables: `python -m app.migrations "what changes"` drafts the next migration."""

import sys

from app import migrations
from app.wiring import website  # noqa: F401 (it imports every model)

migrations.draft(sys.argv[1])
