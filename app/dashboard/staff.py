"""Staff accounts. Each change joins the current transaction, or raises StaffError."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Row, delete, select, update
from werkzeug.security import check_password_hash, generate_password_hash

from app import db
from app.addresses.normal_form import BadAddress, normalise
from app.dashboard.models import Role as Role
from app.dashboard.models import StaffAccount, StaffSession
from app.dispatch.runtime import database

PASSWORD_LENGTHS = range(8, 1025)


@dataclass(frozen=True)
class Staff:
    address: str
    role: Role


class StaffError(Exception):
    """Nothing was changed. The message is a sentence for the person who asked."""


class StaffExists(StaffError):
    pass


def add_staff(address: str, password: str, role: Role) -> Staff:
    staff = Staff(staff_address(address), Role(role))
    conn = database.session.connection()
    row = vars(staff) | {"password_hash": _hashed(password), "created_at": db.now(conn)}
    insert = db.upsert(conn, StaffAccount).values(row).on_conflict_do_nothing()
    if conn.execute(insert.returning(StaffAccount.address)).first() is None:
        raise StaffExists(f"{staff.address} already has a staff account. It was left as it is.")
    return staff


def find_staff(address: str) -> Staff | None:
    address = staff_address(address)
    role = database.session.scalar(select(StaffAccount.role).filter_by(address=address))
    return Staff(address, role) if role else None


def existing_staff(address: str) -> Staff:
    staff = find_staff(address)
    if staff is None:
        raise StaffError(f"{staff_address(address)} has no staff account.")
    return staff


def all_staff() -> Sequence[Row[str, Role, datetime | None]]:
    shown = select(StaffAccount.address, StaffAccount.role, StaffAccount.last_login_at)
    return database.session.execute(shown.order_by(StaffAccount.address)).all()


def any_staff() -> bool:
    return database.session.scalar(select(StaffAccount.address).limit(1)) is not None


def set_role(address: str, role: Role) -> None:
    account = update(StaffAccount).filter_by(address=existing_staff(address).address)
    database.session.execute(account.values(role=role))


def set_password(address: str, password: str) -> None:
    """Also ends the account's sessions."""
    address = existing_staff(address).address
    account = update(StaffAccount).filter_by(address=address)
    database.session.execute(account.values(password_hash=_hashed(password)))
    database.session.execute(delete(StaffSession).filter_by(address=address))


def remove_staff(address: str) -> Staff:
    """Its sessions go with it."""
    staff = existing_staff(address)
    database.session.execute(delete(StaffAccount).filter_by(address=staff.address))
    return staff


def password_matches(address: str, password: str) -> bool:
    stored = database.session.scalar(select(StaffAccount.password_hash).filter_by(address=address))
    if stored is None:
        # As slow as a real check, so that the time taken names no account.
        generate_password_hash(password)
        return False
    return check_password_hash(stored, unicodedata.normalize("NFKC", password))


def staff_address(typed: str) -> str:
    try:
        return normalise(typed)
    except BadAddress as error:
        raise StaffError(str(error)) from None


def _hashed(password: str) -> str:
    if len(password) not in PASSWORD_LENGTHS:
        shortest, longest = PASSWORD_LENGTHS[0], PASSWORD_LENGTHS[-1]
        raise StaffError(f"The password must have between {shortest} and {longest:,} characters.")
    # Keyboards differ in how they compose "ñ".
    return generate_password_hash(unicodedata.normalize("NFKC", password))
