"""The accounts' tables. Whatever grants access is stored only as a hash."""

from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import JSON, CheckConstraint, ForeignKey, UniqueConstraint
from sqlalchemy.orm import Mapped, mapped_column

from app.base.tables import Base, words


class Purpose(StrEnum):
    """What a link is for. Each is also the kind of the mail that carries it."""

    VERIFICATION = auto()
    RESET = auto()


class Form(StrEnum):
    """The public forms that ask for a mail."""

    SIGNUP = auto()
    FORGOT = auto()


class User(Base):
    __tablename__ = "users"

    id: Mapped[str] = mapped_column(primary_key=True)
    address: Mapped[str] = mapped_column(unique=True)
    # Name and password come only from someone who has opened a link.
    name: Mapped[str | None]
    password_hash: Mapped[str | None]
    locale: Mapped[str]
    created_at: Mapped[datetime]
    verified_at: Mapped[datetime | None]

    __table_args__ = (
        CheckConstraint("(verified_at IS NULL) = (password_hash IS NULL)", name="password"),
    )


class Link(Base):
    __tablename__ = "links"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    purpose: Mapped[Purpose] = mapped_column(words(Purpose))
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), unique=True)
    # What was typed at signup, offered on the link's page.
    name: Mapped[str | None]
    created_at: Mapped[datetime]
    used_at: Mapped[datetime | None]
    # The browser that used it, so that its second tap is not taken for a stranger's.
    used_by: Mapped[str | None]
    # When another of the user's links was used, or the signup's address was corrected.
    ended_at: Mapped[datetime | None]


class Login(Base):
    __tablename__ = "logins"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    user_id: Mapped[str] = mapped_column(ForeignKey("users.id", ondelete="CASCADE"), index=True)
    created_at: Mapped[datetime] = mapped_column(index=True)


class Notice(Base):
    """What one browser asked for one address. Kept here, because a cookie could be read."""

    __tablename__ = "notices"

    id: Mapped[str] = mapped_column(primary_key=True)
    address: Mapped[str]
    browser: Mapped[str]
    form: Mapped[Form] = mapped_column(words(Form))
    name: Mapped[str | None]
    # Oldest first. A signup that has none was withdrawn, for another address.
    job_ids: Mapped[list[str]] = mapped_column(JSON)
    asked_at: Mapped[datetime] = mapped_column(index=True)

    __table_args__ = (UniqueConstraint("address", "browser", "form"),)
