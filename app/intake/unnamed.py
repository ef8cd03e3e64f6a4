"""Groups recent unnamed mail by the shape of its subject, and writes the rule for each shape."""

import json
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import dataclass
from email.message import Message as Head
from itertools import count

from sqlalchemy import Connection, select

from app.base.vocabulary import HIDDEN, NamedBy
from app.content.codes import UNSPACED
from app.content.rendering import Renderer
from app.intake.drafts import LONGEST_SUBJECT_SHOWN
from app.intake.naming import READY_MADE_KIND, name_by_rule
from app.outbox.models import Job, Message

MOST_LOOKED_AT = 5000
# Fewer, such as "Rechnung" and "Bestellung", are more likely two sorts of mail than two values.
_VALUES_OF_A_VARIABLE = 3
# A word with a number, address or path in it, and what is quoted.
_ALWAYS_VARIABLE = re.compile(
    rf"[^\s\[(#{UNSPACED}]*[\d@/_*](?:[^\s\]){UNSPACED}]*(?:[^\W{UNSPACED}]|\*))?"
    r"""|(?<=["“«„]).+?(?=["”»“])"""
)
# What follows a colon, a star, a run of words with capitals, and a user's name at the start.
_CAPITALISED = r"[A-ZÀ-ÞА-Я][\w'’-]*"
_MAY_BE_VARIABLE = re.compile(
    rf"((?<=: ).+|\*|\b{_CAPITALISED}(?: {_CAPITALISED})*|(?:^|(?<=\] ))[a-z][\w.-]*)"
)


@dataclass(frozen=True)
class Shape:
    pattern: str
    count: int
    # The latest such mail, and its subject as it is shown.
    job_id: str
    example: str
    # A free name for its kind. None when the subject has no words that a rule could hold on to.
    name: str | None

    @property
    def rule(self) -> str:
        return f"[[match]]\nsubject = {json.dumps(self.pattern, ensure_ascii=False)}\n"

    @property
    def kind_toml(self) -> str:
        why = "Make this false to let support read such mail, if it never holds a code or password."
        return f"# {why}\nprivate = true\n\n{self.rule}"


def shapes(conn: Connection, renderer: Renderer, most: int = MOST_LOOKED_AT) -> list[Shape]:
    """The most frequent first. Mail that a rule would name by now is left out."""
    recent = conn.execute(
        select(Job.id, Job.subject, Job.recipient_name, Job.source, Message.shown_from)
        .join(Message, Message.id == Job.group_id)
        .where(Job.kind == READY_MADE_KIND, Job.named_by == NamedBy.NONE, Job.subject.is_not(None))
        .order_by(Job.created_at.desc())
        .limit(most)
    ).all()
    looks = {(job.subject, job.shown_from, job.source) for job in recent}
    unruled = {look for look in looks if not _has_rule(renderer, *look)}
    jobs = [job for job in recent if (job.subject, job.shown_from, job.source) in unruled]

    patterns = [*_patterns([_starred(job.subject, job.recipient_name) for job in jobs])]
    latest = dict(zip(reversed(patterns), reversed(jobs), strict=True))
    found: list[Shape] = []
    taken = {*renderer.kinds}
    for pattern, mails in Counter(patterns).most_common():
        if name := _free_name(pattern, taken):
            taken.add(name)
        found.append(Shape(pattern, mails, latest[pattern].id, latest[pattern].subject, name))
    return found


def _has_rule(renderer: Renderer, subject: str, sender: str | None, source: str | None) -> bool:
    head = Head()
    head["Subject"], head["From"] = subject, sender or ""
    return name_by_rule(renderer, head, source) is not None


def _starred(subject: str, reader: str | None) -> str:
    """With a star for each part that is sure to differ from one mail to the next."""
    was_cut = len(subject) >= LONGEST_SUBJECT_SHOWN
    for name in (reader or "").replace(",", " ").split():
        subject = re.sub(rf"\b{re.escape(name)}\b", "*", subject)
    return _ALWAYS_VARIABLE.sub("*", subject.replace(HIDDEN, "*")) + "*" * was_cut


def _patterns(subjects: list[str]) -> Iterator[str]:
    """Among subjects that agree in all else, a name or a title that varies becomes a star too."""
    values: dict[tuple[object, ...], set[str]] = defaultdict(set)
    split = [_MAY_BE_VARIABLE.split(subject) for subject in subjects]
    for parts in split:
        for place, key in _variables(parts):
            values[key].add(parts[place])
    varying = {k for k, seen in values.items() if len(seen) >= _VALUES_OF_A_VARIABLE or "*" in seen}
    for parts in split:
        stars = {at for at, key in _variables(parts) if key in varying}
        pattern = "".join("*" if at in stars else part for at, part in enumerate(parts))
        yield re.sub(r"\*(?:\W?\*)+", "*", pattern)


def _variables(parts: list[str]) -> Iterable[tuple[int, tuple[object, ...]]]:
    """The places of `parts` that may vary, each with all that must be equal around it."""
    # Any subject starts with a capital. That is a name only where enough plain words follow.
    is_first_fixed = len(re.findall(r"\w+", re.sub(r"^\[.*?\]", "", " ".join(parts[::2])))) < 2
    first = 3 if is_first_fixed else 1
    around = (*parts[:first], *parts[first + 1 :: 2])
    return [(place, (place, *around)) for place in range(first, len(parts), 2)]


def _free_name(pattern: str, taken: Container[str]) -> str | None:
    without_tag = re.sub(r"^\[.*?\]", "", pattern)
    if not re.search(r"\w\w", without_tag):
        return None
    in_ascii = unicodedata.normalize("NFKD", without_tag.lower()).encode("ascii", "ignore").decode()
    name = "_".join(re.findall(r"[a-z]+", in_ascii)[:4])[:35] or "mail"
    names = (f"{name}_{number}" if number > 1 else name for number in count(1))
    return next(name for name in names if name not in taken)
