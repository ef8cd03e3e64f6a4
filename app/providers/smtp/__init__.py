"""The SMTP transport, through Flask-Mail. It knows no provider by name."""
