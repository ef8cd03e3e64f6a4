"""Acuse's public Python interface. Every other name in this package is internal."""

from app.dispatch.enqueue import send_email
from app.factory import create_app
from app.outbox.email_request import EmailError, InvalidEmail, KeyConflict

__all__ = ["EmailError", "InvalidEmail", "KeyConflict", "create_app", "send_email"]
