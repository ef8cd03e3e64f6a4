"""Decides what each request is: new mail, a repeat, a replacement or a conflict. Writes nothing."""

from datetime import datetime, timedelta

from app.base.vocabulary import NamedBy, Reason
from app.intake import identity
from app.intake.context import Door, Origin
from app.intake.drafts import Draft, Outbox
from app.intake.email_request import KeyConflict
from app.intake.new_jobs import NewJob, set_times
from app.outbox import dedupe
from app.outbox.models import Job

DOUBLE_CLICK = timedelta(seconds=60)
AFTER_COOLDOWN = "after_cooldown"


class Decisions:
    """Takes requests in turn, so that each finds the keys as the one before left them."""

    def __init__(self, outbox: Outbox, origin: Origin, latest: dict[str, Job], now: datetime):
        self._outbox, self._origin, self._now = outbox, origin, now
        # The latest job of each key that has had one.
        self.latest = latest
        self.new: list[NewJob] = []
        # The drafts that made jobs, by the id of the first, which is also that of their group.
        self.taken: dict[str, Draft] = {}
        # Each job that is not made, with the one that answers for it.
        self.repeats: list[tuple[Job, Job]] = []
        self.superseded: set[str] = set()
        self.superseded_groups: set[str] = set()

    def decide(self, draft: Draft, wanted: list[NewJob]) -> list[tuple[Job, bool]] | KeyConflict:
        """For each recipient their job, and whether it was there already."""
        try:
            replace = self._meet_given_key(draft, wanted)
        except KeyConflict as conflict:
            return conflict
        answers: list[tuple[Job, bool]] = []
        for new in wanted:
            if holder := self._repeated(draft, new, replace):
                self.repeats.append((new.job, holder))
                self.latest |= {key: holder for key in new.keys if key not in self.latest}
            else:
                self._take_keys(draft, new, replace)
            answers.append((holder or new.job, holder is not None))
        if made := [job for job, is_repeat in answers if not is_repeat]:
            self.taken[made[0].id] = draft
        for job in made if draft.message else ():
            job.group_id, job.message_id = made[0].id, made[0].message_id
        return answers

    def _meet_given_key(self, draft: Draft, wanted: list[NewJob]) -> bool | str:
        """How the mail replaces an earlier one. Only this key can conflict, so all go or none."""
        request, replace = draft.request, draft.request.replace
        latest = self.latest.get(request.dedupe_key or "")
        if latest is None or request.dedupe_key is None or self._origin.by_person:
            return replace
        address = latest.recipient if request.mime else wanted[0].job.recipient
        if identity.is_same_mail(self._outbox.vault, draft, address, latest):
            # In a further envelope of the same mail, the key stays with the recipient who has it.
            for new in wanted:
                if new.own_key:
                    has_it = new.job.recipient == address
                    new.job.dedupe_key = request.dedupe_key if has_it else new.own_key
            return replace
        how = replace or (self._is_held(latest) and self._in_place_of_a_conflict(draft, latest))
        if how and latest.group_id:
            self.superseded_groups.add(latest.group_id)
        return how

    def _in_place_of_a_conflict(self, draft: Draft, holder: Job) -> bool | str:
        """Over SMTP a second click on "reset" must bring the newest link, not an error page."""
        cooldown = self._outbox.renderer.kinds[draft.kind.name].cooldown_seconds
        if self._origin.door is not Door.SMTP or cooldown is None or draft.fault:
            raise KeyConflict(holder.id, can_replace=self._origin.door is not Door.RESEND)
        # A guess cancels nothing: both mails go.
        return draft.named_by is not NamedBy.GUESS and AFTER_COOLDOWN

    def _is_held(self, latest: Job) -> bool:
        return dedupe.holds_key(latest, self._now, for_a_day=self._origin.door is Door.RESEND)

    def _repeated(self, draft: Draft, new: NewJob, replace: bool | str) -> Job | None:
        """The job that is this very mail, and still holds one of its keys."""
        for key in new.keys:
            latest = self.latest.get(key)
            # With `replace`, the same content that may arrive, or has, is still a caller's retry.
            if latest is None or (replace and latest.reason and not latest.maybe_sent):
                continue
            if key == new.click_key:
                if self._now < latest.created_at + DOUBLE_CLICK:
                    return latest
            elif self._is_held(latest) and (
                new.job.key_is_derived
                or self._origin.by_person
                or identity.is_same_mail(self._outbox.vault, draft, new.job.recipient, latest)
            ):
                return latest
        return None

    def _take_keys(self, draft: Draft, new: NewJob, replace: bool | str) -> None:
        times = [draft.request.send_at or self._now]
        for key in new.keys:
            if key != new.click_key and (earlier := self.latest.get(key)):
                # Without its key it cannot be requeued, and these leave nothing to look into.
                if replace or earlier.reason in (Reason.EXHAUSTED, Reason.EXPIRED):
                    self.superseded.add(earlier.id)
                if replace == AFTER_COOLDOWN:
                    times.append(self._end_of_cooldown(new.job, earlier))
        set_times(new.job, self._now, max(times))
        self.latest |= dict.fromkeys(new.keys, new.job)
        self.new.append(new)

    def _end_of_cooldown(self, job: Job, replaced: Job) -> datetime:
        """One mail in each cooldown, with the newest link, however often a person clicks."""
        cooldown = timedelta(seconds=job.cooldown_seconds or 0)
        if replaced.sent_at or replaced.handing_over or replaced.maybe_sent:
            end = (replaced.sent_at or replaced.handed_over_at or self._now) + cooldown
        else:
            # It never left, and may itself have been waiting for a cooldown to end.
            end = min(replaced.due_at, self._now + cooldown)
        return end if job.expires_at is None or end < job.expires_at else self._now
