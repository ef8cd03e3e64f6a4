"""The mail that the local inbox has accepted: one .eml file each, so it outlives a restart."""

import threading
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from app.mime.body import Body, body_of
from app.mime.headers import head_of, text_of

MOST_KEPT = 1000
MOST_LISTED = 200


@dataclass(frozen=True)
class Letter:
    # The moment of arrival in microseconds, and the file's name.
    id: int
    sender: str
    # The envelope's, which for a Cc or Bcc is not the one in To.
    recipient: str
    subject: str
    job_id: str

    @classmethod
    def of(cls, letter_id: int, raw: bytes) -> "Letter":
        head = head_of(raw)
        wanted = ("From", "Delivered-To" if "Delivered-To" in head else "To", "Subject")
        return cls(letter_id, *(text_of(head, name) for name in (*wanted, "X-Acuse-Job")))

    @property
    def at(self) -> datetime:
        return datetime.fromtimestamp(self.id / 1e6, UTC).astimezone()


class Letters:
    """Safe to share between threads."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._folder = folder
        self._lock = threading.Condition()
        ids = sorted(int(path.stem) for path in folder.glob("*.eml") if path.stem.isdecimal())
        self._letters = {id: Letter.of(id, self.source(id)) for id in ids}

    def keep(self, raw: bytes, recipient: str) -> Letter:
        raw = f"Delivered-To: {recipient}\r\n".encode() + raw
        with self._lock:
            letter_id = max(time.time_ns() // 1000, next(reversed(self._letters), 0) + 1)
            self._path(letter_id).write_bytes(raw)
            letter = self._letters[letter_id] = Letter.of(letter_id, raw)
            self._drop_all_but(MOST_KEPT)
            self._lock.notify_all()
        return letter

    def empty(self) -> None:
        with self._lock:
            self._drop_all_but(0)

    def newest_first(self, to: str | None = None, after: int = 0, wait: float = 0) -> list[Letter]:
        """Those to an address that came after an id. Waits up to `wait` seconds for a first one."""

        def wanted() -> list[Letter]:
            later = (letter for letter in reversed(self._letters.values()) if letter.id > after)
            return [letter for letter in later if to in (None, letter.recipient.lower())]

        with self._lock:
            return self._lock.wait_for(wanted, wait)

    def find(self, letter_id: int) -> Letter | None:
        return self._letters.get(letter_id)

    def source(self, letter_id: int) -> bytes:
        return self._path(letter_id).read_bytes()

    def message(self, letter_id: int) -> Body:
        return body_of(self.source(letter_id))

    def _drop_all_but(self, newest: int) -> None:
        while len(self._letters) > newest:
            oldest = next(iter(self._letters))
            del self._letters[oldest]
            self._path(oldest).unlink(missing_ok=True)

    def _path(self, letter_id: int) -> Path:
        return self._folder / f"{letter_id}.eml"
