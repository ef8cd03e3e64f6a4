"""Slow housekeeping. It has a thread of its own, so that it never delays a lease's renewal."""

import time
from collections.abc import Callable

from sqlalchemy import Engine

from app.base.settings import Settings
from app.dispatch import heartbeats
from app.feedback.recording import match_feedback
from app.hooks.feed import keep_published
from app.monitoring.rollups import roll_up
from app.outbox import schedule
from app.retention.pruning import prune

# Does one small batch, and returns something true when more is left.
Chore = Callable[[Engine, Settings], object]


def _tidy(engine: Engine, _settings: Settings) -> int:
    with engine.begin() as conn:
        heartbeats.forget_dead_workers(conn)
        return schedule.wipe_old_secrets(conn)


SECONDS_BETWEEN: dict[Chore, float] = {
    match_feedback: 2,
    _tidy: 60,
    keep_published: 60,
    roll_up: 60,
    prune: 600,
}


class Chores:
    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._settings = settings
        self._due_at = dict.fromkeys(SECONDS_BETWEEN, 0.0)

    def do_next(self) -> None:
        chore = min(self._due_at, key=self._due_at.__getitem__)
        if time.monotonic() >= self._due_at[chore]:
            # Set first: a chore that raises must not hold up the others.
            self._due_at[chore] = time.monotonic() + SECONDS_BETWEEN[chore]
            if chore(self._engine, self._settings):
                self._due_at[chore] = time.monotonic()
