"""Acuse's public Python interface. Every other name in this package is internal."""

from app.accounts.users import logged_in_user as current_user
from app.dispatch.enqueue import send_email
from app.intake.email_request import EmailError, InvalidEmail, KeyConflict
from app.retention.own_tables import on_erase, on_export
from app.runtime.database import database
from app.wiring.factory import create_app

__all__ = [
    "EmailError",
    "InvalidEmail",
    "KeyConflict",
    "create_app",
    "current_user",
    "database",
    "on_erase",
    "on_export",
    "send_email",
]
