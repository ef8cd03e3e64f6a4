"""What we tell the app: the event feed, and webhooks out.

It reads the outbox and never changes a job. It knows no request.
"""
