"""Who may use the dashboard, and their sessions."""

from datetime import datetime
from enum import StrEnum, auto

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, mapped_column

from app.base.tables import Base, words


class Role(StrEnum):
    """Each may do all that the ones before it may."""

    VIEWER = auto()
    SUPPORT = auto()
    ADMIN = auto()

    def includes(self, other: "Role") -> bool:
        ranks = [*Role]
        return ranks.index(self) >= ranks.index(other)


class StaffAccount(Base):
    __tablename__ = "staff"

    address: Mapped[str] = mapped_column(primary_key=True)
    password_hash: Mapped[str]
    role: Mapped[Role] = mapped_column(words(Role))
    created_at: Mapped[datetime]
    last_login_at: Mapped[datetime | None]
    # Until the member chooses one, their browser does.
    language: Mapped[str | None]


class StaffSession(Base):
    __tablename__ = "staff_sessions"

    token_hash: Mapped[str] = mapped_column(primary_key=True)
    address: Mapped[str] = mapped_column(ForeignKey("staff.address", ondelete="CASCADE"))
    created_at: Mapped[datetime]
