"""Gives a mail its kind: by its caller, by a kind's rule, by a guess, or not at all."""

from collections import defaultdict
from dataclasses import replace
from email.message import Message as Head
from typing import NamedTuple

from app.base.vocabulary import NamedBy
from app.content.kinds import Kind
from app.content.match_rules import Facts, folded
from app.content.rendering import Renderer
from app.intake.guessing import guess_kind
from app.mime.headers import addresses_in, decoded, text_of

READY_MADE_KIND = "message"


class Naming(NamedTuple):
    kind: Kind
    by: NamedBy
    # What the rule that named it gives.
    trigger: str | None = None


def name_ready_made(renderer: Renderer, head: Head, source: str | None) -> Naming:
    """For mail whose caller named no kind."""
    if by_rule := name_by_rule(renderer, head, source):
        return by_rule
    name = guess_kind(text_of(head, "Subject")) or ("newsletter" if _is_bulk(head) else None)
    if name is None:
        return Naming(renderer.kinds[READY_MADE_KIND], NamedBy.NONE)
    return Naming(as_guessed(renderer, renderer.kinds[name]), NamedBy.GUESS)


def name_by_rule(renderer: Renderer, head: Head, source: str | None) -> Naming | None:
    """Of several rules that hold, the one with the most text beside its stars wins."""
    rules = [(kind, rule) for kind in renderer.kinds.values() for rule in kind.rules]
    facts = _facts(head, source) if rules else {}
    if holding := [(kind, rule) for kind, rule in rules if rule.holds(facts)]:
        kind, rule = max(holding, key=lambda pair: pair[1].precision)
        return Naming(kind, NamedBy.RULE, rule.trigger)
    return None


def as_guessed(renderer: Renderer, kind: Kind) -> Kind:
    """A guess may be wrong, so it changes only a mail's priority, deadline and privacy."""
    return replace(
        renderer.kinds[READY_MADE_KIND],
        name=kind.name,
        priority=kind.priority,
        deadline_seconds=kind.deadline_seconds,
        private=kind.private,
    )


def _is_bulk(head: Head) -> bool:
    is_to_a_list = "List-Id" in head or "List-Unsubscribe" in head
    return is_to_a_list or head.get("Precedence", "").lower() in ("bulk", "list")


def _facts(head: Head, source: str | None) -> Facts:
    facts: dict[str, list[str]] = defaultdict(list)
    for name, value in head.items():
        facts[f"header:{name.lower()}"].append(folded(decoded(value)))
    facts["subject"] = facts["header:subject"][:1]
    facts["from"] = [*facts["header:from"], *map(folded, addresses_in(head, "From"))]
    facts["source"] = [folded(source)] if source else []
    return facts
