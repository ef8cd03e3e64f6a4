"""Only development tools install rich. Where it is found, structlog loads 5 MB of it."""

raise ImportError
