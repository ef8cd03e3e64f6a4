"""How the tables of a product that is built on Acuse join a person's export and erasure."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Person:
    address: str
    # The id of their account here, if they have one.
    user_id: str | None


Eraser = Callable[[Person], int | None]
Exporter = Callable[[Person], object]
ERASERS: list[Eraser] = []
EXPORTERS: list[Exporter] = []


def on_erase(eraser: Eraser) -> Eraser:
    """Runs `eraser` in each erasure's transaction, before the person's account is deleted.

    A count that it returns is reported under its name.
    """
    ERASERS.append(eraser)
    return eraser


def on_export(exporter: Exporter) -> Exporter:
    """Adds what `exporter` returns to each person's export, under its name."""
    EXPORTERS.append(exporter)
    return exporter
