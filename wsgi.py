"""The site, for a WSGI server of your own choice: `gunicorn wsgi:app`."""

import sys

from app import create_app
from app.base import memory
from app.base.settings import SettingsError
from app.monitoring.announcements import watch

# With this status gunicorn stops, where it would start a failed worker again and again.
_CANNOT_BOOT = 3

memory.give_back_when_freed()
try:
    app = create_app()
except SettingsError as error:
    print(f"Acuse cannot start:\n{error}", file=sys.stderr)
    sys.exit(_CANNOT_BOOT)

watch(app)
