"""Staff accounts. Each change is audited in the caller's transaction, or raises Refused."""

from dataclasses import dataclass
from datetime import datetime, timedelta

from sqlalchemy import Connection, delete, select, update

from app.addresses.normal_form import BadAddress, normalise
from app.base import db
from app.base.languages import N_
from app.dashboard.models import Role as Role
from app.dashboard.models import StaffAccount, StaffSession
from app.outbox import audit_log
from app.outbox.refusals import Refused
from app.web import logins

PASSWORD_LENGTHS = range(8, 1025)
LOGINS = logins.Logins("staff", timedelta(hours=12), StaffSession.address, StaffSession.created_at)
_SHOWN = select(
    StaffAccount.address, StaffAccount.role, StaffAccount.last_login_at, StaffAccount.language
)


@dataclass(frozen=True)
class Staff:
    address: str
    role: Role
    last_login_at: datetime | None = None
    language: str | None = None


def all_staff(conn: Connection) -> list[Staff]:
    return [Staff(*row) for row in conn.execute(_SHOWN.order_by(StaffAccount.address))]


def find_staff(conn: Connection, address: str) -> Staff | None:
    row = conn.execute(_SHOWN.filter_by(address=_normal(address))).first()
    return Staff(*row) if row else None


def existing_staff(conn: Connection, address: str) -> Staff:
    """Locked, so that a change is made to the account as it is returned."""
    if row := conn.execute(db.locking(conn, _SHOWN.filter_by(address=_normal(address)))).first():
        return Staff(*row)
    raise Refused("no_staff", N_("%(address)s has no staff account.", address=_normal(address)))


def add_staff(
    conn: Connection, actor: str, address: str, password: str | None, role: Role
) -> Staff:
    """A member with no password can come in by single sign-on alone."""
    address = _normal(address)
    hashed = logins.NO_PASSWORD if password is None else _hashed(password)
    row = {"role": role, "password_hash": hashed, "created_at": db.now(conn)}
    insert = db.upsert(conn, StaffAccount).values(address=address, **row).on_conflict_do_nothing()
    if conn.execute(insert.returning(StaffAccount.address)).first() is None:
        why = N_("%(address)s already has a staff account. It was left as it is.", address=address)
        raise Refused("exists", why)
    audit_log.record(conn, actor, "add_staff", address, role)
    return Staff(address, role)


def set_role(conn: Connection, actor: str, member: Staff, role: Role) -> None:
    _update(conn, member.address, role=role)
    audit_log.record(conn, actor, "set_role", member.address, f"{member.role} to {role}")


def set_password(conn: Connection, actor: str, member: Staff, password: str) -> None:
    """Also ends the member's sessions, and a lockout."""
    _update(conn, member.address, password_hash=_hashed(password))
    LOGINS.end_all(conn, member.address)
    audit_log.record(conn, actor, "set_password", member.address)


def remove_staff(conn: Connection, actor: str, member: Staff) -> None:
    """The member's sessions go too."""
    conn.execute(delete(StaffAccount).filter_by(address=member.address))
    audit_log.record(conn, actor, "remove_staff", member.address)


def set_language(conn: Connection, member: Staff, code: str) -> None:
    """Not audited: it changes nothing for anyone else."""
    _update(conn, member.address, language=code)


def password_hash_of(conn: Connection, address: str) -> str | None:
    return conn.scalar(select(StaffAccount.password_hash).filter_by(address=address))


def password_matches(conn: Connection, address: str, password: str) -> bool:
    return logins.password_matches(password_hash_of(conn, address), password)


def start_session(conn: Connection, address: str) -> str:
    _update(conn, address, last_login_at=db.now(conn))
    return LOGINS.start(conn, address)


def _update(conn: Connection, address: str, **values: object) -> None:
    conn.execute(update(StaffAccount).filter_by(address=address).values(values))


def _normal(typed: str) -> str:
    try:
        return normalise(typed)
    except BadAddress as error:
        raise Refused("bad_address", error.sentence) from None


def _hashed(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        lengths = {"least": PASSWORD_LENGTHS[0], "most": PASSWORD_LENGTHS[-1]}
        why = N_("The password must have between %(least)s and %(most)s characters.", **lengths)
        raise Refused("bad_password", why)
    return logins.hash_password(password)
