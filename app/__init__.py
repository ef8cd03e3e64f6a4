"""Acuse's public Python interface. Every other name in this package is internal."""

from app.dispatch.enqueue import send_email
from app.intake.email_request import EmailError, InvalidEmail, KeyConflict
from app.wiring.factory import create_app

__all__ = ["EmailError", "InvalidEmail", "KeyConflict", "create_app", "send_email"]
